//! Recognises the functions in which threads begin.

use super::Binary;
use crate::Function;
use crate::code::{self, Transfer};
use crate::descriptor::{Code, Effect, Flow, Insn};
use crate::elf::Symbol;
use crate::text::is_among;
use crate::walk::Pc;

/// Only start-up code lies beneath these.
const START_ROUTINES: [&str; 6] =
    ["main", "__libc_start_main", "__libc_start_call_main", "libc_start_main_stage2", "__uClibc_main", "start_thread"];
/// The only call that these make is a new thread's first.
const THREAD_STARTERS: [&str; 7] =
    ["clone", "__clone", "clone3", "__clone3", "__GI___clone", "thread_start", "__thread_start"];
/// Runtimes plant a return into these under each stack, with no call.
const PLANTED: [&str; 4] = ["runtime.goexit", "runtime.goexit.abi0", "__start_context", "__startcontext"];

/// How far from the entry point, and from `clone`, their unnamed first frames lie.
const STUB_LENGTH: u64 = 192;
/// An entry point calls a helper, then libc. What follows may be another function.
const CALLS_AT_ENTRY: u32 = 2;
/// `_start` jumps to `_start_c`, and that to `__libc_start_main`.
const JUMPS_AT_ENTRY: usize = 2;
/// In bytes, from the entry point to the end of the data that it may call over.
const DATA_AT_ENTRY: u64 = 64;
/// In bytes, from `clone`'s system call to the end of the child's call.
const SYSCALL_TO_CHILD: u64 = 128;
/// In bytes, from the first call in musl's `libc_start_main_stage2` to its end.
const SECOND_STAGE_LENGTH: u64 = 64;
/// In bytes, glibc's `__libc_start_main` with all that is inlined into it.
const START_ROUTINE_LENGTH: u64 = 4096;
/// After the thread's function, the child makes its system call, or calls `_exit`, within this many instructions.
const INSTRUCTIONS_TO_EXIT: usize = 6;

pub(super) fn is_named(symbol: Option<Symbol<'_>>, names: &[&str]) -> bool {
    symbol.is_some_and(|symbol| !symbol.is_plt && is_among(symbol.name, names))
}

pub(super) fn is_planted(binary: &Binary, pc: Pc) -> bool {
    is_named(binary.image.symbol_at(binary.target.arch.code_address(pc.address)), &PLANTED)
}

/// Whether the frame at `pc` has no caller.
pub(super) fn is_first_frame(binary: &Binary, code: &Code<'_>, pc: Pc, symbol: Option<Symbol<'_>>) -> bool {
    let starts_thread = || match symbol {
        Some(_) => is_named(symbol, &THREAD_STARTERS),
        None => is_child_of_clone(code, pc) || (follows_clone(binary, pc) && code::read(code, pc, None).is_err()),
    };
    is_in_entry_point(binary, code, pc, symbol)
        || (pc.after_call && (starts_thread() || is_in_musls_second_stage(binary, code, pc, symbol)))
        || (pc.after_call && symbol.is_none() && is_jumped_to_from_entry(binary, code, pc))
}

/// On powerpc, glibc's `_start` makes no call. It aligns sp, and jumps to `__libc_start_main`.
fn is_jumped_to_from_entry(binary: &Binary, code: &Code<'_>, pc: Pc) -> bool {
    let (arch, entry) = (binary.target.arch, binary.image.entry());
    let aligns_sp = || {
        let mut stub = instructions_from(code, entry).map(|(_, insn)| insn).take_while(|insn| insn.flow == Flow::Next);
        stub.any(|insn| insn.effects().contains(&Effect::ClobberOne(arch.sp)))
    };
    arch.saves_link_in_caller
        && jump_out_of_stub(code, entry).is_some_and(|start| {
            pc.address.wrapping_sub(start) < START_ROUTINE_LENGTH
                && aligns_sp()
                && binary.function_start(pc) == Some(start)
        })
}

/// The instructions from `start` on, in the order in which they lie, with their addresses.
fn instructions_from<'a>(code: &'a Code<'_>, start: u64) -> impl Iterator<Item = (u64, Insn)> + 'a {
    let at = |address| Some((address, code.decode(address)?));
    core::iter::successors(at(start), move |(address, insn)| at(address.checked_add(insn.span())?))
}

fn saves_link(code: &Code<'_>, insn: &Insn) -> bool {
    let Some(link) = code.target.arch.link else { return false };
    insn.effects().iter().any(|effect| match *effect {
        Effect::Store { from, .. } => from == link,
        Effect::StoreMultiple { registers, .. } => u64::from(registers) >> link & 1 == 1,
        _ => false,
    })
}

/// powerpc can't store its link register, so a prologue there copies it first.
fn copies_link(code: &Code<'_>, insn: &Insn) -> bool {
    insn.effects()
        .iter()
        .any(|effect| matches!(*effect, Effect::Add { from, .. } if Some(from) == code.target.arch.link))
}

fn is_in_entry_point(binary: &Binary, code: &Code<'_>, pc: Pc, symbol: Option<Symbol<'_>>) -> bool {
    let (arch, entry) = (binary.target.arch, binary.image.entry());
    let start = arch.code_address(entry);
    // The next function, which the entry point has called, shows by that call or by saving its return address.
    let leaves_stub = |(at, insn): (u64, Insn)| {
        let calls_pc = matches!(insn.flow, Flow::Call(Some(target)) if (at..=pc.address).contains(&target));
        calls_pc || saves_link(code, &insn)
    };
    let runs_to_pc = |from| {
        code.runs_to(from, pc.address, CALLS_AT_ENTRY - u32::from(!pc.after_call))
            && !instructions_from(code, from).take_while(|&(at, _)| at < pc.address).any(leaves_stub)
    };
    // musl on mips learns its address by a call over some data.
    let beyond_data = || match code.decode(entry)?.flow {
        Flow::Call(Some(target)) => Some(target).filter(|target| target.wrapping_sub(entry) <= DATA_AT_ENTRY),
        _ => None,
    };
    // A shared library's entry point is often just the start of its code.
    start != 0
        && arch.lookup_address(pc).wrapping_sub(start) < STUB_LENGTH
        && symbol.is_none_or(|symbol| symbol.start == start && symbol.name.ends_with(b"_start"))
        && (runs_to_pc(entry) || beyond_data().is_some_and(runs_to_pc))
        && !code::summarize(code, Function::new(entry, STUB_LENGTH), |_| {}).returns_first
}

/// Whether `pc` is in musl's `libc_start_main_stage2`, and that may have been reached by jumps alone. Then its return
/// address is whatever the loader or the kernel left. Stripped, it is known by lying just before `__libc_start_main`.
fn is_in_musls_second_stage(binary: &Binary, code: &Code<'_>, pc: Pc, symbol: Option<Symbol<'_>>) -> bool {
    let (image, arch) = (&binary.image, binary.target.arch);
    let is_just_before = |first_stage: u64| first_stage.wrapping_sub(arch.lookup_address(pc)) <= SECOND_STAGE_LENGTH;
    let is_shared_musl = || image.export(b"__dls3").is_some();
    if symbol.is_some() {
        return is_named(symbol, &["libc_start_main_stage2"]) && is_shared_musl();
    }
    if image.export(b"__libc_start_main").is_some_and(is_just_before) {
        return is_shared_musl();
    }
    // In a static program, `exit(main(...))` is the frame that matters.
    let exits = matches!(code.decode(pc.address).map(|insn| insn.flow), Some(Flow::Call(Some(_))));
    let jumps = core::iter::successors(Some(image.entry()), |&start| jump_out_of_stub(code, start));
    exits
        && matches!(code.call_before(pc.address), Some((_, None)))
        && jumps.take(JUMPS_AT_ENTRY + 1).any(|target| is_just_before(arch.code_address(target)))
}

/// Where the code at `start` jumps, if it runs straight there.
fn jump_out_of_stub(code: &Code<'_>, start: u64) -> Option<u64> {
    let stub = instructions_from(code, start).take_while(|(at, _)| at.wrapping_sub(start) < STUB_LENGTH);
    match stub.map(|(_, insn)| insn.flow).find(|flow| !matches!(flow, Flow::Next | Flow::Literal(_)))? {
        Flow::Jump(target) => Some(target),
        _ => None,
    }
}

/// In a stripped glibc, the child's half of `clone` follows it under a name that is gone.
fn follows_clone(binary: &Binary, pc: Pc) -> bool {
    let inside = binary.target.arch.lookup_address(pc);
    let before = binary.image.symbol_before(inside).filter(|before| inside - before.start < STUB_LENGTH + before.size);
    is_named(before, &THREAD_STARTERS)
}

/// musl and static programs have no name for `clone`, so its shape must tell. After the system call, parent and child
/// branch apart. The parent returns. The child calls the thread's function with no way back, and goes on to exit.
fn is_child_of_clone(code: &Code<'_>, pc: Pc) -> bool {
    let link = code.target.arch.link;
    let mut after_child = instructions_from(code, pc.address).take(INSTRUCTIONS_TO_EXIT).map(|(_, insn)| insn.flow);
    let exits = match after_child.find(|flow| !matches!(flow, Flow::Next | Flow::Literal(_))) {
        // x86's shape is the vaguest, so there the call must also be of a function pointer.
        Some(Flow::Syscall) => link.is_some() || matches!(code.call_before(pc.address), Some((_, None))),
        // uClibc-ng calls `_exit`. Only a link register can show that such code is no ordinary function's.
        Some(Flow::Call(_) | Flow::Jump(_)) => link.is_some(),
        _ => false,
    };
    let forks_at = |start: u64| {
        let to_child = || instructions_from(code, start).take_while(|&(at, _)| at < pc.address);
        // The parent returns with the link register as it came. Without one, the child's fresh frame pointer tells.
        let has_no_caller = || match link {
            Some(link) => {
                let mut to_return = to_child().take_while(|(_, insn)| insn.written() >> link & 1 == 0);
                to_return.any(|(_, insn)| insn.flow == Flow::Return(link))
            }
            None => to_child()
                .any(|(_, insn)| code.target.arch.frame_pointers.iter().any(|it| insn.written() >> it & 1 == 1)),
        };
        code.decode(start).is_some_and(|insn| insn.flow == Flow::Syscall)
            && to_child().last().is_some_and(|(at, insn)| at.wrapping_add(insn.span()) == pc.address)
            && to_child().any(|(_, insn)| matches!(insn.flow, Flow::Branch(_)) || insn.skip != 0)
            && !to_child().any(|(_, insn)| saves_link(code, &insn) || copies_link(code, &insn))
            && has_no_caller()
    };
    let distances = (0..=SYSCALL_TO_CHILD).step_by(code.instruction_set(pc.address).alignment.into());
    exits && distances.filter_map(|distance| pc.address.checked_sub(distance)).any(forks_at)
}

/// Whether `pc` is in `main` or a start routine.
pub(super) fn completes(binary: &Binary, code: &Code<'_>, pc: Pc, symbol: Option<Symbol<'_>>) -> bool {
    match symbol {
        Some(_) => is_named(symbol, &START_ROUTINES),
        None => pc.after_call && is_stripped_start_routine(binary, code, pc).unwrap_or(false),
    }
}

/// glibc's two start routines are local. They alone call `_setjmp`, then a function pointer, and never return.
fn is_stripped_start_routine(binary: &Binary, code: &Code<'_>, pc: Pc) -> Option<bool> {
    let (_, None) = code.call_before(pc.address)? else { return None };
    let set_jump = binary.image.export(b"_setjmp")?;
    let arch = binary.target.arch;
    let start = binary.function_start(pc)? | pc.address & arch.mode_mask;
    let function =
        binary.function(arch.lookup_address(pc)).unwrap_or(Function::new(start, pc.address.checked_sub(start)?));
    let mut sets_jump = false;
    let summary = code::summarize(code, function, |transfer| {
        sets_jump |= matches!(transfer, Transfer::Call(target) if arch.code_address(target) == set_jump);
    });
    Some(sets_jump && !summary.returns)
}

#[cfg(test)]
mod tests {
    use super::is_child_of_clone;
    use crate::arch::listing::Program;
    use crate::walk::Pc;

    fn is_thread_root(triple: &str, source: &str) -> bool {
        let program = Program::assemble(triple, "-fno-pic", source);
        is_child_of_clone(&program.code(), Pc::returning_to(program.label("here")))
    }

    #[test]
    fn the_child_of_a_stripped_clone_is_known_by_its_shape() {
        let arm = |child: &str| {
            let parent = "push {r4,r7}; svc 0; cmp r0,#0; beq 1f; pop {r4,r7}; bx lr; 1:";
            is_thread_root("arm-linux-gnueabi", &format!("{parent} {child}; 2: bx r5"))
        };
        assert!(arm("mov r0,r6; bl 2f; here: mov r7,#1; svc 0"), "as in musl");
        assert!(arm("ldr r0,[sp,#4]; mov lr,pc; ldr pc,[sp]; here: b 2f"), "as in uClibc-ng");
        assert!(!arm("push {r4,lr}; bl 2f; here: mov r7,#1; svc 0"), "it has saved a return address");

        let mips = |parent: &str| {
            let child = "1: lw $25,0($sp); jalr $25; nop; here: move $4,$2; li $2,4001; syscall";
            is_thread_root("mips-linux-gnu", &format!(".set noreorder; syscall; beqz $2,1f; nop; {parent}; {child}"))
        };
        assert!(mips("jr $31; addiu $sp,16"));
        assert!(!mips("lw $31,12($sp); jr $31; addiu $sp,16"), "its return address is on the stack");

        let powerpc = |child: &str| {
            is_thread_root("powerpc-linux-gnu", &format!("sc; cmpwi 3,0; beq 1f; blr; 1: {child}; 2: blr"))
        };
        assert!(powerpc("mtctr 30; bctrl; here: li 0,1; sc"));
        assert!(!powerpc("mflr 0; stw 0,4(1); bl 2f; here: b 2f"), "musl's raise follows a leaf with a system call");

        let x86 = |call: &str| {
            let source =
                format!("syscall; test %eax,%eax; jnz 1f; xor %ebp,%ebp; {call}; here: mov $60,%al; syscall; 1: ret");
            is_thread_root("x86_64-linux-gnu", &source)
        };
        assert!(x86("call *%r9"));
        assert!(!x86("call 1f"), "glibc's pthread_kill calls getpid between two system calls");
    }
}
