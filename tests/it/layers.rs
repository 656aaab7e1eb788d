//! The modules import only from those that docs/architecture.md lists before them, so they form no cycle.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::tools::root;

/// The first column of the page's table of modules.
fn documented_order() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Module |")).take_while(|line| !line.is_empty());
    table.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each module of the library, with its Rust files.
fn modules() -> BTreeMap<String, Vec<PathBuf>> {
    let is_rust = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "rs");
    let paths = fs::read_dir(root().join("src")).unwrap().map(|entry| entry.unwrap().path());
    let named = paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), files_under(&path)));
    let of_library = named.filter(|(name, _)| name != "lib" && name != "main");
    of_library.map(|(name, files)| (name, files.into_iter().filter(is_rust).collect())).collect()
}

fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn first_name(path: &str) -> &str {
    path.trim_start().split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap()
}

/// The first name of each path in `a::b` or `{a::{b, c}, d}`, which `paths` starts with.
fn first_names(paths: &str) -> Vec<&str> {
    if !paths.starts_with('{') {
        return vec![first_name(paths)];
    }
    let (mut depth, mut names) = (0, Vec::new());
    for (index, character) in paths.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first_name(&paths[index + 1..])),
            _ => {}
        }
    }
    names.into_iter().filter(|name| !name.is_empty()).collect()
}

/// The module of each name that src/lib.rs re-exports.
fn re_exports() -> BTreeMap<String, String> {
    let library = code_of(&root().join("src/lib.rs"));
    let lines = library.split("pub use ").skip(1).map(|rest| rest.split_once("::").unwrap());
    lines
        .flat_map(|(module, names)| first_names(names).into_iter().map(move |name| (name.into(), module.into())))
        .collect()
}

#[test]
fn the_page_lists_every_module() {
    let mut documented = documented_order();
    documented.sort();
    assert_eq!(documented, modules().into_keys().collect::<Vec<_>>());
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let (order, re_exports, mut faults) = (documented_order(), re_exports(), Vec::new());
    let rank = |module: &str| order.iter().position(|name| name == module);
    for (module, files) in modules() {
        for file in files {
            for name in code_of(&file).split("crate::").skip(1).flat_map(first_names) {
                let imported = re_exports.get(name).map_or(name, String::as_str);
                if rank(imported).is_none_or(|imported| Some(imported) > rank(&module)) {
                    faults.push(format!("{} imports {imported}", file.strip_prefix(root()).unwrap().display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn paths_in_braces_are_all_seen() {
    assert_eq!(first_names("{walk::{Pc, Row},\n Stop, code::read,};\nuse other"), ["walk", "Stop", "code"]);
    assert_eq!(first_names("elf::Image;"), ["elf"]);
}
