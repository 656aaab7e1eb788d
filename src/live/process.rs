//! This process's code, with the symbols and tables of the files that it comes from.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::io::Read;
use std::ops::{ControlFlow, Range};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::maps;
use crate::binary::Binary;
use crate::code::first_pass;
use crate::descriptor::Code;
use crate::elf::Image;
use crate::symbols::readable;
use crate::walk::{Next, Pc, Row, Rows};
use crate::{Region, Stop, Target};

/// Code without a file, such as the vDSO or a page of trampolines, is copied if it is no larger.
const LARGEST_COPY: u64 = 256 * 1024;
/// Every pipe holds this much.
const PAGE: u64 = 4096;

/// Which passes a walk uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passes {
    /// Frame records and code.
    First,
    /// Tables wherever there are any, and the first pass elsewhere.
    Second,
    /// As for a recording.
    Both,
}

enum Contents {
    File(Box<Binary>),
    /// Empty if the bytes could not be had.
    Memory(Vec<u8>),
}

struct Segment {
    range: Range<u64>,
    offset: u64,
    path: Vec<u8>,
    contents: OnceCell<Contents>,
}

/// Reads memory through a pipe, so that it is no fault if another thread has just unmapped it.
fn copy_memory(range: Range<u64>) -> Option<Vec<u8>> {
    let (mut reader, writer) = std::io::pipe().ok()?;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    for (address, page) in range.step_by(PAGE as usize).zip(bytes.chunks_mut(PAGE as usize)) {
        // SAFETY: the kernel checks the address.
        let written = unsafe { libc::write(writer.as_raw_fd(), address as usize as *const _, page.len()) };
        (written == page.len() as isize).then(|| reader.read_exact(page).ok())??;
    }
    Some(bytes)
}

impl Segment {
    /// The file at the segment's path, unless its code differs from what is mapped.
    fn open(&self) -> Option<Image> {
        let image = Image::open(OsStr::from_bytes(&self.path).as_ref()).ok()?;
        let mapped = copy_memory(self.range.start..self.range.start + PAGE)?;
        let stored = image.file().slice(self.offset, PAGE);
        stored.is_none_or(|stored| stored == mapped).then_some(image)
    }

    fn load(&self, tables: bool) -> Contents {
        let binary = |image| Binary::new(Arc::new(image), tables).map(Box::new).map(Contents::File);
        self.path.starts_with(b"/").then(|| binary(self.open()?)).flatten().unwrap_or_else(|| {
            let is_small = self.range.end - self.range.start <= LARGEST_COPY;
            let bytes = is_small.then(|| copy_memory(self.range.clone())).flatten().unwrap_or_default();
            let vdso = (self.path == b"[vdso]").then(|| binary(Image::parse(bytes.clone()).ok()?));
            vdso.flatten().unwrap_or(Contents::Memory(bytes))
        })
    }

    fn address_in(&self, binary: &Binary, address: u64) -> Option<u64> {
        binary.image.address_of_offset(address - self.range.start + self.offset)
    }
}

pub(super) struct Process {
    pub target: Target,
    passes: Passes,
    segments: Vec<Segment>,
    last_row: Row,
}

impl Process {
    pub fn new(target: Target, passes: Passes) -> Self {
        let mut segments = Vec::new();
        maps::scan::<()>(|area| {
            if area.is_executable() {
                let (range, path) = (area.start..area.end, area.path.to_vec());
                segments.push(Segment { range, offset: area.offset, path, contents: OnceCell::new() });
            }
            ControlFlow::Continue(())
        });
        Self { target, passes, segments, last_row: Row::refused(Stop::NotCode) }
    }

    fn mapped_at(&self, address: u64) -> Option<(&Segment, &Contents)> {
        let segment = self.segments.iter().find(|segment| segment.range.contains(&address))?;
        Some((segment, segment.contents.get_or_init(|| segment.load(self.passes != Passes::First))))
    }

    /// The file that holds the instruction at `pc`, and `pc` as an address in it.
    fn binary_at(&self, pc: Pc) -> Option<(&Binary, Pc)> {
        let (inside, segment, Contents::File(binary)) = self.segment_at(pc)? else { return None };
        let address = segment.address_in(binary, inside)?.wrapping_add(pc.address.wrapping_sub(inside));
        Some((binary, Pc { address, ..pc }))
    }

    /// An address of the instruction at `pc`, and what is mapped there.
    fn segment_at(&self, pc: Pc) -> Option<(u64, &Segment, &Contents)> {
        // A signal trampoline may be the first thing in its segment, and a call the last.
        let addresses = [self.target.arch.code_address(pc.address), self.target.arch.lookup_address(pc)];
        addresses
            .into_iter()
            .find_map(|inside| self.mapped_at(inside).map(|(segment, contents)| (inside, segment, contents)))
    }

    fn row_at(&self, pc: Pc) -> Option<Row> {
        if let (_, segment, Contents::Memory(bytes)) = self.segment_at(pc)? {
            let code = Code { target: self.target, region: Region::new(segment.range.start, bytes) };
            return Some(first_pass(&code, pc, None).into());
        }
        let (binary, pc) = self.binary_at(pc)?;
        let row = *binary.row(pc);
        let prefers_tables = self.passes == Passes::Second && matches!(row.next, Next::Rule(..));
        Some(Row { next: prefers_tables.then(|| binary.second_pass(pc)).flatten().unwrap_or(row.next), ..row })
    }

    /// The file that holds `address`, and the function.
    pub fn names(&self, address: u64) -> (Arc<str>, Option<Arc<str>>) {
        let Some((segment, contents)) = self.mapped_at(address) else { return ("".into(), None) };
        let function = || {
            let Contents::File(binary) = contents else { return None };
            let symbol = binary.image.symbol_at(segment.address_in(binary, address)?)?;
            (!symbol.name.is_empty()).then(|| readable(symbol.name).into())
        };
        (String::from_utf8_lossy(&segment.path).into(), function())
    }
}

impl Rows for Process {
    type Key = ();

    fn find(&mut self, pc: Pc) {
        self.last_row = self.row_at(pc).unwrap_or(Row::refused(Stop::NotCode));
    }

    fn row(&self, (): ()) -> &Row {
        &self.last_row
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        let (binary, in_file) = self.binary_at(Pc::interrupted(pc))?;
        binary.helper_depth(in_file.address, return_address.wrapping_sub(pc))
    }

    fn may_call_thrower(&mut self, return_address: u64) -> bool {
        self.binary_at(Pc::returning_to(return_address)).is_none_or(|(binary, pc)| binary.calls_thrower(pc.address))
    }
}
