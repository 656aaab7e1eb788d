//! Runs the call frame instructions of one FDE. Only the registers that a walk needs are followed, so a row ends only
//! where one of those changes.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, CfaRule, Register, RegisterRule, UnwindSection,
};

use super::cfi::{Fde, Slice};
use crate::descriptor::{Arch, MAX_FRAME_POINTERS};

/// Compilers remember one state at a time.
const MOST_REMEMBERED: usize = 16;

/// One row of DWARF's table.
#[derive(Clone, PartialEq)]
pub(super) struct Columns {
    pub cfa: CfaRule<usize>,
    /// The return address, and then [`Arch::frame_pointers`].
    pub registers: [RegisterRule<usize>; 1 + MAX_FRAME_POINTERS],
}

impl Columns {
    /// An expression may read the pc, so such a row says something else at each address.
    pub fn has_expression(&self) -> bool {
        let is_expression = |rule: &_| matches!(rule, RegisterRule::Expression(_) | RegisterRule::ValExpression(_));
        matches!(self.cfa, CfaRule::Expression(_)) || self.registers.iter().any(is_expression)
    }
}

/// Gives the rows in order, each with its addresses. It ends early at an instruction that makes no sense.
pub(super) struct Program<'a, 'bytes> {
    arch: &'static Arch,
    fde: &'a Fde<'bytes>,
    instructions: CallFrameInstructionIter<'a, Slice<'bytes>>,
    /// As the CIE leaves them.
    initial: Columns,
    columns: Columns,
    remembered: Vec<Columns>,
    /// Whether an instruction has changed `columns` since the last advance began.
    has_changed: bool,
    location: u64,
    /// Where the row that is being built starts; `None` after the last.
    row_start: Option<u64>,
}

impl<'a, 'bytes> Program<'a, 'bytes> {
    pub fn new(
        arch: &'static Arch,
        section: &'a impl UnwindSection<Slice<'bytes>>,
        bases: &'a BaseAddresses,
        fde: &'a Fde<'bytes>,
    ) -> Option<Self> {
        let columns = Columns { cfa: CfaRule::default(), registers: [const { RegisterRule::SameValue }; _] };
        let mut program = Self {
            arch,
            fde,
            instructions: fde.cie().instructions(section, bases),
            initial: columns.clone(),
            columns,
            remembered: Vec::new(),
            has_changed: false,
            location: fde.initial_address(),
            row_start: Some(fde.initial_address()),
        };
        while let Some(instruction) = program.instructions.next().ok()? {
            program.apply(instruction)?;
        }
        (program.initial, program.instructions) = (program.columns.clone(), fde.instructions(section, bases));
        Some(program)
    }

    /// The index of a register in [`Columns::registers`], if it is followed.
    fn column(&self, register: Register) -> Option<usize> {
        if register == self.fde.cie().return_address_register() {
            return Some(0);
        }
        let number = (self.arch.from_dwarf)(register.0)?;
        Some(1 + self.arch.frame_pointers.iter().position(|&pointer| pointer == number)?)
    }

    fn set_cfa(&mut self, new_register: Option<Register>, new_offset: Option<i64>) -> Option<()> {
        let CfaRule::RegisterAndOffset { register, offset } = &mut self.columns.cfa else { return None };
        let new = (new_register.unwrap_or(*register), new_offset.unwrap_or(*offset));
        self.has_changed |= new != (*register, *offset);
        (*register, *offset) = new;
        Some(())
    }

    fn apply(&mut self, instruction: CallFrameInstruction<usize>) -> Option<()> {
        use CallFrameInstruction::*;
        let cie = self.fde.cie();
        let scaled = |factored: i64| factored.wrapping_mul(cie.data_alignment_factor());
        let (register, rule) = match instruction {
            Offset { register, factored_offset } => (register, RegisterRule::Offset(scaled(factored_offset as i64))),
            OffsetExtendedSf { register, factored_offset } => (register, RegisterRule::Offset(scaled(factored_offset))),
            ValOffset { register, factored_offset } => {
                (register, RegisterRule::ValOffset(scaled(factored_offset as i64)))
            }
            ValOffsetSf { register, factored_offset } => (register, RegisterRule::ValOffset(scaled(factored_offset))),
            Undefined { register } => (register, RegisterRule::Undefined),
            SameValue { register } => (register, RegisterRule::SameValue),
            Register { dest_register, src_register } => (dest_register, RegisterRule::Register(src_register)),
            Expression { register, expression } => (register, RegisterRule::Expression(expression)),
            ValExpression { register, expression } => (register, RegisterRule::ValExpression(expression)),
            Restore { register } => {
                let Some(column) = self.column(register) else { return Some(()) };
                (register, self.initial.registers[column].clone())
            }
            DefCfaRegister { register } => return self.set_cfa(Some(register), None),
            DefCfaOffset { offset } => return self.set_cfa(None, Some(offset as i64)),
            DefCfaOffsetSf { factored_offset } => return self.set_cfa(None, Some(scaled(factored_offset))),
            other => {
                match other {
                    DefCfa { register, offset } => {
                        self.columns.cfa = CfaRule::RegisterAndOffset { register, offset: offset as i64 };
                    }
                    DefCfaSf { register, factored_offset } => {
                        self.columns.cfa = CfaRule::RegisterAndOffset { register, offset: scaled(factored_offset) };
                    }
                    DefCfaExpression { expression } => self.columns.cfa = CfaRule::Expression(expression),
                    RememberState if self.remembered.len() == MOST_REMEMBERED => return None,
                    RememberState => {
                        self.remembered.push(self.columns.clone());
                        return Some(());
                    }
                    RestoreState => self.columns = self.remembered.pop()?,
                    _ => return Some(()),
                }
                self.has_changed = true;
                return Some(());
            }
        };
        if let Some(column) = self.column(register) {
            self.has_changed |= self.columns.registers[column] != rule;
            self.columns.registers[column] = rule;
        }
        Some(())
    }

    /// Applies the instructions for the present location, and moves on to the next. That is the FDE's end at last.
    fn advance(&mut self) -> Option<()> {
        let (location, end) = (self.location, self.fde.end_address());
        self.has_changed = false;
        let next = loop {
            match self.instructions.next().ok()? {
                None => break end,
                Some(CallFrameInstruction::SetLoc { address }) => break Some(address).filter(|&it| it >= location)?,
                Some(CallFrameInstruction::AdvanceLoc { delta }) => {
                    break location.checked_add(self.fde.cie().code_alignment_factor().checked_mul(delta.into())?)?;
                }
                Some(instruction) => self.apply(instruction)?,
            }
        };
        self.location = next.min(end);
        Some(())
    }

    /// The row that holds `address`. The rows before it are not copied out.
    pub fn row_at(mut self, address: u64) -> Option<(Range<u64>, Columns)> {
        while self.location <= address && self.location < self.fde.end_address() {
            let location = self.location;
            self.advance()?;
            self.row_start = if self.has_changed { Some(location) } else { self.row_start };
        }
        self.next().filter(|(addresses, _)| addresses.contains(&address))
    }
}

impl Iterator for Program<'_, '_> {
    type Item = (Range<u64>, Columns);

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.row_start.take()?;
        while self.location == start && start < self.fde.end_address() {
            self.advance()?;
        }
        let columns = self.columns.clone();
        while self.location < self.fde.end_address() {
            let end = self.location;
            let has_advanced = self.advance().is_some();
            if !has_advanced || self.has_changed {
                self.row_start = has_advanced.then_some(end);
                return Some((start..end, columns));
            }
        }
        Some((start..self.location, columns))
    }
}
