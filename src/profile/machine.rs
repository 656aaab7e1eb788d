//! The recorded machine, replayed record by record.

use rustc_hash::FxHashSet;

use super::replaced::ReplacedFiles;
use super::waits::{WaitId, WaitReasons};
use crate::elf::Fingerprint;
use crate::perf::consts::*;
use crate::perf::stored::{self, Extension};
use crate::perf::{Header, KERNEL_NAME, Mmap, Record, Tracepoints};
use crate::store::{Inode, Recording, Store};
use crate::symbols::{Kind, MmapFields, ObjectId, Objects};
use crate::task::{CommId, Mapping, Tasks};
use crate::text::printable;
use crate::unwind::{self, StackFrame, Unwinder};
use crate::{Registers, Target};

const MAX_VDSO_SIZE: u32 = 4 << 20;
/// For all processes together. What a forked process has inherited counts once.
const MAX_MAPPINGS: usize = 1 << 21;

/// Where a sample's frames come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Method {
    /// Walk and repair, unless the recording holds finished chains.
    #[default]
    Unwind,
    /// The chain as it stands in the recording.
    Raw,
}

pub(crate) struct Machine {
    pub(crate) tasks: Tasks,
    pub(crate) objects: Objects,
    pub(crate) unwinder: Unwinder,
    /// The kernel's architecture, if the recording names it.
    pub(crate) target: Option<Target>,
    /// Records that the kernel dropped for want of room, and samples that it counted as lost.
    lost: (u64, u64),
    pub(super) method: Method,
    /// Whether `names` looks up inlined functions, and source lines.
    pub(crate) inline: bool,
    pub(crate) source_lines: bool,
    /// The current sample's chain, in the host's byte order, and its registers.
    pub(super) chain: Vec<u64>,
    pub(super) registers: Registers,
    /// The pieces so far of an embedded image.
    vdso: Vec<u8>,
    pub(super) replaced: ReplacedFiles,
    wait_reasons: WaitReasons,
    /// They are parsed when the first is printed.
    pub(super) tracepoints: Option<Tracepoints>,
    /// The processes that have generated code mapped.
    generating: FxHashSet<u32>,
    /// Those of them that have inherited it, and have had no sample since they were forked.
    pub(super) forked: FxHashSet<u32>,
}

/// What the store needs to know of a recording. The caller adds its path.
pub(crate) fn describe(header: &Header) -> Recording {
    Recording {
        order: Some(header.order),
        target: header.target(),
        machine: header.text(HEADER_ARCH),
        hostname: header.text(HEADER_HOSTNAME),
        release: header.text(HEADER_OSRELEASE),
        ..Recording::default()
    }
}

impl Machine {
    pub(crate) fn new(store: Store, options: unwind::Options) -> Self {
        Self {
            tasks: Tasks::default(),
            target: store.recording.target,
            objects: Objects::new(store),
            unwinder: Unwinder::new(options),
            lost: (0, 0),
            method: Method::Unwind,
            inline: false,
            source_lines: false,
            chain: Vec::new(),
            registers: Registers::new(),
            vdso: Vec::new(),
            replaced: ReplacedFiles::default(),
            wait_reasons: WaitReasons::default(),
            tracepoints: None,
            generating: FxHashSet::default(),
            forked: FxHashSet::default(),
        }
    }

    /// Goes on with another file, which stands alone. What was learned of programs and their code stays.
    pub(super) fn start_recording(&mut self, recording: Recording) {
        self.target = recording.target.or(self.target);
        self.lost = (self.lost(), self.lost());
        self.tasks.restart();
        self.objects.start_recording(recording);
        (self.vdso, self.generating, self.forked, self.tracepoints) = Default::default();
    }

    pub(super) fn check_limits(&self) -> Result<(), String> {
        match self.tasks.mapping_count() {
            ..=MAX_MAPPINGS => Ok(()),
            _ => Err(format!(
                "its processes have over {MAX_MAPPINGS} mappings at once, the limit. Record fewer, with -p"
            )),
        }
    }

    /// The reason is empty if it is not known.
    pub(crate) fn intern_wait(&mut self, reason: impl AsRef<[u8]>) -> WaitId {
        self.wait_reasons.intern(reason.as_ref())
    }

    /// What a thread waited in, safe to print.
    pub(crate) fn wait_reason(&self, wait: WaitId) -> String {
        printable(self.wait_reasons.text(wait))
    }

    /// Takes in the table of build ids, which a pipe may still add to.
    pub(super) fn read_build_ids(&mut self, header: &Header) {
        for (path, entry) in &header.build_ids {
            entry.id.iter().for_each(|id| self.objects.add_build_id(path, id, entry.kernel));
        }
    }

    /// Follows one record. They must come in time order.
    pub(crate) fn apply(&mut self, record: Record) {
        self.apply_at(record, 0);
    }

    /// The time is 0 if it is not known.
    pub(super) fn apply_at(&mut self, record: Record, time: u64) {
        match record {
            Record::Mmap(mmap) => self.map(&mmap, time),
            Record::Comm { pid, tid, name, exec: true } => {
                self.forget_generated_code(pid);
                self.tasks.exec(pid, tid, name);
            }
            Record::Comm { pid, tid, name, exec: false } => self.tasks.rename(pid, tid, name),
            Record::Fork { task, existed } => {
                self.tasks.fork((task.pid, task.tid), (task.parent_pid, task.parent_tid), existed);
                if task.pid != task.parent_pid && !existed {
                    self.forget_generated_code(task.pid);
                    if self.generating.contains(&task.parent_pid) {
                        self.generating.insert(task.pid);
                        self.forked.insert(task.pid);
                        self.objects.set_parent(task.pid, Some(task.parent_pid));
                    }
                }
            }
            Record::Exit(task) => self.tasks.exit(task.tid),
            Record::Lost(count) => self.lost.0 = self.lost.0.saturating_add(count),
            Record::LostSamples(count) => self.lost.1 = self.lost.1.saturating_add(count),
            Record::KernelSymbol { address: start, length, name } => {
                let (object, end) =
                    (self.objects.register_kernel_symbol(name, start), start.saturating_add(length.into()));
                self.tasks.map_kernel(Mapping { start, end, offset: start, object, executable: true });
            }
            Record::Other => {}
        }
    }

    pub(super) fn apply_extension(&mut self, extension: Extension) {
        match extension {
            Extension::KernelSymbol { address, size, name } => self.objects.embed_kernel_symbol(address, size, name),
            Extension::Vdso { size: size @ ..=MAX_VDSO_SIZE, piece } => {
                self.vdso.extend_from_slice(piece);
                if self.vdso.len() >= size as usize {
                    self.objects.store_mut().embed_vdso(std::mem::take(&mut self.vdso));
                }
            }
            _ => {}
        }
    }

    fn map(&mut self, mmap: &Mmap, time: u64) {
        let (mut start, mut end) = (mmap.start, mmap.start.saturating_add(mmap.length));
        if mmap.kernel && mmap.path.starts_with(KERNEL_NAME) {
            if mmap.length == 0 {
                // kptr_restrict hid the extent.
                end = u64::MAX;
            } else if (start..end).contains(&mmap.offset) {
                // perf 3.x starts the mapping at the first symbol of all, which is a per-CPU offset.
                start = mmap.offset;
            }
        }
        let inode = mmap.inode.map(|(major, minor, number)| Inode { major, minor, number });
        let fingerprint = mmap.fingerprint.map(Fingerprint::from_bits);
        let was_replaced = self.replaced.holds(mmap, time, self.objects.store());
        let at = MmapFields { pid: mmap.pid, start, offset: mmap.offset, inode, fingerprint, was_replaced };
        let object = self.objects.register(mmap.path, mmap.build_id, mmap.kernel, at);
        let mapping = Mapping {
            start,
            end,
            offset: self.objects.mapping_offset(object, at),
            object,
            executable: mmap.executable,
        };
        match self.objects.kind(object) {
            _ if mmap.kernel => self.tasks.map_kernel(mapping),
            Kind::Generated => {
                self.generating.extend(mmap.executable.then_some(mmap.pid));
                self.tasks.map_anonymous(mmap.pid, mapping);
            }
            _ => self.tasks.map(mmap.pid, mapping),
        }
    }

    fn forget_generated_code(&mut self, pid: u32) {
        if self.generating.remove(&pid) {
            self.forked.remove(&pid);
            self.objects.set_parent(pid, None);
        }
    }

    /// A child that writes its own perf map may generate other code than its parent in the memory that it inherited.
    /// Any other child goes on sharing its parent's mappings.
    #[cold]
    pub(super) fn adopt_generated_code(&mut self, pid: u32) {
        if !self.objects.has_perf_map(pid) {
            return;
        }
        let inherited = self.tasks.space(pid).clone();
        for &mapping in inherited.mappings().filter(|mapping| mapping.executable) {
            if self.objects.kind(mapping.object) == Kind::Generated {
                let object = self.objects.register(b"//anon", None, false, MmapFields { pid, ..MmapFields::default() });
                self.tasks.map_anonymous(pid, Mapping { object, ..mapping });
            }
        }
    }

    /// The number of records lost so far. perf 6.1 and later report the same loss in both ways.
    pub(crate) fn lost(&self) -> u64 {
        self.lost.0.max(self.lost.1)
    }

    /// A frame in the form that the writer stores.
    pub(crate) fn to_stored(&self, frame: &StackFrame) -> stored::StoredFrame {
        stored::StoredFrame {
            address: frame.address,
            origin: frame.origin,
            kernel: self.unwinder.location(frame.location).kernel,
        }
    }

    /// A thread's name, safe to print.
    pub(crate) fn comm(&self, comm: CommId) -> String {
        printable(self.tasks.comm_name(comm))
    }

    /// The object that a frame lies in.
    pub(crate) fn object_of(&self, frame: &StackFrame) -> Option<ObjectId> {
        self.unwinder.location(frame.location).object
    }
}
