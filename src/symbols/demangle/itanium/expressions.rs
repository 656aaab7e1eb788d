//! The grammar of expressions, which appear in template arguments and in `decltype`.

use super::operators::{Arity, operator};
use super::parser::Parser;
use super::tree::Part::{self, Operand, Text};
use super::tree::{Id, Node};

const NAMED_CASTS: [(&str, &str); 4] =
    [("sc", "static_cast<"), ("dc", "dynamic_cast<"), ("cc", "const_cast<"), ("rc", "reinterpret_cast<")];

impl<'a> Parser<'a> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match (parser.peek(), parser.peek_at(1)) {
            (b'L', _) => parser.literal(),
            (b'T', _) => parser.template_parameter(),
            (b'0'..=b'9', _) | (b'o', b'n') => parser.simple_name(None),
            (b'f', b'p') => parser.function_parameter(),
            (b'f', b'L') if parser.peek_at(2).is_ascii_digit() => parser.function_parameter(),
            _ => parser.operation(),
        })
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding(true).filter(|_| self.eat("E"));
        }
        let kind = self.type_()?;
        if self.eat("E") {
            return Some(kind);
        }
        let (is_negative, digits) = (self.eat("n"), self.take_while(|&byte| byte != b'E')?);
        self.expect("E")?;
        Some(self.add(Node::Literal { kind, is_negative, digits }))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("fpT") {
            return Some(self.add(Node::Name("this")));
        }
        // The level of nested functions comes before the `p`, and the parameter's qualifiers after it.
        self.take_while(|&byte| byte != b'p')?;
        self.expect("p")?;
        self.function_qualifiers()?;
        let number = self.index()? + 1;
        Some(self.add(Node::Numbered("parm", number)))
    }

    fn simple_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = self.unqualified_name(scope)?;
        self.with_template_arguments(name)
    }

    /// A member of a type that depends on template arguments.
    fn dependent_name(&mut self) -> Option<Id> {
        let starts_with_name = self.peek().is_ascii_digit() && !self.has_old_dependent_names;
        let scope = if starts_with_name { self.prefix(false)? } else { self.type_()? };
        self.simple_name(Some(scope))
    }

    fn operation(&mut self) -> Option<Id> {
        if let Some(cast) = self.eat_any(&NAMED_CASTS) {
            let (target, value) = (self.type_()?, self.expression()?);
            return Some(self.sequence([Text(cast), Part::Node(target), Text(">("), Part::Node(value), Text(")")]));
        }
        let node = match self.take(2)? {
            "sr" => return self.dependent_name(),
            "sp" => Node::Expansion(self.expression()?),
            "sZ" => Node::PackSize(self.expression()?),
            "sP" => Node::PackSize(self.list(Self::template_argument, "E")?),
            "tr" => Node::Name("throw"),
            "gs" => Node::Sequence(vec![Text("::"), Part::Node(self.expression()?)]),
            "dn" => {
                let class = if self.peek().is_ascii_digit() { self.simple_name(None)? } else { self.type_()? };
                Node::Sequence(vec![Text("~"), Part::Node(class)])
            }
            "il" => Node::Braces(vec![Text("{"), Part::Node(self.list(Self::expression, "E")?), Text("}")]),
            "tl" => {
                let (kind, values) = (self.type_()?, self.list(Self::expression, "E")?);
                Node::Braces(vec![Part::Node(kind), Text("{"), Part::Node(values), Text("}")])
            }
            "di" => {
                let (field, value) = (self.source_name()?, self.expression()?);
                Node::Sequence(vec![Text("."), Part::Node(field), Text("="), Operand(value)])
            }
            "cv" => {
                let target = self.type_()?;
                let values = if self.eat("_") { self.list(Self::expression, "E")? } else { self.expression()? };
                Node::Sequence(vec![Text("("), Part::Node(target), Text(")"), Operand(values)])
            }
            code @ ("fl" | "fr" | "fL" | "fR") => Node::Fold(self.fold(code)?),
            code => Node::Sequence(self.operator_expression(code)?),
        };
        Some(self.add(node))
    }

    fn fold(&mut self, code: &str) -> Option<Vec<Part<'a>>> {
        let sign = Text(operator(self.take(2)?)?.0);
        let first = Operand(self.expression()?);
        Some(match code {
            "fl" => vec![Text("(..."), sign, first, Text(")")],
            "fr" => vec![Text("("), first, sign, Text("...)")],
            _ => vec![Text("("), first, sign, Text("..."), sign, Operand(self.expression()?), Text(")")],
        })
    }

    fn operand(&mut self) -> Option<Part<'a>> {
        self.expression().map(Operand)
    }

    fn operator_expression(&mut self, code: &str) -> Option<Vec<Part<'a>>> {
        let (sign, arity) = operator(code)?;
        Some(match (code, arity) {
            ("ad", _) => {
                let mut target = self.expression()?;
                // The address of a plain method shows no parameters.
                if let Node::Encoding { name, function } = self.tree[target]
                    && matches!(self.tree[name], Node::Nested { .. })
                    && matches!(&self.tree[function], Node::Function { qualifiers, .. } if qualifiers.is_empty())
                {
                    target = name;
                }
                vec![Text(sign), Operand(target)]
            }
            // It would read as the end of the template arguments.
            ("gt", _) => vec![Text("("), self.operand()?, Text(sign), self.operand()?, Text(")")],
            (_, Arity::Unary) => vec![Text(sign), self.operand()?],
            (_, Arity::Binary) | ("dt" | "pt", _) => vec![self.operand()?, Text(sign), self.operand()?],
            ("pp" | "mm", _) if self.eat("_") => vec![Text(sign), self.operand()?],
            ("pp" | "mm", _) => vec![self.operand()?, Text(sign)],
            ("st" | "at", _) => vec![Text(sign), Text("("), Part::Node(self.type_()?), Text(")")],
            ("ix", _) => vec![self.operand()?, Text("["), Part::Node(self.expression()?), Text("]")],
            ("qu", _) => vec![self.operand()?, Text(sign), self.operand()?, Text(" : "), self.operand()?],
            ("cl", _) => {
                let callee = self.expression()?;
                let callee = if let Node::Encoding { name, .. } = self.tree[callee] { name } else { callee };
                vec![Operand(callee), Operand(self.list(Self::expression, "E")?)]
            }
            _ => self.new_expression()?,
        })
    }

    fn new_expression(&mut self) -> Option<Vec<Part<'a>>> {
        let mut parts = vec![Text("new ")];
        if !self.eat("_") {
            parts.extend([Operand(self.list(Self::expression, "_")?), Text(" ")]);
        }
        parts.push(Part::Node(self.type_()?));
        if self.eat("pi") {
            parts.push(Operand(self.list(Self::expression, "E")?));
        } else if !self.eat("E") {
            parts.push(self.operand()?);
        }
        Some(parts)
    }
}
