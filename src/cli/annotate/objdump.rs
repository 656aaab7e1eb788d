//! Disassembles one function with whichever objdump on this host knows its architecture.
//!
//! objdump gets a small ELF file that holds just that function. The recorded file won't do: it may lie in a bundle, or
//! have no section headers, without which objdump finds no code.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::ByteOrder;
use crate::elf::Image;
use crate::text::printable;

/// A function's code.
pub(super) struct Excerpt<'a> {
    pub(super) image: &'a Image,
    pub(super) addresses: Range<u64>,
    /// The bit of the start that selects a second instruction set.
    pub(super) mode: u64,
}

/// A line of objdump's.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Disassembled {
    pub(super) address: u64,
    /// Without the `<symbol>` after the target, for which objdump lacks the symbols.
    pub(super) text: String,
    pub(super) target: Option<u64>,
}

/// `sampled` are addresses at which instructions are known to start. An objdump that disagrees is passed over: it has
/// taken the code for another instruction set's.
pub(super) fn disassemble(excerpt: &Excerpt, sampled: &[u64], objdump: Option<&Path>) -> io::Result<Vec<Disassembled>> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(
        &excerpt.as_elf_file().ok_or_else(|| io::Error::other("the file doesn't hold the function's code"))?,
    )?;
    let mut failure = "none was found on the PATH".to_string();
    for program in objdump.map_or_else(installed, |path| vec![path.into()]) {
        let mut command = Command::new(&program);
        command.args(["--disassemble", "--disassemble-zeroes", "--no-show-raw-insn"]).arg(file.path());
        let name = printable(program.as_encoded_bytes());
        let output = match command.env("LC_ALL", "C").stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(error) => {
                failure = format!("{name}: {error}");
                continue;
            }
        };
        let code: Vec<_> = output.stdout.split(|&byte| byte == b'\n').filter_map(parse_line).collect();
        let starts_instruction = |address: &&u64| code.binary_search_by_key(*address, |line| line.address).is_ok();
        // Constants in the code can put a few instructions out of step.
        let agrees = 10 * sampled.iter().filter(starts_instruction).count() >= 9 * sampled.len();
        let unknown = code.iter().filter(|line| line.text.contains("<unknown>")).count();
        if output.status.success() && agrees && 4 * unknown < code.len() {
            return Ok(code);
        }
        failure = format!("{name} can't read it");
    }
    let machine = excerpt.image.file().machine_name();
    Err(io::Error::other(format!(
        "no objdump for {machine} code: {failure}. Pass --objdump with that of the board's toolchain, or install \
         binutils-multiarch"
    )))
}

/// The toolchain's own first, then the host's, then all others. LLVM's come last, as they lack some instruction sets.
fn installed() -> Vec<OsString> {
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let is_objdump =
        |name: &String| name.ends_with("-objdump") || name == "objdump" || name.starts_with("llvm-objdump-");
    // elfutils' takes other flags.
    let names =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.starts_with("eu-"));
    let mut names = Vec::from_iter(names.filter(is_objdump).collect::<BTreeSet<_>>());
    names.sort_by_key(|name| (name.starts_with("llvm-"), name != "objdump"));
    let of_toolchain = env::var("CROSS_COMPILE").ok().map(|prefix| prefix + "objdump");
    of_toolchain.into_iter().chain(names).map(OsString::from).collect()
}

/// Reads a line such as `  10a2c:  bne a5,a4,10a10 <f+0x1c>`.
fn parse_line(line: &[u8]) -> Option<Disassembled> {
    let (address, rest) = str::from_utf8(line).ok()?.split_once(':')?;
    let address = u64::from_str_radix(address.trim(), 16).ok()?;
    let (mut text, mut target) = (rest.trim().to_string(), None);
    if let Some((before, symbol)) = rest.trim().split_once(" <")
        && let Some((_, after)) = symbol.split_once('>')
        && let Some(number) = before.rsplit([' ', '\t', ',']).next()
        && let Ok(number) = u64::from_str_radix(number.trim_start_matches("0x"), 16)
    {
        (text, target) = (format!("{before}{after}"), Some(number));
    }
    let mut words = text.split_whitespace();
    let text = format!("{:7} {}", words.next()?, words.collect::<Vec<_>>().join(" "));
    Some(Disassembled { address, text: printable(text.trim_end()), target })
}

impl Excerpt<'_> {
    /// It has the original's machine, flags and attributes, which choose among the architecture's extensions.
    fn as_elf_file(&self) -> Option<Vec<u8>> {
        /// Every architecture that has an attributes section gives it this type.
        const SHT_ATTRIBUTES: u32 = elf::SHT_LOPROC + 3;
        let (file, Range { start, end }) = (self.image.file(), self.addresses.clone());
        let code = self.image.code_at(start)?.from(start);
        let code = &code[..code.len().min(usize::try_from(end - start).ok()?)];
        let flags_offset = if file.is_64() {
            std::mem::offset_of!(elf::FileHeader64<Endianness>, e_flags)
        } else {
            std::mem::offset_of!(elf::FileHeader32<Endianness>, e_flags)
        };
        let e_flags = file.order().u32(file.slice(flags_offset as u64, 4)?, 0)?;
        let attributes_name = file.target().and_then(|target| target.arch.attributes_section);
        let attributes = attributes_name.and_then(|name| Some((name, self.image.section(name)?.bytes)));
        let code_section = (".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, start, code);
        let sections: Vec<_> = [code_section]
            .into_iter()
            .chain(attributes.map(|(name, bytes)| (name, SHT_ATTRIBUTES, 0, 0, bytes)))
            .collect();

        let mut bytes = Vec::new();
        let endian = if file.order() == ByteOrder::Big { Endianness::Big } else { Endianness::Little };
        let mut writer = Writer::new(endian, file.is_64(), &mut bytes);
        writer.reserve_file_header();
        let mut reserve = |&(name, .., bytes): &(&'static str, u32, u32, u64, &[u8])| {
            (writer.add_section_name(name.as_bytes()), writer.reserve_section_index(), writer.reserve(bytes.len(), 4))
        };
        let reserved: Vec<_> = sections.iter().map(&mut reserve).collect();
        let (symbol_name, text) = (writer.add_string(b"function"), reserved[0].1);
        writer.reserve_symbol_index(Some(text));
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab();
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();

        let header = FileHeader {
            os_abi: 0,
            abi_version: 0,
            e_type: elf::ET_EXEC,
            e_machine: file.machine(),
            e_entry: 0,
            e_flags,
        };
        writer.write_file_header(&header).ok()?;
        for (.., bytes) in &sections {
            writer.write_align(4);
            writer.write(bytes);
        }
        writer.write_null_symbol();
        writer.write_symbol(&Sym {
            name: Some(symbol_name),
            section: Some(text),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: start | self.mode,
            st_size: code.len() as u64,
        });
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        for (&(_, sh_type, flags, sh_addr, bytes), &(name, _, offset)) in sections.iter().zip(&reserved) {
            writer.write_section_header(&SectionHeader {
                name: Some(name),
                sh_type,
                sh_flags: flags.into(),
                sh_addr,
                sh_offset: offset as u64,
                sh_size: bytes.len() as u64,
                sh_link: 0,
                sh_info: 0,
                sh_addralign: 1,
                sh_entsize: 0,
            });
        }
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_both_objdumps_are_read() {
        for (line, text, target) in [
            ("   10a2c:\tbne\ta5,a4,10a10 <function+0x1c>", "bne     a5,a4,10a10", Some(0x10a10)),
            ("   10a2c:      \tjne\t0x1190 <function+0x10>", "jne     0x1190", Some(0x1190)),
            ("   10a2c:\tb.ne\t7b0 <function-0x8>  // b.any", "b.ne    7b0 // b.any", Some(0x7b0)),
            ("   10a2c:\tret", "ret", None),
        ] {
            assert_eq!(parse_line(line.as_bytes()), Some(Disassembled { address: 0x10a2c, text: text.into(), target }));
        }
        for line in
            ["/tmp/a:     file format elf64-littleriscv", "00010a00 <function>:", "Disassembly of section .text:"]
        {
            assert_eq!(parse_line(line.as_bytes()), None);
        }
    }
}
