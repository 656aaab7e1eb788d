//! Passing finished stacks to another thread, which names and counts or prints them. The result is the same with one.

use std::sync::mpsc;
use std::{panic, thread};

use super::processors::elsewhere;
use crate::perf::Error;

/// How many parcels may wait, so that neither thread stops for the other's slow moments.
const IN_FLIGHT: usize = 8;
/// A parcel is passed on once it has about this many bytes.
pub(super) const PARCEL_SIZE: usize = 128 << 10;

/// Some samples, with all that it takes to present them.
pub(crate) trait Parcel: Default + Send {
    fn size(&self) -> usize;

    /// Makes it ready to be filled again.
    fn clear(&mut self);
}

/// Takes a parcel's contents, and leaves an empty one.
pub(super) type Pass<'a, P, E> = &'a mut dyn FnMut(&mut P) -> Result<(), E>;

/// Runs `produce` here, and `consume` on each parcel that it passes, in order. A failure of either ends both.
pub(super) fn relay<P: Parcel, T, E: From<Error> + Send>(
    is_parallel: bool,
    produce: impl FnOnce(Pass<P, E>) -> Result<T, E>,
    mut consume: impl FnMut(&P) -> Result<(), E> + Send,
) -> Result<T, E> {
    let mut empty = move |parcel: &mut P| {
        let outcome = consume(parcel);
        parcel.clear();
        outcome
    };
    if !is_parallel {
        return produce(&mut empty);
    }
    let (full, arrivals) = mpsc::sync_channel(IN_FLIGHT);
    let (returns, spare) = mpsc::channel();
    thread::scope(|scope| {
        let work = move || {
            arrivals.into_iter().try_for_each(|mut parcel| empty(&mut parcel).map(|()| _ = returns.send(parcel)))
        };
        let consumer = thread::Builder::new().spawn_scoped(scope, elsewhere(work));
        let consumer = consumer.map_err(|error| Error(format!("can't start a thread: {error}")))?;
        let produced = produce(&mut |parcel| {
            let parcel = std::mem::replace(parcel, spare.try_recv().unwrap_or_default());
            // Only a consumer that has failed is gone, and its error is the one that counts.
            full.send(parcel).map_err(|_| Error(String::new()).into())
        });
        drop(full);
        consumer.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(produced)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Parcel for Vec<u32> {
        fn size(&self) -> usize {
            self.len()
        }

        fn clear(&mut self) {
            Vec::clear(self);
        }
    }

    /// Passes the numbers below 1000, one to a parcel. Gives the outcome and what arrived.
    fn count(is_parallel: bool, producer_fails_at: u32, consumer_fails_at: u32) -> (Result<(), String>, Vec<u32>) {
        let (mut parcel, mut arrived) = (Vec::new(), Vec::new());
        let check = |number, fault, who: &str| if number == fault { Err(Error(who.into())) } else { Ok(()) };
        let produce = |pass: Pass<Vec<u32>, Error>| {
            (0..1000).try_for_each(|number| {
                check(number, producer_fails_at, "producer")?;
                parcel.push(number);
                pass(&mut parcel)
            })
        };
        let consume =
            |parcel: &Vec<u32>| check(parcel[0], consumer_fails_at, "consumer").map(|()| arrived.extend(parcel));
        (relay(is_parallel, produce, consume).map_err(|error| error.0), arrived)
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
