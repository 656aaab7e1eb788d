//! The open counters, and their ring buffers merged into one stream in time order.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use super::counter::{Counter, EVERY_TASK, THIS_THREAD};
use super::request::{Request, refusal};
use super::ring::{Ring, page_size};
use super::{ORDER, Options, Scope, procfs};
use crate::perf::layout::{field, kind};
use crate::perf::{Event, Raw};

/// The default size of all rings together, and the least for each. They bridge the first walk through a large file.
const ALL_RINGS: usize = 4 << 20;
const SMALLEST_RING: usize = 128 << 10;

struct Cpu {
    number: i32,
    /// The first is the one that the ring was mapped from.
    trackers: Vec<Counter>,
    ring: Ring,
    /// The time of the ring's oldest record, once it has been looked at.
    front: Option<u64>,
}

pub(super) struct Feed {
    cpus: Vec<Cpu>,
    samplers: Vec<Counter>,
    /// The samplers whose tasks have not all ended.
    alive: Vec<libc::pollfd>,
    sample_type: u64,
    spare: Vec<u8>,
}

impl Feed {
    /// Opens every counter, stopped, and notes the samplers' ids in `request`.
    pub(super) fn open(request: &mut Request, options: &Options, cpus: &[u32]) -> io::Result<Self> {
        let (tracked, sampled) = tasks(&options.scope)?;
        let share = (ALL_RINGS / cpus.len().next_power_of_two()).max(SMALLEST_RING);
        let mut pages = options.ring_bytes.unwrap_or(share).div_ceil(page_size()).next_power_of_two();
        let sample_size = options.stack_bytes as usize + 2048;
        if pages * page_size() < sample_size {
            return Err(io::Error::other(format!("-m leaves no room for a sample; give it {sample_size}B or more")));
        }
        let cpus = loop {
            match open_cpus(&request.tracker, &options.scope, &tracked, cpus, pages)? {
                Some(cpus) => break cpus,
                None if options.ring_bytes.is_none() && pages * page_size() > SMALLEST_RING => pages /= 2,
                None => {
                    return Err(io::Error::other(format!(
                        "cannot lock {} KiB of memory for each CPU; give -m fewer pages, or raise \
                         kernel.perf_event_mlock_kb or `ulimit -l`",
                        pages * page_size() / 1024
                    )));
                }
            }
        };

        let mut samplers = Vec::new();
        for event in &mut request.samplers {
            for cpu in &cpus {
                for counter in open_on(event, &options.scope, &sampled, cpu.number, 0)? {
                    counter.share_ring_of(&cpu.trackers[0])?;
                    event.ids.push(counter.id()?);
                    samplers.push(counter);
                }
            }
        }
        let poll =
            |counter: &Counter| libc::pollfd { fd: counter.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let alive = samplers.iter().map(poll).collect();
        Ok(Self { cpus, samplers, alive, sample_type: request.tracker.sample_type, spare: Vec::new() })
    }

    fn trackers(&self) -> impl Iterator<Item = &Counter> {
        self.cpus.iter().flat_map(|cpu| &cpu.trackers)
    }

    pub(super) fn start_tracking(&self) -> io::Result<()> {
        self.trackers().try_for_each(|counter| counter.set_enabled(true))
    }

    pub(super) fn start_sampling(&self) -> io::Result<()> {
        self.samplers.iter().try_for_each(|counter| counter.set_enabled(true))
    }

    pub(super) fn stop(&self) -> io::Result<()> {
        self.samplers.iter().chain(self.trackers()).try_for_each(|counter| counter.set_enabled(false))
    }

    /// The records that found no room. 0 before Linux 6.0, where only LOST records tell.
    pub(super) fn lost(&self) -> u64 {
        self.samplers.iter().chain(self.trackers()).filter_map(Counter::lost).sum()
    }

    /// Sleeps until a ring is filling up, a signal comes or the time is over. False once every task has ended.
    pub(super) fn wait(&mut self, milliseconds: i32) -> bool {
        // SAFETY: the pointer and the length are those of one vector.
        if unsafe { libc::poll(self.alive.as_mut_ptr(), self.alive.len() as _, milliseconds) } > 0 {
            self.alive.retain(|counter| counter.revents & !libc::POLLIN == 0);
        }
        !self.alive.is_empty()
    }

    /// Hands the oldest record and its time to `take`. False if there is none.
    pub(super) fn next(&mut self, take: impl FnOnce(Raw<'_>, u64) -> io::Result<()>) -> io::Result<bool> {
        // A mapping is published before any sample in it, but perhaps on another CPU. So an empty ring counts as
        // empty only if it was looked at after all the records that are being compared.
        let mut found_more = true;
        while std::mem::take(&mut found_more) {
            for cpu in self.cpus.iter_mut().filter(|cpu| cpu.front.is_none()) {
                cpu.front = cpu.ring.front(&mut self.spare).map(|bytes| time(bytes, self.sample_type).unwrap_or(0));
                found_more |= cpu.front.is_some();
            }
        }
        let oldest = self.cpus.iter_mut().filter_map(|cpu| Some((cpu.front?, cpu))).min_by_key(|(time, _)| *time);
        let Some((time, cpu)) = oldest else { return Ok(false) };
        if let Some(record) = cpu.ring.front(&mut self.spare).and_then(|bytes| Raw::parse(bytes, ORDER)) {
            take(record, time)?;
        }
        cpu.ring.pop();
        cpu.front = None;
        Ok(true)
    }
}

/// All events agree on the fields that come before the time in a sample, and after it in other records.
fn time(record: &[u8], sample_type: u64) -> Option<u64> {
    let Raw { kind, body, .. } = Raw::parse(record, ORDER)?;
    let size_of = |fields: u64| 8 * (sample_type & fields).count_ones() as usize;
    let offset = match kind {
        kind::SAMPLE => 8 + size_of(field::IDENTIFIER | field::TID),
        _ => body.len().checked_sub(size_of(field::TIME | field::CPU | field::IDENTIFIER))?,
    };
    ORDER.u64(body, offset)
}

/// The tasks to track, and those to sample. Any thread of a process may map code for the others.
fn tasks(scope: &Scope) -> io::Result<(Vec<i32>, Vec<i32>)> {
    let (Scope::Processes(ids) | Scope::Threads(ids)) = scope else {
        // The command inherits this thread's stopped counters, and its exec starts them.
        let task = if *scope == Scope::Command { THIS_THREAD } else { EVERY_TASK };
        return Ok((vec![task], vec![task]));
    };
    if let Some(id) = ids.iter().find(|&&id| procfs::threads(id).is_empty()) {
        return Err(io::Error::other(format!("there is no process or thread {id}; `ps` lists those that run")));
    }
    let distinct = |mut ids: Vec<u32>| {
        ids.sort();
        ids.dedup();
        ids.into_iter().map(u32::cast_signed).collect::<Vec<_>>()
    };
    let all = distinct(ids.iter().flat_map(|&id| procfs::threads(id)).collect());
    raise_file_limit();
    Ok((all.clone(), if matches!(scope, Scope::Threads(_)) { distinct(ids.clone()) } else { all }))
}

/// At least one counter. Threads that have ended meanwhile get none.
fn open_on(event: &Event, scope: &Scope, tasks: &[i32], cpu: i32, wakeup: u32) -> io::Result<Vec<Counter>> {
    let counters = tasks.iter().map(|&task| Counter::open(event, task, cpu, wakeup));
    let running = counters.filter(|it| !it.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH)));
    let counters = running.collect::<io::Result<Vec<_>>>().map_err(|error| refusal(error, event, scope))?;
    if counters.is_empty() {
        return Err(io::Error::other("the tasks to record have ended already"));
    }
    Ok(counters)
}

/// `None` if the rings exceed the limit on locked memory.
fn open_cpus(
    tracker: &Event,
    scope: &Scope,
    tasks: &[i32],
    cpus: &[u32],
    pages: usize,
) -> io::Result<Option<Vec<Cpu>>> {
    let mut opened = Vec::new();
    for number in cpus.iter().map(|cpu| cpu.cast_signed()) {
        let trackers = open_on(tracker, scope, tasks, number, (pages * page_size() / 4) as u32)?;
        let ring = match Ring::map(trackers[0].as_fd(), pages) {
            Ok(ring) => ring,
            Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => return Ok(None),
            Err(error) => return Err(io::Error::other(format!("cannot map the kernel's ring buffer: {error}"))),
        };
        trackers[1..].iter().try_for_each(|counter| counter.share_ring_of(&trackers[0]))?;
        opened.push(Cpu { number, trackers, ring, front: None });
    }
    Ok(Some(opened))
}

/// Attaching takes two descriptors for each thread and CPU. If this fails, a refusal says so later.
fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid pointer.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}
