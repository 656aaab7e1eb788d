//! Flags of perf that fpwalk doesn't have, so that the refusal can say what to do instead.

#[cfg(feature = "cli")]
const FLAGS: [(&str, &str); 11] = [
    ("--header --header-only --show-info -I", "`fpwalk info` prints the header"),
    (
        "--show-task-events --show-mmap-events --show-switch-events --show-namespace-events --show-cgroup-events \
         --show-lost-events --show-round-events --show-bpf-events --show-text-poke-events --dump-raw-trace -D",
        "only samples are printed; `fpwalk info` lists threads, files and losses",
    ),
    ("--tui --gtk --stdio2", "reports are plain text; `fpwalk flame` draws an interactive graph"),
    ("--symbols -S --symbol-filter --parent", "`fpwalk callers FUNCTION` shows one function"),
    ("--script --gen-script --list --dlfilter --dlarg", "pipe the text of `fpwalk script` into your own program"),
    (
        "--itrace --insn-trace --call-trace --call-ret-trace --xed --branch-stack --branch-history --branch-any \
         --branch-filter --stitch-lbr --total-cycles --mem-mode",
        "hardware traces and branch records are skipped",
    ),
    ("--guestmount --guestkallsyms --guestvmlinux --guestmodules --guest-code", "record inside the guest instead"),
    ("--reltime --deltatime", "times are printed as recorded; --time takes +SECONDS from the first sample"),
    ("--hierarchy --group --field-separator --column-widths --percentage --inverted", "see --help for the layouts"),
    ("--jit --build-ids --buildid-all --sched-stat --strip", "run `perf inject` first, and read its output"),
    (
        "--demangle --no-demangle --demangle-kernel --full-source-path --show-kernel-path --per-event-dump \
         --switch-on --switch-off --max-blocks --stop-bt --graph-function --ignore-callees --objdump --addr2line \
         --show-cpu-utilization --show-total-period --hide-unresolved --threads --socket-filter --modules --ignore-vmlinux",
        "see --help for the flags that are",
    ),
];

/// Those of `perf record`. Some letters mean something else to perf's other commands.
const RECORD_FLAGS: [(&str, &str); 10] = [
    ("--cpu -C --uid -u --cgroup -G --all-cgroups --per-thread --no-inherit -i", "choose the tasks with -p, -t or -a"),
    ("--all-user --all-kernel --user-callchains --kernel-callchains", "add :u or :k to the event"),
    ("--compression-level -z", "--compact makes far smaller files"),
    (
        "--overwrite --snapshot -S --tail-synthesize --switch-output-event --timestamp-filename",
        "--switch-output with --switch-max-files keeps the latest samples",
    ),
    ("--off-cpu --switch-events", "--wall shows where threads wait"),
    ("--delay -D --control", "start fpwalk with -p when the time has come"),
    (
        "--branch-any -b --branch-filter -j --intr-regs -I --user-regs --weight -W --phys-data --aux-sample \
         --transaction --data-page-size --code-page-size --filter --exclude-perf --group --stat -s",
        "record that with perf; fpwalk reads its files",
    ),
    (
        "--timestamp -T --period -P --sample-cpu --raw-samples -R --sample-identifier --clockid -k",
        "samples have their time on CLOCK_MONOTONIC, their period, and with -a their CPU",
    ),
    (
        "--no-buildid -B --no-buildid-cache -N --buildid-all --buildid-mmap --no-bpf-event --kcore --vmlinux --synth",
        "leave it out; the file holds build ids and kernel names, and no cache is written",
    ),
    (
        "--realtime -r --no-buffering --aio --threads --affinity --mmap-flush --strict-freq --namespaces --dry-run \
         --no-samples -n --proc-map-timeout --timestamp-boundary --verbose -v",
        "see --help for the flags that are",
    ),
];

/// The commands that read recordings or programs. A board's build lacks some or all of them.
const HOST_COMMANDS: &str = "report flame callers annotate top diff folded export script doctor check info inject";

fn refusal_from(table: &[(&str, &str)], given: &str) -> Option<String> {
    let (_, advice) = table.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == given))?;
    let names_missing_command =
        !cfg!(feature = "views") && ["`fpwalk flame", "`fpwalk callers"].iter().any(|name| advice.contains(name));
    Some(format!(
        "perf's {given} is not supported: {advice}{}",
        if names_missing_command { ", on the host" } else { "" }
    ))
}

pub(super) fn refusal_for_record(given: &str) -> Option<String> {
    refusal_from(&RECORD_FLAGS, given)
}

/// The message for a command line that failed on one of perf's flags, or on a command of larger builds.
#[cfg(feature = "cli")]
pub(super) fn refusal(error: &clap::Error) -> Option<String> {
    use clap::error::{ContextKind, ErrorKind};
    if let Some(command) = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string) {
        let is_known = HOST_COMMANDS.split(' ').any(|known| known == command);
        return is_known.then(|| format!("this small build lacks `{command}`. Run it on the host, with a full build"));
    }
    let given = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    let is_record = std::env::args_os().nth(1).is_some_and(|command| command == "record");
    if is_record { refusal_for_record(&given) } else { refusal_from(&FLAGS, &given) }
}
