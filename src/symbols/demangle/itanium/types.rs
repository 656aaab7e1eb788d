//! The grammar of types.

use super::parser::Parser;
use super::tree::{Id, Indirection, Node, Part};

#[rustfmt::skip]
const BUILTIN_TYPES: [(&str, &str); 32] = [
    ("v", "void"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"), ("w", "wchar_t"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"),
    ("f", "float"), ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."),
    ("Du", "char8_t"), ("Ds", "char16_t"), ("Di", "char32_t"), ("Dn", "decltype(nullptr)"),
    ("Dh", "half"), ("Df", "decimal32"), ("Dd", "decimal64"), ("De", "decimal128"), ("DF16b", "std::bfloat16_t"),
    ("Da", "auto"), ("Dc", "decltype(auto)"),
];

const CV_QUALIFIERS: [(&str, &str); 3] = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
const INDIRECTIONS: [(&str, Indirection); 3] =
    [("P", Indirection::Pointer), ("R", Indirection::Reference), ("O", Indirection::RvalueReference)];

impl<'a> Parser<'a> {
    pub(super) fn type_(&mut self) -> Option<Id> {
        let (first, second) = (self.peek(), self.peek_at(1));
        if (first.is_ascii_lowercase() || first == b'D')
            && let Some(name) = self.eat_any(&BUILTIN_TYPES)
        {
            return Some(self.add(Node::Builtin(name)));
        }
        if first == b'S' && second != b't' {
            let known = self.substitution()?;
            let instance = self.nested(|parser| parser.with_template_arguments(known))?;
            return Some(if instance == known { known } else { self.substitutable(instance) });
        }
        if self.eat("DF") {
            let bits = self.take_while(u8::is_ascii_digit)?;
            let suffix = self.eat_any(&[("_", ""), ("x", "x")])?;
            return Some(self.sequence(["_Float", bits, suffix].map(Part::Text)));
        }
        let new = self.nested(Self::compound_type)?;
        Some(self.substitutable(new))
    }

    fn compound_type(&mut self) -> Option<Id> {
        if let Some(indirection) = self.eat_any(&INDIRECTIONS) {
            let target = self.type_()?;
            return Some(self.add(Node::Indirect(target, indirection)));
        }
        match (self.peek(), self.peek_at(1)) {
            (b'r' | b'V' | b'K' | b'F', _) | (b'D', b'o' | b'O' | b'w' | b'x') => self.qualified_type(),
            (b'T', b's' | b'u' | b'e') => self.take(2).and_then(|_| Some(self.name()?.0)),
            (b'T', _) => {
                let parameter = self.template_parameter()?;
                if self.peek() != b'I' || self.is_in_conversion {
                    return Some(parameter);
                }
                self.substitutable(parameter);
                self.with_template_arguments(parameter)
            }
            (b'A', _) => self.array_type(),
            (b'M', _) => {
                self.take(1)?;
                let (class, member) = (self.type_()?, self.type_()?);
                Some(self.add(Node::MemberPointer { class, member }))
            }
            (b'D', b'p') => {
                self.take(2)?;
                let pattern = self.type_()?;
                Some(self.add(Node::Expansion(pattern)))
            }
            (b'D', b't' | b'T') => {
                self.take(2)?;
                let expression = self.expression().filter(|_| self.eat("E"))?;
                Some(self.sequence([Part::Text("decltype ("), Part::Node(expression), Part::Text(")")]))
            }
            (b'D', b'v') | (b'C' | b'G' | b'u', _) | (b'U', b'0'..=b'9') => self.extended_type(),
            _ => Some(self.name()?.0),
        }
    }

    /// What C and the compilers add to C++.
    fn extended_type(&mut self) -> Option<Id> {
        if self.eat("Dv") {
            let length = if self.eat("_") {
                Part::Node(self.expression()?)
            } else {
                Part::Text(self.take_while(u8::is_ascii_digit)?)
            };
            self.expect("_")?;
            let element = self.type_()?;
            return Some(self.sequence([Part::Node(element), Part::Text(" __vector("), length, Part::Text(")")]));
        }
        if let Some(word) = self.eat_any(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            let real = self.type_()?;
            return Some(self.sequence([Part::Node(real), Part::Text(word)]));
        }
        let is_qualifier = self.take(1)? == "U";
        let name = self.source_name()?;
        let name = self.with_template_arguments(name)?;
        if !is_qualifier {
            return Some(name);
        }
        let qualified = self.type_()?;
        Some(self.sequence([Part::Node(qualified), Part::Text(" "), Part::Node(name)]))
    }

    fn qualified_type(&mut self) -> Option<Id> {
        let after = self.rest.trim_start_matches(['r', 'V', 'K']);
        if ["F", "Do", "DO", "Dw", "Dx"].iter().any(|code| after.starts_with(code)) {
            return self.function_type();
        }
        let qualifiers = Vec::from_iter(CV_QUALIFIERS.into_iter().filter(|(code, _)| self.eat(code)));
        let unqualified = self.type_()?;
        Some(qualifiers.iter().rfold(unqualified, |inner, (_, word)| self.add(Node::Qualified(inner, word))))
    }

    /// In the order in which they are printed, which is the reverse of the mangled one.
    pub(super) fn function_qualifiers(&mut self) -> Option<Vec<Part<'a>>> {
        let mut qualifiers = Vec::new();
        loop {
            let simple = self.eat_any(&CV_QUALIFIERS);
            let parts = match simple.or_else(|| self.eat_any(&[("Do", " noexcept"), ("Dx", " transaction_safe")])) {
                Some(word) => vec![Part::Text(word)],
                None => match self.eat_any(&[("DO", (" noexcept(", true)), ("Dw", (" throw(", false))]) {
                    Some((word, is_condition)) => {
                        let inside = self.list(if is_condition { Self::expression } else { Self::type_ }, "E")?;
                        vec![Part::Text(word), Part::Node(inside), Part::Text(")")]
                    }
                    None => return Some(qualifiers),
                },
            };
            qualifiers.splice(..0, parts);
        }
    }

    fn function_type(&mut self) -> Option<Id> {
        let mut qualifiers = self.function_qualifiers()?;
        self.expect("F")?;
        // `extern "C"`
        self.eat("Y");
        let (result, parameters) = (Some(self.type_()?), self.parameters()?);
        qualifiers.extend(self.eat_any(&[("R", " &"), ("O", " &&")]).map(Part::Text));
        self.expect("E")?;
        Some(self.add(Node::Function { result, parameters, qualifiers }))
    }

    pub(super) fn parameters(&mut self) -> Option<Id> {
        let mut types = Vec::new();
        while !matches!((self.peek(), self.peek_at(1)), (0 | b'E' | b'.' | b'Q', _) | (b'R' | b'O', b'E')) {
            types.push(self.type_()?);
        }
        if matches!(self.tree[*types.first()?], Node::Builtin("void")) && types.len() == 1 {
            types.clear();
        }
        Some(self.add(Node::List(types)))
    }

    fn array_type(&mut self) -> Option<Id> {
        self.expect("A")?;
        let length = match self.peek() {
            b'_' => None,
            b'0'..=b'9' => self.take_while(u8::is_ascii_digit).map(|digits| self.add(Node::Name(digits))),
            _ => Some(self.expression()?),
        };
        self.expect("_")?;
        let element = self.type_()?;
        Some(self.add(Node::Array { length, element }))
    }
}
