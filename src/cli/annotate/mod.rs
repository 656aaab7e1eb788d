//! `fpwalk annotate`

mod code;
mod objdump;
mod sources;

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;

use super::input::InputArgs;
use super::view::{self, GET_DEBUG_INFO, StackArgs};
use super::{Error, Result, remark};
use crate::output::annotate::{Rows, assembly, source};
use crate::output::report::{self, Fact};
use crate::output::style::{Style, Tone};
use crate::summary::annotation::{self, Annotation, Cost, Instance};
use crate::summary::labels::{Labels, Paths, Root};
use crate::summary::{Detail, Summary};
use crate::symbols::Objects;
use crate::text::{counted, printable};
use code::FunctionCode;
use sources::SourceFiles;

/// Of the functions that answer to a name, and of the copies of an inlined one.
const MOST_LISTINGS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  fpwalk annotate checksum perf.data --symfs rootfs/       Each source line's share
  fpwalk annotate Parser::next --source ~/src/server       With the sources in another folder
  fpwalk annotate checksum --asm                           Each instruction's, and the hot loop";

/// Show a function's source or instructions, with each line's share of the samples
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The function's name. Its scope, its parameters and a suffix such as .isra.0 may be left out
    function: String,
    /// Show the instructions, with the source lines between them
    #[arg(long)]
    asm: bool,
    /// A source tree, for a program that was built in another folder or on another machine; may be repeated
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    /// The disassembler [default: the first objdump on the PATH that knows the architecture]
    #[arg(long, value_name = "PROGRAM")]
    objdump: Option<PathBuf>,
    /// Show all of a long function, not only the parts around its samples
    #[arg(long)]
    all: bool,
    /// Add the number of samples to each percentage
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Accepted for perf's sake: the output is always plain text
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    if let Some(tree) = args.source.iter().find(|tree| !tree.is_dir()) {
        return Err(Error::file(tree, "--source needs a directory"));
    }
    let mut session = args.input.open()?;
    let summary = args.stacks.summarize(&mut session, Detail { locations: true, ..Detail::default() })?;
    let event = view::one_event(&summary)?;
    let mut labels = Labels::default();
    let paths = Paths::by_function(&summary, Root::None, &mut labels);
    let functions = annotation::heaviest_first(&summary, event);
    let candidates: Vec<_> = functions.iter().map(|&function| paths.label(function)).collect();
    let matches = view::find_function(&summary, &labels, &candidates, &args.function, MOST_LISTINGS)?;

    let mut out = super::stdout();
    let objects = &RefCell::new(&mut session.machine.objects);
    let annotator = Annotator { args: &args, summary: &summary, event, objects, style: Style::for_stdout() };
    for (index, &function) in functions.iter().filter(|&&id| matches.contains(&paths.label(id))).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        annotator.write(&Annotation::of(&summary, event, function), &mut out)?;
    }
    Ok(out.flush()?)
}

struct Annotator<'a> {
    args: &'a Args,
    summary: &'a Summary,
    event: usize,
    /// Shared with the search for source files, which may ask a debuginfod server.
    objects: &'a RefCell<&'a mut Objects>,
    style: Style,
}

impl Annotator<'_> {
    fn write(&self, annotation: &Annotation, out: &mut dyn Write) -> Result {
        let (function, file) = (self.summary.function(annotation.function), self.summary.file_of(annotation.function));
        let mut fetch = |path: &str| self.objects.borrow_mut().fetch_source(file.object?, path);
        let mut sources = SourceFiles::new(&self.args.source, &self.args.input.read.symfs, &mut fetch);
        let has_lines = annotation.lines.iter().any(|entry| entry.line.source.is_some());
        if !has_lines {
            let name = &function.short_name;
            remark(format_args!(
                "{name} has no source lines, as {} lacks debug information; {GET_DEBUG_INFO}",
                file.path
            ));
        }
        if has_lines && !self.args.asm {
            self.write_source(annotation, &mut sources, out)?;
        } else {
            for instance in annotation.instances.iter().take(MOST_LISTINGS) {
                self.write_instructions(annotation, instance, &mut sources, out)?;
            }
            if let more @ 1.. = annotation.instances.len().saturating_sub(MOST_LISTINGS) {
                writeln!(out, "\nIt is inlined into {} with fewer samples.", counted(more as u64, "more function"))?;
            }
        }
        out.flush()?;
        self.warn_about(&sources, annotation);
        Ok(())
    }

    fn write_source(&self, annotation: &Annotation, sources: &mut SourceFiles, out: &mut dyn Write) -> Result {
        let own = annotation.instances.iter().find(|instance| instance.symbol == annotation.function);
        let extent = own.and_then(|own| {
            let objects = &mut self.objects.borrow_mut();
            FunctionCode::of(own, self.summary, objects)
                .ok()?
                .extent(&self.summary.function(own.symbol).symbol.name, objects)
        });
        self.write_header(annotation, &annotation.instances, annotation.cost, out)?;
        let mut view = source::View { summary: self.summary, rows: self.rows(annotation.cost, out), sources };
        Ok(view.write(&annotation.lines, extent.as_ref())?)
    }

    fn write_instructions(
        &self,
        annotation: &Annotation,
        instance: &Instance,
        sources: &mut SourceFiles,
        out: &mut dyn Write,
    ) -> Result {
        let instructions = {
            let objects = &mut self.objects.borrow_mut();
            let code = FunctionCode::of(instance, self.summary, objects);
            code.and_then(|code| code.instructions(instance, objects, self.args.objdump.as_deref()))
        };
        let name = &self.summary.function(instance.symbol).short_name;
        let instructions =
            instructions.map_err(|error| Error::failed(format_args!("can't disassemble {name}: {error}")))?;
        if instance.symbol != annotation.instances[0].symbol {
            writeln!(out)?;
        }
        self.write_header(annotation, std::slice::from_ref(instance), instance.cost, out)?;
        Ok(assembly::write(&instructions, sources, &mut self.rows(instance.cost, out))?)
    }

    fn rows<'a>(&self, whole: Cost, out: &'a mut dyn Write) -> Rows<'a> {
        Rows { whole, counts: self.args.show_nr_samples, all: self.args.all, style: self.style, out }
    }

    fn write_header(&self, annotation: &Annotation, instances: &[Instance], cost: Cost, out: &mut dyn Write) -> Result {
        let (summary, whole) = (self.summary, self.summary.events[self.event].total);
        let name = |function| summary.function(function).short_name.as_str();
        let mut title = format!("{} ({})", name(annotation.function), summary.file_of(annotation.function).name());
        let hosts: Vec<_> =
            instances.iter().map(|it| it.symbol).filter(|&symbol| symbol != annotation.function).collect();
        if let Some(&first) = hosts.first() {
            let also = if hosts.len() < instances.len() { " also" } else { "" };
            title += &format!(",{also} inlined into {}", name(first));
            title.extend((hosts.len() > 1).then(|| format!(" and {} more", hosts.len() - 1)));
        }
        let [own, total] = [cost.own, cost.total].map(|weight| {
            format!("{}, {:.2}% of the profile", counted(weight.samples, "sample"), weight.percent_of(whole))
        });
        let facts = [("Function", title), ("Self", own), ("Total", total)];
        Ok(report::write_header(&facts.map(|(topic, text)| Fact { topic, text, tone: Tone::Plain }), self.style, out)?)
    }

    fn warn_about(&self, sources: &SourceFiles, annotation: &Annotation) {
        if let [first, more @ ..] = &sources.missing()[..] {
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            remark(format_args!(
                "warning: no source text for {first}{more}; pass --source with the tree that holds it"
            ));
        }
        for source in annotation.lines.iter().rev().filter_map(|entry| entry.line.source) {
            if let Some((path, length)) = sources.found(&self.summary.source_files[source.file].path)
                && length < source.number as usize
            {
                let path = printable(path.as_os_str().as_encoded_bytes());
                return remark(format_args!(
                    "warning: {path} has no line {}, so it is not the file that was compiled",
                    source.number
                ));
            }
        }
    }
}
