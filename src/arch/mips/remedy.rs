//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy = Remedy {
    chain_fault: Some("a mips kernel never walks user stacks, because mips has no fixed frame record"),
    encoding_flags: Some("-mno-micromips -mno-mips16"),
    ..Remedy::USUAL
};
