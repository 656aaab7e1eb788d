use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;

use super::{Detail, demangle};

#[test]
fn names_are_spelled_as_binutils_spell_them() {
    for (symbol, name, parameters) in [
        ("_ZNK4shop4Cart5totalEi.cold", "shop::Cart::total", "(int) const"),
        ("_Z3sumIJilEEDTfrplfp_EDpT_", "sum<int, long>", "(int, long)"),
        ("_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()", "() const"),
        ("_ZZ4mainENKUlOT_E0_clIRiEEDaS0_", "main::{lambda(auto:1&&)#2}::operator()<int&>", "(int&) const"),
        ("_Z4callIiJEEvT_DpT0_", "call<int>", "(int)"),
        ("_Z3getILm0ELb1ELc65EEvv", "get<0ul, true, (char)65>", "()"),
        ("_ZThn8_N3Job3runEv", "non-virtual thunk to Job::run()", ""),
        ("_ZN12_GLOBAL__N_13JobD2Ev", "(anonymous namespace)::Job::~Job", "()"),
        ("_ZNK1XcvT_IiEEv", "X::operator int<int>", "() const"),
        ("_ZlsIiEvRSoT_", "operator<< <int>", "(std::ostream&, int)"),
        ("_Z4nameB5cxx11PFPA2_iiEM1XKFvvE", "name[abi:cxx11]", "(int (*(*)(int)) [2], void (X::*)() const)"),
        ("_Z4sizeIcLi3EEvRAT0__KT_", "size<char, 3>", "(char const (&) [3])"),
        // binutils 2.40 can't read these constraints of newer compilers.
        ("_Z1fITkSt8integraliEvT_QrqXfp_E", "f<int>", "(int)"),
    ] {
        assert_eq!(demangle(symbol, Detail::Name).as_deref(), Some(name));
        assert_eq!(demangle(symbol, Detail::Parameters), Some(format!("{name}{parameters}")));
    }
}

#[test]
fn a_name_that_is_too_deep_or_too_long_stays_mangled() {
    let deep = format!("_Z1fI{}iEvv", "P".repeat(50_000));
    let doubling = String::from_iter(('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E")));
    for symbol in [deep, format!("_Z1fI1a{doubling}Evv"), "_Z1fIT_Evv".into(), "_ZN1acvT_IS1_EEv".into()] {
        assert_eq!(demangle(&symbol, Detail::Name), None);
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?} needs binutils, g++ and llvm-19");
    String::from_utf8(output.stdout).unwrap()
}

/// The functions that libstdc++ and LLVM export.
fn real_symbols() -> BTreeSet<String> {
    let libraries = ["libstdc++.so.6", "libLLVM.so.19.1"];
    let paths = libraries.map(|name| output_of(Command::new("gcc").arg(format!("-print-file-name={name}"))));
    let listing = output_of(Command::new("nm").args(["-D", "--defined-only"]).args(paths.iter().map(|it| it.trim())));
    let functions = listing.lines().filter_map(|line| line.split_once(" T ").or(line.split_once(" W ")));
    functions
        .filter_map(|(_, name)| name.split('@').next())
        .filter(|name| name.starts_with("_Z"))
        .map(String::from)
        .collect()
}

#[test]
fn the_names_of_libstdcxx_and_llvm_agree_with_cxxfilt() {
    let symbols = real_symbols();
    let mut list = tempfile::NamedTempFile::new().unwrap();
    symbols.iter().for_each(|symbol| writeln!(list, "{symbol}").unwrap());
    // These are perf's options.
    let due = output_of(Command::new("c++filt").args(["--no-params", "--no-verbose"]).stdin(list.reopen().unwrap()));
    let is_wrong = |(symbol, due): &(&String, &str)| match demangle(symbol, Detail::Name) {
        Some(name) => name != *due && symbol != due,
        None => true,
    };
    let wrong = Vec::from_iter(symbols.iter().zip(due.lines()).filter(is_wrong));
    println!("{} of {} names differ", wrong.len(), symbols.len());
    assert!(
        symbols.len() > 30_000 && wrong.len() * 1000 <= symbols.len(),
        "{} differ: {:?}",
        wrong.len(),
        wrong.first()
    );
}

#[test]
fn changed_names_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for symbol in real_symbols().into_iter().step_by(4) {
        let mut bytes = symbol.into_bytes();
        for _ in 0..random.usize(1..4) {
            let (from, to) = (random.usize(2..bytes.len()), random.usize(2..bytes.len()));
            bytes[to] = if random.bool() { bytes[from] } else { random.alphanumeric() as u8 };
        }
        let name = demangle(str::from_utf8(&bytes).unwrap(), Detail::Parameters);
        assert!(name.is_none_or(|name| !name.is_empty()));
    }
}
