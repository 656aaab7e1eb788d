//! $30 points at the bottom of the fixed frame, and the saved $30 and $31 lie near its top.
//! The distance differs from function to function, so the record's layout always comes from the code.
//!
//! ```text
//! $30 + N    (caller's sp)
//!            $31, caller's $30, other saved registers
//! $30     -> locals and outgoing arguments
//! ```

pub const POINTER: u8 = super::regs::S8;
