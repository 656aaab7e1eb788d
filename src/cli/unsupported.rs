//! Flags of perf that fpwalk doesn't have, so that the refusal can say what to do instead.

use clap::error::{ContextKind, ErrorKind};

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

/// The message for a command line that failed on one of perf's flags.
pub(super) fn refusal(error: &clap::Error) -> Option<String> {
    let given = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    let (_, advice) = FLAGS.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == given))?;
    Some(format!("perf's {given} is not supported: {advice}"))
}
