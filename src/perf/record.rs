//! The kernel's records other than samples, borrowed in place.

use super::consts::*;
use super::layout::{Fields, KsymbolBody, Mmap2Body, MmapBody, RecordHeader, TaskBody, short_name};
use crate::abi::ByteOrder;

/// `fpwalk record` puts this and a fingerprint behind the padded path of an MMAP2 record, where perf doesn't look.
pub(crate) const FINGERPRINT_TAG: &[u8; 8] = b"fpwalkfp";

/// Any record, not yet looked into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raw<'a> {
    pub(crate) kind: u32,
    pub(crate) misc: u16,
    /// What follows the eight bytes of the header.
    pub(crate) body: &'a [u8],
}

impl<'a> Raw<'a> {
    /// The record at the start of `bytes`, if all of it is there.
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8], order: ByteOrder) -> Option<Self> {
        let header = Fields::new(bytes, order).take::<RecordHeader>()?;
        let body = bytes.get(size_of::<RecordHeader>()..header.size.get(order).into())?;
        Some(Self { kind: header.kind.get(order), misc: header.misc.get(order), body })
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        size_of::<RecordHeader>() + self.body.len()
    }

    #[inline]
    pub(crate) fn in_kernel(&self) -> bool {
        self.misc & PERF_RECORD_MISC_CPUMODE_MASK == PERF_RECORD_MISC_KERNEL
    }

    /// From a hypervisor or a virtual machine, whose addresses mean nothing in the host's mappings.
    #[inline]
    pub(crate) fn in_guest(&self) -> bool {
        self.misc & PERF_RECORD_MISC_CPUMODE_MASK > PERF_RECORD_MISC_USER
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mmap<'a> {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) start: u64,
    pub(crate) length: u64,
    /// A file offset. For the kernel, the run-time address of the symbol that ends `path`.
    pub(crate) offset: u64,
    pub(crate) path: &'a [u8],
    pub(crate) build_id: Option<&'a [u8]>,
    /// The device's major and minor number and the inode, which an MMAP2 has in place of a build id.
    pub(crate) inode: Option<(u32, u32, u64)>,
    /// Tells apart the files that have had one inode number. It is 0 if not known.
    pub(crate) inode_generation: u64,
    /// The bits of an `elf::Fingerprint`, for a file without a build id.
    pub(crate) fingerprint: Option<u64>,
    pub(crate) executable: bool,
    pub(crate) kernel: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Task {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) parent_pid: u32,
    pub(crate) parent_tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record<'a> {
    Mmap(Mmap<'a>),
    Comm {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        exec: bool,
    },
    /// `existed` marks a task that was running before the recording began.
    Fork {
        task: Task,
        existed: bool,
    },
    Exit(Task),
    /// Records of any type, dropped because a buffer was full.
    Lost(u64),
    /// Samples that the hardware dropped. Since 6.1 perf also sums up the other kind in one of these.
    LostSamples(u64),
    /// Code that the kernel made at run time, such as a BPF program.
    KernelSymbol {
        address: u64,
        length: u32,
        name: &'a [u8],
    },
    /// A sample, or of no interest.
    Other,
}

impl<'a> Record<'a> {
    /// `None` if the record is too short for its type.
    pub(crate) fn parse(raw: Raw<'a>, order: ByteOrder) -> Option<Self> {
        const PROT_EXEC: u32 = 4;
        const GENERATION_OFFSET: usize = 16;
        const UNREGISTER: u16 = 1;
        let mut fields = Fields::new(raw.body, order);
        Some(match raw.kind {
            PERF_RECORD_MMAP | PERF_RECORD_MMAP2 if !raw.in_guest() => {
                let body = fields.take::<MmapBody>()?;
                let more = if raw.kind == PERF_RECORD_MMAP2 { Some(fields.take::<Mmap2Body>()?) } else { None };
                let build_id = more.filter(|_| raw.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0);
                // Some writers leave `prot` at 0 for code, and some leave out the flag for data.
                let is_data =
                    more.map(|more| more.prot.get(order)).is_some_and(|prot| prot != 0 && prot & PROT_EXEC == 0);
                let path = short_name(fields.rest)?;
                let behind_path = fields.rest.get((path.len() + 1).next_multiple_of(8)..).unwrap_or_default();
                Self::Mmap(Mmap {
                    pid: body.pid.get(order),
                    tid: body.tid.get(order),
                    start: body.start.get(order),
                    length: body.length.get(order),
                    offset: body.offset.get(order),
                    path,
                    fingerprint: behind_path.strip_prefix(FINGERPRINT_TAG).and_then(|bits| order.u64(bits, 0)),
                    build_id: build_id
                        .and_then(|more| more.id.get(..more.id_length.into()))
                        .filter(|id| !id.is_empty()),
                    inode: more.filter(|_| build_id.is_none()).and_then(|more| {
                        let mut fields = Fields::new(bytemuck::bytes_of(more), order);
                        Some((fields.u32()?, fields.u32()?, fields.u64()?))
                    }),
                    inode_generation: more
                        .filter(|_| build_id.is_none())
                        .and_then(|more| order.u64(bytemuck::bytes_of(more), GENERATION_OFFSET))
                        .unwrap_or(0),
                    executable: raw.misc & PERF_RECORD_MISC_MMAP_DATA == 0 && !is_data,
                    kernel: raw.in_kernel(),
                })
            }
            PERF_RECORD_COMM => {
                let (pid, tid) = (fields.u32()?, fields.u32()?);
                Self::Comm {
                    pid,
                    tid,
                    name: short_name(fields.rest)?,
                    exec: raw.misc & PERF_RECORD_MISC_COMM_EXEC != 0,
                }
            }
            PERF_RECORD_FORK | PERF_RECORD_EXIT => {
                let body = fields.take::<TaskBody>()?;
                let [pid, tid, parent_pid, parent_tid] =
                    [body.pid, body.tid, body.parent_pid, body.parent_tid].map(|id| id.get(order));
                let task = Task { pid, tid, parent_pid, parent_tid };
                let existed = raw.misc & PERF_RECORD_MISC_FORK_EXEC != 0;
                if raw.kind == PERF_RECORD_FORK { Self::Fork { task, existed } } else { Self::Exit(task) }
            }
            PERF_RECORD_LOST => Self::Lost(order.u64(raw.body, 8)?),
            PERF_RECORD_LOST_SAMPLES => Self::LostSamples(fields.u64()?),
            PERF_RECORD_KSYMBOL => match fields.take::<KsymbolBody>()? {
                body if body.flags.get(order) & UNREGISTER != 0 => Self::Other,
                body => Self::KernelSymbol {
                    address: body.address.get(order),
                    length: body.length.get(order),
                    name: short_name(fields.rest)?,
                },
            },
            _ => Self::Other,
        })
    }
}
