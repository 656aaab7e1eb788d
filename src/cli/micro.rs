//! The command line of the micro build, which has no clap.

use std::ffi::{OsStr, OsString};
use std::fmt::Write as _;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use super::flags::{Arguments, Flag, Takes, invalid_value};
use super::{Error, Result, unsupported};
use crate::text::{is_among, printable};

#[cfg(not(feature = "cli"))]
pub(super) fn run() -> Result {
    use super::{record, stack, version};
    const HELP: &str = "\
Usage: fpwalk COMMAND [--help]

Commands:
  record  Sample on this machine, and store each stack already walked
  stack   Print every thread's stack, of running processes or of a core

This small build reads no recordings. Do that on the host, with a full build:
  fpwalk report perf.data --symfs rootfs/
";
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let Some((command, rest)) = words.split_first() else { return print(HELP).and(Err(Error::Status(2))) };
    match command.to_str().unwrap_or_default() {
        "record" => record::run(parse("record", rest)?),
        "stack" => stack::run(parse("stack", rest)?),
        "-h" | "--help" | "help" => print(HELP),
        "-V" | "--version" => version::run(!rest.is_empty()),
        _ => Err(Error::Usage(format!(
            "this small build has only record and stack. Run `fpwalk {}` on the host, with a full build",
            printable(command.as_bytes())
        ))),
    }
}

fn print(text: &str) -> Result {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn help<A: Arguments>(command: &str) -> String {
    let mut text = format!("{}\n\nUsage: fpwalk {command} [OPTIONS]\n\n", A::ABOUT);
    for flag in A::FLAGS.iter().filter(|flag| !flag.help.is_empty()) {
        let [before, name, after] = match flag.takes {
            Takes::Nothing => [""; 3],
            Takes::Value(name) => [" ", name, ""],
            Takes::Optional(name, _) => ["[=", name, "]"],
            Takes::Words(_) | Takes::Command(_) => ["...", "", ""],
        };
        let _ = writeln!(text, "  {}{before}{name}{after}\n      {}", flag.names.replace(' ', ", "), flag.help);
    }
    text + "\n" + A::EXAMPLES + "\n"
}

/// Reads flags as getopt_long does. `--help` prints the help, and ends the program with status 0.
fn parse<A: Arguments>(command: &str, words: &[OsString]) -> Result<A> {
    let mut arguments = A::default();
    let mut set = |flag: &Flag<A>, value: &[u8]| {
        let value = OsStr::from_bytes(value);
        (flag.set)(&mut arguments, value).map_err(|remedy| Error::Usage(invalid_value(flag.names, value, &remedy)))
    };
    let positional = A::FLAGS.iter().find(|flag| matches!(flag.takes, Takes::Words(_) | Takes::Command(_)));
    let (mut words, mut takes_flags) = (words.iter().map(|word| word.as_bytes()), true);
    while let Some(word) = words.next() {
        // Each name in the word, with what follows it there.
        let names: Vec<(Vec<u8>, &[u8])> = match word {
            b"--" if takes_flags => {
                takes_flags = false;
                continue;
            }
            [b'-', b'-', ..] if takes_flags => {
                let (name, rest) = word.split_at(word.iter().position(|&byte| byte == b'=').unwrap_or(word.len()));
                vec![(name.into(), rest)]
            }
            [b'-', _, ..] if takes_flags => (1..word.len()).map(|at| (vec![b'-', word[at]], &word[at + 1..])).collect(),
            _ => {
                let flag = positional.ok_or_else(|| unknown(command, word))?;
                takes_flags &= !matches!(flag.takes, Takes::Command(_));
                set(flag, word)?;
                continue;
            }
        };
        for (name, rest) in names {
            if is_among(&name, &["-h", "--help"]) {
                return print(&help::<A>(command)).and(Err(Error::Status(0)));
            }
            let has_name = |flag: &&Flag<A>| flag.names.split(' ').any(|known| known.as_bytes() == name);
            let flag = A::FLAGS.iter().find(has_name).ok_or_else(|| unknown(command, &name))?;
            let value = match (flag.takes, rest) {
                (Takes::Nothing, [b'=', ..]) => return Err(unknown(command, word)),
                (Takes::Nothing, _) => {
                    set(flag, b"")?;
                    continue;
                }
                (Takes::Optional(_, default), []) => default.as_bytes(),
                (_, []) => words.next().ok_or_else(|| Error::Usage(printable(&name) + " needs a value"))?,
                (_, [b'=', value @ ..] | value) => value,
            };
            set(flag, value)?;
            break;
        }
    }
    Ok(arguments)
}

fn unknown(command: &str, word: &[u8]) -> Error {
    let word = printable(word);
    let refusal = unsupported::refusal_for_record(&word).filter(|_| command == "record");
    Error::Usage(refusal.unwrap_or_else(|| format!("unexpected argument '{word}'; see `fpwalk {command} --help`")))
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::super::flags::Table;
    use super::super::record;
    use super::*;

    #[test]
    fn it_reads_a_command_line_as_clap_does() {
        let accepted = [
            "-agF99 -e cs -ecycles:u --event=faults -o - -- sleep -n 1",
            "--pid 1,2 -p3 --switch-output --compact=1h --max-size 2M ./server --port 80 -- x",
            "-qq -d -m=64K --call-graph dwarf,100 --switch-output=1d -",
        ];
        let refused = ["-F", "-F 0 true", "--quiet=1 true", "-z true", "--compact=soon true", "-p 1,x"];
        for line in accepted.into_iter().chain(refused) {
            let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            let command = Table::<record::Args>::augment_args(clap::Command::new("record").no_binary_name(true));
            let matches = command.try_get_matches_from(&words).ok();
            let by_clap = matches.and_then(|matches| Table::<record::Args>::from_arg_matches(&matches).ok());
            let by_us = parse::<record::Args>("record", &words).ok();
            assert_eq!(by_us.is_some(), accepted.contains(&line), "{line}");
            assert_eq!(by_us, by_clap.map(|table| table.0), "{line}");
        }
    }
}
