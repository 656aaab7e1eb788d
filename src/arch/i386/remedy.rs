//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy =
    Remedy { frame_default: "i386 compilers omit frame pointers when they optimise", ..Remedy::USUAL };
