//! Compares a found stack with the true one.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Every frame is true, and they reach `main` or, outside it, the entry point.
    Exact,
    /// Every frame is true, and the stack ends early or says where frames are missing.
    Short,
    /// A frame is wrong, or one is left out without a word.
    False,
}

/// fpwalk prints address 0 where it knows that callers are missing.
const MISSING: u64 = 0;

/// `needed` is how many frames of `truth` make a stack complete.
pub fn verdict(found: &[u64], truth: &[u64], needed: usize) -> Verdict {
    if truth.starts_with(found) && !found.is_empty() {
        return if found.len() >= needed { Verdict::Exact } else { Verdict::Short };
    }
    let mut runs = found.split(|&address| address == MISSING);
    let first = runs.next().unwrap_or_default();
    let rest = runs.filter(|run| !run.is_empty()).try_fold(first.len(), |from, run| {
        let skipped = truth.get(from..)?.windows(run.len()).position(|window| window == run)?;
        Some(from + skipped + run.len())
    });
    if truth.starts_with(first) && rest.is_some() { Verdict::Short } else { Verdict::False }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    #[test]
    fn only_true_frames_in_true_order_pass() {
        let cases: [(&[u64], Verdict); 10] = [
            (&[1, 2, 3, 4], Exact),
            (&[1, 2, 3], Exact),
            (&[1, 2], Short),
            (&[], Short),
            (&[1, MISSING, 3, 4], Short),
            (&[1, 3, 4], False),
            (&[1, 2, 3, 9], False),
            (&[1, 2, 3, 4, 5], False),
            (&[1, MISSING, 4, 3], False),
            (&[2, 3, 4], False),
        ];
        for (found, expected) in cases {
            assert_eq!(verdict(found, &[1, 2, 3, 4], 3), expected, "{found:?}");
        }
    }
}
