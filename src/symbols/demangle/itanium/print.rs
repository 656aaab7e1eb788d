//! Printing names and types.
//!
//! A type is printed in two halves, since C++ puts what a type declares in its middle: `void (*` and `)(int)`.

use rustc_hash::FxHashMap;

use super::parser::MAX_DEPTH;
use super::tree::{Id, Indirection, Node, Tree};
use crate::symbols::demangle::MAX_LENGTH;

/// Substitutions let a short symbol stand for an enormous name. Such a symbol stays mangled.
const MAX_STEPS: usize = 1 << 20;

/// The template arguments that a parameter refers to: an index into `Printer::scopes`.
type Scope = Option<usize>;

pub(super) struct Printer<'t, 'a> {
    pub(super) tree: &'t Tree<'a>,
    pub(super) text: String,
    /// The last byte that was written, even if it was taken back.
    pub(super) last_byte: u8,
    /// Lists of template arguments, each with the scope that its own parameters refer to.
    scopes: Vec<(Id, Scope)>,
    scope: Scope,
    /// The scope in which each reference to a template parameter was first printed. Its substitutions keep that.
    first_scopes: FxHashMap<Id, Scope>,
    /// Which item of a pack is being printed. All are, outside an expansion.
    pub(super) pack_index: Option<usize>,
    /// In a lambda's parameters, template parameters stand for `auto`.
    pub(super) is_in_lambda: bool,
    /// The arguments of the template whose name is being printed, which a conversion operator's type refers to.
    enclosing_arguments: Option<Id>,
    depth: usize,
    steps: usize,
}

impl<'t, 'a> Printer<'t, 'a> {
    pub(super) fn new(tree: &'t Tree<'a>) -> Self {
        let (text, last_byte, scopes, scope, first_scopes, pack_index) = Default::default();
        let (is_in_lambda, enclosing_arguments, depth, steps) = Default::default();
        Self {
            tree,
            text,
            last_byte,
            scopes,
            scope,
            first_scopes,
            pack_index,
            is_in_lambda,
            enclosing_arguments,
            depth,
            steps,
        }
    }

    pub(super) fn symbol(mut self, root: Id) -> Option<String> {
        self.print(root).map(|()| self.text)
    }

    pub(super) fn write(&mut self, text: &str) -> Option<()> {
        self.text.push_str(text);
        self.last_byte = text.bytes().last().unwrap_or(self.last_byte);
        (self.text.len() <= MAX_LENGTH).then_some(())
    }

    /// Every walk of the tree goes through here, to be bounded.
    pub(super) fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = if self.depth < MAX_DEPTH && self.steps < MAX_STEPS { walk(self) } else { None };
        self.depth -= 1;
        result
    }

    fn in_scope<T>(&mut self, scope: Scope, walk: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = self.nested(walk);
        self.scope = outer;
        result
    }

    fn scope_with(&mut self, arguments: Option<Id>) -> Scope {
        self.scopes.extend(arguments.map(|arguments| (arguments, self.scope)));
        arguments.map(|_| self.scopes.len() - 1).or(self.scope)
    }

    /// The whole argument that a template parameter stands for here.
    pub(super) fn argument(&self, index: usize) -> Option<Id> {
        self.tree.items(self.scopes[self.scope?].0)?.get(index).copied()
    }

    /// What `id` stands for, if it is a template parameter, and the scope to print that in.
    fn resolve(&self, mut id: Id, mut scope: Scope) -> Option<(Id, Scope)> {
        while let (&Node::TemplateParameter(index), false) = (&self.tree[id], self.is_in_lambda) {
            let (arguments, outer) = self.scopes[scope?];
            (id, scope) = (*self.tree.items(arguments)?.get(index)?, outer);
            if let Some((pack, index)) = self.tree.items(id).zip(self.pack_index) {
                id = *pack.get(index)?;
            }
        }
        Some((id, scope))
    }

    /// The type without its qualifiers.
    fn unqualified(&self, id: Id, scope: Scope) -> Option<(Id, Scope)> {
        let (mut id, mut scope) = self.resolve(id, scope)?;
        while let Node::Qualified(inner, _) = self.tree[id] {
            (id, scope) = self.resolve(inner, scope)?;
        }
        Some((id, scope))
    }

    /// What a pointer or reference leads to. A reference to a reference is one reference.
    fn target(&mut self, target: Id, kind: Indirection) -> Option<(Id, Scope, Indirection)> {
        if kind == Indirection::Pointer {
            return Some((target, self.scope, kind));
        }
        let is_parameter = matches!(self.tree[target], Node::TemplateParameter(_)) && !self.is_in_lambda;
        let scope = if is_parameter { *self.first_scopes.entry(target).or_insert(self.scope) } else { self.scope };
        let (target, scope) = self.resolve(target, scope)?;
        Some(match self.tree[target] {
            Node::Indirect(inner, Indirection::Reference) => (inner, scope, Indirection::Reference),
            Node::Indirect(inner, Indirection::RvalueReference) => (inner, scope, kind),
            _ => (target, scope, kind),
        })
    }

    /// What opens the parentheses that a pointer to this type needs, if it needs any.
    fn opening(&self, target: Id, scope: Scope) -> Option<&'static str> {
        match self.tree[self.unqualified(target, scope)?.0] {
            Node::Array { .. } => Some(" ("),
            Node::Function { .. } => Some("("),
            _ => None,
        }
    }

    pub(super) fn print(&mut self, id: Id) -> Option<()> {
        self.left_half(id, self.scope)?;
        self.right_half(id, self.scope)
    }

    fn left_half(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        self.in_scope(scope, |printer| printer.left_half_of_resolved(id))
    }

    fn left_half_of_resolved(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Qualified(inner, word) => {
                self.left_half(inner, self.scope)?;
                // A template argument may have the qualifier already.
                if self.text.ends_with(word) { Some(()) } else { self.write(word) }
            }
            Node::Indirect(target, kind) => {
                let (target, scope, kind) = self.target(target, kind)?;
                self.left_half(target, scope)?;
                self.write(self.opening(target, scope).unwrap_or(""))?;
                self.write(match kind {
                    Indirection::Pointer => "*",
                    Indirection::Reference => "&",
                    Indirection::RvalueReference => "&&",
                })
            }
            Node::MemberPointer { class, member } => {
                self.left_half(member, self.scope)?;
                self.write(self.opening(member, self.scope).unwrap_or(" "))?;
                self.print(class)?;
                self.write("::*")
            }
            Node::Array { element, .. } => self.left_half(element, self.scope),
            Node::Function { result: None, .. } => Some(()),
            Node::Function { result: Some(result), .. } => {
                let start = self.text.len();
                self.left_half(result, self.scope)?;
                let unclosed = |byte| self.text[start..].bytes().filter(|&it| it == byte).count();
                if unclosed(b'(') > unclosed(b')') { Some(()) } else { self.write(" ") }
            }
            _ => self.name(id),
        }
    }

    fn right_half(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.unqualified(id, scope)?;
        self.in_scope(scope, |printer| printer.right_half_of_resolved(id))
    }

    fn right_half_of_resolved(&mut self, id: Id) -> Option<()> {
        let (target, scope) = match self.tree[id] {
            Node::Indirect(target, kind) => self.target(target, kind).map(|(target, scope, _)| (target, scope))?,
            Node::MemberPointer { member, .. } => (member, self.scope),
            Node::Array { length, element } => {
                self.write(if self.last_byte == b']' { "[" } else { " [" })?;
                length.map_or(Some(()), |length| self.print(length))?;
                self.write("]")?;
                return self.right_half(element, self.scope);
            }
            Node::Function { result, parameters, ref qualifiers } => {
                self.enclosed("(", parameters, ")")?;
                self.parts(qualifiers)?;
                return result.map_or(Some(()), |result| self.right_half(result, self.scope));
            }
            _ => return Some(()),
        };
        self.write(self.opening(target, scope).map_or("", |_| ")"))?;
        self.right_half(target, scope)
    }

    pub(super) fn enclosed(&mut self, opening: &str, id: Id, closing: &str) -> Option<()> {
        self.write(opening)?;
        self.print(id)?;
        self.write(closing)
    }

    fn name(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Name(text) | Node::Builtin(text) => self.write(text),
            Node::Nested { scope, name } | Node::Local { function: scope, entity: name } => {
                self.print(scope)?;
                self.enclosed("::", name, "")
            }
            Node::Template { name, arguments } => {
                let outer = self.enclosing_arguments.replace(arguments);
                self.print(name)?;
                // Neither `<<` nor `>>` may come about.
                self.enclosed(if self.last_byte == b'<' { " <" } else { "<" }, arguments, "")?;
                self.enclosing_arguments = outer;
                self.write(if self.last_byte == b'>' { " >" } else { ">" })
            }
            Node::Structor { class, is_destructor } => {
                self.write(if is_destructor { "~" } else { "" }).and(self.write(class))
            }
            Node::Tagged { name, tag } => self.enclosed("", name, &format!("[abi:{tag}]")),
            Node::Conversion(target) => {
                let scope = self.scope_with(self.enclosing_arguments);
                self.in_scope(scope, |printer| printer.enclosed("operator ", target, ""))
            }
            Node::Lambda { parameters, number } => {
                let was_in_lambda = std::mem::replace(&mut self.is_in_lambda, true);
                self.enclosed("{lambda(", parameters, &format!(")#{number}}}"))?;
                self.is_in_lambda = was_in_lambda;
                Some(())
            }
            Node::TemplateParameter(index) => self.write(&format!("auto:{}", index + 1)),
            Node::Numbered(what, number) => self.write(&format!("{{{what}#{number}}}")),
            Node::Encoding { name, function } => {
                let arguments = if let &Node::Template { arguments, .. } = self.tree.innermost(name) {
                    Some(arguments)
                } else {
                    None
                };
                let scope = self.scope_with(arguments);
                self.left_half(function, scope)?;
                self.print(name)?;
                self.right_half(function, scope)
            }
            _ => self.expression(id),
        }
    }
}
