//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy = Remedy {
    frame_default: "riscv compilers omit frame pointers by default when they optimise",
    short_leaves: Some(("gcc 13 and older", "clang, or gcc 14 or newer")),
    ..Remedy::USUAL
};
