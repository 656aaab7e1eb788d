//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy = Remedy {
    chain_fault: Some("a mips kernel never walks user stacks, because mips has no fixed frame record"),
    // MIPS16 and microMIPS are read in o32 code before release 6, and nowhere else.
    ..Remedy::USUAL
};
