//! rbp points at the record, which `call` and `push rbp` build between them.
//!
//! ```text
//! rbp + 16   (caller's sp)
//! rbp + 8    return address
//! rbp     -> caller's rbp
//! ```

use super::regs::BP;
use crate::descriptor::Record;

pub const RECORD: Record =
    Record { pointer: BP, saved_pointer: 0, return_address: Some(8), cfa: Some(16), kernel_follows: true };
