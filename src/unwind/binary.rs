//! One ELF file as the walker sees it. All addresses here are the file's own.

use std::sync::Arc;

use super::roots;
use crate::code::{self, Code, Layout, Standing};
use crate::descriptor::Record;
use crate::elf::{Image, Symbol};
#[cfg(feature = "dwarf")]
use crate::tables::Tables;
use crate::walk::{Next, Pc};
use crate::{Function, Origin, Stop, Target};

/// The unwinder's entry points. Each ends by putting a handler's address where its own return address was.
const THROWERS: [&str; 4] =
    ["_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_Resume_or_Rethrow", "_Unwind_ForcedUnwind"];
/// In bytes. Up to this length, reading the code is as quick as finding its table.
const LONG_FUNCTION: u64 = 128;

/// What is known about leaving the frame at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Study {
    /// An error if the place is no frame at all.
    pub next: Result<Next, Stop>,
    pub record: Option<&'static Record>,
    /// The frame pointer that the kernel follows still has the caller's value.
    pub pointer_intact: bool,
    /// The function is `main` or a start routine, so a stack that holds it is complete.
    pub completes: bool,
    /// The place is anonymous memory with no name: generated code, or a stray pointer into an executable stack.
    pub anonymous: bool,
    /// The function overwrites its own return address as it throws an exception.
    pub rewrites_return: bool,
}

impl Study {
    pub fn settled(next: Result<Next, Stop>) -> Self {
        Self { next, record: None, pointer_intact: false, completes: false, anonymous: false, rewrites_return: false }
    }

    /// Whether a frame here is simply appended to its stack.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        self.next.is_ok() & !self.completes & !self.anonymous & !self.rewrites_return
    }

    fn of(layout: Layout) -> Self {
        let Layout { rule, origin, record, pointer_intact } = layout;
        Self {
            next: Ok(Next::Rule(rule, origin)),
            record,
            pointer_intact,
            completes: false,
            anonymous: false,
            rewrites_return: false,
        }
    }
}

pub(crate) struct Binary {
    pub image: Arc<Image>,
    pub target: Target,
    #[cfg(feature = "dwarf")]
    pub tables: Option<Tables>,
}

impl Binary {
    /// `None` for an unknown architecture.
    pub fn new(
        image: Arc<Image>,
        #[cfg_attr(not(feature = "dwarf"), expect(unused_variables))] tables: bool,
    ) -> Option<Self> {
        let target = image.target()?;
        let attributes = target.arch.attributes_section.and_then(|name| image.section(name));
        let target = attributes.map_or(target, |section| target.with_attributes(section.bytes));
        Some(Self {
            image,
            target,
            #[cfg(feature = "dwarf")]
            tables: tables.then(|| Tables::new(target)),
        })
    }

    pub fn code(&self, address: u64) -> Option<Code<'_>> {
        Some(Code { target: self.target, region: self.image.code_at(self.target.arch.code_address(address))? })
    }

    /// The function that holds `address`, by its symbol or else by the tables.
    pub fn function(&self, address: u64) -> Option<Function> {
        self.function_under(self.image.symbol_at(address), address)
    }

    fn function_under(&self, symbol: Option<Symbol<'_>>, address: u64) -> Option<Function> {
        let symbol = symbol.filter(|symbol| symbol.size != 0 && !symbol.is_label);
        let named = symbol.map(|symbol| Function {
            is_fragment: symbol.is_plt || symbol.is_cold_part,
            ..Function::new(symbol.start | u64::from(symbol.mode), symbol.size)
        });
        named.or_else(|| self.described_function(address))
    }

    #[cfg(feature = "dwarf")]
    fn described_function(&self, address: u64) -> Option<Function> {
        let function = self.tables.as_ref()?.function(&self.image, address)?;
        let mode = (self.target.arch.guess_mode)(&self.code(address)?, self.target.arch.code_address(address) & !1);
        Some(Function { start: function.start | mode, ..function })
    }

    #[cfg(not(feature = "dwarf"))]
    fn described_function(&self, _: u64) -> Option<Function> {
        None
    }

    /// Where the function around `pc` starts, from the code if nothing else says.
    pub fn function_start(&self, pc: Pc) -> Option<u64> {
        let inside = self.target.arch.lookup_address(pc);
        let function = self.function(inside).map(|function| self.target.arch.code_address(function.start));
        function.or_else(|| {
            let code = self.code(inside)?;
            let Ok(Standing::InFunction(pc)) = code::standing(&code, pc, None) else { return None };
            code::likely_start(&code, pc)
        })
    }

    /// How far the millicode helper at `pc` has lowered sp. Its return address lies `distance` further on.
    pub fn helper_depth(&self, pc: u64, distance: u64) -> Option<u32> {
        code::helper_depth(&self.code(pc)?, pc, pc.wrapping_add(distance))
    }

    /// Whether the call before a return address is seen to lead to a function that throws.
    pub fn calls_thrower(&self, return_address: u64) -> bool {
        self.callee_before(return_address).is_some_and(|callee| THROWERS.iter().any(|name| callee == name.as_bytes()))
    }

    fn callee_before(&self, return_address: u64) -> Option<&[u8]> {
        let (arch, code) = (self.target.arch, self.code(return_address)?);
        match code.call_before(return_address)? {
            (_, Some(target)) => Some(self.image.symbol_at(arch.code_address(target))?.name),
            (call, None) => {
                self.image.name_in_got((arch.linking.implicit_got.as_ref()?.offset_of_callee)(&code, call)?)
            }
        }
    }

    pub fn study(&self, pc: Pc) -> Study {
        let inside = self.target.arch.lookup_address(pc);
        let Some(code) = self.code(inside).or_else(|| self.code(pc.address)) else {
            return Study::settled(Err(Stop::NotCode));
        };
        let symbol = self.image.symbol_at(inside);
        let function = self.function_under(symbol, inside);
        let tabled = self.in_long_function(pc, function);
        // Only a return address needs checking against the code then, whose pages are slow to bring in.
        let standing = match tabled {
            Some(_) if !pc.after_call => Ok(Standing::InFunction(pc)),
            _ => code::standing(&code, pc, function),
        };
        let study = match standing {
            Err(_) if roots::is_planted(self, pc) => Study::settled(Ok(Next::Stop(Stop::Root))),
            Err(stop) => return Study::settled(Err(stop)),
            Ok(Standing::Settled(next)) => Study::settled(Ok(next)),
            Ok(Standing::InFunction(pc)) if roots::is_first_frame(self, &code, pc, symbol) => {
                Study::settled(Ok(Next::Stop(Stop::Root)))
            }
            Ok(Standing::InFunction(pc)) => tabled.unwrap_or_else(|| self.choose(code::read(&code, pc, function), pc)),
        };
        let rewrites_return = roots::is_named(symbol, &THROWERS);
        Study { completes: roots::completes(self, &code, pc, symbol), rewrites_return, ..study }
    }

    /// Reading code costs time in proportion to a function's length, for each of its many places. Tables that are
    /// exact everywhere give the same answer at once, where they show a frame record or a frame of fixed size.
    fn in_long_function(&self, pc: Pc, function: Option<Function>) -> Option<Study> {
        let arch = self.target.arch;
        function.filter(|function| arch.exact_tables && function.end - function.start > LONG_FUNCTION)?;
        let Next::Rule(rule, origin) = self.second_pass(pc)? else { return None };
        let layout = Layout::new(arch, rule);
        let is_fixed = matches!(rule.cfa, crate::walk::Source::Register(base, _) if base == arch.sp);
        let origin = layout.record.map(|_| Origin::FrameRecord).or(is_fixed.then_some(origin))?;
        Some(Study::of(Layout { origin, ..layout }))
    }

    /// A frame record needs no second opinion. At a call the tables are exact, since exceptions rely on them.
    /// Elsewhere most compilers leave them out of date, and then they serve only if the code gives no answer.
    fn choose(&self, first: Result<Layout, Stop>, pc: Pc) -> Study {
        let is_vouched = first.is_ok_and(|layout| {
            layout.origin == Origin::FrameRecord || !(pc.after_call || self.target.arch.exact_tables)
        });
        let is_left = matches!(first, Err(Stop::UnknownRegister));
        let second = if is_vouched || is_left { None } else { self.second_pass(pc) };
        match (second, first) {
            (Some(Next::Rule(rule, origin)), _) => Study::of(Layout { origin, ..Layout::new(self.target.arch, rule) }),
            (Some(next), _) => Study::settled(Ok(next)),
            (None, Ok(layout)) => Study::of(layout),
            (None, Err(stop)) => Study::settled(Ok(Next::Stop(stop))),
        }
    }

    #[cfg(feature = "dwarf")]
    pub fn second_pass(&self, pc: Pc) -> Option<Next> {
        use crate::walk::Source::{Memory, Register};
        // Tables that were written by hand can put the return address where it cannot be.
        let is_careless = |next: &Next| match *next {
            Next::Rule(rule, _) => match (rule.cfa, rule.return_address) {
                (Register(base, top), Memory(slot_base, slot)) => base == slot_base && slot >= top,
                (_, Memory(..)) => false,
                _ => pc.after_call,
            },
            _ => false,
        };
        self.tables.as_ref()?.next(&self.image, pc).filter(|next| !is_careless(next))
    }

    #[cfg(not(feature = "dwarf"))]
    pub fn second_pass(&self, _: Pc) -> Option<Next> {
        None
    }
}
