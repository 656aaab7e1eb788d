//! A core's ELF header and program headers.

use std::io;

use object::elf;
use object::read::elf::{FileHeader, ProgramHeader};

use super::Input;
use crate::arch::ONLY;
use crate::elf::{Endianness, endianness};
use crate::{ByteOrder, Target};

/// Sixteen times as many mappings as Linux allows a process by default.
const MAX_SEGMENTS: u64 = 1 << 20;

/// A `PT_LOAD`, which stands for one mapping of the process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    /// The bytes that the core holds: none of unchanged files, but for the first page of an ELF file.
    pub dumped: u64,
    pub flags: u32,
}

impl Segment {
    pub fn is_executable(&self) -> bool {
        self.flags & elf::PF_X != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags & elf::PF_W != 0
    }
}

pub(super) struct Headers {
    pub target: Target,
    /// In address order.
    pub segments: Vec<Segment>,
    /// The offset and size of the notes.
    pub notes: (u64, u64),
}

impl Headers {
    pub fn read(input: &mut Input) -> io::Result<Self> {
        let mut bytes = input.read(0, size_of::<elf::FileHeader32<Endianness>>())?;
        match bytes.strip_prefix(&elf::ELFMAG).and_then(<[u8]>::first) {
            Some(&elf::ELFCLASS32) => Self::read_class::<elf::FileHeader32<Endianness>>(&bytes, input),
            Some(&elf::ELFCLASS64) if ONLY.is_some_and(|arch| arch.word == 4) => {
                Err(io::Error::other("it is of a 64-bit process, and this build of fpwalk knows none"))
            }
            Some(&elf::ELFCLASS64) => {
                bytes.extend(input.read(bytes.len() as u64, size_of::<elf::FileHeader64<Endianness>>() - bytes.len())?);
                Self::read_class::<elf::FileHeader64<Endianness>>(&bytes, input)
            }
            _ => Err(io::Error::other(what_it_is_instead(&bytes))),
        }
    }

    fn read_class<H: FileHeader<Endian = Endianness>>(bytes: &[u8], input: &mut Input) -> io::Result<Self> {
        let cut_short = || io::Error::other("the core ends within its headers; raise `ulimit -c`, or make room");
        let header = H::parse(bytes).map_err(|_| io::Error::other("its ELF header is damaged or cut short"))?;
        let order = if header.is_big_endian() { ByteOrder::Big } else { ByteOrder::Little };
        if !order.is_read() {
            return Err(io::Error::other("it has another machine's byte order; read it on the host"));
        }
        let endian = endianness(order);
        if header.e_type(endian) != elf::ET_CORE {
            return Err(io::Error::other("it is an ELF file, but not a core. Name the program's folder with --symfs"));
        }
        let machine = header.e_machine(endian);
        let target =
            Target::from_elf(machine, header.is_class_64(), order, header.e_flags(endian)).ok_or_else(|| {
                io::Error::other(format!("this build of fpwalk does not know its ELF machine, {machine}"))
            })?;

        let (table, entry_size) = (header.e_phoff(endian).into(), size_of::<H::ProgramHeader>() as u64);
        let (mut segments, mut notes) = (Vec::new(), None);
        let (mut index, mut count) = (0, u64::from(header.e_phnum(endian)));
        while index < count {
            let bytes = input.read(u64::saturating_add(table, index * entry_size), entry_size as usize)?;
            let (entry, _) = object::from_bytes::<H::ProgramHeader>(&bytes).map_err(|()| cut_short())?;
            let ((offset, size), start) = (entry.file_range(endian), entry.p_vaddr(endian).into());
            // The true count then stands at the far end of the core. But the notes follow right after the table.
            if index == 0 && count == u64::from(elf::PN_XNUM) {
                count = offset.saturating_sub(table) / entry_size;
                if count > MAX_SEGMENTS {
                    return Err(io::Error::other(format!("it has more than {MAX_SEGMENTS} segments, the limit")));
                }
            }
            match entry.p_type(endian) {
                elf::PT_NOTE => notes = notes.or(Some((offset, size))),
                elf::PT_LOAD => {
                    let end = u64::saturating_add(start, entry.p_memsz(endian).into());
                    let dumped = size.min(end - start).min(u64::MAX - offset);
                    segments.push(Segment { start, end, offset, dumped, flags: entry.p_flags(endian) });
                }
                _ => {}
            }
            index += 1;
        }
        // The kernel can be told to dump them in the order of their sizes.
        segments.sort_unstable_by_key(|segment| segment.start);
        let notes = notes.ok_or_else(|| io::Error::other("the core has no notes, and so no registers"))?;
        Ok(Self { target, segments, notes })
    }
}

/// The segment that holds `address`.
pub(super) fn segment_at(segments: &[Segment], address: u64) -> Option<&Segment> {
    segments[..segments.partition_point(|segment| segment.start <= address)].last().filter(|it| address < it.end)
}

fn what_it_is_instead(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty; raise `ulimit -c` before the program starts, or make room",
        _ if start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP") => {
            "it is a recording, not a core; read it with `fpwalk stack -i FILE` on the host"
        }
        // gzip, xz, zstd, lz4 and bzip2.
        [0x1f, 0x8b, ..] | [0xfd, b'7', ..] | [0x28, 0xb5, ..] | [0x04, 0x22, ..] | [b'B', b'Z', b'h', ..] => {
            "it is compressed; unpack it into a pipe, as in `zstdcat FILE | fpwalk stack --core -`"
        }
        _ => "it is not an ELF core file",
    }
}
