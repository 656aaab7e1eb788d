//! Printing expressions, lists and packs.

use super::print::Printer;
use super::tree::{Id, Node, Part};

/// The types whose literals need no cast, with their suffixes.
const INTEGER_SUFFIXES: [(&str, &str); 6] = [
    ("int", ""),
    ("unsigned int", "u"),
    ("long", "l"),
    ("unsigned long", "ul"),
    ("long long", "ll"),
    ("unsigned long long", "ull"),
];

impl<'t> Printer<'t, '_> {
    pub(super) fn expression(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Sequence(ref parts) | Node::Braces(ref parts) => self.parts(parts),
            Node::Fold(ref parts) => {
                let outer = self.pack_index.take();
                self.parts(parts)?;
                self.pack_index = outer;
                Some(())
            }
            Node::List(ref items) => self.list(items),
            Node::Expansion(pattern) => self.expansion(pattern),
            Node::Literal { kind, is_negative, digits } => {
                self.literal(kind, if is_negative { "-" } else { "" }, digits)
            }
            Node::PackSize(pack) => {
                let size = self.tree.items(pack).or_else(|| self.find_pack(pack)).map_or(0, <[Id]>::len);
                self.write(&size.to_string())
            }
            _ => None,
        }
    }

    pub(super) fn parts(&mut self, parts: &[Part]) -> Option<()> {
        parts.iter().try_for_each(|part| match *part {
            Part::Text(text) => self.write(text),
            Part::Node(id) => self.print(id),
            Part::Operand(id) => self.operand(id),
        })
    }

    fn operand(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Name(_) | Node::Nested { .. } | Node::Braces(_) | Node::Numbered(..) => self.print(id),
            _ => self.enclosed("(", id, ")"),
        }
    }

    /// An empty pack prints nothing. binutils take back only the commas at the end.
    fn list(&mut self, items: &[Id]) -> Option<()> {
        let mut end = self.text.len();
        for (index, &item) in items.iter().enumerate() {
            self.write(if index == 0 { "" } else { ", " })?;
            let start = self.text.len();
            self.print(item)?;
            if self.text.len() > start {
                end = self.text.len();
            }
        }
        self.text.truncate(end);
        Some(())
    }

    fn expansion(&mut self, pattern: Id) -> Option<()> {
        let pack = if self.is_in_lambda { None } else { self.find_pack(pattern) };
        let Some(pack) = pack else { return self.operand(pattern).and(self.write("...")) };
        let outer = self.pack_index;
        for index in 0..pack.len() {
            self.pack_index = Some(index);
            self.enclosed(if index == 0 { "" } else { ", " }, pattern, "")?;
        }
        self.pack_index = outer;
        Some(())
    }

    /// The first pack of template arguments that a pattern uses.
    fn find_pack(&mut self, pattern: Id) -> Option<&'t [Id]> {
        let tree = self.tree;
        let children = match tree[pattern] {
            Node::TemplateParameter(index) => return tree.items(self.argument(index)?),
            Node::Qualified(inner, _) | Node::Indirect(inner, _) | Node::Conversion(inner) | Node::PackSize(inner) => {
                vec![inner]
            }
            Node::Literal { kind, .. } => vec![kind],
            Node::Nested { scope: first, name: second }
            | Node::Local { function: first, entity: second }
            | Node::Template { name: first, arguments: second }
            | Node::Encoding { name: first, function: second }
            | Node::MemberPointer { class: first, member: second } => vec![first, second],
            Node::Function { result: first, parameters: second, .. }
            | Node::Array { length: first, element: second } => first.into_iter().chain([second]).collect(),
            Node::List(ref items) => items.clone(),
            Node::Sequence(ref parts) | Node::Braces(ref parts) => {
                let node = |part: &Part| if let Part::Node(id) | Part::Operand(id) = *part { Some(id) } else { None };
                parts.iter().filter_map(node).collect()
            }
            _ => return None,
        };
        children.into_iter().find_map(|child| self.nested(|printer| printer.find_pack(child)))
    }

    fn literal(&mut self, kind: Id, sign: &str, digits: &str) -> Option<()> {
        let name = if let Node::Builtin(name) = self.tree[kind] { name } else { "" };
        if let Some((_, suffix)) = INTEGER_SUFFIXES.iter().find(|(integer, _)| *integer == name) {
            return self.write(&format!("{sign}{digits}{suffix}"));
        }
        match (name, sign, digits) {
            ("bool", "", "0") => self.write("false"),
            ("bool", "", "1") => self.write("true"),
            // The digits are the number's bytes.
            ("float" | "double" | "long double" | "__float128", ..) => {
                self.enclosed("(", kind, &format!("){sign}[{digits}]"))
            }
            _ => self.enclosed("(", kind, &format!("){sign}{digits}")),
        }
    }
}
