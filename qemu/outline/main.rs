//! Makes rustc's assembly smaller, by keeping one copy of each repeated run of instructions.
//!
//! It stands in for LLVM's machine outliner, which has no support for mips and powerpc, and on x86-64 leaves alone all
//! that addresses the stack. Usage: `outline mips|powerpc|x86_64 <IN >OUT`

mod delay;
mod frames;
mod insn;
mod mips;
mod multiples;
mod powerpc;
mod program;
mod repeats;
mod skips;
mod small_data;
mod traps;
mod unused;
mod x86_64;

use std::io::{self, Write};

use insn::Isa;
use program::Program;

/// A later round finds the runs that end in a call of an earlier round's routine.
const ROUNDS: usize = 3;

fn shrink(assembly: &str, isa: &'static Isa) -> Result<String, String> {
    let mut program = Program::parse(assembly, isa)?;
    if isa.has_delay_slots {
        program.functions.iter_mut().try_for_each(delay::empty_slots)?;
    }
    program.fold_twins();
    if isa.has_delay_slots {
        frames::share(&mut program.functions);
        (0..ROUNDS).for_each(|_| program.narrow_calls());
    } else if std::ptr::eq(isa, &powerpc::ISA) {
        small_data::use_base_register(&mut program);
        let mentions = program.mentions();
        for function in &mut program.functions {
            multiples::combine(function);
            traps::fold(function, &mentions);
            skips::join(function, &mentions);
        }
    } else {
        program.functions.iter_mut().for_each(x86_64::join_constant_loads);
    }
    let first_routine = program.functions.len();
    for _ in 0..ROUNDS {
        repeats::outline(&mut program);
    }
    repeats::fall_through(&mut program, first_routine);
    if isa.has_delay_slots {
        delay::fill_slots(&mut program);
    }
    Ok(program.to_string())
}

fn main() -> io::Result<()> {
    let isa = match std::env::args().nth(1).as_deref() {
        Some("mips") => &mips::ISA,
        Some("powerpc") => &powerpc::ISA,
        Some("x86_64") => &x86_64::ISA,
        _ => return Err(io::Error::other("usage: outline mips|powerpc|x86_64 <IN >OUT")),
    };
    let assembly = shrink(&io::read_to_string(io::stdin())?, isa).map_err(io::Error::other)?;
    io::stdout().write_all(assembly.as_bytes())
}

#[cfg(test)]
mod tests;
