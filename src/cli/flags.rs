//! The flags of the commands that run on a device, as tables.
//!
//! clap is a sixth of the micro build's size. So that build reads these tables with the short parser in `micro`, and
//! every other build hands them to clap, which adds suggestions, completions and man pages.

use std::ffi::OsStr;

use super::Result;

/// The error says what to give instead.
pub(super) type Setter<A> = fn(&mut A, &OsStr) -> std::result::Result<(), String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Takes {
    Nothing,
    /// With what to call the value in the help.
    Value(&'static str),
    /// A value after `=`, or else the second string.
    Optional(&'static str, &'static str),
    /// No flag, but the words that belong to none.
    Words(&'static str),
    /// The same, where the first such word ends the flags.
    Command(&'static str),
}

pub(super) struct Flag<A> {
    /// Such as `-o --output`. A second long name is an alias.
    pub(super) names: &'static str,
    pub(super) takes: Takes,
    /// Empty for a flag that this build accepts only to explain that it lacks it.
    pub(super) help: &'static str,
    /// Called for each time that the flag is given.
    pub(super) set: Setter<A>,
}

/// A subcommand's arguments.
pub(super) trait Arguments: Default + 'static {
    const ABOUT: &str;
    const EXAMPLES: &str;
    const FLAGS: &[Flag<Self>];
}

pub(super) fn on(switch: &mut bool) -> std::result::Result<(), String> {
    *switch = true;
    Ok(())
}

/// Sets `field` to what `parse` makes of the value.
pub(super) fn parsed<T>(
    field: &mut Option<T>,
    value: &OsStr,
    parse: fn(&str) -> std::result::Result<T, String>,
) -> std::result::Result<(), String> {
    parse(&value.to_string_lossy()).map(|value| *field = Some(value))
}

pub(super) fn path(field: &mut Option<std::path::PathBuf>, value: &OsStr) -> std::result::Result<(), String> {
    *field = Some(value.into());
    if value.is_empty() { Err("give the name of a file".into()) } else { Ok(()) }
}

pub(super) fn append<T>(list: &mut Vec<T>, value: impl Into<T>) -> std::result::Result<(), String> {
    list.push(value.into());
    Ok(())
}

/// Appends a list such as `312,407`.
pub(super) fn task_ids(list: &mut Vec<u32>, value: &OsStr) -> std::result::Result<(), String> {
    let text = value.to_string_lossy();
    text.split(',').try_for_each(|id| append(list, id.parse::<u32>().map_err(|_| "give numbers, such as 312,407")?))
}

/// Fails if more than one of the flags was given.
pub(super) fn at_most_one(flags: &[(&str, bool)]) -> Result {
    let mut given = flags.iter().filter(|(_, is_given)| *is_given);
    match (given.next(), given.next()) {
        (Some((first, _)), Some((second, _))) => {
            Err(super::Error::Usage(format!("{first} cannot be used with {second}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn invalid_value(names: &str, value: &OsStr, remedy: &str) -> String {
    let (flag, value) = (names.split(' ').next().unwrap_or(names), crate::text::printable(value.as_encoded_bytes()));
    format!("invalid value '{value}' for {flag}: {remedy}")
}

/// Lets clap read a table.
#[cfg(feature = "cli")]
pub(super) struct Table<A>(pub(super) A);

#[cfg(feature = "cli")]
mod with_clap {
    use std::ffi::OsString;

    use clap::error::{Error, ErrorKind};
    use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

    use super::{Arguments, Flag, Table, Takes, invalid_value};

    fn argument<A>(flag: &Flag<A>) -> Arg {
        let mut argument = Arg::new(flag.names).help(flag.help).hide(flag.help.is_empty());
        for name in flag.names.split(' ') {
            argument = match (name.strip_prefix("--"), name.strip_prefix('-')) {
                (Some(alias), _) if argument.get_long().is_some() => argument.visible_alias(alias),
                (Some(long), _) => argument.long(long),
                (None, short) => argument.short(short.and_then(|short| short.chars().next())),
            };
        }
        let with_value =
            |name| argument.clone().value_name(name).action(ArgAction::Append).value_parser(value_parser!(OsString));
        match flag.takes {
            Takes::Nothing => argument.action(ArgAction::SetTrue).overrides_with(flag.names),
            Takes::Value(name) | Takes::Words(name) => with_value(name),
            Takes::Optional(name, default) => {
                with_value(name).num_args(0..=1).require_equals(true).default_missing_value(default)
            }
            Takes::Command(name) => with_value(name).num_args(1..).trailing_var_arg(true),
        }
    }

    impl<A: Arguments> clap::Args for Table<A> {
        fn augment_args(command: Command) -> Command {
            command.about(A::ABOUT).after_help(A::EXAMPLES).args(A::FLAGS.iter().map(argument))
        }

        fn augment_args_for_update(command: Command) -> Command {
            Self::augment_args(command)
        }
    }

    impl<A: Arguments> clap::FromArgMatches for Table<A> {
        fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
            let mut table = Self(A::default());
            table.update_from_arg_matches(matches).map(|()| table)
        }

        fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
            for flag in A::FLAGS.iter().filter(|flag| flag.takes != Takes::Nothing || matches.get_flag(flag.names)) {
                for value in matches.get_raw(flag.names).into_iter().flatten() {
                    let invalid = |remedy: String| {
                        Error::raw(ErrorKind::ValueValidation, invalid_value(flag.names, value, &remedy))
                    };
                    (flag.set)(&mut self.0, value).map_err(invalid)?;
                }
            }
            Ok(())
        }
    }
}
