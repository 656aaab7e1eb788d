//! Opening the counters on the right tasks and CPUs, and again when those or the stack size change.

use std::io;

use super::counter::{Counter, EVERY_TASK, THIS_THREAD};
use super::cpu::Cpu;
use super::refusal::refusal;
use super::request::{ATTR_ENABLE_ON_EXEC, Request};
use super::ring::page_size;
use super::{Options, Scope, procfs};
use crate::ordered_map::SortedMap;
use crate::perf::Event;

/// The default size of the samples' rings: all together, and the most and the least for each.
const ALL_RINGS: usize = 2 << 20;
const LARGEST_RING: usize = 1 << 20;
const SMALLEST_RING: usize = 256 << 10;
/// The default shrinks down to this where little memory may be locked.
const LAST_RESORT_RING: usize = 128 << 10;
/// A machine with this much memory runs programs whose symbols take long to read, so it gets larger rings.
const AMPLE_MEMORY: u64 = 2 << 30;
const AMPLE_FACTOR: usize = 4;
/// What a sample holds besides its stack dump, at most.
const SAMPLE_FIELD_BYTES: usize = 2048;

pub(super) struct Counters {
    pub(super) cpus: Vec<Cpu>,
    pub(super) request: Request,
    pub(super) scope: Scope,
    /// The size of each CPU's ring of samples.
    pub(super) ring_bytes: usize,
    /// The index of the event that a sample's id stands for.
    pub(super) events_by_id: SortedMap<u64, usize>,
    /// The samples that counters lost before they were closed.
    lost_by_closed: u64,
}

impl Counters {
    /// Opens every counter, stopped.
    pub(super) fn open(request: Request, options: &Options) -> io::Result<Self> {
        let (tracked, sampled) = tasks(&options.scope)?;
        let (cpus, ring_bytes) = open_rings(&request, options)?;
        let (scope, events_by_id) = (options.scope.clone(), SortedMap::default());
        let mut counters = Self { cpus, request, scope, ring_bytes, events_by_id, lost_by_closed: 0 };
        for index in 0..counters.cpus.len() {
            counters.attach(index, &tracked, &sampled)?;
        }
        if counters.cpus.iter().all(|cpu| cpu.samplers.is_empty()) {
            return Err(io::Error::other("the tasks to record have ended already"));
        }
        // From here on the command has been started, or there is none.
        counters.request.samplers.iter_mut().for_each(|event| event.flags &= !ATTR_ENABLE_ON_EXEC);
        Ok(counters)
    }

    fn attach(&mut self, index: usize, tracked: &[i32], sampled: &[i32]) -> io::Result<()> {
        let cpu = &self.cpus[index];
        let trackers = open_on(&self.request.tracker, &self.scope, tracked, cpu.number, &cpu.tracking.owner)?;
        let samplers = self.open_samplers(index, sampled)?;
        self.replace_samplers(index, samplers);
        (self.cpus[index].trackers, self.cpus[index].time_enabled) = (trackers, 0);
        Ok(())
    }

    pub(super) fn open_samplers(&mut self, index: usize, tasks: &[i32]) -> io::Result<Vec<Counter>> {
        let (cpu, mut samplers) = (&self.cpus[index], Vec::new());
        for (number, event) in self.request.samplers.iter().enumerate() {
            for counter in open_on(event, &self.scope, tasks, cpu.number, &cpu.samples.owner)? {
                if self.request.samplers.len() > 1 {
                    self.events_by_id.insert(counter.id()?, number);
                }
                samplers.push(counter);
            }
        }
        Ok(samplers)
    }

    pub(super) fn replace_samplers(&mut self, index: usize, samplers: Vec<Counter>) {
        let old = std::mem::replace(&mut self.cpus[index].samplers, samplers);
        self.lost_by_closed += old.iter().map(|counter| counter.read().lost).sum::<u64>();
    }

    /// The samples that found no room. 0 before Linux 6.0, where only LOST records tell.
    pub(super) fn lost(&self) -> u64 {
        self.lost_by_closed + self.samplers().map(|counter| counter.read().lost).sum::<u64>()
    }

    pub(super) fn samplers(&self) -> impl Iterator<Item = &Counter> {
        self.cpus.iter().flat_map(|cpu| &cpu.samplers)
    }

    pub(super) fn trackers(&self) -> impl Iterator<Item = &Counter> {
        self.cpus.iter().flat_map(|cpu| &cpu.trackers)
    }

    /// With `-a`: starts counters on each CPU that has come online. The kernel ends a CPU's counters for good when it
    /// goes offline. True if there was such a CPU.
    pub(super) fn follow_hotplug(&mut self) -> bool {
        for number in procfs::cpus().unwrap_or_default().into_iter().map(u32::cast_signed) {
            if self.cpus.iter().all(|cpu| cpu.number != number) {
                self.cpus.extend(Cpu::open(&self.request.ring_owner, number, self.ring_bytes).ok().flatten());
            }
        }
        let mut has_started = false;
        for index in 0..self.cpus.len() {
            let cpu = &mut self.cpus[index];
            let time_enabled = cpu.trackers.first().map_or(0, |tracker| tracker.read().time_enabled);
            let is_running = std::mem::replace(&mut cpu.time_enabled, time_enabled) < time_enabled;
            if !is_running && self.attach(index, &[EVERY_TASK], &[EVERY_TASK]).is_ok() {
                let cpu = &self.cpus[index];
                has_started |= !cpu.trackers.is_empty();
                let _ = set_enabled(cpu.trackers.iter().chain(&cpu.samplers), true);
            }
        }
        has_started
    }
}

pub(super) fn set_enabled<'a>(counters: impl IntoIterator<Item = &'a Counter>, enabled: bool) -> io::Result<()> {
    counters.into_iter().try_for_each(|counter| counter.set_enabled(enabled))
}

/// Also gives the size of each ring of samples. The default is halved until it can be locked into memory.
fn open_rings(request: &Request, options: &Options) -> io::Result<(Vec<Cpu>, usize)> {
    // A task's counter can be opened on a CPU that is offline, and then works as soon as that comes online.
    let numbers = procfs::cpus()?;
    let share = (ALL_RINGS / numbers.len().next_power_of_two()).clamp(SMALLEST_RING, LARGEST_RING);
    // SAFETY: sysconf has no preconditions.
    let memory = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.max(0) as u64 * page_size() as u64;
    let share = if memory >= AMPLE_MEMORY { share * AMPLE_FACTOR } else { share };
    let sample_bytes = request.samplers.iter().map(|event| event.sample_stack_user as usize + SAMPLE_FIELD_BYTES).max();
    let sample_bytes = sample_bytes.unwrap_or(0);
    // A large stack size that the user chose comes with room for as many samples as the usual one.
    let default = share * (sample_bytes / (2 * super::FIRST_STACK_BYTES as usize) + 1);
    let mut bytes = options.ring_bytes.unwrap_or(default).max(page_size()).next_power_of_two();
    if bytes < sample_bytes {
        return Err(io::Error::other(format!("-m leaves no room for a sample; give it {sample_bytes}B or more")));
    }
    loop {
        let cpus = numbers.iter().map(|number| Cpu::open(&request.ring_owner, number.cast_signed(), bytes));
        match cpus.collect::<io::Result<Option<Vec<_>>>>()? {
            Some(cpus) => return Ok((cpus, bytes)),
            None if options.ring_bytes.is_none() && bytes > LAST_RESORT_RING => bytes /= 2,
            None => {
                return Err(io::Error::other(format!(
                    "cannot lock {} KiB of memory for each CPU; give -m fewer pages, or raise \
                     kernel.perf_event_mlock_kb or `ulimit -l`",
                    bytes / 1024
                )));
            }
        }
    }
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
    let all = distinct(ids.iter().flat_map(|&id| procfs::threads(id)));
    Ok((all.clone(), if matches!(scope, Scope::Threads(_)) { distinct(ids.iter().copied()) } else { all }))
}

pub(super) fn distinct(ids: impl Iterator<Item = u32>) -> Vec<i32> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().map(u32::cast_signed).collect()
}

/// Threads that have ended meanwhile get no counter, and neither does a CPU that is offline.
fn open_on(event: &Event, scope: &Scope, tasks: &[i32], cpu: i32, ring_owner: &Counter) -> io::Result<Vec<Counter>> {
    let mut counters = Vec::new();
    for &task in tasks {
        match Counter::open(event, task, cpu, 0) {
            Ok(counter) => {
                counter.share_ring_of(ring_owner)?;
                counters.push(counter);
            }
            // A PMU of one kind of core answers ENOENT for the other kind.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV | libc::ENOENT)) => {}
            Err(error) => return Err(refusal(error, event, scope)),
        }
    }
    Ok(counters)
}
