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

/// A pipe has no size.
pub(super) fn is_worth_threads(size: Option<u64>, is_compressed: bool) -> bool {
    let has_several_cpus = || !thread::available_parallelism().is_ok_and(|count| count.get() == 1);
    (is_compressed || size.is_none_or(|size| size >= READ_AHEAD_FROM)) && has_several_cpus()
}

pub(super) fn batches(mut reader: Reader) -> Box<dyn FnMut() -> Result<Next, Error>> {
    let (size, is_compressed) = (reader.size(), reader.tally().compressed);
    // How much memory compressed batches take is not known from the bytes read, and a pipe's must not wait for more.
    let (is_stream, is_parallel) = (size.is_none() || is_compressed, is_worth_threads(size, is_compressed));
    let mut next = move || {
        Ok(reader.next_batch()?.map_or_else(|| Next::End(reader.header().clone(), reader.tally()), Next::Batch))
    };
    if !is_parallel {
        return Box::new(next);
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let started = thread::Builder::new().spawn(move || {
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
