//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy = Remedy {
    table_flags: "-funwind-tables",
    chain_fault: Some(
        "an arm kernel follows only APCS frames (gcc -marm -mapcs-frame), which Thumb code and clang never have",
    ),
    ..Remedy::USUAL
};
