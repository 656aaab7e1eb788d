//! For the decoders' tests: programs that GNU's tools have built, and what objdump says of their instructions.

use std::path::Path;
use std::process::Command;

use object::{Architecture, FileFlags, Object, ObjectSection, ObjectSymbol};

use crate::abi::{ByteOrder, Region};
use crate::descriptor::{Code, Insn, Target};

/// One instruction of objdump's listing.
#[derive(Debug)]
pub struct Line<'a> {
    /// With bit 0 set if objdump shows the instruction in halfwords.
    pub address: u64,
    pub length: u8,
    pub mnemonic: &'a str,
    /// Without objdump's comment.
    pub operands: &'a str,
}

impl Line<'_> {
    fn parse(text: &str) -> Option<Line<'_>> {
        let mut columns = text.split('\t');
        let address = u64::from_str_radix(columns.next()?.trim().strip_suffix(':')?, 16).ok()?;
        let (digits, mnemonic) = (columns.next()?.trim(), columns.next()?.trim());
        let is_in_halfwords = digits.split(' ').all(|group| group.len() == 4);
        let length = digits.bytes().filter(u8::is_ascii_hexdigit).count() as u8 / 2;
        let line = Line {
            address: address | u64::from(is_in_halfwords),
            length,
            mnemonic,
            operands: columns.next().unwrap_or(""),
        };
        mnemonic.starts_with(char::is_alphabetic).then_some(line)
    }

    /// The address that the last operand names, as in `r0, 1a40 <main+0x8>`.
    pub fn target(&self) -> Option<u64> {
        let (before_name, _) = self.operands.split_once(" <")?;
        u64::from_str_radix(before_name.rsplit([',', ' ']).next()?, 16).ok()
    }
}

pub struct Program {
    bytes: Vec<u8>,
    listing: String,
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; see tools/packages.txt"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Program {
    /// Links a static program. Paths among the arguments start at the project's root.
    pub fn compile(triple: &str, arguments: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");
        let mut gcc = Command::new(format!("{triple}-gcc"));
        gcc.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-static", "-no-pie", "-o"]).arg(&program);
        output_of(gcc.args(arguments.split(' ')));
        Self::read(triple, &program)
    }

    /// Semicolons separate the source's lines.
    pub fn assemble(triple: &str, flags: &str, source: &str) -> Self {
        let file = tempfile::NamedTempFile::with_suffix(".s").unwrap();
        std::fs::write(&file, source.replace(';', "\n") + "\n").unwrap();
        Self::compile(triple, &format!("{flags} -nostdlib -Wl,-e,0 {} -lgcc", file.path().display()))
    }

    pub fn read(triple: &str, program: &Path) -> Self {
        let mut objdump = Command::new(format!("{triple}-objdump"));
        let numbered_registers = if triple.starts_with("mips") { "gpr-names=numeric" } else { "reg-names-raw" };
        let listing = output_of(objdump.args(["-d", "-j", ".text", "-M", numbered_registers]).arg(program));
        Self { bytes: std::fs::read(program).unwrap(), listing }
    }

    fn file(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).unwrap()
    }

    pub fn code(&self) -> Code<'_> {
        let file = self.file();
        let FileFlags::Elf { e_flags, .. } = file.flags() else { panic!("no ELF file") };
        let machine = match file.architecture() {
            Architecture::Arm => object::elf::EM_ARM,
            Architecture::PowerPc => object::elf::EM_PPC,
            Architecture::X86_64 => object::elf::EM_X86_64,
            _ => object::elf::EM_MIPS,
        };
        let order = if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
        let text = file.section_by_name(".text").unwrap();
        let target = Target::from_elf(machine, file.is_64(), order, e_flags).unwrap();
        Code { target, region: Region::new(text.address(), text.data().unwrap()) }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.listing.lines().filter_map(Line::parse)
    }

    /// A label's address. Where an instruction is there, it has that instruction's mode bit.
    pub fn label(&self, name: &str) -> u64 {
        let address = self.file().symbol_by_name(name).unwrap_or_else(|| panic!("no label {name}")).address() & !1;
        self.lines().map(|line| line.address).find(|at| at & !1 == address).unwrap_or(address)
    }

    pub fn decode(&self, label: &str) -> Insn {
        self.code().decode(self.label(label)).unwrap()
    }

    /// Asks `fault` what is wrong with each decoded instruction. Returns how many had each mode bit.
    pub fn check(&self, fault: impl Fn(&Line<'_>, &Insn) -> Option<&'static str>) -> [usize; 2] {
        let (code, mut counts, mut faults) = (self.code(), [0; 2], Vec::new());
        for line in self.lines() {
            counts[line.address as usize & 1] += 1;
            let insn = code.decode(line.address);
            let found = match &insn {
                Some(insn) if insn.length == line.length => fault(&line, insn),
                _ => Some("length"),
            };
            faults.extend(
                found.map(|what| format!("{what}: {line:x?}: {:x?}", insn.map(|it| (it.flow, it.effects().to_vec())))),
            );
        }
        assert!(faults.is_empty(), "{} faults, such as\n{}", faults.len(), faults[..faults.len().min(20)].join("\n"));
        counts
    }
}

/// A decimal or hexadecimal number, as objdump prints it.
pub fn number(text: &str) -> Option<i32> {
    let text = text.trim_start_matches('#');
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16))
        .ok()
        .map(|it| it as i32)
}
