//! Notices new child processes. Following them with ptrace would stop their parents at every signal.

use std::fs::File;

use rustc_hash::FxHashSet;

use super::status::{self, Status};
use crate::record::procfs;

pub(super) struct Children {
    /// Its last field is the latest pid that the kernel has handed out.
    loadavg: Option<File>,
    /// That pid at the last two checks. A process gets its pid a moment before /proc lists it.
    latest_pids: [Option<u32>; 2],
    seen: FxHashSet<u32>,
}

impl Children {
    pub fn new() -> Self {
        Self {
            loadavg: File::open("/proc/loadavg").ok(),
            latest_pids: [None; 2],
            seen: procfs::processes().into_iter().collect(),
        }
    }

    /// The processes that have begun since the last call, each with its parent. `None` if no thread has either.
    pub fn new_processes(&mut self) -> Option<Vec<(u32, u32)>> {
        let last_field = |text: &[u8]| procfs::number(procfs::words(text).last()?, 10);
        let latest = self.loadavg.as_ref().and_then(|file| status::read(file, last_field));
        let is_quiet = latest.is_some() && self.latest_pids == [latest; 2];
        self.latest_pids = [self.latest_pids[1], latest];
        if is_quiet {
            return None;
        }
        let present = procfs::processes();
        let new = present.iter().filter(|pid| !self.seen.contains(pid));
        let new = new.filter_map(|&pid| Some((pid, Status::of(pid)?.parent))).collect();
        self.seen = present.into_iter().collect();
        Some(new)
    }
}

/// Whether a child of this process has ended. A plain `waitpid` would also take the stops that the tracer waits for.
pub(super) fn has_exited(child: u32) -> bool {
    // SAFETY: zeros are a valid siginfo_t, and the call writes no more than one.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, child, &raw mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED)
    }
}
