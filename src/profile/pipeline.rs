//! Passing finished stacks to another thread, which names and counts or prints them. The result is the same with one.

use std::sync::mpsc;
use std::{panic, thread};

use crate::perf::Error;

/// How many batches may wait, so that neither thread stops for the other's slow moments.
const IN_FLIGHT: usize = 8;
/// A batch is passed on once it has about this many bytes.
pub(super) const BATCH_SIZE: usize = 128 << 10;

/// Some samples, with all that it takes to present them.
pub(crate) trait SampleBatch: Default + Send {
    fn size(&self) -> usize;

    /// Makes it ready to be filled again.
    fn clear(&mut self);
}

/// Takes a batch's contents, and leaves an empty one.
pub(super) type Sender<'a, P, E> = &'a mut dyn FnMut(&mut P) -> Result<(), E>;

/// Runs `produce` here, and `consume` on each batch that it passes, in order. A failure of either ends both.
pub(super) fn run<P: SampleBatch, T, E: From<Error> + Send>(
    is_parallel: bool,
    produce: impl FnOnce(Sender<P, E>) -> Result<T, E>,
    mut consume: impl FnMut(&P) -> Result<(), E> + Send,
) -> Result<T, E> {
    let mut empty = move |batch: &mut P| {
        let outcome = consume(batch);
        batch.clear();
        outcome
    };
    if !is_parallel {
        return produce(&mut empty);
    }
    let (full, arrivals) = mpsc::sync_channel(IN_FLIGHT);
    let (returns, spare) = mpsc::channel();
    thread::scope(|scope| {
        let work =
            move || arrivals.into_iter().try_for_each(|mut batch| empty(&mut batch).map(|()| _ = returns.send(batch)));
        let consumer = thread::Builder::new().spawn_scoped(scope, work);
        let consumer = consumer.map_err(|error| Error(format!("can't start a thread: {error}")))?;
        let produced = produce(&mut |batch| {
            let batch = std::mem::replace(batch, spare.try_recv().unwrap_or_default());
            // Only a consumer that has failed is gone, and its error is the one that counts.
            full.send(batch).map_err(|_| Error(String::new()).into())
        });
        drop(full);
        consumer.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(produced)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl SampleBatch for Vec<u32> {
        fn size(&self) -> usize {
            self.len()
        }

        fn clear(&mut self) {
            Vec::clear(self);
        }
    }

    /// Passes the numbers below 1000, one to a batch. Gives the outcome and what arrived.
    fn count(is_parallel: bool, producer_fails_at: u32, consumer_fails_at: u32) -> (Result<(), String>, Vec<u32>) {
        let (mut batch, mut arrived) = (Vec::new(), Vec::new());
        let check = |number, fault, who: &str| if number == fault { Err(Error(who.into())) } else { Ok(()) };
        let produce = |send: Sender<Vec<u32>, Error>| {
            (0..1000).try_for_each(|number| {
                check(number, producer_fails_at, "producer")?;
                batch.push(number);
                send(&mut batch)
            })
        };
        let consume = |batch: &Vec<u32>| check(batch[0], consumer_fails_at, "consumer").map(|()| arrived.extend(batch));
        (run(is_parallel, produce, consume).map_err(|error| error.0), arrived)
    }

    #[test]
    fn everything_before_a_failure_arrives_in_order() {
        for is_parallel in [false, true] {
            assert_eq!(count(is_parallel, u32::MAX, u32::MAX), (Ok(()), (0..1000).collect()));
            assert_eq!(count(is_parallel, 500, u32::MAX), (Err("producer".into()), (0..500).collect()));
            assert_eq!(count(is_parallel, u32::MAX, 20), (Err("consumer".into()), (0..20).collect()));
            assert_eq!(count(is_parallel, u32::MAX, 999), (Err("consumer".into()), (0..999).collect()));
        }
    }
}
