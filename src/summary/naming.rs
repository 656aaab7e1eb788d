//! Gives each function the plainest name that tells it from all others in the profile.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Function;
use super::shorten::{cut, fold};

/// Leaves room for a table's numbers on a line of 120 columns.
const USUAL_WIDTH: usize = 80;
/// For names that differ only in their details.
const GREATEST_WIDTH: usize = 140;
const ALL: usize = usize::MAX;

/// A way to spell names.
#[derive(Clone, Copy)]
struct Spelling {
    /// How many levels of template arguments are shown.
    depth: usize,
    parameters: bool,
    width: usize,
}

const fn spelling(depth: usize, parameters: bool, width: usize) -> Spelling {
    Spelling { depth, parameters, width }
}

/// In each list, a function gets the first spelling that no other function shares.
const FULL: &[Spelling] = &[spelling(ALL, false, ALL), spelling(ALL, true, ALL)];
const SHORT: &[Spelling] = &[
    spelling(0, false, USUAL_WIDTH),
    spelling(1, false, USUAL_WIDTH),
    spelling(0, true, USUAL_WIDTH),
    spelling(1, false, GREATEST_WIDTH),
    spelling(1, true, GREATEST_WIDTH),
    spelling(2, false, GREATEST_WIDTH),
    spelling(2, true, GREATEST_WIDTH),
    spelling(3, false, GREATEST_WIDTH),
    spelling(ALL, false, GREATEST_WIDTH),
    spelling(ALL, true, GREATEST_WIDTH),
];

/// Functions with equal identities get one name, even in different files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity<'a> {
    name: &'a str,
    signature: Option<&'a str>,
    /// Only for a function that shares both with another of its file, as `static` ones can.
    start: Option<u64>,
}

impl Identity<'_> {
    fn spell(&self, Spelling { depth, parameters, width }: Spelling) -> String {
        let text = self.signature.filter(|_| parameters).unwrap_or(self.name);
        let folded = fold(text, depth, parameters);
        if folded.len() <= width { folded } else { cut(&folded, width) }
    }
}

/// Which functions count as one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Matching {
    /// For one build: each symbol is a function of its own.
    BySymbol,
    /// For different builds, in which addresses mean nothing.
    BySignature,
}

/// Sets `name` and `short_name` of all `functions`. The short name is the full one unless `shorten`.
pub(super) fn name_all(functions: &mut [&mut Function], matching: Matching, shorten: bool) {
    // Names are long, so each is hashed once, and then goes by the first function that has it.
    let mut firsts = FxHashMap::with_capacity_and_hasher(functions.len(), FxBuildHasher);
    let numbered = functions.iter().enumerate();
    let first_namesakes: Vec<_> =
        numbered.map(|(index, it)| *firsts.entry((&it.symbol.name, &it.symbol.signature)).or_insert(index)).collect();
    let mut copies: FxHashMap<_, usize> = FxHashMap::default();
    for (function, &first) in functions.iter().zip(&first_namesakes) {
        *copies.entry((function.file, first)).or_default() += 1;
    }
    let (mut identities, mut indexes) = (Vec::new(), FxHashMap::default());
    let mut identity_of_function = Vec::with_capacity(functions.len());
    for (Function { file, symbol, .. }, &first) in functions.iter().map(|function| &**function).zip(&first_namesakes) {
        let start = symbol.start.filter(|_| matching == Matching::BySymbol && copies[&(*file, first)] > 1);
        identity_of_function.push(*indexes.entry((first, start)).or_insert_with(|| {
            identities.push(Identity { name: &symbol.name, signature: symbol.signature.as_deref(), start });
            identities.len() - 1
        }));
    }
    let names = |spellings| {
        let mut names = vec![String::new(); identities.len()];
        tell_apart(&identities, (0..identities.len()).collect(), spellings, &mut names);
        names
    };
    let (full_names, short_names) = (names(FULL), shorten.then(|| names(SHORT)));
    for (function, identity) in functions.iter_mut().zip(identity_of_function) {
        function.name = full_names[identity].clone();
        function.short_name = short_names.as_ref().unwrap_or(&full_names)[identity].clone();
    }
}

/// Names the identities in `group` by the first of `spellings`, and goes on to the others where that is ambiguous.
fn tell_apart(identities: &[Identity], group: Vec<usize>, spellings: &[Spelling], names: &mut [String]) {
    let mut by_text: FxHashMap<String, Vec<usize>> = FxHashMap::with_capacity_and_hasher(group.len(), FxBuildHasher);
    for index in group {
        by_text.entry(identities[index].spell(spellings[0])).or_default().push(index);
    }
    for (text, mut alike) in by_text {
        if let [only] = alike[..] {
            names[only] = text;
            continue;
        }
        let makes_a_difference = |&spelling: &Spelling| {
            let first = identities[alike[0]].spell(spelling);
            alike[1..].iter().any(|&other| identities[other].spell(spelling) != first)
        };
        if let Some(next) = spellings[1..].iter().position(makes_a_difference) {
            tell_apart(identities, alike, &spellings[1 + next..], names);
            continue;
        }
        alike.sort_unstable_by_key(|&index| &identities[index]);
        for (number, index) in (1..).zip(alike) {
            names[index] = match identities[index].start {
                Some(start) => format!("{text}@{start:#x}"),
                None => format!("{text}@{number}"),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::{Kind, Symbol};

    /// The full and the short names of functions of one file. Parameters follow a `|`.
    fn names(signatures: &[&str], matching: Matching) -> [Vec<String>; 2] {
        let function = |(index, text): (u64, &&str)| {
            let name = text.split('|').next().unwrap().into();
            let signature = text.contains('|').then(|| text.replace('|', ""));
            Function::new(0, Kind::User, Symbol { name, signature, start: Some(0x100 * index), is_made_up: false })
        };
        let mut functions: Vec<_> = (1..).zip(signatures).map(function).collect();
        name_all(&mut functions.iter_mut().collect::<Vec<_>>(), matching, true);
        let (full, short) = functions.into_iter().map(|function| (function.name, function.short_name)).unzip();
        [full, short]
    }

    #[test]
    fn parameters_are_shown_only_where_they_tell_two_apart() {
        let [full, short] = names(&["parse|(int)", "parse|(char const*)", "emit|(int)", "main"], Matching::BySymbol);
        assert_eq!(full, ["parse(int)", "parse(char const*)", "emit", "main"]);
        assert_eq!(short, full);
    }

    #[test]
    fn templates_unfold_no_further_than_it_takes() {
        let signatures = [
            "Map<Key<long, short>, Order>::find|()",
            "Map<Key<long, short>, Stock>::find|()",
            "Map<Key, Order>::clear|()",
        ];
        let [full, short] = names(&signatures, Matching::BySymbol);
        assert_eq!(full[0], "Map<Key<long, short>, Order>::find");
        assert_eq!(short, ["Map<Key<...>, Order>::find", "Map<Key<...>, Stock>::find", "Map<...>::clear"]);
    }

    #[test]
    fn namesakes_get_their_offsets_except_across_builds() {
        assert_eq!(names(&["helper", "helper"], Matching::BySymbol)[1], ["helper@0x100", "helper@0x200"]);
        assert_eq!(names(&["helper", "helper"], Matching::BySignature)[1], ["helper", "helper"]);
    }

    #[test]
    fn names_that_differ_only_where_they_are_cut_stay_distinct() {
        let long = |middle| format!("{0}{middle}::{0}run", "scope::".repeat(30));
        let [_, short] = names(&[&long("a"), &long("b")], Matching::BySymbol);
        assert!(short[0].ends_with("::run@1") && short[1].ends_with("::run@2") && short[0].len() < 90, "{short:?}");
    }
}
