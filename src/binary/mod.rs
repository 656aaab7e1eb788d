//! One ELF file as the walker sees it: its functions, and its table of rows. All addresses here are the file's own.

#[cfg(all(test, feature = "dwarf"))]
mod agreement;
mod go;
mod methods;
mod roots;
#[cfg(feature = "doctor")]
mod survey;
mod table;
#[cfg(all(test, feature = "dwarf"))]
mod tests;

use std::sync::{Arc, Mutex};

#[cfg(feature = "doctor")]
pub(crate) use survey::{FunctionFacts, survey};
use table::RowTable;

use crate::code::{self, PcKind};
use crate::descriptor::Code;
use crate::elf::{Image, Symbol};
#[cfg(feature = "dwarf")]
use crate::tables::Tables;
use crate::text::is_among;
use crate::walk::{Next, Pc, Role, Row, Rule, Source};
use crate::{Function, Origin, Stop, Target};

/// The unwinder's entry points. Each ends by putting a handler's address where its own return address was.
const THROWERS: [&str; 4] =
    ["_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_Resume_or_Rethrow", "_Unwind_ForcedUnwind"];

type RuleFromSp = (Pc, Option<(Rule, Origin)>);

pub(crate) struct Binary {
    pub image: Arc<Image>,
    pub target: Target,
    #[cfg(feature = "dwarf")]
    pub tables: Option<Tables>,
    rows: RowTable,
    /// A sleeping thread is walked without its frame pointers each time that it has run. Threads sleep in few places.
    rules_from_sp: Mutex<Vec<RuleFromSp>>,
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
            rows: RowTable::default(),
            rules_from_sp: Mutex::default(),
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
        let function = self.rows.described(address, || self.tables.as_ref()?.function(&self.image, address))?;
        let mode = (self.target.arch.guess_mode)(&self.code(address)?, self.target.arch.code_address(address) & !1);
        Some(Function { start: function.start | mode, ..function })
    }

    /// This build reads no tables, but their index says where a function starts, which spares the search for its prologue.
    #[cfg(not(feature = "dwarf"))]
    fn described_function(&self, address: u64) -> Option<Function> {
        self.image.frame_index()?.function(self.target, address, |at| Some(self.image.data_at(at)?.from(at)))
    }

    /// Where the function around `pc` starts, from the code if nothing else says.
    pub fn function_start(&self, pc: Pc) -> Option<u64> {
        let inside = self.target.arch.lookup_address(pc);
        let function = self.function(inside).map(|function| self.target.arch.code_address(function.start));
        function.or_else(|| {
            let code = self.code(inside)?;
            let Ok(PcKind::InFunction(pc)) = code::classify(&code, pc, None) else { return None };
            code::likely_start(&code, pc)
        })
    }

    /// How far the millicode helper at `pc` has lowered sp. Its return address lies `distance` further on.
    pub fn helper_depth(&self, pc: u64, distance: u64) -> Option<u32> {
        code::helper_depth(&self.code(pc)?, pc, pc.wrapping_add(distance))
    }

    /// Whether the call before a return address is seen to lead to a function that throws.
    pub fn calls_thrower(&self, return_address: u64) -> bool {
        self.callee_before(return_address).is_some_and(|callee| is_among(callee, &THROWERS))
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

    /// The row of `pc`. What can be said of this one address is checked first, and the rest comes from the table.
    pub fn row(&self, pc: Pc) -> Arc<Row> {
        // Most sampled pcs lie in a range that is filled. They need no check, unless their instruction set is unknown.
        let needs_check = pc.after_call || self.target.arch.mode_mask != 0;
        if !needs_check && let Some(row) = self.rows.get(pc) {
            return row;
        }
        let inside = self.target.arch.lookup_address(pc);
        let Some(code) = self.code(inside).or_else(|| self.code(pc.address)) else {
            return self.rows.share(Row::refused(Stop::NotCode));
        };
        let symbol = self.image.symbol_at(inside);
        let function = self.function_under(symbol, inside);
        let role = if roots::is_named(symbol, &THROWERS) {
            Role::Thrower
        } else if roots::completes(self, &code, pc, symbol) {
            Role::StartRoutine
        } else {
            Role::Ordinary
        };
        // A role that comes from a function's name holds for all of its extent.
        let role_of_range = if symbol.is_some() && function.is_some() { role } else { Role::Ordinary };
        let root = || self.rows.share(Row::new(Next::Stop(Stop::Root)));
        let row = match code::classify(&code, pc, function) {
            Err(_) if roots::is_planted(self, pc) => root(),
            Err(stop) => return self.rows.share(Row::refused(stop)),
            Ok(PcKind::Settled(next)) => self.rows.share(Row::new(next)),
            Ok(PcKind::InFunction(pc)) if roots::is_first_frame(self, &code, pc, symbol) => root(),
            Ok(PcKind::InFunction(pc)) => self.rows.get_or_fill(pc, || {
                let (coverage, row) = self.fill(&code, pc, function);
                (coverage, Row { role: role_of_range, ..row })
            }),
        };
        if row.role == role { row } else { self.rows.share(Row { role, ..*row }) }
    }

    /// A rule for `pc` that needs no frame pointer's value.
    pub fn rule_from_sp(&self, pc: Pc) -> Option<(Rule, Origin)> {
        let mut known = self.rules_from_sp.lock().ok()?;
        if let Some(&(_, rule)) = known.iter().find(|&&(at, _)| at == pc) {
            return rule;
        }
        let rule = self.read_rule_from_sp(pc);
        known.push((pc, rule));
        rule
    }

    fn read_rule_from_sp(&self, pc: Pc) -> Option<(Rule, Origin)> {
        let inside = self.target.arch.lookup_address(pc);
        if let Some(Next::Rule(rule, origin)) = self.next_by_pclntab(pc) {
            return Some((rule, origin));
        }
        if let Some(rule) = code::rule_from_sp(&self.code(inside)?, pc, self.function(inside)) {
            return Some((rule, Origin::Code));
        }
        let Next::Rule(rule, origin) = self.second_pass(pc)? else { return None };
        let is_from_sp = matches!(rule.cfa(), Source::Register(base, _) if base == self.target.arch.sp);
        (is_from_sp && pc.after_call).then_some((rule, origin))
    }
}
