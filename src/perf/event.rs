//! What was counted, and how its records are laid out.

use bytemuck::Zeroable;

use super::consts::*;
use super::layout::{AttrBody, U16, U32, U64};
use crate::abi::ByteOrder;

/// perf's names for the generic events, by config.
pub(crate) const HARDWARE_EVENTS: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
pub(crate) const SOFTWARE_EVENTS: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// The size of the first `perf_event_attr`, which a size field of 0 stands for.
pub(super) const SMALLEST_ATTR: usize = 64;

/// One event of a recording. Fields have the names of `perf_event_attr`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) name: String,
    pub(crate) ids: Vec<u64>,
    pub(crate) kind: u32,
    pub(crate) config: u64,
    /// Samples a second, if `ATTR_FREQ` is set.
    pub(crate) period: u64,
    pub(crate) sample_type: u64,
    pub(crate) read_format: u64,
    /// `ATTR_*` bits, whatever the byte order.
    pub(crate) flags: u64,
    pub(crate) branch_sample_type: u64,
    pub(crate) sample_regs_user: u64,
    pub(crate) sample_stack_user: u32,
    pub(crate) sample_max_stack: u16,
    /// The attr as it was read, for the sake of the fields that aren't listed here.
    pub(crate) attr: Vec<u8>,
    /// The index of the event that it adds up with: itself on another kind of core, or the clock that its waits fill in.
    pub(crate) counted_as: Option<usize>,
    /// Whether its samples mark a thread's leaving the CPU, and the recording also says when the thread returns.
    pub(crate) starts_wait: bool,
}

impl Event {
    /// Reads an attr of any size, and gives it the name that follows from its type and config.
    pub(crate) fn parse(attr: &[u8], order: ByteOrder) -> Self {
        let body = known_part(attr);
        let mut event = Self {
            name: String::new(),
            ids: Vec::new(),
            kind: body.kind.get(order),
            config: body.config.get(order),
            period: body.period.get(order),
            sample_type: body.sample_type.get(order),
            read_format: body.read_format.get(order),
            flags: bit_fields(body.flags.get(order), order),
            branch_sample_type: body.branch_sample_type.get(order),
            sample_regs_user: body.sample_regs_user.get(order),
            sample_stack_user: body.sample_stack_user.get(order),
            sample_max_stack: body.sample_max_stack.get(order),
            attr: attr.to_vec(),
            counted_as: None,
            starts_wait: false,
        };
        event.name = event.generic_name();
        event
    }

    /// An attr of 112 bytes. perf refuses one that is longer than its own, and this size dates from Linux 4.1.
    pub(crate) fn encode(&self, order: ByteOrder) -> AttrBody {
        AttrBody {
            kind: U32::new(self.kind, order),
            size: U32::new(size_of::<AttrBody>() as u32, order),
            config: U64::new(self.config, order),
            period: U64::new(self.period, order),
            sample_type: U64::new(self.sample_type, order),
            read_format: U64::new(self.read_format, order),
            flags: U64::new(bit_fields(self.flags, order), order),
            branch_sample_type: U64::new(self.branch_sample_type, order),
            sample_regs_user: U64::new(self.sample_regs_user, order),
            sample_stack_user: U32::new(self.sample_stack_user, order),
            sample_max_stack: U16::new(self.sample_max_stack, order),
            ..known_part(&self.attr)
        }
    }

    /// Trades registers and stack dumps for a whole chain.
    pub(super) fn finish_chains(&mut self) {
        // Older perfs refuse flags that they don't know, from `DEFER_CALLCHAIN` up.
        self.flags &= (ATTR_DEFER_CALLCHAIN - 1) & !ATTR_WRITE_BACKWARD;
        if self.has_stacks() {
            self.sample_type =
                self.sample_type & !(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER) | PERF_SAMPLE_CALLCHAIN;
            self.flags &= !ATTR_EXCLUDE_CALLCHAIN_USER;
            (self.sample_regs_user, self.sample_stack_user) = (0, 0);
        }
    }

    /// Whether samples hold any of these `PERF_SAMPLE_*` fields.
    #[inline]
    pub(crate) fn has(&self, fields: u64) -> bool {
        /// The micro build reads only the samples that it has asked for itself.
        const NEVER: u64 = match crate::config::IS_MICRO {
            true => PERF_SAMPLE_READ | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_BRANCH_STACK,
            false => 0,
        };
        self.sample_type & fields & !NEVER != 0
    }

    /// Whether any of these `ATTR_*` bits is set.
    #[inline]
    pub(crate) fn is(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub(crate) fn is_tracepoint(&self) -> bool {
        self.kind == PERF_TYPE_TRACEPOINT
    }

    /// Whether the period counts nanoseconds.
    pub(crate) fn is_clock(&self) -> bool {
        let is_timer = matches!(self.config, PERF_COUNT_SW_CPU_CLOCK | PERF_COUNT_SW_TASK_CLOCK);
        self.kind == PERF_TYPE_SOFTWARE && is_timer || self.starts_wait || self.is_off_cpu()
    }

    /// The event of `perf record --off-cpu`.
    #[inline]
    pub(crate) fn is_off_cpu(&self) -> bool {
        (self.kind, self.config) == (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT) && self.name == "offcpu-time"
    }

    pub(crate) fn has_stacks(&self) -> bool {
        self.has(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)
    }

    /// The bytes that these fields take up, at eight each.
    #[inline]
    pub(super) fn size_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }

    /// The size of what ends each of the kernel's records other than samples.
    pub(super) fn trailer_size(&self) -> usize {
        let fields = PERF_SAMPLE_TID
            | PERF_SAMPLE_TIME
            | PERF_SAMPLE_ID
            | PERF_SAMPLE_STREAM_ID
            | PERF_SAMPLE_CPU
            | PERF_SAMPLE_IDENTIFIER;
        if self.is(ATTR_SAMPLE_ID_ALL) { self.size_of(fields) } else { 0 }
    }

    pub(crate) fn generic_name(&self) -> String {
        let listed = |names: &[&str], config| Some(names.get(usize::try_from(config).ok()?)?.to_string());
        let name = match self.kind {
            PERF_TYPE_HARDWARE => listed(&HARDWARE_EVENTS, self.config & u64::from(u32::MAX)),
            PERF_TYPE_SOFTWARE => listed(&SOFTWARE_EVENTS, self.config),
            PERF_TYPE_TRACEPOINT => Some(format!("tracepoint-{}", self.config)),
            PERF_TYPE_RAW => Some(format!("r{:x}", self.config)),
            _ => None,
        };
        let modifier = match (self.is(ATTR_EXCLUDE_KERNEL), self.is(ATTR_EXCLUDE_USER)) {
            (true, false) => ":u",
            (false, true) => ":k",
            _ => "",
        };
        name.unwrap_or_else(|| format!("pmu{}/config={:#x}/", self.kind, self.config)) + modifier
    }
}

/// A short attr is filled up with zeros, and a long one cut.
fn known_part(attr: &[u8]) -> AttrBody {
    let mut body = AttrBody::zeroed();
    let length = attr.len().min(size_of::<AttrBody>());
    bytemuck::bytes_of_mut(&mut body)[..length].copy_from_slice(&attr[..length]);
    body
}

/// Big-endian compilers allocate bit fields from the top. The mapping is its own inverse.
fn bit_fields(word: u64, order: ByteOrder) -> u64 {
    if order.is_big() { word.reverse_bits() } else { word }
}
