//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy =
    Remedy { frame_default: "x86-64 compilers omit frame pointers when they optimise", ..Remedy::USUAL };
