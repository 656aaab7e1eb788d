//! C++ names in the mangling of the Itanium ABI, spelled as GNU binutils spell them and so as perf shows them.
//!
//! The parser builds a tree of [`Node`]s, and the printer walks it. Its functions have the names of the ABI's grammar.

mod expressions;
mod names;
mod operators;
mod parser;
mod print;
mod print_expression;
mod tree;
mod types;

use parser::Parser;
use print::Printer;

/// How much of a function to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// `shop::Cart::total`
    Name,
    /// `shop::Cart::total(int) const`
    Parameters,
}

/// `None` if the symbol is not a mangled name, or is past a limit. A suffix such as `.cold` is left out.
pub(super) fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    let encoding = symbol.strip_prefix("_Z")?;
    // Old compilers mangle a dependent name in a way that only a failure tells from the current one.
    let parse = |has_old_dependent_names| Parser::new(encoding, has_old_dependent_names).symbol(detail);
    let (tree, root) = parse(false).or_else(|| parse(true))?;
    Printer::new(&tree).symbol(root)
}

#[cfg(test)]
mod tests;
