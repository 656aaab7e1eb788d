//! What /proc says about a thread without stopping it.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use crate::record::procfs;
use crate::{Registers, Target};

/// Holds all of /proc/PID/status, unless the process is in hundreds of groups.
const FILE_BYTES: usize = 4096;

/// A thread's file. Those in /proc/TID itself describe the whole process, and cost time for each of its threads.
fn open(tid: u32, name: &str) -> io::Result<File> {
    File::open(format!("/proc/{tid}/task/{tid}/{name}"))
}

/// Parses the present contents of a small file of /proc. One system call reads it, and the file can be read again.
pub(super) fn read<T>(file: &File, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); FILE_BYTES];
    // SAFETY: the call writes no more than the buffer holds, and says how many of its bytes it has written.
    parse(unsafe {
        let length = libc::pread(file.as_raw_fd(), buffer.as_mut_ptr().cast(), FILE_BYTES, 0);
        buffer.get(..usize::try_from(length).ok()?)?.assume_init_ref()
    })
}

/// A file of a thread that is opened when it is first read, and then kept open.
pub(super) struct ThreadFile {
    tid: u32,
    name: &'static str,
    file: OnceLock<Option<File>>,
}

impl ThreadFile {
    pub(super) fn new(tid: u32, name: &'static str) -> Self {
        Self { tid, name, file: OnceLock::new() }
    }

    /// `None` if the thread has ended, or the kernel lacks the file.
    pub(super) fn read<T>(&self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        if let Some(kept) = self.file.get() {
            return read(kept.as_ref()?, parse);
        }
        let file = match open(self.tid, self.name) {
            Ok(file) => file,
            Err(error) => {
                if error.kind() == io::ErrorKind::NotFound {
                    self.file.get_or_init(|| None);
                }
                return None;
            }
        };
        let parsed = read(&file, parse);
        if can_spare(&file) {
            self.file.get_or_init(|| Some(file));
        }
        parsed
    }
}

/// Whether half of the descriptors are still free, however many threads there are. The kernel gives out the lowest.
fn can_spare(file: &File) -> bool {
    // SAFETY: the call has no pointers.
    file.as_raw_fd() as libc::c_long <= unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } / 2
}

/// The name in a thread's `comm`. It is empty if the thread has ended.
pub(super) fn name(comm: &ThreadFile) -> Vec<u8> {
    comm.read(|text| Some(text.split_last()?.1.to_vec())).unwrap_or_default()
}

/// Whether a thread's `syscall` file says that it is on a CPU, or ready for one.
pub(super) fn is_running(syscall: &ThreadFile) -> bool {
    syscall.read(|text| Some(text.starts_with(b"running"))) == Some(true)
}

/// The number of pages that a process has mapped, from `statm`.
pub(super) fn mapped_pages(statm: &ThreadFile) -> Option<u64> {
    statm.read(|text| procfs::number(procfs::words(text).next()?, 10))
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
        read(&open(tid, "status").ok()?, Self::parse)
    }

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let mut status = Self::default();
        for line in text.split(|&byte| byte == b'\n') {
            let Some(colon) = memchr::memchr(b':', line) else { continue };
            let value = line[colon + 1..].trim_ascii_start();
            let digits = value.iter().take_while(|byte| byte.is_ascii_digit());
            let number = || digits.fold(0_u64, |number, digit| number.wrapping_mul(10) + u64::from(digit - b'0'));
            match str::from_utf8(&line[..colon]).unwrap_or_default() {
                "State" => status.state = *value.first()?,
                "Tgid" => status.pid = number() as u32,
                "PPid" => status.parent = number() as u32,
                "TracerPid" => status.tracer = number() as u32,
                "Threads" => status.threads = number() as u32,
                "VmSize" => status.has_memory = true,
                "VmExe" | "VmLib" => status.code_size += number(),
                "voluntary_ctxt_switches" => status.waits = number(),
                "nonvoluntary_ctxt_switches" => status.preemptions = number(),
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
    pub fn parse(line: &[u8], target: Target) -> Option<Self> {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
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
