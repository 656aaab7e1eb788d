//! Parsing a `print fmt`: a format string, and its arguments as C expressions.

use super::format::Field;

/// It bounds the stack of parsing and of evaluating. The kernel's macros expand to a few dozen levels.
const MAX_DEPTH: usize = 200;

/// Loosest first. Longer signs come before those that they start with.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

pub(super) enum Expression {
    Number(u64),
    Text(String),
    /// An index into the format's fields.
    Field(usize),
    /// A name that only the kernel knows, such as that of a variable.
    Unknown,
    /// To a type of so many bytes, or with the size of a `long` if `None`.
    Cast {
        size: Option<usize>,
        value: Box<Self>,
    },
    Unary(char, Box<Self>),
    /// The sign is `[` for an element of an array.
    Binary(&'static str, Box<[Self; 2]>),
    Conditional(Box<[Self; 3]>),
    Call(String, Vec<Self>),
    /// `{ 1, "name" }`, an entry of the table of `__print_flags` or `__print_symbolic`.
    Braces(Vec<Self>),
}

pub(super) struct Print {
    pub(super) template: String,
    pub(super) arguments: Vec<Expression>,
}

pub(super) fn parse_print(text: &str, fields: &[Field]) -> Option<Print> {
    let mut parser = Parser { rest: text, fields, depth: 0 };
    let template = parser.string()?;
    let arguments = if parser.eat(",") { parser.list()? } else { Vec::new() };
    parser.rest.trim().is_empty().then_some(Print { template, arguments })
}

/// The size of a type that is no wider than a `long` on every machine. `None` for all others.
fn fixed_size(name: &str) -> Option<usize> {
    let sizes: [(usize, &[&str]); 4] = [
        (8, &["long long", "64"]),
        (1, &["char", "bool", "8"]),
        (2, &["short", "16"]),
        (4, &["int", "unsigned", "32"]),
    ];
    let name = name.trim().trim_end_matches("_t");
    sizes.iter().find(|(_, endings)| endings.iter().any(|ending| name.ends_with(ending))).map(|&(size, _)| size)
}

struct Parser<'a> {
    rest: &'a str,
    fields: &'a [Field],
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Option<()> {
        self.eat(sign).then_some(())
    }

    fn deeper(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then_some(())
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let (word, rest) =
            rest.split_at(rest.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count());
        self.rest = rest;
        word
    }

    /// Up to the closing quote. Like perf, this keeps each sample on its line: `\n` becomes nothing.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let (mut characters, mut text) = (self.rest.chars(), String::new());
        loop {
            match characters.next()? {
                end if end == quote => break,
                '\\' => text.extend(
                    Some(characters.next()?).filter(|&it| it != 'n').map(|it| if it == 't' { ' ' } else { it }),
                ),
                other => text.push(other),
            }
        }
        self.rest = characters.as_str();
        Some(text)
    }

    /// Adjacent strings are one.
    fn string(&mut self) -> Option<String> {
        let mut text = None::<String>;
        while self.eat("\"") {
            text.get_or_insert_default().push_str(&self.quoted('"')?);
        }
        text
    }

    fn list(&mut self) -> Option<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.rest.trim_start().starts_with([')', '}']) && (items.is_empty() || self.eat(",")) {
            items.push(self.expression()?);
        }
        Some(items)
    }

    fn expression(&mut self) -> Option<Expression> {
        let depth = self.depth;
        self.deeper()?;
        let mut value = self.binary(0)?;
        if self.eat("?") {
            let if_true = self.expression().filter(|_| self.eat(":"))?;
            value = Expression::Conditional(Box::new([value, if_true, self.expression()?]));
        }
        self.depth = depth;
        Some(value)
    }

    /// The longest sign that comes next, and its precedence.
    fn next_operator(&self) -> Option<(usize, &'static str)> {
        let signs =
            PRECEDENCE.iter().enumerate().flat_map(|(level, signs)| signs.iter().map(move |&sign| (level, sign)));
        signs.filter(|(_, sign)| self.rest.trim_start().starts_with(sign)).max_by_key(|(_, sign)| sign.len())
    }

    fn binary(&mut self, loosest: usize) -> Option<Expression> {
        let mut left = self.unary()?;
        while let Some((level, sign)) = self.next_operator().filter(|&(level, _)| level >= loosest) {
            self.expect(sign)?;
            self.deeper()?;
            left = Expression::Binary(sign, Box::new([left, self.binary(level + 1)?]));
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        let Some(sign) = ["-", "+", "!", "~", "&"].into_iter().find(|sign| self.eat(sign)) else {
            let mut value = self.primary()?;
            if self.eat("[") {
                value = Expression::Binary("[", Box::new([value, self.expression().filter(|_| self.eat("]"))?]));
            }
            return Some(value);
        };
        self.deeper()?;
        Some(Expression::Unary(sign.chars().next()?, self.unary()?.into()))
    }

    /// After an opening parenthesis: the type's name, if a cast is what it opens.
    fn cast(&mut self) -> Option<&'a str> {
        let (name, rest) = self.rest.split_once(')')?;
        let is_name = name.trim_start().starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name
                .trim_end_matches(['*', ' '])
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_ ".contains(&byte));
        let has_operand =
            rest.trim_start().starts_with(|first: char| first.is_ascii_alphanumeric() || "_(~!".contains(first));
        (is_name && has_operand).then(|| self.rest = rest).map(|()| name)
    }

    fn field(&mut self) -> Option<Expression> {
        let name = self.word();
        self.fields.iter().position(|field| field.name == name).map(Expression::Field)
    }

    fn primary(&mut self) -> Option<Expression> {
        if self.eat("(REC)->") || self.eat("REC->") {
            return self.field();
        }
        if self.eat("(") {
            let Some(name) = self.cast() else { return self.expression().filter(|_| self.eat(")")) };
            self.deeper()?;
            return Some(Expression::Cast { size: fixed_size(name), value: self.unary()?.into() });
        }
        if self.eat("{") {
            return self.list().filter(|_| self.eat("}")).map(Expression::Braces);
        }
        if self.eat("'") {
            return Some(Expression::Number(self.quoted('\'')?.chars().next().map_or(0, u64::from)));
        }
        if self.rest.trim_start().starts_with('"') {
            return self.string().map(Expression::Text);
        }
        match self.word() {
            "" => None,
            number if number.starts_with(|first: char| first.is_ascii_digit()) => {
                parse_number(number).map(Expression::Number)
            }
            "true" => Some(Expression::Number(1)),
            "false" => Some(Expression::Number(0)),
            "sizeof" => {
                let (name, rest) = self.rest.trim_start().strip_prefix('(')?.split_once(')')?;
                self.rest = rest;
                Some(Expression::Number(fixed_size(name)? as u64))
            }
            function if self.eat("(") => {
                // These take the bare name of a field.
                let arguments = if function.starts_with("__get_") { vec![self.field()?] } else { self.list()? };
                self.expect(")").map(|()| Expression::Call(function.into(), arguments))
            }
            _ => Some(Expression::Unknown),
        }
    }
}

fn parse_number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
