//! Finds a function by name, and its callers and callees.

use super::labels::{Label, LabelId, Labels, Paths};
use super::table::rows_by_label;
use super::tree::{ROOT, Tree};
use super::{Summary, Weight};

/// How many names are offered for one that matches nothing.
const SUGGESTIONS: usize = 5;

pub(crate) enum Found<'a> {
    /// Functions that answer to the name: one, or overloads and namesakes in other files.
    Functions(Vec<LabelId>),
    /// None does. These names are nearest.
    Nearest(Vec<&'a str>),
}

/// The functions in an event's samples, by their total weight.
pub(crate) fn heaviest_first(summary: &Summary, event: usize, paths: &Paths) -> Vec<LabelId> {
    let mut rows = rows_by_label(summary, event, paths);
    rows.sort_by_key(|row| std::cmp::Reverse(row.total));
    rows.iter().map(|row| paths.label(row.function)).collect()
}

/// Looks among `candidates` for the exact name, then for it without its scope, parameters and compiler's suffix.
pub(crate) fn find<'a>(labels: &'a Labels, candidates: &[LabelId], wanted: &str) -> Found<'a> {
    let tests: [fn(&str, &str) -> bool; 2] = [|name, wanted| name == wanted, is_short_for];
    for test in tests {
        let answers = |label: &Label| test(&label.text, wanted) || test(&label.full_text, wanted);
        let matches: Vec<_> = candidates.iter().copied().filter(|&id| answers(labels.get(id))).collect();
        if !matches.is_empty() {
            return Found::Functions(matches);
        }
    }
    let wanted = wanted.to_lowercase();
    let distance = |name: &str| {
        let name = name.to_lowercase();
        let bare = without_brackets(&name);
        let edits = strsim::osa_distance(bare.rsplit("::").next().unwrap_or_default(), &wanted)
            .min(strsim::osa_distance(&bare, &wanted));
        // A name that holds the wanted one ranks with a slip of two keys.
        if name.contains(&wanted) { (edits.min(2), edits) } else { (edits, edits) }
    };
    let mut names: Vec<_> = candidates.iter().map(|&id| labels.get(id).text.as_str()).collect();
    names.sort_by_cached_key(|&name| (distance(name), name));
    names.dedup();
    names.truncate(SUGGESTIONS);
    Found::Nearest(names)
}

/// Whether `wanted` is `name` as people say it: `run` for `ns::Job<int>::run(int) const` or `run.isra.0`.
fn is_short_for(name: &str, wanted: &str) -> bool {
    let bare = without_brackets(name);
    // A function that needs no parameters to tell it apart may still be asked for with them.
    let wanted = if name.contains('(') { wanted } else { wanted.split('(').next().unwrap_or(wanted) };
    bare.split(' ').any(|word| {
        let word = word.split(['.', '@']).next().unwrap_or_default();
        !wanted.is_empty() && word.strip_suffix(wanted).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
    })
}

/// Drops template arguments and parameters.
fn without_brackets(name: &str) -> String {
    let mut depth = 0_usize;
    let outside = |&letter: &char| {
        let before = depth;
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    };
    name.chars().filter(outside).collect()
}

/// The paths that lead away from a function in one direction.
pub(crate) struct Side {
    pub(crate) tree: Tree,
    /// By node. The root's is the function's total.
    pub(crate) weights: Vec<Weight>,
    /// By node, the last stack that was counted there: recursion meets a node twice.
    counted: Vec<Option<usize>>,
}

impl Side {
    fn new() -> Self {
        Side { tree: Tree::new(), weights: vec![Weight::default()], counted: vec![None] }
    }

    fn add<'a>(&mut self, path: impl Iterator<Item = &'a LabelId>, stack: usize, weight: Weight) {
        let mut node = ROOT;
        self.count(node, stack, weight);
        for &label in path {
            node = self.tree.child(node, label);
            self.count(node, stack, weight);
        }
    }

    fn count(&mut self, node: usize, stack: usize, weight: Weight) {
        if node == self.weights.len() {
            self.weights.push(Weight::default());
            self.counted.push(None);
        }
        if self.counted[node].replace(stack) != Some(stack) {
            self.weights[node] += weight;
        }
    }
}

pub(crate) struct Neighbours {
    pub(crate) function: LabelId,
    pub(crate) own: Weight,
    pub(crate) callers: Side,
    pub(crate) callees: Side,
}

impl Neighbours {
    /// Follows every appearance of `function` for `depth` frames each way.
    pub(crate) fn of(summary: &Summary, event: usize, paths: &Paths, function: LabelId, depth: usize) -> Self {
        let mut found = Neighbours { function, own: Weight::default(), callers: Side::new(), callees: Side::new() };
        let mut path = Vec::new();
        for (index, stack) in summary.stacks_of(event).enumerate() {
            path.clear();
            path.extend(paths.of(stack));
            for position in (0..path.len()).filter(|&position| path[position] == function) {
                found.callers.add(path[..position].iter().rev().take(depth), index, stack.weight);
                found.callees.add(path[position + 1..].iter().take(depth), index, stack.weight);
            }
            if path.last() == Some(&function) {
                found.own += stack.weight;
            }
        }
        found
    }

    pub(crate) fn total(&self) -> Weight {
        self.callers.weights[ROOT]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::summary;
    use crate::summary::labels::Root;

    #[test]
    fn short_names() {
        for name in ["run", "run.isra.0", "run@plt", "ns::run(int) const", "void ns::Job<a::b>::run<int>(int)"] {
            assert!(is_short_for(name, "run"), "{name}");
        }
        for name in ["rerun", "run_all", "run::step()", "call<run>(run)"] {
            assert!(!is_short_for(name, "run"), "{name}");
        }
        assert!(is_short_for("ns::Job<int>::run()", "Job::run"));
    }

    #[test]
    fn an_exact_name_wins_and_a_mistyped_one_gets_the_nearest() {
        let mut labels = Labels::default();
        Paths::by_function(&summary(&[("main parse parse.cold lexer::token(int)", 1)]), Root::None, &mut labels);
        let all: Vec<_> = (0..labels.all().len() as LabelId).collect();
        let answer = |wanted| match find(&labels, &all, wanted) {
            Found::Functions(ids) => ids.iter().map(|&id| labels.get(id).text.as_str()).collect::<Vec<_>>().join(" "),
            Found::Nearest(names) => format!("{}?", names[0]),
        };
        assert_eq!(answer("parse"), "parse");
        assert_eq!(answer("token"), "lexer::token(int)");
        assert_eq!(answer("prase"), "parse?");
        assert_eq!(answer("Tokn"), "lexer::token(int)?");
        assert_eq!(answer("lex"), "lexer::token(int)?");
    }
}
