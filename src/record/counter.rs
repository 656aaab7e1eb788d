//! One perf event on one task or CPU: the system call and its ioctls.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use libc::{_IO, c_long, c_ulong};

use super::ORDER;
use crate::perf::Event;
use crate::perf::layout::{AttrBody, U32};

pub(super) const THIS_THREAD: i32 = 0;
pub(super) const EVERY_TASK: i32 = -1;
pub(super) const ANY_CPU: i32 = -1;

const PERF_FLAG_FD_CLOEXEC: c_ulong = 1 << 3;
const IOCTL_TYPE: u32 = b'$' as u32;
const PERF_EVENT_IOC_ENABLE: libc::Ioctl = _IO(IOCTL_TYPE, 0);
const PERF_EVENT_IOC_DISABLE: libc::Ioctl = _IO(IOCTL_TYPE, 1);
const PERF_EVENT_IOC_SET_OUTPUT: libc::Ioctl = _IO(IOCTL_TYPE, 5);
/// The request's number holds the size of a pointer.
const PERF_EVENT_IOC_ID: libc::Ioctl = libc::_IOR::<usize>(IOCTL_TYPE, 7);

pub(super) struct Counter(File);

/// What `read` gives for a counter with `PERF_FORMAT_TOTAL_TIME_ENABLED`.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub(super) time_enabled: u64,
    /// The records that found no room. 0 without `PERF_FORMAT_LOST`, which is new in Linux 6.0.
    pub(super) lost: u64,
}

/// The event as the kernel takes it, with the recording's clock.
pub(super) fn attr_of(event: &Event) -> AttrBody {
    AttrBody { clock: U32::new(libc::CLOCK_MONOTONIC as u32, ORDER), ..event.encode(ORDER) }
}

impl Counter {
    /// `wakeup` is the number of unread bytes that wakes `poll`, if the event has the watermark flag.
    pub(super) fn open(event: &Event, task: i32, cpu: i32, wakeup: u32) -> io::Result<Self> {
        let attr = AttrBody { wakeup: U32::new(wakeup, ORDER), ..attr_of(event) };
        let aligned: [u64; 14] = bytemuck::cast(attr);
        let [task, cpu, no_group] = [task, cpu, -1].map(c_long::from);
        // SAFETY: the attr states its own size, and on success nobody else owns the new descriptor.
        unsafe {
            match libc::syscall(
                libc::SYS_perf_event_open,
                &raw const aligned,
                task,
                cpu,
                no_group,
                PERF_FLAG_FD_CLOEXEC,
            ) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(File::from_raw_fd(descriptor as i32))),
            }
        }
    }

    /// Whether the kernel accepts such an event on this thread.
    pub(super) fn probe(event: &Event) -> io::Result<()> {
        Self::open(event, THIS_THREAD, ANY_CPU, 0).map(drop)
    }

    /// # Safety
    /// If the request takes a pointer, `argument` must be a valid one.
    unsafe fn control(&self, request: libc::Ioctl, argument: c_ulong) -> io::Result<()> {
        // SAFETY: the caller's promise.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    /// Starts or stops the counter, and the copies that new tasks have inherited.
    pub(super) fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        // SAFETY: the argument is a set of flags.
        unsafe { self.control(if enabled { PERF_EVENT_IOC_ENABLE } else { PERF_EVENT_IOC_DISABLE }, 0) }
    }

    /// Sends the records to the ring buffer of `owner`, which must be on the same CPU.
    pub(super) fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the argument is a descriptor.
        unsafe { self.control(PERF_EVENT_IOC_SET_OUTPUT, owner.0.as_raw_fd() as c_ulong) }
    }

    /// The number that this counter's records carry.
    pub(super) fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the kernel writes one u64.
        unsafe { self.control(PERF_EVENT_IOC_ID, (&raw mut id).expose_provenance() as c_ulong) }?;
        Ok(id)
    }

    pub(super) fn read(&self) -> Reading {
        let mut words = [0u64; 3];
        let _ = (&self.0).read(bytemuck::bytes_of_mut(&mut words));
        let [_count, time_enabled, lost] = words;
        Reading { time_enabled, lost }
    }

    pub(super) fn to_poll(&self) -> libc::pollfd {
        libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 }
    }

    /// Whether its task has ended, and all that inherited from it.
    pub(super) fn has_ended(&self) -> bool {
        let mut entry = [self.to_poll()];
        poll(&mut entry, 0);
        entry[0].revents & libc::POLLHUP != 0
    }
}

/// Sleeps until one of the entries is ready, a signal comes or the nanoseconds are over.
pub(super) fn poll(entries: &mut [libc::pollfd], timeout: u64) {
    let milliseconds = timeout.div_ceil(super::clock::MILLISECOND) as i32;
    // SAFETY: the pointer and the length are those of one slice.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) };
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
