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

/// A pipe has no size.
pub(super) fn is_worth_threads(size: Option<u64>, is_compressed: bool) -> bool {
    let has_several_cpus = || !thread::available_parallelism().is_ok_and(|count| count.get() == 1);
    (is_compressed || size.is_none_or(|size| size >= READ_AHEAD_FROM)) && has_several_cpus()
}

pub(super) fn batches(mut reader: Reader) -> Box<dyn FnMut() -> Result<Next, Error>> {
    let is_parallel = is_worth_threads(reader.size(), reader.tally().compressed);
    let mut next = move || {
        Ok(reader.next_batch()?.map_or_else(|| Next::End(reader.header().clone(), reader.tally()), Next::Batch))
    };
    if !is_parallel {
        return Box::new(next);
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let started = thread::Builder::new().spawn(move || {
        loop {
            let item = next();
            let is_last = !matches!(item, Ok(Next::Batch(_)));
            if sender.send(item).is_err() || is_last {
                break;
            }
        }
    });
    let failure = started.err().map_or_else(String::new, |error| format!(": {error}"));
    Box::new(move || receiver.recv().map_err(|_| Error(format!("the thread that reads it failed{failure}")))?)
}
