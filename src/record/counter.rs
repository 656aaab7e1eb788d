//! One perf event on one task or CPU: the system call and its ioctls.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use libc::{_IO, _IOR, c_long, c_ulong};

use super::ORDER;
use crate::perf::Event;
use crate::perf::layout::U32;

/// A `read_format` bit: `read` also gives the number of lost samples. New in Linux 6.0.
pub(super) const READ_LOST: u64 = 1 << 4;

pub(super) const THIS_THREAD: i32 = 0;
pub(super) const EVERY_TASK: i32 = -1;
const ANY_CPU: i32 = -1;

const FLAG_CLOSE_ON_EXEC: c_ulong = 1 << 3;
const IOCTL_TYPE: u32 = b'$' as u32;

pub(super) struct Counter(File);

impl Counter {
    /// `wakeup` is the number of unread bytes that wakes `poll`, if the event has the watermark flag.
    pub(super) fn open(event: &Event, task: i32, cpu: i32, wakeup: u32) -> io::Result<Self> {
        let mut attr = event.encode(ORDER);
        attr.wakeup = U32::new(wakeup, ORDER);
        let aligned: [u64; 14] = bytemuck::cast(attr);
        let [task, cpu, no_group] = [task, cpu, -1].map(c_long::from);
        // SAFETY: the attr states its own size, and on success nobody else owns the new descriptor.
        unsafe {
            match libc::syscall(libc::SYS_perf_event_open, &raw const aligned, task, cpu, no_group, FLAG_CLOSE_ON_EXEC)
            {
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
        unsafe { self.control(_IO(IOCTL_TYPE, if enabled { 0 } else { 1 }), 0) }
    }

    /// Sends the records to the ring buffer of `owner`, which must be on the same CPU.
    pub(super) fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the argument is a descriptor.
        unsafe { self.control(_IO(IOCTL_TYPE, 5), owner.0.as_raw_fd() as c_ulong) }
    }

    /// The number that this counter's records carry.
    pub(super) fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the kernel writes one u64. The request's number holds the size of a pointer.
        unsafe { self.control(_IOR::<usize>(IOCTL_TYPE, 7), (&raw mut id).expose_provenance() as c_ulong) }?;
        Ok(id)
    }

    /// How many of its records found no room, if it was opened with `READ_LOST`.
    pub(super) fn lost(&self) -> Option<u64> {
        let mut count_and_lost = [0; 16];
        let length = (&self.0).read(&mut count_and_lost).ok()?;
        ORDER.u64(&count_and_lost[..length], 8)
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
