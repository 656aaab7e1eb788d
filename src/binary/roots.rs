//! Recognises the functions in which threads begin.

use super::Binary;
use crate::Function;
use crate::code::{self, Transfer};
use crate::descriptor::Code;
use crate::elf::Symbol;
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

pub(super) fn is_named(symbol: Option<Symbol<'_>>, names: &[&str]) -> bool {
    symbol.is_some_and(|symbol| !symbol.is_plt && names.iter().any(|name| symbol.name == name.as_bytes()))
}

pub(super) fn is_planted(binary: &Binary, pc: Pc) -> bool {
    is_named(binary.image.symbol_at(binary.target.arch.code_address(pc.address)), &PLANTED)
}

/// Whether the frame at `pc` has no caller.
pub(super) fn is_first_frame(binary: &Binary, code: &Code<'_>, pc: Pc, symbol: Option<Symbol<'_>>) -> bool {
    let (image, inside) = (&binary.image, binary.target.arch.lookup_address(pc));
    let entry = binary.target.arch.code_address(image.entry());
    // A shared library's entry point is often just the start of its code.
    let at_entry = entry != 0
        && inside.wrapping_sub(entry) < STUB_LENGTH
        && symbol.is_none_or(|symbol| symbol.start == entry && symbol.name.ends_with(b"_start"))
        && code.runs_to(image.entry(), pc.address, CALLS_AT_ENTRY - u32::from(!pc.after_call))
        && !code::summarize(code, Function::new(image.entry(), STUB_LENGTH), |_| {}).returns_first;
    // In a stripped libc, the child's half of `clone` follows it under a name that is gone.
    let after_clone = || {
        let before = image.symbol_before(inside).filter(|before| inside - before.start < STUB_LENGTH + before.size);
        is_named(before, &THREAD_STARTERS) && code::read(code, pc, None).is_err()
    };
    at_entry || (pc.after_call && symbol.map_or_else(after_clone, |_| is_named(symbol, &THREAD_STARTERS)))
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
