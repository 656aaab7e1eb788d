//! The full name of an inlined C++ function that has no linkage name, spelled as the demangler would where it can be.
#![allow(non_upper_case_globals, reason = "the constants have DWARF's own names")]

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef, constants::*};
use rustc_hash::FxHashMap;

use super::Reader;
use crate::symbols::demangle::{readable, signature, text};

/// How many entries one name may visit. References in damaged DWARF can form circles.
const MAX_STEPS: u32 = 512;

/// gcc's names of the basic types, and the demangler's.
const BASIC_TYPES: [(&str, &str); 6] = [
    ("long int", "long"),
    ("short int", "short"),
    ("long long int", "long long"),
    ("long unsigned int", "unsigned long"),
    ("short unsigned int", "unsigned short"),
    ("long long unsigned int", "unsigned long long"),
];

/// A function's name, and the same with its parameters.
type Names = (Arc<str>, Option<Arc<str>>);
/// The address of a file's `.debug_info`, which tells it from the shared and the split files, and an offset in it.
type Position = (usize, usize);

/// A unit, with the way up from its entries, which DWARF doesn't store.
struct IndexedUnit<'a> {
    unit: Unit<Reader<'a>>,
    /// Sorted pairs of an entry and its parent, for all that can be a function, a type or a scope.
    parents: Vec<(UnitOffset, UnitOffset)>,
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    names: RefCell<FxHashMap<Position, Option<Names>>>,
    units: RefCell<FxHashMap<Position, Rc<IndexedUnit<'a>>>>,
    headers: RefCell<FxHashMap<usize, Vec<UnitHeader<Reader<'a>>>>>,
}

#[derive(Clone)]
struct Entry<'d, 'a> {
    dwarf: &'d Dwarf<Reader<'a>>,
    unit: Rc<IndexedUnit<'a>>,
    offset: UnitOffset,
}

fn section_address(dwarf: &Dwarf<Reader>) -> usize {
    gimli::Section::reader(&dwarf.debug_info).slice().as_ptr().addr()
}

fn is_cxx(unit: UnitRef<Reader>) -> Option<bool> {
    let mut entries = unit.entries();
    let language = entries.next_dfs().ok()??.1.attr_value(DW_AT_language).ok()??;
    let AttributeValue::Language(language) = language else { return None };
    Some(language.static_string()?.starts_with("DW_LANG_C_plus_plus"))
}

impl<'a> Scopes<'a> {
    /// For the function that the entry at `call` is an inlined copy of. `None` if it is not C++.
    pub(super) fn names(&self, unit: UnitRef<'_, Reader<'a>>, call: UnitOffset) -> Option<Names> {
        is_cxx(unit).filter(|&is_cxx| is_cxx)?;
        let call = self.entry_at(unit.dwarf, call.to_debug_info_offset(&unit.header)?)?;
        let mut speller = Speller { scopes: self, steps: 0 };
        let function = speller.declaration(call);
        let position =
            (section_address(function.dwarf), function.offset.to_debug_info_offset(&function.unit.unit.header)?.0);
        let mut names = self.names.borrow_mut();
        let spell = || speller.function(&function).map(|(name, signature)| (name.into(), signature.map(Arc::from)));
        names.entry(position).or_insert_with(spell).clone()
    }

    fn entry_at<'d>(&self, dwarf: &'d Dwarf<Reader<'a>>, offset: DebugInfoOffset) -> Option<Entry<'d, 'a>> {
        let mut headers = self.headers.borrow_mut();
        let headers = headers.entry(section_address(dwarf)).or_insert_with(|| {
            let mut units = dwarf.units();
            std::iter::from_fn(|| units.next().ok()?).collect()
        });
        let before = headers.partition_point(|header| header.offset().as_debug_info_offset() <= Some(offset));
        let header = *headers[..before].last()?;
        let position = (section_address(dwarf), header.offset().as_debug_info_offset()?.0);
        let known = self.units.borrow().get(&position).cloned();
        let unit = known.or_else(|| IndexedUnit::new(dwarf.unit(header).ok()?).map(Rc::new))?;
        self.units.borrow_mut().insert(position, unit.clone());
        Some(Entry { dwarf, unit, offset: offset.to_unit_offset(&header)? })
    }
}

impl<'a> IndexedUnit<'a> {
    fn new(unit: Unit<Reader<'a>>) -> Option<Self> {
        let (mut entries, mut open, mut parents) = (unit.entries_raw(None).ok()?, Vec::new(), Vec::new());
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation().ok()? else {
                open.pop();
                continue;
            };
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            if abbreviation.has_children()
                || is_type_with_members(abbreviation.tag())
                || abbreviation.tag() == DW_TAG_subprogram
            {
                parents.extend(open.last().map(|&parent| (offset, parent)));
            }
            open.extend(abbreviation.has_children().then_some(offset));
        }
        Some(Self { unit, parents })
    }
}

fn is_type_with_members(tag: gimli::DwTag) -> bool {
    [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type, DW_TAG_enumeration_type].contains(&tag)
}

impl<'a> Entry<'_, 'a> {
    fn tag(&self) -> Option<gimli::DwTag> {
        Some(self.unit.unit.entry(self.offset).ok()?.tag())
    }

    fn value(&self, attribute: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.unit.unit.entry(self.offset).ok()?.attr_value(attribute).ok()?
    }

    fn string(&self, attribute: DwAt) -> Option<&'a [u8]> {
        Some(self.dwarf.attr_string(&self.unit.unit, self.value(attribute)?).ok()?.slice())
    }

    fn parent(&self) -> Option<Self> {
        let index = self.unit.parents.binary_search_by_key(&self.offset, |&(entry, _)| entry).ok()?;
        Some(Self { offset: self.unit.parents[index].1, ..self.clone() })
    }

    fn children(&self) -> Option<Vec<Self>> {
        let mut tree = self.unit.unit.entries_tree(Some(self.offset)).ok()?;
        let (mut nodes, mut children) = (tree.root().ok()?.children(), Vec::new());
        while let Some(node) = nodes.next().ok()? {
            children.push(Self { offset: node.entry().offset(), ..self.clone() });
        }
        Some(children)
    }
}

/// Spells one name, within `MAX_STEPS`.
struct Speller<'s, 'a> {
    scopes: &'s Scopes<'a>,
    steps: u32,
}

impl<'d, 'a> Speller<'_, 'a> {
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps < MAX_STEPS).then_some(())
    }

    fn follow(&mut self, entry: &Entry<'d, 'a>, attribute: DwAt) -> Option<Entry<'d, 'a>> {
        self.step()?;
        match entry.value(attribute)? {
            AttributeValue::UnitRef(offset) => Some(Entry { offset, ..entry.clone() }),
            AttributeValue::DebugInfoRef(offset) => self.scopes.entry_at(entry.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.scopes.entry_at(entry.dwarf.sup()?, offset),
            _ => None,
        }
    }

    /// The entry that stands inside its scope: a definition outside its class only refers to it.
    fn declaration(&mut self, mut entry: Entry<'d, 'a>) -> Entry<'d, 'a> {
        while let Some(next) =
            self.follow(&entry, DW_AT_abstract_origin).or_else(|| self.follow(&entry, DW_AT_specification))
        {
            entry = next;
        }
        entry
    }

    fn function(&mut self, function: &Entry<'d, 'a>) -> Option<(String, Option<String>)> {
        if let Some(mangled) = function.string(DW_AT_linkage_name) {
            return Some((readable(mangled).into(), signature(mangled)));
        }
        let (scope, name) = (self.scope_around(function)?, text(function.string(DW_AT_name)?));
        // `main`, and what is `extern "C"`, have no parameters in their symbols.
        let is_c = scope.is_empty() && function.value(DW_AT_external).is_some();
        let signature = self.parameters(function).filter(|_| !is_c).map(|list| format!("{scope}{name}{list}"));
        Some((scope + &name, signature))
    }

    /// Such as `shop::Cart::`, or nothing at the top of a file.
    fn scope_around(&mut self, entry: &Entry<'d, 'a>) -> Option<String> {
        self.step()?;
        let Some(parent) = entry.parent().map(|parent| self.declaration(parent)) else { return Some(String::new()) };
        match parent.tag()? {
            DW_TAG_subprogram => self.function(&parent).map(|(name, signature)| signature.unwrap_or(name) + "::"),
            tag if tag == DW_TAG_namespace || is_type_with_members(tag) => Some(self.scoped_name(&parent)? + "::"),
            _ => self.scope_around(&parent),
        }
    }

    fn scoped_name(&mut self, entry: &Entry<'d, 'a>) -> Option<String> {
        let name = match entry.string(DW_AT_name) {
            Some(name) => text(name).into(),
            None if entry.tag()? == DW_TAG_namespace => "(anonymous namespace)".into(),
            None => unnamed_type(entry)?,
        };
        Some(self.scope_around(entry)? + &name)
    }

    /// Such as `(char const*, int) const`.
    fn parameters(&mut self, function: &Entry<'d, 'a>) -> Option<String> {
        let (mut types, mut qualifier) = (Vec::new(), "");
        for child in function.children()? {
            match child.tag()? {
                DW_TAG_formal_parameter => {
                    let name = self.type_of(&child)?;
                    // The constness of a parameter itself is no part of the function's type.
                    let name = name.strip_suffix(" const").unwrap_or(&name);
                    match child.value(DW_AT_artificial) {
                        Some(_) if name.ends_with(" const*") => qualifier = " const",
                        Some(_) => {}
                        None => types.push(name.to_owned()),
                    }
                }
                DW_TAG_unspecified_parameters => types.push("...".into()),
                _ => {}
            }
        }
        Some(format!("({}){qualifier}", types.join(", ")))
    }

    fn type_of(&mut self, entry: &Entry<'d, 'a>) -> Option<String> {
        if entry.value(DW_AT_type).is_none() {
            return Some("void".into());
        }
        let inner = self.follow(entry, DW_AT_type)?;
        let suffix = match inner.tag()? {
            DW_TAG_pointer_type => "*",
            DW_TAG_reference_type => "&",
            DW_TAG_rvalue_reference_type => "&&",
            DW_TAG_const_type => " const",
            DW_TAG_volatile_type => " volatile",
            DW_TAG_array_type => " []",
            DW_TAG_typedef | DW_TAG_restrict_type => "",
            DW_TAG_subroutine_type => return Some(format!("{} {}", self.type_of(&inner)?, self.parameters(&inner)?)),
            DW_TAG_base_type => {
                let name = text(inner.string(DW_AT_name)?);
                return Some(BASIC_TYPES.iter().find(|(gcc, _)| *gcc == name).map_or(&*name, |(_, name)| name).into());
            }
            _ => {
                let declaration = self.declaration(inner);
                return self.scoped_name(&declaration);
            }
        };
        Some(self.type_of(&inner)? + suffix)
    }
}

/// DWARF doesn't hold the number that a lambda has in mangled names, so its line and column tell it from the others.
fn unnamed_type(entry: &Entry) -> Option<String> {
    let members = entry.children()?;
    let call =
        members.iter().find(|member| member.string(DW_AT_name).is_some_and(|name| name.starts_with(b"operator()")));
    let number =
        |attribute| [Some(entry), call].into_iter().flatten().find_map(|it| it.value(attribute)?.udata_value());
    let numbers = [DW_AT_decl_line, DW_AT_decl_column].into_iter().filter_map(number);
    let position = String::from_iter(numbers.map(|number| format!(":{number}")));
    Some(format!("{{{}{position}}}", if call.is_some() { "lambda" } else { "unnamed type" }))
}
