//! Tracepoints: their numbers, and the description of their fields that a reader needs to print them.

use std::{fs, io};

use super::ring::page_size;
use super::{ORDER, procfs};
use crate::perf::Event;
use crate::perf::body::Body;
use crate::perf::consts::*;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// The folder that has one for each subsystem.
fn events_folder() -> Result<String, String> {
    let mut folders = MOUNT_POINTS.map(|mount| format!("{mount}/events")).into_iter();
    let found = folders.find(|folder| fs::exists(folder).unwrap_or(true));
    found.ok_or_else(|| {
        let mount = MOUNT_POINTS[0];
        format!("tracepoints need a kernel with CONFIG_EVENT_TRACING, and `mount -t tracefs tracefs {mount}`")
    })
}

pub(super) fn event(system: &str, name: &str) -> Result<Event, String> {
    let events = events_folder()?;
    let config = match fs::read(format!("{events}/{system}/{name}/id")) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(format!("cannot read {events}: {error}; tracepoints need root"));
        }
        id => id.ok().and_then(|id| procfs::number(id.trim_ascii(), 10)),
    };
    let config = config.ok_or_else(|| format!("there is no such tracepoint; {events} has a folder for each one"))?;
    let sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_PERIOD;
    Ok(Event { kind: PERF_TYPE_TRACEPOINT, config, sample_type, ..Event::default() })
}

/// The header feature TRACING_DATA, in the layout of trace-cmd's version 0.6. `None` if no event is a tracepoint.
pub(super) fn tracing_data(events: &[Event]) -> Option<Vec<u8>> {
    let names = events.iter().filter(|event| event.is_tracepoint()).map(|event| event.name.split(':'));
    let tracepoints: Vec<_> = names.filter_map(|mut parts| Some((parts.next()?, parts.next()?))).collect();
    let folder = events_folder().ok().filter(|_| !tracepoints.is_empty())?;
    let add_file = |body: &mut Body, path: &str| {
        let text = fs::read(format!("{folder}/{path}")).unwrap_or_default();
        body.u64(text.len() as u64).bytes(&text);
    };

    let mut body = Body::new(ORDER);
    body.bytes(b"\x17\x08\x44tracing0.6\0").bytes(&[cfg!(target_endian = "big").into(), size_of::<usize>() as u8]);
    body.u32(page_size() as u32);
    for name in ["header_page", "header_event"] {
        add_file(body.bytes(name.as_bytes()).bytes(b"\0"), name);
    }
    // None of ftrace's own events. A subsystem may be listed more than once, so each tracepoint gets an entry.
    body.u32(0).u32(tracepoints.len() as u32);
    for (system, name) in tracepoints {
        add_file(body.bytes(system.as_bytes()).bytes(b"\0").u32(1), &format!("{system}/{name}/format"));
    }
    // No kallsyms, printk formats or saved command lines.
    body.u32(0).u32(0).u64(0);
    Some(body.data)
}
