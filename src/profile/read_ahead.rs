//! Reading, inflating and sorting on a second processor. The batches are the same with one.

use std::sync::{Arc, mpsc};
use std::thread;

use crate::perf::{Batch, Error, Header, Reader, Tally};

/// A smaller file isn't worth a second thread.
const READ_AHEAD_FROM: u64 = 4 << 20;
/// Waking a thread on another processor is slow, so a file's batches are handed over this many bytes at a time.
const DELIVERY: u64 = 2 << 20;

pub(super) enum Next {
    Batch(Batch),
    End(Arc<Header>, Tally),
}

pub(super) fn batches(mut reader: Reader) -> Box<dyn FnMut() -> Result<Next, Error>> {
    // How much memory these take is not known from the bytes read, and a pipe's batches must not wait for more.
    let is_stream = reader.size().is_none() || reader.tally().compressed;
    let is_large = is_stream || reader.size() >= Some(READ_AHEAD_FROM);
    let mut next = move || {
        Ok(reader.next_batch()?.map_or_else(|| Next::End(reader.header().clone(), reader.tally()), Next::Batch))
    };
    if !is_large || thread::available_parallelism().is_ok_and(|count| count.get() == 1) {
        return Box::new(next);
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no arguments.
    let busy = unsafe { libc::sched_getcpu() };
    let started = thread::Builder::new().spawn(move || {
        #[cfg(target_os = "linux")]
        keep_off(busy);
        let (mut items, mut delivered) = (Vec::new(), 0);
        loop {
            let item = next();
            let bytes_read = if let Ok(Next::Batch(batch)) = &item { Some(batch.bytes_read) } else { None };
            items.push(item);
            if is_stream || bytes_read.is_none_or(|bytes_read| bytes_read - delivered >= DELIVERY) {
                let is_taken = sender.send(std::mem::take(&mut items)).is_ok();
                let Some(bytes_read) = bytes_read.filter(|_| is_taken) else { break };
                delivered = bytes_read;
            }
        }
    });
    let failure = started.err().map_or_else(String::new, |error| format!(": {error}"));
    let mut items = receiver.into_iter().flatten();
    Box::new(move || items.next().ok_or_else(|| Error(format!("the thread that reads it failed{failure}")))?)
}

/// In a virtual machine, two threads that wake each other tend to be left on one processor, where they take turns.
#[cfg(target_os = "linux")]
fn keep_off(processor: libc::c_int) {
    let Some(processor) = usize::try_from(processor).ok().filter(|&it| it < libc::CPU_SETSIZE as usize) else { return };
    // SAFETY: zeros are an empty set, its size goes with it, and `processor` lies inside it.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0 {
            libc::CPU_CLR(processor, &mut allowed);
            libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
        }
    }
}
