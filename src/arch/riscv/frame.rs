//! s0 points at the CFA, with the record just below it.
//!
//! ```text
//!            full record     leaf of gcc 13 and older
//! s0      -> (caller's sp)   (caller's sp)
//! s0 - W     ra              caller's s0
//! s0 - 2W    caller's s0
//! ```

use super::regs::S0;
use crate::descriptor::Record;

const fn records(word: i32) -> [Record; 2] {
    [
        Record {
            pointer: S0,
            saved_pointer: -2 * word,
            return_address: Some(-word),
            cfa: Some(0),
            kernel_follows: true,
        },
        Record { pointer: S0, saved_pointer: -word, return_address: None, cfa: Some(0), kernel_follows: false },
    ]
}

pub const RECORDS_64: [Record; 2] = records(8);
pub const RECORDS_32: [Record; 2] = records(4);
