//! Finds source files on this host, for programs that may have been built elsewhere.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::output::annotate::Sources;
use crate::text::printable;

/// Debug information can name any path, and no source file is this large.
const LARGEST_FILE: u64 = 64 << 20;
const TAB_WIDTH: usize = 8;

pub(super) struct SourceFiles<'a> {
    /// From `--source`.
    trees: &'a [PathBuf],
    /// From `--symfs`. An image's debug packages hold the sources at their full paths.
    roots: &'a [PathBuf],
    /// The last resort: a debuginfod server.
    fetch: &'a mut dyn FnMut(&str) -> Option<PathBuf>,
    /// Every file that was asked for, with the path where it was found and its lines.
    files: BTreeMap<String, Option<(PathBuf, Vec<String>)>>,
}

impl<'a> SourceFiles<'a> {
    pub(super) fn new(
        trees: &'a [PathBuf],
        roots: &'a [PathBuf],
        fetch: &'a mut dyn FnMut(&str) -> Option<PathBuf>,
    ) -> Self {
        SourceFiles { trees, roots, fetch, files: BTreeMap::new() }
    }

    /// The files that were asked for and not found.
    pub(super) fn missing(&self) -> Vec<&str> {
        self.files.iter().filter(|(_, found)| found.is_none()).map(|(path, _)| path.as_str()).collect()
    }

    /// Where a file was found, and how many lines it has.
    pub(super) fn found(&self, path: &str) -> Option<(&Path, usize)> {
        self.files.get(path)?.as_ref().map(|(found, lines)| (found.as_path(), lines.len()))
    }
}

impl Sources for SourceFiles<'_> {
    fn lines(&mut self, path: &str) -> Option<&[String]> {
        if !self.files.contains_key(path) {
            let load = |file: PathBuf| read(&file).map(|lines| (file, lines));
            let found = candidates(Path::new(path), self.trees, self.roots).into_iter().find_map(load);
            self.files.insert(path.into(), found.or_else(|| load((self.fetch)(path)?)));
        }
        self.files[path].as_ref().map(|(_, lines)| &lines[..])
    }
}

/// `/build/app/src/a.c` may be `TREE/build/app/src/a.c`, `TREE/app/src/a.c`, `TREE/src/a.c` or `TREE/a.c`. The longest
/// match in any tree wins, since many folders have a `mod.rs` or a `util.c`.
fn candidates(path: &Path, trees: &[PathBuf], roots: &[PathBuf]) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    let ending = |skipped: usize| PathBuf::from_iter(&names[skipped..]);
    let in_trees = (0..names.len()).flat_map(|skipped| trees.iter().map(move |tree| (tree, skipped)));
    let below =
        in_trees.chain(roots.iter().map(|root| (root, 0))).map(|(folder, skipped)| folder.join(ending(skipped)));
    below.chain([path.into()]).collect()
}

fn read(file: &Path) -> Option<Vec<String>> {
    fs::metadata(file).ok().filter(|metadata| metadata.is_file() && metadata.len() <= LARGEST_FILE)?;
    Some(lines(&fs::read(file).ok()?))
}

/// Lines end as compilers count them: at LF, CR LF or CR.
fn lines(text: &[u8]) -> Vec<String> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    let expand_tabs = |line: &[u8]| {
        let mut parts = line.trim_ascii_end().split(|&byte| byte == b'\t').map(printable);
        let first = parts.next().unwrap_or_default();
        parts.fold(first, |text, part| {
            let blanks = TAB_WIDTH - text.chars().count() % TAB_WIDTH;
            text + &" ".repeat(blanks) + &part
        })
    };
    lines.map(expand_tabs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longer_matches_come_first() {
        let found = candidates(Path::new("/b/out/../src/a.c"), &["x".into(), "y".into()], &["root".into()]);
        let expected = [
            "x/b/src/a.c",
            "y/b/src/a.c",
            "x/src/a.c",
            "y/src/a.c",
            "x/a.c",
            "y/a.c",
            "root/b/src/a.c",
            "/b/out/../src/a.c",
        ];
        assert_eq!(found, expected.map(PathBuf::from));
    }

    #[test]
    fn a_file_from_any_editor_gives_the_same_lines() {
        for text in ["a\tb\n\nc\n", "\u{feff}a\tb\r\n\r\nc \r\n", "a\tb\r\rc"] {
            assert_eq!(lines(text.as_bytes()), ["a       b", "", "c"]);
        }
        assert_eq!(lines(b"\x1b[2J caf\xe9"), [r"\x1b[2J caf\xe9"]);
    }
}
