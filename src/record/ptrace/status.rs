//! What /proc says about a thread without stopping it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::{Registers, Target};

/// Holds all of /proc/PID/status, unless the process is in hundreds of groups.
const FILE_BYTES: usize = 4096;

/// A thread's file. Those in /proc/TID itself describe the whole process, and cost time for each of its threads.
pub(super) fn open(tid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{tid}/task/{tid}/{name}")).ok()
}

/// The present contents of a small file of /proc. One system call reads it, and the file can be read again.
pub(super) fn read(file: &File) -> Option<Vec<u8>> {
    let mut buffer = [0; FILE_BYTES];
    let length = file.read_at(&mut buffer, 0).ok()?;
    Some(buffer[..length].to_vec())
}

/// Empty if the thread has ended.
pub(super) fn comm(tid: u32) -> Vec<u8> {
    let mut name = open(tid, "comm").as_ref().and_then(read).unwrap_or_default();
    name.pop();
    name
}

/// The fields of /proc/PID/status that matter here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Status {
    /// `R`, `S`, `D`, `T`, `Z` and so on.
    pub(super) state: u8,
    pub(super) pid: u32,
    pub(super) parent: u32,
    pub(super) tracer: u32,
    pub(super) threads: u32,
    /// False for a kernel thread.
    pub(super) has_memory: bool,
    /// The KiB of code that the process has mapped.
    pub(super) code_size: u64,
    /// How often the thread has left a CPU to wait, and how often it was made to leave one.
    pub(super) waits: u64,
    pub(super) preemptions: u64,
}

impl Status {
    /// `None` if there is no such thread.
    pub(super) fn of(tid: u32) -> Option<Self> {
        Self::read(&open(tid, "status")?)
    }

    pub(super) fn read(file: &File) -> Option<Self> {
        let mut status = Self::default();
        for line in read(file)?.split(|&byte| byte == b'\n') {
            let Some(colon) = memchr::memchr(b':', line) else { continue };
            let value = line[colon + 1..].trim_ascii_start();
            let digits = value.iter().take_while(|byte| byte.is_ascii_digit());
            let number = || digits.fold(0_u64, |number, digit| number.wrapping_mul(10) + u64::from(digit - b'0'));
            match &line[..colon] {
                b"State" => status.state = *value.first()?,
                b"Tgid" => status.pid = number() as u32,
                b"PPid" => status.parent = number() as u32,
                b"TracerPid" => status.tracer = number() as u32,
                b"Threads" => status.threads = number() as u32,
                b"VmSize" => status.has_memory = true,
                b"VmExe" | b"VmLib" => status.code_size += number(),
                b"voluntary_ctxt_switches" => status.waits = number(),
                b"nonvoluntary_ctxt_switches" => status.preemptions = number(),
                _ => {}
            }
        }
        Some(status)
    }

    /// On a CPU, or ready for one.
    pub(super) fn is_running(&self) -> bool {
        self.state == b'R'
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    /// Whether the thread has been off the CPU ever since `earlier`.
    pub(super) fn has_slept_since(&self, earlier: &Self) -> bool {
        let activity = |status: &Self| (status.state, status.waits, status.preemptions);
        !self.is_running() && activity(self) == activity(earlier)
    }
}

/// /proc/PID/syscall of a thread that is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blocked {
    /// `None` outside a system call, as in a page fault.
    pub system_call: Option<u32>,
    /// The pc, sp, and the call's arguments.
    pub registers: Registers,
}

impl Blocked {
    pub fn of(tid: u32, target: Target) -> Option<Self> {
        Self::parse(str::from_utf8(&read(&open(tid, "syscall")?)?).ok()?, target)
    }

    fn parse(line: &str, target: Target) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let system_call = words.next()?.parse().ok();
        let value =
            |word: &str| Some(u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()? & target.arch.word_mask());
        let mut registers = Registers::new();
        registers.set(target.pc_register(), value(words.next_back()?)?);
        registers.set(target.sp_register(), value(words.next_back()?)?);
        for (&register, word) in target.arch.ptrace.arguments.iter().zip(words) {
            registers.set(register.into(), value(word)?);
        }
        Some(Self { system_call, registers })
    }
}
