//! x29 points at the record, which may lie anywhere in the frame, so it does not give the caller's sp.
//!
//! ```text
//! x29 + 8    x30
//! x29     -> caller's x29
//! ```

use super::regs::FP;
use crate::descriptor::Record;

pub const RECORD: Record =
    Record { pointer: FP, saved_pointer: 0, return_address: Some(8), cfa: None, kernel_follows: true };
