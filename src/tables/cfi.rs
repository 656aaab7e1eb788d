//! DWARF call frame information, from `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, FrameDescriptionEntry, RegisterRule,
    RunTimeEndian, UnwindSection, Vendor,
};

use super::program::{Columns, Program};
use super::{Answer, Extent, expression};
use crate::eh_frame_hdr::{FrameIndex, Opening};
use crate::elf::{Image, Unwind};
use crate::walk::{Next, Rule, Source};
use crate::{ByteOrder, Function, Origin, Region, Stop, Target};

pub(super) type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub(super) type Fde<'a> = FrameDescriptionEntry<Slice<'a>>;
/// Gives the value of an expression, which may start with a value on its stack.
type Evaluator<'a> = &'a dyn Fn(&gimli::UnwindExpression<usize>, Option<Source>) -> Option<Source>;
/// The addresses of each description, and its offset in the section. Sorted.
type Index = Vec<(Range<u64>, usize)>;

pub(super) struct Cfi {
    target: Target,
    eh_index: OnceLock<Index>,
    debug_index: OnceLock<Index>,
}

/// A description with what it takes to read it.
struct Entry<'a, S> {
    section: S,
    bases: BaseAddresses,
    fde: Fde<'a>,
}

/// Evaluates the same expression on an entry of `.eh_frame` or, failing that, of `.debug_frame`.
macro_rules! with_entry {
    ($cfi:ident, $image:ident, $address:ident, |$entry:ident| $answer:expr) => {
        match $cfi.in_eh_frame($image, $address) {
            Some($entry) => $answer,
            None => $cfi.in_debug_frame($image, $address).and_then(|$entry| $answer),
        }
    };
}

fn index_of<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Index {
    let (mut entries, mut index) = (section.entries(bases), Index::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        // The linker leaves the descriptions of discarded functions at address 0.
        if let Some(fde) = partial.parse(S::cie_from_offset).ok().filter(|fde| fde.initial_address() != 0) {
            index.push((fde.initial_address()..fde.end_address(), fde.offset()));
        }
    }
    index.sort_unstable_by_key(|(addresses, _)| addresses.start);
    index
}

fn search<'a, S: UnwindSection<Slice<'a>>>(
    section: S,
    bases: BaseAddresses,
    index: &OnceLock<Index>,
    address: u64,
) -> Option<Entry<'a, S>> {
    let index = index.get_or_init(|| index_of(&section, &bases));
    let before = index.partition_point(|(addresses, _)| addresses.start <= address).checked_sub(1)?;
    let &(_, offset) = index.get(before).filter(|(addresses, _)| addresses.contains(&address))?;
    let fde = section.fde_from_offset(&bases, offset.into(), S::cie_from_offset).ok()?;
    Some(Entry { section, bases, fde })
}

impl Cfi {
    pub fn new(target: Target) -> Self {
        let (eh_index, debug_index) = Default::default();
        Self { target, eh_index, debug_index }
    }

    fn endian(&self) -> RunTimeEndian {
        if self.target.order() == ByteOrder::Little { RunTimeEndian::Little } else { RunTimeEndian::Big }
    }

    /// Opcode 0x2d toggles the signing state where return addresses can be signed.
    fn vendor(&self) -> Vendor {
        if self.target.arch.address_bits.is_empty() { Vendor::Default } else { Vendor::AArch64 }
    }

    fn eh_frame<'a>(&self, image: &'a Image) -> Option<(EhFrame<Slice<'a>>, BaseAddresses)> {
        let region = image.unwind_section(Unwind::EhFrame).or_else(|| {
            let address = image.frame_index()?.eh_frame;
            Some(Region::new(address, image.data_at(address)?.from(address)))
        })?;
        let mut section = EhFrame::new(region.bytes, self.endian());
        section.set_address_size(self.target.arch.word);
        section.set_vendor(self.vendor());
        Some((section, BaseAddresses::default().set_eh_frame(region.address)))
    }

    fn debug_frame<'a>(&self, image: &'a Image) -> Option<DebugFrame<Slice<'a>>> {
        let mut section = DebugFrame::new(image.unwind_section(Unwind::DebugFrame)?.bytes, self.endian());
        section.set_address_size(self.target.arch.word);
        section.set_vendor(self.vendor());
        Some(section)
    }

    fn in_eh_frame<'a>(&self, image: &'a Image, address: u64) -> Option<Entry<'a, EhFrame<Slice<'a>>>> {
        let (section, bases) = self.eh_frame(image)?;
        let Some(header) = image.frame_index().filter(FrameIndex::has_table) else {
            return search(section, bases, &self.eh_index, address);
        };
        let offset = usize::try_from(header.entry_for(address)?.1.checked_sub(header.eh_frame)?).ok()?;
        let fde = section.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
        fde.contains(address).then_some(Entry { section, bases, fde })
    }

    fn in_debug_frame<'a>(&self, image: &'a Image, address: u64) -> Option<Entry<'a, DebugFrame<Slice<'a>>>> {
        search(self.debug_frame(image)?, BaseAddresses::default(), &self.debug_index, address)
    }

    pub fn next(&self, image: &Image, address: u64, extent: Extent) -> Option<Answer> {
        with_entry!(self, image, address, |entry| self.next_in(&entry, address, extent))
    }

    /// The index alone answers for most functions, so that no rule is parsed for code with frame records.
    pub fn function(&self, image: &Image, address: u64) -> Option<Function> {
        let indexed =
            image.frame_index().and_then(|index| index.extent(address, |at| Some(image.data_at(at)?.from(at))));
        match indexed.filter(|extent| extent.opening == Opening::Entry).map(|extent| extent.addresses) {
            Some(Range { start, end }) => Some(Function::new(start, end - start)),
            None => with_entry!(self, image, address, |entry| Some(self.function_of(&entry))),
        }
    }

    pub fn starts(&self, image: &Image) -> Vec<u64> {
        let in_eh_frame = self.eh_frame(image).map(|(section, bases)| index_of(&section, &bases));
        let in_debug_frame = self.debug_frame(image).map(|section| index_of(&section, &BaseAddresses::default()));
        in_eh_frame.into_iter().chain(in_debug_frame).flatten().map(|(addresses, _)| addresses.start).collect()
    }

    /// A description that begins with a frame in place is of a function's cold part.
    fn function_of<'a, S: UnwindSection<Slice<'a>>>(&self, entry: &Entry<'a, S>) -> Function {
        let (arch, start) = (self.target.arch, entry.fde.initial_address());
        let at_entry = Source::Register(arch.sp, arch.entry_frame());
        let is_entry =
            matches!(self.next_in(entry, start, Extent::Row), Some((Next::Rule(rule, _), _)) if rule.cfa() == at_entry);
        Function { is_fragment: !is_entry, ..Function::new(start, entry.fde.len()) }
    }

    fn next_in<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        entry: &Entry<'a, S>,
        address: u64,
        extent: Extent,
    ) -> Option<Answer> {
        let rows = || Program::new(self.target.arch, &entry.section, &entry.bases, &entry.fde);
        let (addresses, columns) = rows()?.row_at(address)?;
        let next = self.next_by(entry, &columns, address)?;
        let alike = match extent {
            _ if columns.has_expression() => Vec::new(),
            Extent::Row => vec![addresses],
            Extent::Function => {
                rows()?.filter(|(_, other)| *other == columns).map(|(addresses, _)| addresses).collect()
            }
        };
        Some((next, alike))
    }

    fn next_by<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        Entry { section, fde, .. }: &Entry<'a, S>,
        columns: &Columns,
        address: u64,
    ) -> Option<Next> {
        let (arch, [return_address, frame_pointers @ ..]) = (self.target.arch, &columns.registers);
        // A thread's first function declares that it has no return address.
        if *return_address == RegisterRule::Undefined {
            return Some(Next::Stop(Stop::Root));
        }
        // Signal frames are known by their code, and a millicode helper's caller has no frame yet.
        let return_register = (arch.from_dwarf)(fde.cie().return_address_register().0);
        if fde.is_signal_trampoline() || return_register != Some(arch.return_register()) {
            return None;
        }
        let evaluate = |bytes: &gimli::UnwindExpression<usize>, initial| {
            expression::evaluate(arch, bytes.get(section).ok()?, fde.cie().encoding(), address, initial)
        };
        let cfa = match &columns.cfa {
            &CfaRule::RegisterAndOffset { register, offset } => {
                Source::Register((arch.from_dwarf)(register.0)?, offset.try_into().ok()?)
            }
            CfaRule::Expression(bytes) => evaluate(bytes, None)?,
        };
        let source = |number, rule| self.source(number, rule, cfa, &evaluate).unwrap_or(Source::Unknown);
        let mut frame_pointers = frame_pointers.iter();
        let pointer = |number| frame_pointers.next().map_or(Source::Unknown, |rule| source(number, rule));
        Some(Next::Rule(Rule::new(arch, cfa, source(arch.return_register(), return_address), pointer), Origin::Dwarf))
    }

    /// Where the caller's value of a register is.
    fn source(&self, number: u8, rule: &RegisterRule<usize>, cfa: Source, evaluate: Evaluator<'_>) -> Option<Source> {
        let (base, bias) = if let Source::Register(base, bias) = cfa { (base, bias) } else { (Rule::CFA, 0) };
        let from_cfa = |offset: i64| bias.checked_add(offset.try_into().ok()?);
        let pushed_cfa = Some(Source::Register(base, bias));
        Some(match rule {
            RegisterRule::SameValue => Source::Register(number, 0),
            &RegisterRule::Offset(offset) => {
                Source::Memory(base, from_cfa(offset)?.checked_add(self.target.offset_in_slot())?)
            }
            &RegisterRule::ValOffset(offset) => Source::Register(base, from_cfa(offset)?),
            RegisterRule::Register(other) => Source::Register((self.target.arch.from_dwarf)(other.0)?, 0),
            RegisterRule::Expression(bytes) => expression::dereference(evaluate(bytes, pushed_cfa)?)?,
            RegisterRule::ValExpression(bytes) => evaluate(bytes, pushed_cfa)?,
            _ => return None,
        })
    }
}
