//! The back chain. The ABI has every frame start with the caller's sp, so sp itself is the frame pointer, whatever the
//! compiler's flags. A function saves its return address in its caller's frame.
//!
//! ```text
//! caller's sp + 4    this function's return address
//! caller's sp     -> the caller's back chain
//!                    saved registers and locals
//! sp + 4             free for a callee's return address
//! sp              -> caller's sp
//! ```

use super::regs::SP;
use crate::descriptor::Record;

const BACK_CHAIN: Record =
    Record { pointer: SP, saved_pointer: 0, return_address: Some(4), cfa: None, kernel_follows: true };

/// A leaf may have a frame and leave its return address in the link register.
pub const RECORDS: [Record; 2] = [BACK_CHAIN, Record { return_address: None, ..BACK_CHAIN }];
