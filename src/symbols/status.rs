//! Where an object's names came from, and what to do if from nowhere.

use super::Kind;
use crate::elf::{BuildId, Richness};
use crate::store::{Fault, Rejection, Search, Trust};

#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub(crate) path: String,
    pub(crate) kind: Kind,
    /// The recording's.
    pub(crate) build_id: Option<BuildId>,
    /// For an ELF file that was found, together with its debug file.
    pub(crate) richness: Option<Richness>,
    /// A section of it that could not be decompressed.
    pub(crate) refused_section: Option<String>,
    /// Whether the file was written while fpwalk read it.
    pub(crate) has_changed: bool,
    pub(crate) search: Search,
}

impl Status {
    pub(crate) fn is_found(&self) -> bool {
        self.search.found.is_some()
    }

    pub(crate) fn is_unverified(&self) -> bool {
        matches!(self.search.found, Some((_, Trust::Unverified)))
    }

    /// The file that was passed over and that the user most likely meant. The host's count only if they are other
    /// builds for the same machine, or the right file in a state that can't be used.
    pub(crate) fn near_miss(&self) -> Option<&Rejection> {
        let on_host = |rejection: &&Rejection| match rejection.fault {
            Fault::Rebuilt { .. } | Fault::OtherCode => self.kind == Kind::File,
            Fault::Unusable(_) => self.kind == Kind::Kernel,
            _ => false,
        };
        let rejected = &self.search.rejected;
        rejected.iter().find(|rejection| rejection.was_offered).or_else(|| rejected.iter().find(on_host))
    }

    /// How to get the file that was not found.
    pub(crate) fn remedy(&self) -> &'static str {
        let is_on_host = self.search.rejected.iter().any(|rejection| rejection.fault == Fault::Unproven);
        match (self.kind, self.near_miss().map(|rejection| &rejection.fault)) {
            (Kind::Kernel, _) => {
                "pass --kallsyms with a copy of the board's /proc/kallsyms, read as root, or -k with its vmlinux"
            }
            (Kind::Module, _) => {
                "pass --kallsyms with the /proc/kallsyms of the recorded boot, or --symfs with a root that has lib/modules"
            }
            (Kind::Vdso, _) => {
                "run `perf archive` on the board and put its bundle beside the recording, or record with `fpwalk record`"
            }
            (Kind::Generated, _) => "have the runtime write /tmp/perf-PID.map, and put that file beside the recording",
            (_, Some(Fault::Rebuilt { .. } | Fault::OtherCode)) => {
                "pass --symfs with the build that was recorded, or record again"
            }
            (_, Some(Fault::Replaced)) => "record with `perf record --buildid-mmap` or with `fpwalk record`",
            (_, Some(Fault::Machine { .. })) => "pass --symfs with the root file system of the recorded board",
            (_, None) if is_on_host => {
                "pass --symfs with the board's root file system, or `--symfs /` if it was recorded here"
            }
            _ => {
                "pass --symfs with the board's root file system, or put the bundle from `perf archive` beside the recording"
            }
        }
    }
}

/// `a, b, c and 4 more`.
fn abridged<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 3;
    let more = names.len().saturating_sub(SHOWN);
    let shown = Vec::from_iter(names.take(SHOWN)).join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

fn some_of(statuses: &[&Status]) -> String {
    abridged(statuses.iter().map(|status| status.path.as_str()))
}

/// One line for each cause, however many files it affects.
pub(super) fn remarks(statuses: &[Status]) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut missing: Vec<_> = statuses.iter().filter(|status| !status.is_found()).collect();
    let cause = |status: &Status| (status.near_miss().map(|miss| std::mem::discriminant(&miss.fault)), status.remedy());
    while let Some(&first) = missing.first() {
        let group: Vec<_> = missing.extract_if(.., |status| cause(status) == cause(first)).collect();
        let why = match (first.near_miss(), first.build_id) {
            (Some(Rejection { path, fault: fault @ Fault::Rebuilt { .. }, .. }), Some(id)) => {
                format!("{path} was not used: {fault}, and the recording has {id}")
            }
            (Some(Rejection { path, fault, .. }), _) => format!("{path} was not used: {fault}"),
            (None, _) => "no matching file was found".into(),
        };
        remarks.push(format!("no names for {}: {why}; {}", some_of(&group), first.remedy()));
    }
    // The kernel's files are named one by one, so the user wants to know of each that it was passed over.
    // So it is with an unstripped program that would have given a stripped one its names.
    for status in statuses.iter().filter(|status| status.is_found()) {
        let lacks_symbols = status.richness.is_some_and(|richness| richness < Richness::Symbols);
        let is_missed = |fault: &Fault| status.kind == Kind::Kernel || lacks_symbols && *fault == Fault::OtherCode;
        let offered =
            status.search.rejected.iter().filter(|rejection| rejection.was_offered && is_missed(&rejection.fault));
        remarks.extend(offered.map(|Rejection { path, fault, .. }| format!("{path} was not used: {fault}")));
    }
    for Status { path, refused_section, .. } in statuses {
        remarks.extend(refused_section.iter().map(|section| match cfg!(feature = "bundles") {
            true => format!("{section} of {path} was left out: it is damaged, or unpacks to over 100 times its size"),
            false => format!("{section} of {path} was left out: this build of fpwalk can't decompress sections"),
        }));
    }
    for Status { path, search, .. } in statuses.iter().filter(|status| !status.search.missing_debug_files.is_empty()) {
        remarks.push(format!(
            "inlined functions of {path} are left out: its debug info goes on in {}, and no matching file was found; \
             pass --symfs with the build tree, or with that file",
            abridged(search.missing_debug_files.iter().map(String::as_str))
        ));
    }
    let changed: Vec<_> = statuses.iter().filter(|status| status.has_changed).collect();
    if !changed.is_empty() {
        remarks.push(format!(
            "{} changed while fpwalk read it, so its frames and names may be missing or wrong; run the command again",
            some_of(&changed)
        ));
    }
    let unverified = statuses.iter().filter(|status| status.is_unverified() && status.kind != Kind::Generated);
    let (lists, files): (Vec<_>, Vec<_>) = unverified.partition(|status| status.richness.is_none());
    if !files.is_empty() {
        remarks.push(format!(
            "unverified: the recording has no build id for {}, so the names are right only if the files are the \
             recorded builds; link with -Wl,--build-id and use `perf record --buildid-mmap`, or use `fpwalk record`",
            some_of(&files)
        ));
    }
    if let Some((path, _)) = lists.first().and_then(|status| status.search.found.as_ref()) {
        remarks.push(format!("unverified: nothing proves that {path} belongs to the recorded kernel"));
    }
    remarks
}
