//! How the kernel describes a thread to a debugger: through ptrace, /proc/PID/syscall and core files.

use super::Target;
use crate::abi::Registers;

/// An ABI's register set, system calls and signals. Register numbers are perf's.
pub(crate) struct Ptrace {
    /// The size of a register in `elf_gregset_t`, which `PTRACE_GETREGSET` and a core's `NT_PRSTATUS` both hold.
    pub slot_size: usize,
    /// A register's index in that set.
    pub slot_of: fn(u8) -> Option<usize>,
    /// The status register's slot, and its bit that gives the pc's mode.
    pub mode: Option<(usize, u8)>,
    /// The registers that hold the first arguments of a system call.
    pub arguments: &'static [u8],
    /// The register that holds a system call's result.
    pub result: u8,
    /// Whether that result is `-errno` for a failure, as opposed to `errno` with a flag elsewhere.
    pub negates_errors: bool,
    /// The calls in which threads commonly wait. Others are shown by number.
    pub system_calls: Table,
    /// The signals that dump a core.
    pub core_signals: Table,
    /// The offset of `si_code` in `siginfo_t`.
    pub si_code_offset: usize,
}

impl Ptrace {
    /// What most architectures share. A port sets the registers and the system calls.
    pub const GENERIC: Self = Self {
        slot_size: 8,
        slot_of: |_| None,
        mode: None,
        arguments: &[],
        result: 0,
        negates_errors: true,
        system_calls: Table(""),
        core_signals: Table(
            "3=SIGQUIT 4=SIGILL 5=SIGTRAP 6=SIGABRT 7=SIGBUS 8=SIGFPE 11=SIGSEGV 24=SIGXCPU 25=SIGXFSZ 31=SIGSYS",
        ),
        si_code_offset: 8,
    };
}

/// Names by number, written as `0=read 1=write`. That takes a third of the flash of an array of strings.
#[derive(Clone, Copy)]
pub(crate) struct Table(pub &'static str);

impl Table {
    pub fn entries(self) -> impl Iterator<Item = (u32, &'static str)> {
        self.0.split(' ').filter_map(|entry| {
            let (number, name) = entry.split_once('=')?;
            Some((number.parse().ok()?, name))
        })
    }

    pub fn name(self, wanted: u32) -> Option<&'static str> {
        self.entries().find(|&(number, _)| number == wanted).map(|(_, name)| name)
    }
}

impl Target {
    /// The registers in the bytes of an `elf_gregset_t`. `None` if they are too few to hold the pc and sp.
    pub(crate) fn registers_of_regset(self, regset: &[u8]) -> Option<Registers> {
        let (arch, ptrace) = (self.arch, &self.arch.ptrace);
        let slot = |index: usize| match ptrace.slot_size {
            4 => self.order().u32(regset, 4 * index).map(u64::from),
            _ => self.order().u64(regset, 8 * index),
        };
        let mut registers = Registers::new();
        for number in 0..arch.register_names.len() {
            if let Some(value) = (ptrace.slot_of)(number as u8).and_then(slot) {
                registers.set(number, value & arch.word_mask());
            }
        }
        let mode_bit = ptrace.mode.and_then(|(status, bit)| Some(slot(status)? >> bit & 1)).unwrap_or(0);
        registers.set(self.pc_register(), registers.get(self.pc_register())? | mode_bit);
        registers.get(self.sp_register()).map(|_| registers)
    }
}
