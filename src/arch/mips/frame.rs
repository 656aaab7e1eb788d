//! A frame pointer points into the bottom of the fixed frame, and its saved value and $31 lie near the top.
//! The distance differs from function to function, so the record's layout always comes from the code.
//!
//! ```text
//! fp + N    (caller's sp)
//!           $31, caller's fp, other saved registers
//! fp     -> locals and outgoing arguments
//! ```

use super::regs::{S1, S2, S8};

/// $30, and $17 in MIPS16 code, few of whose instructions can name $30.
pub const POINTERS: [u8; 2] = [S8, S1];
/// What a caller's frame may depend on. A floating-point stub has no frame, and returns through $18.
pub const CARRIED: [u8; 3] = [S8, S1, S2];
