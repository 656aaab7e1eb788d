//! What ties a file to others: its build id, and its links to debug files.

use object::elf;
use object::read::elf::NoteIterator;

use super::BuildId;
use super::file::{File, Header32, MAX_SEGMENTS, endianness, string_at};
use crate::abi::ByteOrder;

impl File {
    pub(super) fn find_build_id(&self) -> Option<BuildId> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
        let notes = sections.map(|section| (section.offset, section.size));
        let mut notes = notes.chain(segments.map(|segment| (segment.offset, segment.size))).take(MAX_SEGMENTS);
        notes.find_map(|(offset, size)| Self::build_id_in_notes(self.slice(offset, size)?, self.order))
    }

    /// Also reads `/sys/kernel/notes`, which is a bare note section.
    pub(crate) fn build_id_in_notes(notes: &[u8], order: ByteOrder) -> Option<BuildId> {
        let endian = endianness(order);
        let notes = NoteIterator::<Header32>::new(endian, 4, notes).ok()?.take(MAX_SEGMENTS);
        let mut notes = notes.map_while(Result::ok);
        let note =
            notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)?;
        BuildId::new(note.desc())
    }

    /// The name of the separate debug file, and its CRC-32.
    pub(crate) fn debug_link(&self) -> Option<(&[u8], u32)> {
        let link = self.contents(self.section(".gnu_debuglink")?)?;
        let name = string_at(link, 0);
        Some((name, self.order.u32(link, (name.len() + 1).next_multiple_of(4))?))
    }

    /// The name and id of the file into which `dwz` has moved the debug info that this one shares with others.
    pub(super) fn shared_debug_link(&self) -> Option<(&[u8], BuildId)> {
        let Some(section) = self.section(".gnu_debugaltlink") else {
            return self.debug_sup().filter(|(name, _)| !name.is_empty());
        };
        let link = self.contents(section)?;
        let name = string_at(link, 0);
        Some((name, BuildId::new(link.get(name.len() + 1..)?)?))
    }

    /// DWARF 5's form of that link. The shared file itself has it too, without a name.
    pub(super) fn debug_sup(&self) -> Option<(&[u8], BuildId)> {
        const VERSION_AND_FLAG: usize = 3;
        let link = self.contents(self.section(".debug_sup")?)?.get(VERSION_AND_FLAG..)?;
        let name = string_at(link, 0);
        let (&length, checksum) = link.get(name.len() + 1..)?.split_first()?;
        Some((name, BuildId::new(checksum.get(..length.into())?)?))
    }

    pub(crate) fn crc(&self) -> u32 {
        super::crc32(&self.bytes)
    }
}
