//! Makes C++ and Rust names short enough to read: folds what is in brackets, and cuts around the function's own name.

use std::ops::Range;

/// What stands for the text that was left out. It is ASCII, for serial consoles.
const ELLIPSIS: &str = "...";
/// Arguments as short as `<int>` or `<T, A>` say more than an ellipsis, and take no more room.
const SHORT_ARGUMENTS: usize = 8;

/// A pair of brackets in a name.
struct Brackets {
    /// The bytes between them.
    inside: Range<usize>,
    opening: u8,
    /// They follow a name, as in `vector<int>` or `run(int)`, unlike those of `<T as Trait>::run`.
    holds_arguments: bool,
}

/// The length of the operator's sign that `text` starts with, such as `<<`. Its brackets have no partners.
fn sign_length(text: &[u8]) -> Option<usize> {
    const SIGNS: [&str; 12] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "<", ">"];
    SIGNS.iter().find(|sign| text.starts_with(sign.as_bytes())).map(|sign| sign.len())
}

/// All pairs of brackets, in the order in which they open. Brackets without a partner are passed over, unless the name
/// was cut: then they hold the rest of it.
fn brackets(name: &str) -> Vec<Brackets> {
    let bytes = name.as_bytes();
    let (mut found, mut open): (Vec<Brackets>, Vec<Brackets>) = (Vec::new(), Vec::new());
    let (mut index, mut end_of_operator) = (0, None);
    while let Some(distance) =
        bytes[index..].iter().position(|byte| matches!(byte, b'<' | b'>' | b'(' | b')' | b'{' | b'}' | b'-'))
    {
        index += distance;
        let (before, byte) = (&bytes[..index], bytes[index]);
        if before.ends_with(b"operator")
            && let Some(length) = sign_length(&bytes[index..])
        {
            index += length;
            end_of_operator = Some(index);
            continue;
        }
        index += 1;
        match byte {
            b'<' | b'(' | b'{' => {
                let follows_word =
                    before.last().is_some_and(|last| last.is_ascii_alphanumeric() || b"_]>".contains(last));
                let follows_name = follows_word || end_of_operator == Some(before.trim_ascii_end().len());
                let holds_arguments = byte != b'{' && (follows_name || byte == b'<' && before.ends_with(b"::"));
                open.push(Brackets { inside: index..index, opening: byte, holds_arguments });
            }
            // A `>` may also be part of an arrow, or a comparison in parentheses.
            b'>' if before.ends_with(b"-") || open.last().is_none_or(|pair| pair.opening != b'<') => {}
            b'>' | b')' | b'}' => {
                let opening = match byte {
                    b'>' => b'<',
                    b')' => b'(',
                    _ => b'{',
                };
                if let Some(partner) = open.iter().rposition(|pair| pair.opening == opening) {
                    let pair = open.drain(partner..).next();
                    found.extend(pair.map(|pair| Brackets { inside: pair.inside.start..before.len(), ..pair }));
                }
            }
            _ => {}
        }
    }
    if name.ends_with(ELLIPSIS) {
        found.extend(open.into_iter().map(|pair| Brackets { inside: pair.inside.start..name.len(), ..pair }));
    }
    found.sort_unstable_by_key(|pair| pair.inside.start);
    found
}

/// Replaces arguments that are nested more than `depth` deep by an ellipsis: `std::vector<...>::push_back` at depth 0.
/// Parameters count as arguments unless `keep_parameters`. A lambda's name has those of the function around it.
pub(crate) fn fold(name: &str, depth: usize, keep_parameters: bool) -> String {
    // No name has as many levels as bytes.
    if depth >= name.len() || !name.contains(['<', '(']) {
        return name.into();
    }
    let (mut folded, mut copied) = (String::new(), 0);
    // Where the argument lists around the current one end.
    let mut enclosing_ends: Vec<usize> = Vec::new();
    for Brackets { inside, opening, holds_arguments } in brackets(name) {
        if !holds_arguments || inside.start < copied || (opening == b'(' && keep_parameters) {
            continue;
        }
        enclosing_ends.truncate(enclosing_ends.partition_point(|&end| end > inside.start));
        if enclosing_ends.len() >= depth && inside.len() > SHORT_ARGUMENTS {
            folded += &name[copied..inside.start];
            folded += ELLIPSIS;
            copied = inside.end;
        }
        enclosing_ends.push(inside.end);
    }
    folded + &name[copied..]
}

/// The byte at which the function's own name starts, after its scope. A lambda or a closure has no name of its own,
/// so it goes by that of the function around it.
pub(crate) fn start_of_own_name(name: &str) -> usize {
    let (mut starts, mut searched) = (vec![0], 0);
    let outside_brackets = brackets(name).into_iter().map(|pair| pair.inside).chain(Some(name.len()..name.len()));
    for inside in outside_brackets {
        if let Some(scope) = name.get(searched..inside.start) {
            starts.extend(scope.match_indices("::").map(|(index, _)| searched + index + 2));
            // Go puts the package's path first.
            starts.extend(scope.match_indices('/').map(|(index, _)| searched + index + 1));
            searched = inside.end;
        }
    }
    let is_nameless = |rest: &str| rest.is_empty() || rest.starts_with(['{', '<']) || rest.starts_with("operator()");
    starts.into_iter().filter(|&start| !is_nameless(&name[start..])).max().unwrap_or(0)
}

/// `<a::Parser as Iterator>::next` for Rust's `<a::Parser as core::iter::Iterator>::next`.
fn without_trait_paths(name: &str) -> String {
    let mut parts = name.split(" as ");
    let mut short = parts.next().unwrap_or_default().to_string();
    for part in parts {
        let path = part.split(['<', '>']).next().unwrap_or_default();
        short += " as ";
        short += &part[path.rfind("::").map_or(0, |colons| colons + 2)..];
    }
    short
}

/// At most `width` characters of `name`. A trait's path and long parameters go first, then the middle of the scope, and
/// the function's own name last.
pub(crate) fn cut(name: &str, width: usize) -> String {
    if name.chars().count() <= width {
        return name.into();
    }
    let name = &without_trait_paths(name);
    let length = name.chars().count();
    if length <= width {
        return name.into();
    }
    let own = &name[start_of_own_name(name)..];
    let room = width.saturating_sub(ELLIPSIS.len());
    let is_parameters =
        |pair: &Brackets| pair.opening == b'(' && pair.holds_arguments && !name[pair.inside.end..].contains("::");
    if brackets(name).into_iter().find(is_parameters).is_some_and(|pair| pair.inside.start <= room / 2) {
        return name.chars().take(room).collect::<String>() + ELLIPSIS;
    }
    let Some(room_for_scope) = room.checked_sub(own.chars().count()) else {
        return if own.chars().count() <= width {
            own.into()
        } else {
            own.chars().take(room).collect::<String>() + ELLIPSIS
        };
    };
    // The class, which comes last, says more than the namespace.
    let head = room_for_scope / 3;
    name.chars().take(head).chain(ELLIPSIS.chars()).chain(name.chars().skip(length - (room - head))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUSH: &str = "std::vector<std::pair<int, std::string>, std::allocator<Row> >::push_back";

    #[test]
    fn arguments_fold_from_the_inside() {
        assert_eq!(fold(PUSH, 0, false), "std::vector<...>::push_back");
        assert_eq!(fold(PUSH, 1, false), "std::vector<std::pair<...>, std::allocator<Row> >::push_back");
        assert_eq!(fold(PUSH, 2, false), PUSH);
        assert_eq!(fold("sort<int>(std::vector<double, A>&, long)", 0, true), "sort<int>(std::vector<...>&, long)");
    }

    #[test]
    fn only_arguments_fold() {
        for (name, folded) in [
            (
                "<alloc::vec::Vec<shop::Order> as core::ops::Drop>::drop",
                "<alloc::vec::Vec<...> as core::ops::Drop>::drop",
            ),
            ("core::mem::swap::<shop::Order>", "core::mem::swap::<...>"),
            ("std::operator<< <std::char_traits<char> >", "std::operator<< <...>"),
            ("Less<Order, Customer>::operator()<Order const&>", "Less<...>::operator()<...>"),
            ("Pointer<Order, Deleter>::operator->", "Pointer<...>::operator->"),
            ("Check<(sizeof(int)>2), void>::run", "Check<...>::run"),
            ("call<fn(u8) -> u16>", "call<...>"),
            ("run(char const*, long)::{lambda(int)#1}::operator()", "run(...)::{lambda(int)#1}::operator()"),
            ("(anonymous namespace)::Reader::run", "(anonymous namespace)::Reader::run"),
            ("net/http.(*persistConn).readLoop", "net/http.(*persistConn).readLoop"),
            ("unbalanced<aaaaaaaaaaaa(é", "unbalanced<aaaaaaaaaaaa(é"),
        ] {
            assert_eq!(fold(name, 0, false), folded);
        }
    }

    #[test]
    fn the_own_name_follows_the_scope() {
        for (name, own) in [
            (PUSH, "push_back"),
            ("main", "main"),
            ("a::parse(std::string const&) const", "parse(std::string const&) const"),
            ("a::run::{{closure}}", "run::{{closure}}"),
            ("a::run()::{lambda(b::c)#1}::operator()", "run()::{lambda(b::c)#1}::operator()"),
            ("a::Less::operator<", "operator<"),
            ("<a::B as c::D>::next", "next"),
            ("github.com/a/b.Run", "b.Run"),
            ("emplace<std::tuple<...>, std::pi...", "emplace<std::tuple<...>, std::pi..."),
        ] {
            assert_eq!(&name[start_of_own_name(name)..], own);
        }
    }

    #[test]
    fn a_cut_keeps_the_own_name_as_long_as_it_fits() {
        let name = "company::product::storage::Table::insert";
        let cuts = [40, 24, 9, 6, 5].map(|width| cut(name, width));
        assert_eq!(cuts, [name, "compa...e::Table::insert", "...insert", "insert", "in..."]);
        assert_eq!(
            cut("Parser::cast(Parser::Kind, bool, bool&, Parser::State)", 32),
            "Parser::cast(Parser::Kind, bo..."
        );
        assert_eq!(cut("<md::Parser<F> as core::iter::Iterator>::next", 40), "<md::Parser<F> as Iterator>::next");
    }

    #[test]
    fn no_text_makes_them_panic_or_grow() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = ["<", ">", "(", ")", "{", "}", "::", "operator", "é", "name", "-", "/", " ", " as ", "..."];
        for _ in 0..5000 {
            let name: String = (0..random.usize(..24)).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(fold(&name, random.usize(..3), random.bool()).len() <= name.len());
            assert!(cut(&name, 12).chars().count() <= 12);
        }
    }
}
