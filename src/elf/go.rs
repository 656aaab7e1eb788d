//! Go's `pclntab`, which lists every function with its name and frame size. The runtime needs it, so `strip` and
//! `-ldflags=-s` leave it in place.

use object::elf;

use super::dynamic::Dynamic;
use super::file::{File, string_at};
use crate::text;

const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// Go's linker puts this near the start of the writable data, where `go version` looks for it.
const BUILD_INFO_MAGIC: &[u8] = b"\xff Go buildinf:";
const BUILD_INFO_REACH: usize = 64 << 10;
/// The owner of the note with Go's build id. A C linker puts it among other notes.
const NOTE_NAME: &[u8] = b"Go\0\0";

/// The magic number, two zeros, the size of the shortest instruction and the size of a pointer.
const FIXED_HEADER_SIZE: usize = 8;
/// In `runtime.moduledata`, `minpc` follows a pointer to the table, six slices and one more pointer.
const MIN_PC_INDEX: usize = 20;

// The 32-bit fields of `runtime._func` that follow its entry address.
const NAME_FIELD: usize = 0;
const PCSP_FIELD: usize = 3;
const FUNC_FLAG_TOP_FRAME: u8 = 1 << 0;
const FUNC_FLAG_SP_WRITE: u8 = 1 << 1;

/// The release of Go that introduced each layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    Go1_2,
    Go1_16,
    Go1_18,
    Go1_20,
}

impl Version {
    fn of(magic: u32) -> Option<Self> {
        match magic {
            0xffff_fffb => Some(Self::Go1_2),
            0xffff_fffa => Some(Self::Go1_16),
            0xffff_fff0 => Some(Self::Go1_18),
            0xffff_fff1 => Some(Self::Go1_20),
            _ => None,
        }
    }

    /// Where a function's flags lie, counted from the end of its entry address.
    fn flags_offset(self) -> Option<usize> {
        match self {
            Self::Go1_2 => None,
            Self::Go1_16 | Self::Go1_18 => Some(33),
            Self::Go1_20 => Some(37),
        }
    }
}

/// Where the parts of the table lie, as offsets in the file.
pub(super) struct Pclntab {
    version: Version,
    /// The size of the shortest instruction, in which steps of the pc are counted.
    pc_quantum: u8,
    function_count: usize,
    /// What the entry addresses count from. It is 0 before Go 1.18.
    text_start: u64,
    /// The size of an entry address, and of each half of an entry of the index.
    field_size: usize,
    /// Pairs of an entry address and an offset from `functions`, sorted, and then the end of the last function.
    index: usize,
    functions: usize,
    pub(super) names: usize,
    pc_tables: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct GoFunction<'a> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) name: &'a [u8],
    /// Every stack ends here, as at `runtime.goexit`. Go says so from 1.17 on.
    pub(crate) is_top_frame: bool,
    /// It switches stacks, so its frame size doesn't lead to its caller. Go says so from 1.17 on.
    pub(crate) writes_sp: bool,
    /// From `Pclntab::names`.
    pub(super) name_offset: u32,
    pcsp: &'a [u8],
    pc_quantum: u8,
}

impl GoFunction<'_> {
    /// How far sp lies below its value at the function's entry, before the instruction at `address` runs.
    pub(crate) fn frame_size(&self, address: u64) -> Option<u64> {
        // Pairs of varints: a zigzag-coded change of the value, and how far the new value reaches.
        let (mut table, mut size, mut end) = (self.pcsp, -1_i64, self.start);
        while end <= address {
            let change = varint(&mut table).filter(|&change| change != 0)?;
            size += i64::from(change >> 1) ^ -i64::from(change & 1);
            let length = varint(&mut table).filter(|&length| length != 0)?;
            end = end.checked_add(u64::from(length) * u64::from(self.pc_quantum))?;
        }
        u64::try_from(size).ok()
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

impl Pclntab {
    pub(super) fn find(file: &File, dynamic: Option<&Dynamic>) -> Option<Self> {
        if let Some(section) = SECTIONS.into_iter().find_map(|name| file.section(name)) {
            return Self::parse(file, dynamic, section.address);
        }
        if !is_go_program(file) {
            return None;
        }
        // All magic numbers share their upper three bytes, and two zeros follow.
        let (shared, skip): (&[u8], _) =
            if file.order.is_big() { (b"\xff\xff\xff", 0) } else { (b"\xff\xff\xff\0\0", 1) };
        file.loads().find_map(|segment| {
            let bytes = file.slice(segment.offset, segment.size)?;
            let next = |from: usize| Some(from + text::find(&bytes[from..], shared)?);
            let offsets = std::iter::successors(next(0), |offset| next(offset + shared.len()));
            let mut addresses = offsets.map(|offset| segment.address.wrapping_add(offset as u64).wrapping_sub(skip));
            addresses.find_map(|address| Self::parse(file, dynamic, address))
        })
    }

    fn parse(file: &File, dynamic: Option<&Dynamic>, address: u64) -> Option<Self> {
        let (bytes, word_size) = (file.bytes_from(address)?, file.word_size());
        let version = Version::of(file.order.u32(bytes, 0)?)?;
        let &[0, 0, pc_quantum @ (1 | 2 | 4), pointer_size] = bytes.get(4..FIXED_HEADER_SIZE)? else { return None };
        if usize::from(pointer_size) != word_size {
            return None;
        }
        let segment = file.load_at(address)?;
        let start = usize::try_from(segment.offset + (address - segment.address)).ok()?;
        let word = |index: usize| usize::try_from(file.word(bytes, FIXED_HEADER_SIZE + index * word_size)?).ok();
        let part = |index: usize| Some(start + word(index).filter(|&offset| offset < bytes.len())?);
        let (names, pc_tables, functions) = match version {
            Version::Go1_2 => (start, start, start),
            Version::Go1_16 => (part(2)?, part(5)?, part(6)?),
            Version::Go1_18 | Version::Go1_20 => (part(3)?, part(6)?, part(7)?),
        };
        let index = if version == Version::Go1_2 { start + FIXED_HEADER_SIZE + word_size } else { functions };
        let field_size = if version >= Version::Go1_18 { size_of::<u32>() } else { word_size };
        let function_count = word(0).filter(|&count| count < bytes.len() / (2 * field_size))?;
        let mut table =
            Self { version, pc_quantum, function_count, text_start: 0, field_size, index, functions, names, pc_tables };
        if version >= Version::Go1_18 {
            table.text_start = table.find_text_start(file, dynamic, address)?;
        }
        // A program may hold another program's table as data.
        let is_code = |address| file.load_at(address).is_some_and(|segment| segment.executable);
        let (first, last) = (table.function(file, 0)?, table.function(file, function_count.checked_sub(1)?)?);
        (is_code(first.start) && is_code(last.start)).then_some(table)
    }

    /// The header's word for it is left to the loader in some position-independent programs, and unused from Go 1.26.
    fn find_text_start(&self, file: &File, dynamic: Option<&Dynamic>, table_address: u64) -> Option<u64> {
        let word_size = file.word_size();
        let pointer_at = |slot: u64| {
            let in_place = file.word(file.bytes_from(slot)?, 0).filter(|&pointer| pointer != 0);
            in_place.or_else(|| Some(dynamic?.relative_pointers(file).find(|&(at, _)| at == slot)?.1))
        };
        pointer_at(table_address.wrapping_add((FIXED_HEADER_SIZE + 2 * word_size) as u64)).or_else(|| {
            let in_place = file.loads().filter(|segment| segment.writable).flat_map(|segment| {
                let words = file.slice(segment.offset, segment.size).unwrap_or_default().chunks_exact(word_size);
                let slots = (0_u64..).step_by(word_size).map(|offset| segment.address.wrapping_add(offset));
                slots.zip(words.map_while(|word| file.word(word, 0)))
            });
            let mut pointers = in_place.chain(dynamic.into_iter().flat_map(|dynamic| dynamic.relative_pointers(file)));
            let (module_data, _) = pointers.find(|&(_, pointer)| pointer == table_address)?;
            let min_pc = pointer_at(module_data.wrapping_add((MIN_PC_INDEX * word_size) as u64))?;
            min_pc.checked_sub(self.field(file, self.index)?)
        })
    }

    fn field(&self, file: &File, offset: usize) -> Option<u64> {
        match self.field_size {
            8 => file.order.u64(&file.bytes, offset),
            _ => file.order.u32(&file.bytes, offset).map(u64::from),
        }
    }

    fn entry(&self, file: &File, number: usize) -> Option<u64> {
        self.field(file, self.index + 2 * number * self.field_size)?.checked_add(self.text_start)
    }

    fn function<'a>(&self, file: &'a File, number: usize) -> Option<GoFunction<'a>> {
        let (start, end) = (self.entry(file, number)?, self.entry(file, number + 1)?);
        let offset = self.field(file, self.index + (2 * number + 1) * self.field_size)?;
        let offset = self.functions.checked_add(usize::try_from(offset).ok()?)?;
        if start > end || self.field(file, offset)?.checked_add(self.text_start)? != start {
            return None;
        }
        let fields = file.bytes.get(offset + self.field_size..)?;
        let field = |index: usize| file.order.u32(fields, index * size_of::<u32>());
        let flags = self.version.flags_offset().and_then(|offset| fields.get(offset)).copied().unwrap_or(0);
        let pcsp = match field(PCSP_FIELD)? {
            0 => &[],
            offset => file.bytes.get(self.pc_tables..)?.get(offset as usize..)?,
        };
        let name_offset = field(NAME_FIELD)?;
        Some(GoFunction {
            start,
            end,
            name: string_at(file.bytes.get(self.names..)?, name_offset),
            is_top_frame: flags & FUNC_FLAG_TOP_FRAME != 0,
            writes_sp: flags & FUNC_FLAG_SP_WRITE != 0,
            name_offset,
            pcsp,
            pc_quantum: self.pc_quantum,
        })
    }

    pub(super) fn functions<'a>(&'a self, file: &'a File) -> impl Iterator<Item = GoFunction<'a>> {
        (0..self.function_count).filter_map(|number| self.function(file, number))
    }

    pub(super) fn function_at<'a>(&self, file: &'a File, address: u64) -> Option<GoFunction<'a>> {
        let (mut low, mut high) = (0, self.function_count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(file, middle)? <= address { low = middle } else { high = middle }
        }
        self.function(file, low).filter(|function| (function.start..function.end).contains(&address))
    }
}

/// A quick test, which saves searching all the data of every other program.
fn is_go_program(file: &File) -> bool {
    if !file.sections.is_empty() {
        return file.section(".go.buildinfo").is_some();
    }
    file.segments.iter().any(|segment| {
        let bytes = file.slice(segment.offset, segment.size).unwrap_or_default();
        match segment.kind {
            elf::PT_NOTE => text::find(bytes, NOTE_NAME).is_some(),
            elf::PT_LOAD if segment.writable => {
                text::find(&bytes[..bytes.len().min(BUILD_INFO_REACH)], BUILD_INFO_MAGIC).is_some()
            }
            _ => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_size_follows_the_prologue_and_the_epilogue() {
        // 0 for two instructions, 200 for five, and 0 for the last.
        let pcsp = &[2, 2, 0x90, 3, 5, 0x8f, 3, 1, 0];
        let (name, is_top_frame, writes_sp, name_offset) = (b"f", false, false, 0);
        let function =
            GoFunction { start: 100, end: 132, name, is_top_frame, writes_sp, name_offset, pcsp, pc_quantum: 4 };
        let sizes = [99, 100, 104, 108, 124, 128, 132].map(|address| function.frame_size(address));
        assert_eq!(sizes, [None, Some(0), Some(0), Some(200), Some(200), Some(0), None]);
    }
}
