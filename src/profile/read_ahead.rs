//! Reading, inflating and sorting on a second processor. The batches are the same with one.

use std::sync::{Arc, mpsc};
use std::thread;

use crate::perf::{Batch, Error, Header, Reader, Tally};

/// A smaller file isn't worth a second thread.
const READ_AHEAD_FROM: u64 = 4 << 20;

pub(super) enum Next {
    Batch(Batch),
    End(Arc<Header>, Tally),
}

pub(super) fn batches(mut reader: Reader) -> Box<dyn FnMut() -> Result<Next, Error>> {
    let is_large = reader.size().is_none_or(|size| size >= READ_AHEAD_FROM) || reader.tally().compressed;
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
        let mut goes_on = true;
        while goes_on {
            let item = next();
            goes_on = matches!(item, Ok(Next::Batch(_))) & sender.send(item).is_ok();
        }
    });
    let failure = started.err().map_or_else(String::new, |error| format!(": {error}"));
    Box::new(move || receiver.recv().map_err(|_| Error(format!("the thread that reads it failed{failure}")))?)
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
