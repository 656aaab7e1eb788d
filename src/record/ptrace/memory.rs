//! Copies of another process's stacks.
//!
//! They are read through /proc/PID/mem, which every kernel has. Those of many routers lack `process_vm_readv`.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use rustc_hash::FxHasher;

use crate::elf::Image;
use crate::maps::Vma;
use crate::record::procfs;
use crate::{Region, Registers, Target};

/// How much of a thread's memory is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    /// The most bytes of each stack. The copy never goes past the end of the stack's mapping.
    pub bytes: usize,
    /// Where the stack continues, for a thread that runs a signal handler on an alternate stack.
    pub interrupted_sp: Option<u64>,
}

/// The buffers of copies that are no longer needed. musl would map and unmap new ones at every tick.
static SPARE_BUFFERS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
const MAX_SPARE_BUFFERS: usize = 8;
const LARGEST_SPARE_BYTES: usize = 64 << 10;

/// Part of a stack, in the first `length` bytes of `buffer`.
struct Copied {
    address: u64,
    length: usize,
    buffer: Vec<u8>,
}

impl Drop for Copied {
    fn drop(&mut self) {
        if self.buffer.len() <= LARGEST_SPARE_BYTES
            && let Some(mut spares) = SPARE_BUFFERS.try_lock().ok().filter(|it| it.len() < MAX_SPARE_BUFFERS)
        {
            spares.push(std::mem::take(&mut self.buffer));
        }
    }
}

/// A thread at one moment.
pub(super) struct Snapshot {
    pub name: Vec<u8>,
    pub registers: Registers,
    /// In address order.
    stacks: Vec<Copied>,
}

impl Snapshot {
    pub fn regions(&self) -> Vec<Region<'_>> {
        self.stacks.iter().map(|stack| Region::new(stack.address, &stack.buffer[..stack.length])).collect()
    }

    /// Whether a larger extent would have copied more.
    pub fn fills(&self, extent: Extent) -> bool {
        self.stacks.iter().any(|stack| stack.length == extent.bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }
}

/// A process's memory, and its mappings as they were when it was opened. An exec ends its use.
pub(super) struct Memory {
    file: File,
    pub target: Target,
    /// The mappings that can hold a stack. Reading any other might touch a device.
    writable: Vec<Range<u64>>,
    /// Changes with the executable mappings.
    pub code_hash: u64,
}

impl Memory {
    /// `tid` is any of the process's threads that has not ended.
    pub fn open(tid: u32, known: Option<&Self>) -> io::Result<Self> {
        let file = File::open(format!("/proc/{tid}/mem"))?;
        let (mut writable, mut code, mut last_end) = (Vec::new(), FxHasher::default(), 0);
        for vma in Vma::all_in(&procfs::maps(tid)) {
            if vma.is_executable() {
                (vma.start, vma.end, vma.offset, vma.inode).hash(&mut code);
            }
            if vma.is_writable() {
                // The main stack grows down into the gap below it.
                writable.push(if vma.path == b"[stack]" { last_end } else { vma.start }..vma.end);
            }
            last_end = vma.end;
        }
        let code_hash = code.finish();
        let target = match known.filter(|known| known.code_hash == code_hash) {
            Some(known) => known.target,
            None => Image::open(format!("/proc/{tid}/exe").as_ref())?
                .target()
                .ok_or_else(|| io::Error::other("this build of fpwalk does not know its program's architecture"))?,
        };
        Ok(Self { file, target, writable, code_hash })
    }

    /// Whether the process has left this memory, as by an exec. Reading address 0 then gives no bytes, not an error.
    pub fn is_stale(&self) -> bool {
        matches!(self.file.read_at(&mut [0], 0), Ok(0))
    }

    pub fn snapshot(&self, name: Vec<u8>, registers: Registers, extent: Extent) -> Snapshot {
        let starts = [registers.get(self.target.sp_register()), extent.interrupted_sp];
        let mut stacks: Vec<_> =
            starts.into_iter().flatten().filter_map(|start| self.copy(start, extent.bytes)).collect();
        if matches!(&stacks[..], [first, second] if first.address > second.address) {
            stacks.swap(0, 1);
        }
        Snapshot { name, registers, stacks }
    }

    fn copy(&self, address: u64, most: usize) -> Option<Copied> {
        let mapping = self.writable.get(self.writable.partition_point(|mapping| mapping.end <= address))?;
        let wanted = mapping.contains(&address).then(|| (mapping.end - address).min(most as u64) as usize)?;
        let spare = SPARE_BUFFERS.try_lock().ok().and_then(|mut spares| spares.pop());
        let buffer = spare.filter(|it| it.len() >= wanted).unwrap_or_else(|| vec![0; wanted.next_power_of_two()]);
        let mut copied = Copied { address, length: 0, buffer };
        copied.length = self.file.read_at(&mut copied.buffer[..wanted], address).ok().filter(|&length| length > 0)?;
        Some(copied)
    }
}
