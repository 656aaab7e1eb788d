//! ebp points at the record, which `call` and `push %ebp` build between them.
//!
//! ```text
//! ebp + 8    (caller's sp)
//! ebp + 4    return address
//! ebp     -> caller's ebp
//! ```

use super::regs::BP;
use crate::descriptor::Record;

pub const RECORD: Record =
    Record { pointer: BP, saved_pointer: 0, return_address: Some(4), cfa: Some(8), kernel_follows: true };
