//! The parser's state, its smallest steps, and the top of the grammar. Every method gives `None` for malformed input.

use super::Detail;
use super::tree::{Id, Node, Part, Tree};

/// It bounds the stack that parsing and printing take. Real names nest a few dozen levels deep.
pub(super) const MAX_DEPTH: usize = 256;

pub(super) struct Parser<'a> {
    pub(super) rest: &'a str,
    pub(super) tree: Tree<'a>,
    /// What `S_`, `S0_` and so on stand for.
    pub(super) substitutions: Vec<Id>,
    /// A constructor or destructor is called after this.
    pub(super) last_identifier: Option<&'a str>,
    pub(super) has_old_dependent_names: bool,
    /// In the type of `operator T`, template arguments that follow are the operator's.
    pub(super) is_in_conversion: bool,
    depth: usize,
}

/// What the symbols that the compiler makes for a type, a name or a function are called.
const FOR_TYPES: [(&str, &str); 5] = [
    ("TV", "vtable for "),
    ("TT", "VTT for "),
    ("TI", "typeinfo for "),
    ("TS", "typeinfo name for "),
    ("TF", "typeinfo fn for "),
];
const FOR_NAMES: [(&str, &str); 4] = [
    ("TH", "TLS init function for "),
    ("TW", "TLS wrapper function for "),
    ("GV", "guard variable for "),
    ("GI", "initializer for module "),
];
const FOR_FUNCTIONS: [(&str, &str); 3] =
    [("GTt", "transaction clone for "), ("GTn", "non-transaction clone for "), ("GA", "hidden alias for ")];

impl<'a> Parser<'a> {
    pub(super) fn new(rest: &'a str, has_old_dependent_names: bool) -> Self {
        let (tree, substitutions, last_identifier, is_in_conversion, depth) = Default::default();
        Self { rest, tree, substitutions, last_identifier, has_old_dependent_names, is_in_conversion, depth }
    }

    /// 0 at the end.
    pub(super) fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    pub(super) fn peek_at(&self, index: usize) -> u8 {
        self.rest.as_bytes().get(index).copied().unwrap_or(0)
    }

    pub(super) fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    pub(super) fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest.bytes().take_while(test).count())
    }

    pub(super) fn eat(&mut self, code: &str) -> bool {
        self.rest.strip_prefix(code).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn expect(&mut self, code: &str) -> Option<()> {
        self.eat(code).then_some(())
    }

    /// The meaning of whichever code comes next.
    pub(super) fn eat_any<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Option<T> {
        meanings.iter().find(|(code, _)| self.eat(code)).map(|&(_, meaning)| meaning)
    }

    pub(super) fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse::<u32>().ok().map(|number| number as usize)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub(super) fn index(&mut self) -> Option<usize> {
        let index = if self.peek() == b'_' { 0 } else { self.number()?.checked_add(1)? };
        self.expect("_").map(|()| index)
    }

    pub(super) fn add(&mut self, node: Node<'a>) -> Id {
        self.tree.add(node)
    }

    pub(super) fn sequence(&mut self, parts: impl Into<Vec<Part<'a>>>) -> Id {
        self.add(Node::Sequence(parts.into()))
    }

    pub(super) fn substitutable(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }

    /// Every rule that can contain itself goes through here.
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth < MAX_DEPTH { rule(self) } else { None };
        self.depth -= 1;
        parsed
    }

    /// Items up to `end`, which is taken too.
    pub(super) fn list(&mut self, item: fn(&mut Self) -> Option<Id>, end: &str) -> Option<Id> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(self.add(Node::List(items)))
    }

    pub(super) fn symbol(mut self, detail: Detail) -> Option<(Tree<'a>, Id)> {
        let root = match self.peek() {
            b'T' | b'G' => self.special_name()?,
            _ if detail == Detail::Name => self.name()?.0,
            _ => self.encoding(false).filter(|_| matches!(self.peek(), 0 | b'.' | b'Q'))?,
        };
        Some((self.tree, root))
    }

    /// A function with its parameters, or a variable.
    pub(super) fn encoding(&mut self, shows_result: bool) -> Option<Id> {
        if matches!(self.peek(), b'T' | b'G') {
            return self.nested(Self::special_name);
        }
        let (name, qualifiers) = self.name()?;
        if matches!(self.peek(), 0 | b'E' | b'.') {
            return Some(name);
        }
        // clang's `enable_if` attribute.
        if self.eat("Ua9enable_ifI") {
            self.list(Self::template_argument, "E")?;
        }
        let result = if self.has_result_type(name) { Some(self.type_()?) } else { None };
        let parameters = self.parameters()?;
        // Nothing that follows the outermost function's parameters is shown.
        if self.depth > 0 {
            self.skip_requires_clause()?;
        }
        let is_local = matches!(self.tree[name], Node::Local { .. });
        let result = result.filter(|_| shows_result && !is_local);
        let function = self.add(Node::Function { result, parameters, qualifiers });
        Some(self.add(Node::Encoding { name, function }))
    }

    /// Only templates mangle it, and not their constructors, destructors or conversions.
    fn has_result_type(&self, name: Id) -> bool {
        let &Node::Template { mut name, .. } = self.tree.innermost(name) else { return false };
        while let Node::Nested { name: inner, .. } | Node::Tagged { name: inner, .. } = self.tree[name] {
            name = inner;
        }
        !matches!(self.tree[name], Node::Conversion(_) | Node::Structor { .. })
    }

    pub(super) fn skip_requires_clause(&mut self) -> Option<()> {
        if self.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }

    fn special_name(&mut self) -> Option<Id> {
        let (label, subject) = if let Some(label) = self.eat_any(&FOR_TYPES) {
            (label, self.type_()?)
        } else if let Some(label) = self.eat_any(&FOR_NAMES) {
            (label, self.name()?.0)
        } else if let Some(label) = self.eat_any(&FOR_FUNCTIONS).or_else(|| self.thunk()) {
            (label, self.encoding(true)?)
        } else {
            return None;
        };
        Some(self.sequence([Part::Text(label), Part::Node(subject)]))
    }

    fn thunk(&mut self) -> Option<&'static str> {
        self.expect("T")?;
        if self.eat("c") {
            self.call_offset()?;
            return self.call_offset().and(Some("covariant return thunk to "));
        }
        self.call_offset().map(|is_virtual| if is_virtual { "virtual thunk to " } else { "non-virtual thunk to " })
    }

    /// Gives whether the offset is virtual.
    fn call_offset(&mut self) -> Option<bool> {
        let numbers = self.eat_any(&[("h", 1), ("v", 2)])?;
        for _ in 0..numbers {
            self.eat("n");
            self.index()?;
        }
        Some(numbers == 2)
    }
}
