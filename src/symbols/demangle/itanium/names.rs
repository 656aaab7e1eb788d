//! The grammar of names.

use super::operators::operator;
use super::parser::Parser;
use super::tree::{Id, Node, Part};

/// A name, and what follows the parameters if it is a method's, such as `const`.
pub(super) type QualifiedName<'a> = (Id, Vec<Part<'a>>);

/// The abbreviation, its usual spelling, its spelling in front of a constructor, and that constructor's name.
const STANDARD_NAMES: [(&str, &str, &str, &str); 6] = [
    ("Sa", "std::allocator", "std::allocator", "allocator"),
    ("Sb", "std::basic_string", "std::basic_string", "basic_string"),
    ("Ss", "std::string", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "basic_string"),
    ("Si", "std::istream", "std::basic_istream<char, std::char_traits<char> >", "basic_istream"),
    ("So", "std::ostream", "std::basic_ostream<char, std::char_traits<char> >", "basic_ostream"),
    ("Sd", "std::iostream", "std::basic_iostream<char, std::char_traits<char> >", "basic_iostream"),
];

impl<'a> Parser<'a> {
    pub(super) fn name(&mut self) -> Option<QualifiedName<'a>> {
        if self.eat("N") {
            return self.nested(Self::nested_name);
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let name = match (self.peek(), self.peek_at(1)) {
            (b'S', b't') => {
                let scope = self.substitution()?;
                self.unqualified_name(Some(scope))?
            }
            (b'S', _) => {
                let template = self.substitution()?;
                return Some((self.with_template_arguments(template)?, Vec::new()));
            }
            _ => self.unqualified_name(None)?,
        };
        if self.peek() == b'I' {
            self.substitutable(name);
        }
        Some((self.with_template_arguments(name)?, Vec::new()))
    }

    fn nested_name(&mut self) -> Option<QualifiedName<'a>> {
        // `H` marks an explicit object parameter.
        self.eat("H");
        let mut qualifiers = self.function_qualifiers()?;
        qualifiers.extend(self.eat_any(&[("R", " &"), ("O", " &&")]).map(Part::Text));
        Some((self.prefix(true)?, qualifiers))
    }

    /// The parts of a scoped name, up to an `E`.
    pub(super) fn prefix(&mut self, is_substitutable: bool) -> Option<Id> {
        let mut name = None;
        loop {
            let longer = match (self.peek(), self.peek_at(1), name) {
                (b'S', _, None) => {
                    name = Some(self.substitution()?);
                    continue;
                }
                // The name so far is a variable whose initializer holds a lambda.
                (b'M', _, Some(_)) => {
                    self.take(1)?;
                    continue;
                }
                (b'D', b't' | b'T', None) => self.type_()?,
                (b'T', _, None) => self.template_parameter()?,
                (b'I', _, Some(template)) => self.with_template_arguments(template)?,
                _ => self.unqualified_name(name)?,
            };
            if self.eat("E") {
                return Some(longer);
            }
            self.substitutions.extend(is_substitutable.then_some(longer));
            name = Some(longer);
        }
    }

    fn local_name(&mut self) -> Option<QualifiedName<'a>> {
        let mut function = self.encoding(false)?;
        self.expect("E")?;
        let (entity, qualifiers) = if self.eat("s") {
            (self.add(Node::Name("string literal")), Vec::new())
        } else {
            if self.eat("d") {
                let number = self.index()? + 1;
                let name = self.add(Node::Numbered("default arg", number));
                function = self.add(Node::Nested { scope: function, name });
            }
            self.name()?
        };
        self.skip_discriminator()?;
        Some((self.add(Node::Local { function, entity }), qualifiers))
    }

    /// It counts the local entities of one name.
    fn skip_discriminator(&mut self) -> Option<()> {
        if self.eat("__") {
            self.index()?;
        } else if self.peek() == b'_' && self.peek_at(1).is_ascii_digit() {
            self.take(1)?;
            self.number()?;
        }
        Some(())
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let mut module = Vec::new();
        while self.eat("W") {
            let separator = if self.eat("P") {
                ":"
            } else if module.is_empty() {
                "@"
            } else {
                "."
            };
            module.extend([separator, self.identifier()?].map(Part::Text));
            let name = self.sequence(module.clone());
            self.substitutable(name);
        }
        // `F` marks a friend with constraints.
        self.eat("F");
        let mut name = match (self.peek(), self.peek_at(1)) {
            (b'0'..=b'9', _) => self.source_name()?,
            (b'a'..=b'z', _) => self.operator_name()?,
            (b'D', b'C') => {
                self.take(2)?;
                let bindings = self.list(Self::source_name, "E")?;
                self.sequence([Part::Text("["), Part::Node(bindings), Part::Text("]")])
            }
            (b'C' | b'D', _) => self.constructor_or_destructor()?,
            // Internal linkage.
            (b'L', _) => {
                self.take(1)?;
                let name = self.source_name()?;
                self.skip_discriminator().map(|()| name)?
            }
            (b'U', _) => self.nested(Self::unnamed_type_name)?,
            _ => return None,
        };
        if !module.is_empty() {
            name = self.sequence([vec![Part::Node(name)], module].concat());
        }
        let name = self.with_abi_tags(name)?;
        Some(scope.map_or(name, |scope| self.add(Node::Nested { scope, name })))
    }

    fn with_abi_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.add(Node::Tagged { name, tag });
        }
        Some(name)
    }

    pub(super) fn identifier(&mut self) -> Option<&'a str> {
        let length = self.number().filter(|&length| length > 0)?;
        self.take(length)
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let identifier = self.identifier()?;
        let is_anonymous =
            matches!(identifier.strip_prefix("_GLOBAL_").map(str::as_bytes), Some([b'.' | b'_' | b'$', b'N', ..]));
        let identifier = if is_anonymous { "(anonymous namespace)" } else { identifier };
        self.last_identifier = Some(identifier);
        Some(self.add(Node::Name(identifier)))
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let was_in_conversion = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = was_in_conversion;
            return Some(self.add(Node::Conversion(target)));
        }
        let (prefix, text) = match self.take(2)? {
            "li" => ("operator\"\" ", self.identifier()?),
            code => match operator(code)?.0 {
                word if word.starts_with(char::is_alphabetic) => ("operator ", word.trim_end()),
                sign => ("operator", sign),
            },
        };
        Some(self.sequence([prefix, text].map(Part::Text)))
    }

    fn constructor_or_destructor(&mut self) -> Option<Id> {
        let is_destructor = self.take(1)? == "D";
        let is_inherited = self.eat("I");
        self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
        if is_inherited {
            self.type_()?;
        }
        Some(self.add(Node::Structor { class: self.last_identifier?, is_destructor }))
    }

    fn unnamed_type_name(&mut self) -> Option<Id> {
        if self.eat("Ut") {
            let number = self.index()? + 1;
            let name = self.add(Node::Numbered("unnamed type", number));
            return Some(self.substitutable(name));
        }
        self.expect("Ul")?;
        while self.has_template_parameter_declaration() {
            self.skip_template_parameter_declaration()?;
        }
        self.skip_requires_clause()?;
        let parameters = self.parameters()?;
        self.skip_requires_clause()?;
        self.expect("E")?;
        let number = self.index()? + 1;
        Some(self.add(Node::Lambda { parameters, number }))
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        if self.eat("St") {
            return Some(self.add(Node::Name("std")));
        }
        if let Some(&(_, short, long, class)) = STANDARD_NAMES.iter().find(|(code, ..)| self.eat(code)) {
            self.last_identifier = Some(class);
            let is_structor = matches!((self.peek(), self.peek_at(1)), (b'C' | b'D', b'0'..=b'5'));
            let name = self.add(Node::Builtin(if is_structor { long } else { short }));
            let tagged = self.with_abi_tags(name)?;
            self.substitutions.extend((tagged != name).then_some(tagged));
            return Some(tagged);
        }
        self.expect("S")?;
        let index = match self.take_while(|digit| digit.is_ascii_digit() || digit.is_ascii_uppercase())? {
            "" => 0,
            digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
        };
        self.expect("_")?;
        self.substitutions.get(index).copied()
    }

    /// `name`, with the template arguments that follow if there are any.
    pub(super) fn with_template_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = (self.last_identifier, std::mem::take(&mut self.is_in_conversion));
        let mut arguments = Vec::new();
        while !self.eat("E") {
            arguments.push(self.template_argument()?);
            self.skip_requires_clause()?;
        }
        (self.last_identifier, self.is_in_conversion) = outer;
        let arguments = self.add(Node::List(arguments));
        Some(self.add(Node::Template { name, arguments }))
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        while self.has_template_parameter_declaration() {
            self.skip_template_parameter_declaration()?;
        }
        if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.eat("J") || self.eat("I") {
            self.nested(|parser| parser.list(Self::template_argument, "E"))
        } else if self.peek() == b'L' {
            self.expression()
        } else {
            self.type_()
        }
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // The level of nested templates.
        if self.eat("L") {
            self.index()?;
        }
        let index = self.index()?;
        Some(self.add(Node::TemplateParameter(index)))
    }

    fn has_template_parameter_declaration(&self) -> bool {
        self.peek() == b'T' && b"ykntp".contains(&self.peek_at(1))
    }

    /// Newer compilers say what kind a parameter is where that could tell templates apart.
    fn skip_template_parameter_declaration(&mut self) -> Option<()> {
        self.nested(|parser| {
            match parser.take(2)? {
                "Ty" => {}
                "Tk" => _ = parser.name()?,
                "Tn" => _ = parser.type_()?,
                "Tp" => parser.skip_template_parameter_declaration()?,
                "Tt" => {
                    while !parser.eat("E") {
                        parser.skip_template_parameter_declaration()?;
                    }
                }
                _ => return None,
            }
            Some(())
        })
    }
}
