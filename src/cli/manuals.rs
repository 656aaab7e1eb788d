//! `fpwalk completions` and `fpwalk man`

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;

use super::{Cli, Error, Result};

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  fpwalk completions bash > ~/.local/share/bash-completion/completions/fpwalk
  fpwalk completions fish > ~/.config/fish/completions/fpwalk.fish";

const MAN_EXAMPLES: &str = "\
Examples:
  fpwalk man report | man -l -
  fpwalk man --install ~/.local/share/man/man1";

/// Print a script that completes fpwalk's subcommands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = COMPLETIONS_EXAMPLES)]
pub(super) struct CompletionsArgs {
    /// The shell to complete in
    shell: Shell,
}

/// Print the man page of fpwalk or of a subcommand
#[derive(clap::Args)]
#[command(after_help = MAN_EXAMPLES)]
pub(super) struct ManArgs {
    /// The subcommand [default: fpwalk itself]
    subcommand: Option<String>,
    /// Write all pages into this directory
    #[arg(long, value_name = "DIR", conflicts_with = "subcommand")]
    install: Option<PathBuf>,
}

pub(super) fn completions(args: CompletionsArgs) -> Result {
    let mut command = Cli::command().bin_name("fpwalk");
    command.build();
    let mut out = super::stdout();
    args.shell.try_generate(&command, &mut out)?;
    Ok(out.flush()?)
}

pub(super) fn man(args: ManArgs) -> Result {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    if let Some(folder) = &args.install {
        let install = || -> io::Result<()> {
            std::fs::create_dir_all(folder)?;
            for command in [&command].into_iter().chain(command.get_subcommands()) {
                std::fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
            }
            Ok(())
        };
        return install().map_err(|error| Error::file(folder, error));
    }
    let wanted = args.subcommand.map_or(Ok(&command), |name| {
        let unknown = || Error::usage(format_args!("there is no subcommand {name}; `fpwalk --help` lists them"));
        command.find_subcommand(&name).ok_or_else(unknown)
    })?;
    let mut out = super::stdout();
    out.write_all(&page(wanted)?)?;
    Ok(out.flush()?)
}

/// clap_mangen would fill the examples like prose, under the heading EXTRA.
fn page(command: &Command) -> io::Result<Vec<u8>> {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut page = Vec::new();
    Man::new(command.clone().after_help(None))
        .source(concat!("fpwalk ", env!("CARGO_PKG_VERSION")))
        .render(&mut page)?;
    let mut section = clap_mangen::roff::Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples.lines().filter(|line| *line != "Examples:") {
        section.text([clap_mangen::roff::roman(line.trim_start())]);
    }
    section.control("fi", []).to_writer(&mut page)?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subcommand_has_examples_and_help_for_every_flag() {
        let cli = Cli::command();
        cli.clone().debug_assert();
        for command in cli.get_subcommands() {
            let (name, examples) = (command.get_name(), command.get_after_help().map(ToString::to_string));
            assert!(examples.is_some_and(|text| text.contains(&format!("fpwalk {name}"))), "{name} has no example");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{name}: {} has no help", argument.get_id());
            }
        }
    }
}
