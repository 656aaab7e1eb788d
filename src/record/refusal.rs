//! Turning the kernel's refusals into causes and remedies.

use std::io;

use libc::{E2BIG, EACCES, EBUSY, EINVAL, EMFILE, ENODEV, ENOENT, ENOSYS, ENXIO, EOPNOTSUPP, EPERM};

use super::{Scope, procfs};
use crate::perf::Event;
use crate::perf::consts::*;

/// The first with `use_clockid`, and with an attr of the size that we pass.
const OLDEST_KERNEL: (u32, u32) = (4, 1);

/// Why an operation that needs this level of `perf_event_paranoid` or lower was denied.
pub(super) fn paranoia(needed: i64) -> String {
    match procfs::sysctl("perf_event_paranoid") {
        Some(level) if level > needed => {
            // Level 3 is a patch of Debian's and Android's, which CAP_PERFMON does not satisfy.
            let capability = if level > 2 { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
            format!(
                "kernel.perf_event_paranoid is {level}; run as root (in a container, with {capability}), or \
                 `sysctl kernel.perf_event_paranoid={needed}`"
            )
        }
        _ => "kernel.perf_event_paranoid allows it, so the task is another user's, or a container or security policy \
              forbids perf_event_open; run as root, with CAP_PERFMON"
            .into(),
    }
}

fn is_too_old(release: &str) -> bool {
    let mut numbers = release.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < OLDEST_KERNEL)
}

/// Explains why perf_event_open refused `event`. The result has the kind `Unsupported` if no event would fare better.
pub(super) fn refusal(error: io::Error, event: &Event, scope: &Scope) -> io::Error {
    let (name, number) = (&event.name, error.raw_os_error().unwrap_or(0));
    let release = procfs::text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let is_old = matches!(number, EINVAL | E2BIG) && is_too_old(&release);
    let has_pmu = !matches!(event.kind, PERF_TYPE_SOFTWARE | PERF_TYPE_TRACEPOINT);
    let cause = match number {
        _ if is_old => {
            let (major, minor) = OLDEST_KERNEL;
            format!("this kernel is Linux {release}, and sampling with perf events needs {major}.{minor} or later")
        }
        ENOSYS => "this kernel has no perf events (ENOSYS); build it with CONFIG_PERF_EVENTS=y".into(),
        EACCES | EPERM if event.is_tracepoint() => format!("cannot sample {name}: {}", paranoia(-1)),
        EACCES | EPERM if *scope == Scope::System => format!("cannot sample every task: {}", paranoia(0)),
        EACCES | EPERM if !event.is(ATTR_EXCLUDE_KERNEL) => format!("cannot sample the kernel: {}", paranoia(1)),
        EACCES | EPERM => format!("cannot sample: {}", paranoia(2)),
        EMFILE => "each thread takes two descriptors for each CPU; raise `ulimit -Hn`, or use -a".into(),
        EBUSY => format!("another program holds the PMU; end it, or use -e cpu-clock in place of {name}"),
        ENOENT | EOPNOTSUPP | ENODEV | ENXIO | EINVAL if has_pmu => {
            format!("this machine has no PMU that can sample {name}; use a software event such as -e cpu-clock")
        }
        _ => format!("the kernel refuses {name}"),
    };
    let is_general = is_old || matches!(number, ENOSYS | EACCES | EPERM);
    let kind = if is_general { io::ErrorKind::Unsupported } else { io::ErrorKind::Other };
    io::Error::new(kind, format!("{cause} [perf_event_open: {error}]"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_are_compared_by_number() {
        let releases = ["3.18.140-rt1", "4.0", "4.1.0", "4.14.12", "10.0", "odd"];
        assert_eq!(releases.map(super::is_too_old), [true, true, false, false, false, false]);
    }
}
