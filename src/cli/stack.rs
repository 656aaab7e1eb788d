//! `fpwalk stack`

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::flags::{self, Arguments, Flag, Takes};
use super::{Error, Result, remark};
use crate::coredump::{Core, Input};
use crate::destination::{Content, Destination};
use crate::dump::{self, CodeMapping, Dump};
use crate::elf::Bytes;
use crate::profile::Machine;
use crate::store::{self, Recording, Store};
use crate::text::{counted, printable};

const EXAMPLES: &str = "\
Examples:
  fpwalk stack 312 --group                    Where a hung process's threads are
  fpwalk stack --core core --symfs rootfs/    A board's core, on any host
  fpwalk stack 312 -o hang.data               Store the stacks, to name them on the host
  echo '|/usr/bin/fpwalk stack --core - -o /tmp/crash.%p' >/proc/sys/kernel/core_pattern";

#[derive(Default)]
pub(super) struct Args {
    pids: Vec<u32>,
    core: Option<PathBuf>,
    input: Option<PathBuf>,
    group: bool,
    json: bool,
    lines: bool,
    output: Option<PathBuf>,
    symfs: Vec<PathBuf>,
}

impl Arguments for Args {
    const ABOUT: &str = "Print every thread's stack, of running processes or of a core";
    const EXAMPLES: &str = EXAMPLES;
    const FLAGS: &[Flag<Self>] = &[
        Flag {
            names: "PID",
            takes: Takes::Words("PID"),
            help: "The processes to look at. They go on running",
            set: |args, value| flags::task_ids(&mut args.pids, value),
        },
        Flag {
            names: "--core",
            takes: Takes::Value("FILE"),
            help: "Read an ELF core of any architecture, or - for a pipe",
            set: |args, value| flags::path(&mut args.core, value),
        },
        Flag {
            names: "-i --input",
            takes: Takes::Value("FILE"),
            help: if cfg!(feature = "cli") { "Read what -o has stored" } else { "" },
            set: |args, value| flags::path(&mut args.input, value),
        },
        Flag {
            names: "-g --group",
            takes: Takes::Nothing,
            help: "Print threads with equal stacks as one",
            set: |args, _| flags::on(&mut args.group),
        },
        Flag { names: "--json", takes: Takes::Nothing, help: "Print JSON", set: |args, _| flags::on(&mut args.json) },
        Flag {
            names: "--lines --inline",
            takes: Takes::Nothing,
            help: if cfg!(feature = "inline") {
                "Add source lines and inlined functions, from debug information"
            } else {
                ""
            },
            set: |args, _| flags::on(&mut args.lines),
        },
        Flag {
            names: "-o --output",
            takes: Takes::Value("FILE"),
            help: "Store the stacks as a small recording, which holds none of the process's data",
            set: |args, value| flags::path(&mut args.output, value),
        },
        Flag {
            names: "--symfs --sysroot",
            takes: Takes::Value("PATH"),
            help: if cfg!(feature = "cli") {
                "The board's root file system, or where its unstripped files are; may be repeated"
            } else {
                ""
            },
            set: |args, value| flags::append(&mut args.symfs, value),
        },
    ];
}

pub(super) fn run(args: Args) -> Result {
    let sources =
        [("a PID", !args.pids.is_empty()), ("--core", args.core.is_some()), ("--input", args.input.is_some())];
    if sources.iter().all(|(_, is_given)| !is_given) {
        return Err(Error::usage("say whose stacks to print: a PID, or --core FILE"));
    }
    flags::at_most_one(&sources)?;
    for flag in [sources[2], ("--group", args.group), ("--json", args.json), ("--lines", args.lines)] {
        flags::at_most_one(&[("--output", args.output.is_some()), flag])?;
    }
    if !args.symfs.is_empty() && !cfg!(feature = "cli") {
        return Err(Error::usage("this build searches for no files. Store with -o, and use --symfs on the host"));
    }
    if args.lines && !cfg!(feature = "inline") {
        return Err(Error::usage(
            "this build can't read debug information. Store with -o, and use --lines on the host",
        ));
    }
    let check = |path: &PathBuf| {
        Destination::new(path, Content::Recording, args.core.as_slice()).map_err(|error| Error::file(path, error))
    };
    let destination = args.output.as_ref().map(check).transpose()?;
    match (&args.core, &args.input) {
        (Some(path), _) => args.of_core(path, destination),
        (_, Some(path)) => args.of_report(path),
        _ => args.of_processes(destination),
    }
}

impl Args {
    fn store_options(&self) -> store::Options {
        store::Options { symfs: self.symfs.clone(), ..store::Options::default() }
    }

    fn machine(&self, recording: Recording) -> Result<Machine> {
        Ok(dump::new_machine(Store::open(&self.store_options(), recording)?))
    }

    fn of_core(&self, path: &Path, destination: Option<Destination>) -> Result {
        let core = read_core(path).map_err(|error| match path == "-" {
            true => Error::failed(format_args!("standard input: {error}")),
            false => Error::file(path, error),
        })?;
        // In core_pattern the mapped files are this machine's, and a report needs no names from debug files.
        let live = path == "-" && destination.is_some() && self.symfs.is_empty();
        let mut machine = self.machine(Recording { live, ..core.describe() })?;
        let (dump, mappings) = core.dump(&mut machine, &|text| remark(text));
        match destination {
            Some(destination) => self.store(&dump, &mappings, &destination)?,
            None => self.print(&dump, &mut machine)?,
        }
        machine.objects.remarks().iter().for_each(|text| remark(printable(text)));
        Ok(())
    }

    #[cfg(feature = "cli")]
    fn of_report(&self, path: &Path) -> Result {
        use crate::profile::{Options, Session};
        let progress = Box::new(super::progress::Reporter::default());
        let options = Options { store: self.store_options(), progress: Some(progress), ..Options::default() };
        let mut session = Session::open(path, options)?;
        let dump = Dump::load(&mut session)?;
        self.print(&dump, &mut session.machine)?;
        let remarks = session.machine.objects.remarks().into_iter().map(printable);
        remarks.filter(|text| !session.warnings.contains(text)).for_each(remark);
        Ok(())
    }

    #[cfg(not(feature = "cli"))]
    fn of_report(&self, _: &Path) -> Result {
        Err(Error::usage("this build can't read recordings. Run `fpwalk stack -i` on the host"))
    }

    /// A process that is refused does not cost the others their stacks, but makes the command fail.
    #[cfg(all(feature = "recorder", target_os = "linux"))]
    fn of_processes(&self, destination: Option<Destination>) -> Result {
        let mut gathering = crate::record::ptrace::Gathering::new()?;
        let mut status = Ok(());
        for &pid in &self.pids {
            if let Err(error) = gathering.add(pid, &|text| remark(text)) {
                remark(format_args!("error: {error}"));
                status = Err(Error::Status(1));
            }
        }
        let Some(dump) = gathering.dump else { return status };
        let (mappings, images): (Vec<_>, Vec<_>) = gathering.code.into_iter().unzip();
        if let Some(destination) = destination {
            return self.store(&dump, &mappings, &destination).and(status);
        }
        // The search may find a file with more names than the one that is mapped.
        let mut machine = self.machine(gathering.recording)?;
        for (mapping, image) in mappings.iter().zip(images) {
            let object =
                mapping.apply(&mut machine).filter(|&it| image.is_some() && machine.objects.image(it).is_none());
            object.into_iter().zip(image).for_each(|(object, image)| machine.objects.provide(object, Some(image)));
        }
        self.print(&dump, &mut machine).and(status)
    }

    #[cfg(not(all(feature = "recorder", target_os = "linux")))]
    fn of_processes(&self, _: Option<Destination>) -> Result {
        Err(Error::usage("this build can't look at running processes; it needs Linux and the feature `recorder`"))
    }

    fn print(&self, dump: &Dump, machine: &mut Machine) -> Result {
        (machine.inline, machine.source_lines) = (self.lines, self.lines);
        let mut out = super::stdout();
        match self.json {
            true => dump.write_json(self.group, machine, &mut out)?,
            false => dump.write_text(self.group, machine, &mut out)?,
        }
        Ok(out.flush()?)
    }

    fn store(&self, dump: &Dump, mappings: &[CodeMapping], destination: &Destination) -> Result {
        let path = self.output.as_deref().unwrap_or(Path::new("-"));
        let stored = destination.create().and_then(|mut output| {
            dump.store(mappings, &output.file, output.is_stream)?;
            // A watchdog may reset the device right after a crash.
            if !output.is_stream {
                output.file.sync_data()?;
            }
            output.commit()
        });
        stored.map_err(|error| Error::file(path, error))?;
        if !destination.is_stdout() {
            let (count, path) = (counted(dump.threads.len() as u64, "thread"), path.display());
            remark(format_args!("wrote {count} to {path}; on the host, `fpwalk stack -i {path}` prints that"));
        }
        Ok(())
    }
}

fn read_core(path: &Path) -> io::Result<Core> {
    match path == "-" {
        true if io::stdin().is_terminal() => Err(io::Error::other("it is a terminal; pipe a core in, or name a file")),
        true => Core::read(Input::stream(&mut File::from(io::stdin().as_fd().try_clone_to_owned()?))),
        false if path.is_file() => Core::read(Input::Mapped(Bytes::map(path)?)),
        false => Core::read(Input::stream(&mut File::open(path)?)),
    }
}
