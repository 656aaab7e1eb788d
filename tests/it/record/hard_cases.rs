//! What the recorder must get right at once, because a stored chain can't be walked again.

use super::{Shell, assert_says};

impl Shell {
    /// The percentage of perf.data's samples whose folded stack holds `stack`.
    pub(super) fn share(&self, stack: &str, flags: &str) -> u64 {
        let folded = self.ok(&format!("$F folded --weight samples {flags} 2>/dev/null"));
        let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        let matching: u64 = folded.lines().filter(|line| line.contains(stack)).map(count).sum();
        100 * matching / folded.lines().map(count).sum::<u64>().max(1)
    }

    fn is_root(&self) -> bool {
        self.ok("id -u") == "0\n"
    }

    /// A prefix that runs a command as an ordinary user. This folder, `./fpwalk` and `./cases` are open to that user.
    fn as_user(&self) -> &'static str {
        self.ok("chmod 777 . && cp $F $P/cases .");
        if self.is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" }
    }

    /// `unshare`, which an ordinary user can use in a user namespace.
    fn unshare(&self) -> &'static str {
        if self.is_root() { "unshare" } else { "unshare --map-root-user" }
    }
}

#[test]
fn an_ordinary_user_records_or_is_told_the_setting() {
    let shell = Shell::new();
    let user = shell.as_user();
    let ([level], _) = shell.numbers("tr -d -- - </proc/sys/kernel/perf_event_paranoid");
    if level > 2 {
        let said = shell.exits(1, &format!("{user} ./fpwalk record -e cpu-clock ./cases plain 200"));
        return assert_says(&said, &["perf_event_paranoid=2"]);
    }
    shell.ok(&format!("{user} ./fpwalk record ./cases plain 200"));
    assert!(shell.share("main;outer;leaf", "") >= 85);
    // The kernel treats a program that may be run but not read like a setuid one.
    let said = shell.ok(&format!("chmod 111 cases; {user} ./fpwalk record ./cases plain 200"));
    assert_says(&said, &["wrote 0 samples", "setuid"]);
}

#[test]
fn a_program_that_is_overwritten_keeps_its_stacks_and_never_gets_the_later_ones_names() {
    for program in ["cases", "cases-no-id"] {
        let shell = Shell::new();
        let runs = format!("for n in 1 2 3 4; do cp $P/{program} job; ./job plain 150; cp $P/fp/stacks job; done");
        shell.ok(&format!("$F record -e cpu-clock:u sh -c '{runs}'"));
        assert_eq!(shell.ok("$F folded --comms job 2>/dev/null | grep -c -e main -e leaf || true"), "0\n");
        shell.ok(&format!("cp $P/{program} job; mkdir -p root$PWD; mv job root$PWD"));
        assert!(shell.share("leaf", "--comms job --symfs root") >= 90, "{program}");
    }
}

#[test]
fn short_processes_in_a_chroot_are_walked() {
    let shell = Shell::new();
    let runs = format!("for n in $(seq 20); do {} --root=root /cases plain 20; done", shell.unshare());
    shell.ok(&format!("mkdir root; cp $P/cases root; $F record -e cpu-clock:u sh -c '{runs}'"));
    assert!(shell.share("main;outer;leaf", "--comms cases --symfs root") >= 80);
}

#[test]
fn tasks_outside_the_pid_namespace_are_not_merged_into_pid_0() {
    let shell = Shell::new();
    let record = format!("{} --pid --fork --mount-proc $F record -a -e cpu-clock $P/cases plain 200", shell.unshare());
    let output = shell.output(&format!("$P/cases plain 400 & {record}"));
    let said = String::from_utf8_lossy(&output.stderr);
    if !shell.is_root() && !output.status.success() {
        return assert_says(&said, &["perf_event_paranoid"]);
    }
    assert_says(&said, &["outside this pid namespace"]);
    let pids = shell.ok("$F script -F pid 2>/dev/null | sort -u");
    assert!(pids.split_whitespace().count() > 0 && pids.split_whitespace().all(|pid| pid != "0"), "{pids}");
}

#[test]
fn the_copy_of_the_stack_grows_when_a_stack_needs_it() {
    let shell = Shell::new();
    shell.ok("$F record -e cpu-clock:u -m 1M sh -c '$P/cases wide 1750; $P/cases wide 750'");
    assert!(shell.share("main;wide;leaf", "") >= 60);
}

#[test]
fn the_kernels_chain_leads_from_a_sigaltstack_to_the_interrupted_stack() {
    let shell = Shell::new();
    shell.ok("$F record -e cpu-clock:u $P/fp/cases altstack 200");
    assert!(shell.share(";main;fault;", "") >= 85 && shell.share(";handler;leaf", "") >= 85);
}

#[test]
fn no_larger_copy_is_advised_where_it_ends_at_an_untouched_page() {
    let said = Shell::new().ok("$F record -e cpu-clock:u $P/cases untouched 200");
    assert_says(&said, &["-fstack-clash-protection"]);
    assert!(!said.contains("dwarf"), "{said}");
}

#[test]
fn the_vdso_is_embedded_when_a_sample_lies_in_it() {
    let shell = Shell::new();
    shell.ok("$F record -e cpu-clock $P/cases clock 200");
    assert_says(&shell.ok("$F info | grep -A1 vdso"), &["in the recording"]);
    assert!(shell.share("main;read_clock", "") >= 85);
}

#[test]
fn the_commands_output_stays_out_of_a_recording_on_dev_stdout() {
    let shell = Shell::new();
    let said = shell.ok("$F record -o /dev/stdout sh -c 'echo noise; $P/cases plain 100' | cat >perf.data");
    assert_says(&said, &["noise"]);
    assert!(shell.samples("$F script --strict") > 0);
}

#[test]
fn page_faults_come_with_their_addresses() {
    let shell = Shell::new();
    shell.ok("$F record -e page-faults:u -c 1 -d $P/cases wide 1");
    // The program's frame of 20,000 bytes touches four or five new pages, one after the other.
    let text = shell.ok("perf script -G -F addr,ip,sym 2>/dev/null | awk '$NF == \"wide\" { print $1 }'");
    let mut pages: Vec<_> = text.lines().map(|line| u64::from_str_radix(line, 16).unwrap() >> 12).collect();
    pages.sort();
    assert!(pages.windows(3).any(|three| three[2] == three[0] + 2), "{text}");
}
