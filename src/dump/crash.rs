//! The signal that ended a process, in words.

use crate::Registers;

/// `si_code` is positive for a fault, unless it is this: then the kernel gives no address.
const SI_KERNEL: i32 = 0x80;
/// The signals that a fault raises, with what `si_code` 1, 2 and so on mean for each.
const FAULTS: [(&str, &[&str]); 5] = [
    ("SIGSEGV", &["nothing is mapped there", "the mapping does not allow that access"]),
    ("SIGBUS", &["the access is misaligned", "the mapped file has no such page"]),
    ("SIGFPE", &["an integer was divided by zero", "an integer overflowed"]),
    ("SIGILL", &[]),
    ("SIGTRAP", &[]),
];

pub(crate) struct Crash {
    pub(crate) tid: u32,
    pub(crate) signal: u32,
    pub(crate) signal_name: String,
    /// `si_code`
    pub(crate) code: i32,
    pub(crate) fault_address: Option<u64>,
    pub(crate) is_stack_overflow: bool,
    /// A stored report has none, since they hold the process's data.
    pub(crate) registers: Option<Registers>,
}

impl Crash {
    /// Whether `si_addr` holds an address for this signal and code.
    pub(crate) fn has_address(signal_name: &str, code: i32) -> bool {
        (1..SI_KERNEL).contains(&code) && FAULTS.iter().any(|&(name, _)| name == signal_name)
    }

    pub(super) fn cause(&self) -> Option<&'static str> {
        if self.is_stack_overflow {
            return Some("stack overflow");
        }
        let (_, causes) = FAULTS.iter().find(|&&(name, _)| name == self.signal_name)?;
        causes.get(usize::try_from(self.code).ok()?.checked_sub(1)?).copied()
    }
}
