//! Where the guest's ELF files are loaded, and what their functions are called.

use std::fs;
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind};

use crate::Result;
use crate::guest::GUEST_BASE;
use crate::machine::Machine;

pub const PAGE: u64 = 4096;

/// One loaded ELF file. Its addresses are those at run time.
pub struct Loaded {
    /// As the guest sees it.
    pub path: String,
    pub build_id: Vec<u8>,
    pub bias: u64,
    pub entry: u64,
    /// Each executable segment, and its offset in the file.
    pub code: Vec<(Range<u64>, u64)>,
    pub functions: Vec<(Range<u64>, String)>,
}

impl Loaded {
    fn read(file: &Path, path: String, lowest_address: u64, machine: &Machine) -> Result<Loaded> {
        let bytes = fs::read(file)?;
        let elf = object::File::parse(&*bytes)?;
        let bias = lowest_address - elf.segments().map(|segment| segment.address() / PAGE * PAGE).min().unwrap_or(0);
        let code_address = |address: u64| bias + (address & !machine.family.mode_bit);
        let is_code = |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0);
        let code = elf.segments().filter(|segment| is_code(segment.flags())).map(|segment| {
            let start = bias + segment.address();
            (start / PAGE * PAGE..(start + segment.size()).next_multiple_of(PAGE), segment.file_range().0 / PAGE * PAGE)
        });
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let functions =
            symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined()).map(|symbol| {
                let start = code_address(symbol.address());
                (start..start + symbol.size(), symbol.name().unwrap_or_default().to_owned())
            });
        Ok(Loaded {
            path,
            build_id: elf.build_id()?.unwrap_or_default().to_vec(),
            bias,
            entry: code_address(elf.entry()),
            code: code.collect(),
            functions: functions.collect(),
        })
    }

    pub fn function(&self, name: &str) -> Option<Range<u64>> {
        self.functions.iter().find(|function| function.1 == name).map(|function| function.0.clone())
    }
}

/// The guest's files according to qemu's `maps`, with the program first.
pub fn loaded_files(maps: &str, program: &Path, machine: &Machine) -> Result<Vec<Loaded>> {
    let mut files: Vec<Loaded> = Vec::new();
    for line in maps.lines() {
        let (Some((start, _)), Some(slash)) = (line.split_once('-'), line.find('/')) else { continue };
        let file = Path::new(&line[slash..]);
        let path = match file.strip_prefix(machine.sysroot()) {
            _ if file == program => "/program".to_owned(),
            Ok(library) if line.contains(".so") => format!("/{}", library.display()),
            _ => continue,
        };
        if files.iter().all(|known| known.path != path) {
            files.push(Loaded::read(file, path, u64::from_str_radix(start, 16)? - GUEST_BASE, machine)?);
        }
    }
    files.sort_by_key(|file| file.path != "/program");
    Ok(files)
}

/// `function+offset (file@ELF address)`, for a failure report.
pub fn describe(files: &[Loaded], address: u64) -> String {
    let Some(file) = files.iter().find(|file| file.code.iter().any(|code| code.0.contains(&address))) else {
        return "?".into();
    };
    let holder = file.functions.iter().find(|function| function.0.contains(&address));
    let name = holder.map_or("?".into(), |(range, name)| format!("{name}+{:#x}", address - range.start));
    // A call that is a function's last instruction returns to the next function.
    let ending = file.functions.iter().find(|function| !function.0.is_empty() && function.0.end == address);
    let ending = ending.map_or(String::new(), |(_, name)| format!(", the end of {name}"));
    format!("{name}{ending} ({}@{:#x})", file.path, address - file.bias)
}
