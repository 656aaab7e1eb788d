//! What the passes need to know about an instruction.

/// A set of registers, one bit each.
pub type Registers = u64;

pub const ALL: Registers = !0;
/// mips's `$ra`, and powerpc's link register.
pub const LINK: Registers = 1 << 31;
/// Memory counts as one register, which keeps loads and stores in their order.
pub const MEMORY: Registers = 1 << 33;

pub struct Isa {
    /// `None` for an instruction that is not known, and so might do anything.
    pub describe: fn(opcode: &str, operands: &[&str]) -> Option<Insn>,
    pub call: &'static str,
    pub jump: &'static str,
    pub ret: &'static str,
    /// The bytes of a call or a jump.
    pub transfer_size: usize,
    /// An instruction as it must be written in a routine that is called.
    pub inside_routine: fn(&str) -> String,
    pub has_delay_slots: bool,
    /// The opcodes that open and close an atomic sequence. It may never succeed if a call is put in between.
    pub atomic: [&'static [&'static str]; 2],
    /// The directives that precede the new routines, at the end of the file.
    pub before_routines: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    /// With its target, if that is direct.
    Call(Option<String>),
    /// To a label or another function.
    Jump(String),
    /// To a label, or on.
    Branch(String),
    /// A return, or a jump through a register.
    Leave,
}

#[derive(Clone, Debug, Default)]
pub struct Insn {
    pub text: String,
    /// In bytes. It may be left 0 where all instructions are as long as a call.
    pub size: usize,
    pub flow: Flow,
    pub reads: Registers,
    pub writes: Registers,
    /// What the code that a call or a jump out of the function leads to may read, and what it leaves of no use.
    pub passes: Registers,
    pub clobbers: Registers,
    /// It can't fault, and only writes registers.
    pub is_harmless: bool,
    /// It must stay where it is.
    pub is_pinned: bool,
}

impl Insn {
    pub fn is_movable(&self) -> bool {
        self.flow == Flow::Next && !self.is_pinned
    }

    /// Whether the two may run in either order.
    pub fn commutes_with(&self, other: &Insn) -> bool {
        self.writes & (other.reads | other.writes) == 0 && other.writes & self.reads == 0
    }
}

impl Isa {
    /// For an instruction that a pass has made.
    pub fn known(&self, text: &str) -> Insn {
        self.parse(text).expect("a pass makes only instructions that its ISA knows")
    }

    pub fn parse(&self, text: &str) -> Result<Insn, String> {
        let (opcode, operands) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let operands: Vec<_> = operands.split(',').map(str::trim).filter(|operand| !operand.is_empty()).collect();
        let insn = (self.describe)(opcode, &operands).ok_or_else(|| format!("unknown instruction: {text}"))?;
        Ok(Insn { text: text.into(), size: if insn.size == 0 { self.transfer_size } else { insn.size }, ..insn })
    }
}
