//! What `doctor` and `check` advise on powerpc.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy =
    Remedy { frame_default: "compilers always keep the back chain, so only hand-written code can lack it", ..Remedy::USUAL };
