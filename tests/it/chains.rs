//! Repairs of the kernel's chains, on made-up recordings. The single-step test covers real user code.

use std::process::Command;

use crate::recording::{CALLCHAIN, Event, Recording, USER, fpwalk, pair, words};
use crate::tools::{root, run};

const KERNEL: u64 = 128u64.wrapping_neg();
const TEXT: u64 = 0xffff_ffff_8000_0000;
const PROGRAM: u64 = 0x40_0400;
const UPROBES: u64 = 0x7000_0000;
const PID: u32 = 10;
const LISTED: [&str; 12] = [
    "leaf",
    "middle",
    "outer",
    "kthread",
    "kthread_worker_fn",
    "ret_from_fork",
    "return_to_handler",
    "arch_rethook_trampoline",
    "kretprobe_trampoline",
    "__kretprobe_trampoline",
    "schedule",
    "_etext",
];
/// The functions of arm64.s.
const ASSEMBLED: [&str; 10] =
    ["leaf", "middle", "outer", "kthread", "bare", "mixed", "main", "work", "work.cold", "start_thread"];

fn start_in(names: &[&str], name: &str) -> u64 {
    0x40 * names.iter().position(|listed| *listed == name).unwrap() as u64
}

/// A return address in the kernel.
fn kernel(name: &str) -> u64 {
    TEXT + start_in(&LISTED, name) + 0xc
}

/// The return address of the first call in a function of the program.
fn user(name: &str) -> u64 {
    PROGRAM + start_in(&ASSEMBLED, name) + 0xc
}

struct Board {
    machine: &'static str,
    folder: tempfile::TempDir,
    options: &'static str,
}

impl Board {
    fn with_kallsyms(machine: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let symbols = LISTED.map(|name| format!("{:x} T {name}\n", kernel(name) - 0xc)).concat();
        std::fs::write(folder.path().join("kallsyms"), format!("{TEXT:x} T _stext\n{symbols}")).unwrap();
        Self { machine, folder, options: "--kallsyms kallsyms" }
    }

    fn with_code() -> Self {
        Self { options: "-k vmlinux --symfs .", ..Self::assembled("aarch64", "arm64.s") }
    }

    fn assembled(machine: &'static str, source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let binutils = |tool: &str, arguments: &str| {
            let mut command = Command::new(format!("{machine}-linux-gnu-{tool}"));
            run(command.args(arguments.split(' ')).current_dir(&folder), &format!("binutils-{machine}-linux-gnu"));
        };
        std::fs::copy(root().join("tests/programs/chains").join(source), folder.path().join("code.s")).unwrap();
        binutils("as", "code.s -o code.o");
        binutils("ld", &format!("code.o -o vmlinux -e0 -Ttext={TEXT:x}"));
        binutils("ld", &format!("code.o -o app -e0 -zmax-page-size=4096 -Ttext={PROGRAM:x}"));
        Self { machine, folder, options: "--symfs ." }
    }

    /// The names of one sample's frames, with `?` after inferred ones, and then the stop reason.
    #[track_caller]
    fn stack(&self, ip: u64, chain: &[u64]) -> String {
        let mut recording = Recording::new(self.machine, &[Event { fields: CALLCHAIN, ..Event::default() }]);
        let mapping = words(&[pair(u32::MAX, 0), TEXT, 0x1000, TEXT]);
        recording.timed(1, 1, (u32::MAX, 0), &[&mapping[..], b"[kernel.kallsyms]_stext\0"].concat());
        recording.exec(PID, 0, b"app").mmap(PID, 0, PROGRAM & !0xfff, b"/app").mmap(PID, 0, UPROBES, b"[uprobes]");
        let sample = [&[ip, pair(PID, PID), 1, chain.len() as u64], chain].concat();
        recording.record(9, if chain[0] == KERNEL { 1 } else { 2 }, &words(&sample));
        let arguments = format!("script --explain {} -i -", self.options);
        let lines = fpwalk(self.folder.path(), &arguments, &recording.bytes).lines();
        let name = |line: &String| {
            let name = line.split([' ', '+']).nth(1).unwrap();
            format!("{name}{}", if line.contains("<inferred>") { "?" } else { "" })
        };
        lines[1..].iter().map(name).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn kernel_stack(&self, entries: &[u64]) -> String {
        self.stack(entries[0], &[&[KERNEL], entries].concat())
    }

    #[track_caller]
    fn user_stack(&self, entries: &[u64]) -> String {
        self.stack(entries[0], &[&[USER], entries].concat())
    }
}

#[test]
fn a_first_entry_that_is_not_the_pc_is_read_as_each_kernel_means_it() {
    let chain = [KERNEL, kernel("middle"), kernel("outer"), kernel("kthread")];
    let stack = |machine| Board::with_kallsyms(machine).stack(kernel("leaf"), &chain);
    assert_eq!(stack("riscv64"), "leaf middle outer kthread root", "the walker left the pc out");
    assert_eq!(stack("mips64"), "leaf chain-ended", "the entries are a scan of the stack");
    assert_eq!(stack("x86_64"), "middle outer kthread root", "the ip is more precise than the chain's registers");

    let mips = Board::with_kallsyms("mips64");
    assert_eq!(mips.kernel_stack(&chain[1..]), "middle outer kthread root");
    let with_user_part = [&chain[..], &[USER, PROGRAM]].concat();
    assert!(mips.stack(kernel("leaf"), &with_user_part).starts_with("leaf [missing] [unknown] "));
}

#[test]
fn unmapped_entries_leave_one_mark_unless_they_end_the_chain() {
    let board = Board::with_kallsyms("riscv64");
    let (leaf, outer, junk) = (kernel("leaf"), kernel("outer"), TEXT - 0x10_0000);
    assert_eq!(board.kernel_stack(&[leaf, junk, junk + 8, outer]), "leaf [missing] outer chain-ended");
    for last in [0, junk, PROGRAM] {
        let stack = board.stack(leaf, &[KERNEL, leaf, outer, last, USER, PROGRAM]);
        assert!(stack.starts_with("leaf outer [unknown] "), "{stack}");
    }
}

#[test]
fn a_tracers_trampoline_is_never_a_caller() {
    let board = Board::with_kallsyms("aarch64");
    let (leaf, middle, outer) = (kernel("leaf"), kernel("middle"), kernel("outer"));
    for name in &LISTED[6..10] {
        let first_byte = kernel(name) - 0xc;
        assert_eq!(board.kernel_stack(&[leaf, first_byte, outer]), "leaf [missing] outer chain-ended");
        assert_eq!(board.kernel_stack(&[first_byte, outer]), format!("{name} outer chain-ended"), "it can be sampled");
        let stack = board.stack(leaf, &[KERNEL, leaf, middle, first_byte, USER, PROGRAM]);
        assert!(stack.starts_with("leaf middle [missing] [unknown] "), "{stack}");
    }
}

#[test]
fn a_kernel_thread_is_complete_at_its_start_routine() {
    let board = Board::with_kallsyms("riscv64");
    let stack = |names: &[&str]| board.kernel_stack(&names.iter().map(|name| kernel(name)).collect::<Vec<_>>());
    assert_eq!(stack(&["schedule", "kthread", "ret_from_fork"]), "schedule kthread ret_from_fork root");
    assert_eq!(stack(&["schedule", "kthread"]), "schedule kthread root");
    assert_eq!(stack(&["schedule", "kthread_worker_fn"]), "schedule kthread_worker_fn chain-ended");
    assert_eq!(board.stack(kernel("schedule"), &[KERNEL]), "schedule not-recorded");
}

#[test]
fn the_depth_limit_counts_both_parts_and_no_markers() {
    let board = Board::with_kallsyms("aarch64");
    for (in_kernel, in_user, stop) in
        [(127, 0, "chain-limit"), (100, 27, "chain-limit"), (126, 0, "chain-ended"), (100, 25, "chain-ended")]
    {
        let chain = [vec![KERNEL], vec![kernel("outer"); in_kernel], vec![USER], vec![PROGRAM; in_user]].concat();
        let stack = board.stack(kernel("outer"), &chain);
        assert_eq!((stack.split(' ').count() - 1, stack.rsplit(' ').next()), (in_kernel + in_user, Some(stop)));
    }
}

#[test]
fn vmlinux_gives_back_the_caller_of_a_frameless_kernel_function() {
    let board = Board::with_code();
    let (leaf, middle, outer, kthread) = (TEXT, kernel("middle"), kernel("outer"), kernel("kthread"));
    assert_eq!(board.kernel_stack(&[leaf, outer, kthread]), "leaf middle? outer kthread root");
    assert_eq!(board.kernel_stack(&[middle - 0xc, kthread]), "middle outer? kthread root", "in a prologue");
    assert_eq!(board.kernel_stack(&[middle, outer, kthread]), "middle outer kthread root", "with its record");
    assert_eq!(board.kernel_stack(&[leaf, middle, outer]), "leaf middle outer chain-ended", "nothing was lost");
    assert_eq!(board.kernel_stack(&[leaf, outer + 4, kthread]), "leaf [missing] outer kthread root", "by a pointer");
    assert_eq!(Board::with_kallsyms("aarch64").kernel_stack(&[leaf, outer]), "leaf outer chain-ended", "no code");
}

#[test]
fn a_uprobes_trampoline_hides_one_return_address() {
    let board = Board::with_code();
    let (middle, outer, main) = (user("middle"), user("outer"), user("main"));
    assert_eq!(board.user_stack(&[middle, outer, main]), "middle outer main root");
    assert_eq!(board.user_stack(&[middle, UPROBES, main]), "middle outer? main root");
    assert_eq!(board.user_stack(&[middle, UPROBES, UPROBES, main]), "middle [missing] outer? main root");
    assert_eq!(board.user_stack(&[middle, UPROBES]), "middle trampoline");
}

#[test]
fn a_function_without_a_record_that_may_lie_between_is_marked() {
    let board = Board::with_code();
    let (leaf, main) = (PROGRAM, user("main"));
    assert_eq!(board.user_stack(&[leaf, user("outer"), main]), "leaf middle? outer main root");
    assert_eq!(board.user_stack(&[leaf, main + 4]), "leaf [missing] mixed? main root", "`bare` calls it too");
    assert_eq!(board.user_stack(&[user("bare"), main + 4]), "bare mixed? main root");
    assert_eq!(board.user_stack(&[leaf, main]), "leaf [missing] outer? main root", "a pointer can lead anywhere");
}

#[test]
fn a_link_register_in_use_as_scratch_names_no_caller() {
    let board = Board::assembled("riscv64", "riscv64.s");
    let body = |name| PROGRAM + start_in(&["far_caller", "short_of_registers", "dispatcher", "main"], name) + 0x10;
    let stack = |pc, link| board.user_stack(&[pc, link, body("main") + 4]);
    assert_eq!(stack(body("far_caller"), body("dispatcher") + 4), "far_caller dispatcher main root");
    for pc in [body("far_caller") + 4, body("short_of_registers") + 4] {
        let frames = stack(pc, body("main") + 4);
        assert!(frames.ends_with(" [missing] dispatcher? main root"), "{frames}");
    }
}

#[test]
fn a_call_from_a_cold_part_leaves_no_gap() {
    let board = Board::with_code();
    assert_eq!(board.user_stack(&[PROGRAM, user("start_thread")]), "leaf work? start_thread root");
}

#[test]
fn the_chain_of_an_unknown_architecture_is_kept_while_it_is_in_code() {
    let stack = Board::with_kallsyms("s390x").user_stack(&[PROGRAM, PROGRAM + 8, PROGRAM + 16, 0x10, PROGRAM + 24]);
    assert_eq!(stack, "[unknown] [unknown] [unknown] unknown-architecture");
}
