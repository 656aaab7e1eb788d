//! The codes of operators.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    Unary,
    Binary,
    /// Its expression has a form of its own.
    Special,
}

use Arity::{Binary, Special, Unary};

#[rustfmt::skip]
const OPERATORS: [(&str, &str, Arity); 58] = [
    ("nw", "new", Special), ("na", "new[]", Special), ("dl", "delete ", Unary), ("da", "delete[] ", Unary),
    ("aw", "co_await ", Unary), ("tw", "throw ", Unary), ("sz", "sizeof ", Unary), ("az", "alignof ", Unary),
    ("nx", "noexcept ", Unary), ("te", "typeid ", Unary),
    ("ps", "+", Unary), ("ng", "-", Unary), ("ad", "&", Unary), ("de", "*", Unary), ("co", "~", Unary),
    ("nt", "!", Unary), ("pp", "++", Special), ("mm", "--", Special),
    ("pl", "+", Binary), ("mi", "-", Binary), ("ml", "*", Binary), ("dv", "/", Binary), ("rm", "%", Binary),
    ("an", "&", Binary), ("or", "|", Binary), ("eo", "^", Binary), ("ls", "<<", Binary), ("rs", ">>", Binary),
    ("aS", "=", Binary), ("pL", "+=", Binary), ("mI", "-=", Binary), ("mL", "*=", Binary), ("dV", "/=", Binary),
    ("rM", "%=", Binary), ("aN", "&=", Binary), ("oR", "|=", Binary), ("eO", "^=", Binary), ("lS", "<<=", Binary),
    ("rS", ">>=", Binary),
    ("eq", "==", Binary), ("ne", "!=", Binary), ("lt", "<", Binary), ("gt", ">", Binary), ("le", "<=", Binary),
    ("ge", ">=", Binary), ("ss", "<=>", Binary), ("aa", "&&", Binary), ("oo", "||", Binary), ("cm", ",", Binary),
    ("pm", "->*", Binary), ("ds", ".*", Binary), ("pt", "->", Special), ("dt", ".", Special),
    ("cl", "()", Special), ("ix", "[]", Special), ("qu", "?", Special),
    ("st", "sizeof ", Special), ("at", "alignof ", Special),
];

pub(super) fn operator(code: &str) -> Option<(&'static str, Arity)> {
    OPERATORS.iter().find(|(known, ..)| *known == code).map(|&(_, text, arity)| (text, arity))
}
