//! Each compiler has its own record, and the kernel follows only the oldest. gcc's r7 in Thumb code points below the
//! locals, at no fixed distance from the saved registers.
//!
//! ```text
//!            APCS          gcc           gcc leaf      clang (r11 or r7)
//! fp + 4                                               lr
//! fp      -> pc            lr            caller's fp   caller's fp
//! fp - 4     lr            caller's fp
//! fp - 8     caller's sp
//! fp - 12    caller's fp
//! ```

use super::regs::{FP, R7};
use crate::descriptor::Record;

const fn record(pointer: u8, saved_pointer: i32, return_address: Option<i32>) -> Record {
    Record { pointer, saved_pointer, return_address, cfa: None, kernel_follows: false }
}

pub const RECORDS: [Record; 5] = [
    Record { kernel_follows: true, ..record(FP, -12, Some(-4)) },
    record(FP, -4, Some(0)),
    record(FP, 0, Some(4)),
    record(R7, 0, Some(4)),
    record(FP, 0, None),
];
