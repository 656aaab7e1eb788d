//! The three decoders against objdump's listing of compiled code, and on the idioms that they recognise.

use super::plt;
use super::regs::{A3, RA, S0, S2, S8, SP, T8};
use crate::arch::listing::{Line, Program, number};
use crate::descriptor::{Delay, Flow, Insn, JumpTable};

const BIG: &str = "mips-linux-gnu";
const LITTLE: &str = "mipsel-linux-gnu";
const SOURCES: &str = "qemu/single-step/programs/shapes.c qemu/single-step/programs/hosted.c";

fn register(operand: &str) -> Option<u8> {
    operand.strip_prefix('$')?.parse().ok()
}

/// The registers in operands such as `$16-$18` and `$31`.
fn register_list(operands: &[&str]) -> u32 {
    let range = |operand: &&str| {
        let (first, last) = operand.split_once('-').unwrap_or((operand, operand));
        Some(register(first)?..=register(last)?)
    };
    operands.iter().filter_map(range).flatten().fold(0, |mask, register| mask | 1 << register)
}

/// The base and offset of `16($29)`.
fn memory(operand: &str) -> Option<(u8, i32)> {
    let (offset, base) = operand.strip_suffix(')')?.split_once('(')?;
    Some((register(base)?, number(offset)?))
}

/// The effects of the instructions that build frames, read from their text.
fn expected_effects(mnemonic: &str, operands: &[&str], word_size: usize) -> Option<Insn> {
    let (plain, first) = (Insn::new(0), register(operands[0]));
    let add = |to, from, amount| if from == 0 { plain.constant(to, amount) } else { plain.add(to, from, amount) };
    let last = *operands.last()?;
    Some(match (mnemonic, word_size) {
        ("addiu" | "daddiu", _) => add(first?, register(operands[operands.len() - 2])?, number(last)?),
        ("move", _) => add(first.filter(|&to| to != 0)?, register(last)?, 0),
        ("li", _) => plain.constant(first?, number(last)?),
        ("lui", _) => plain.constant(first?, number(last)? << 16),
        ("subu", _) => plain.combine(first?, register(operands[operands.len() - 2])?, register(last)?, true),
        ("lw", 4) | ("ld", 8) => memory(last).and_then(|(base, offset)| Some(plain.load(first?, base, offset)))?,
        ("sw", 4) | ("sd", 8) => memory(last).and_then(|(base, offset)| Some(plain.store(first?, base, offset)))?,
        ("lwm", _) => memory(last).map(|(base, at)| plain.load_multiple(register_list(operands), base, at as i16))?,
        ("swm", _) => memory(last).map(|(base, at)| plain.store_multiple(register_list(operands), base, at as i16))?,
        ("jraddiusp", _) => plain.add(SP, SP, number(last)?),
        ("save" | "restore", _) => {
            let size = operands.iter().find_map(|operand| number(operand))?;
            // Argument registers are stored elsewhere, and objdump writes $16 to $23 and $30 as one range.
            let saved = register_list(operands) & (0xff << S0 | 1 << S8 | 1 << RA);
            let lowest = (size - 4 * saved.count_ones() as i32) as i16;
            match mnemonic {
                "save" => plain.add(SP, SP, -size).store_multiple(saved, SP, lowest),
                _ => plain.load_multiple(saved, SP, lowest).add(SP, SP, size),
            }
        }
        _ => return None,
    })
}

/// The general register that an instruction writes, which is mostly its first operand.
fn destination(mnemonic: &str, operands: &[&str]) -> Option<u8> {
    const ONLY_READING: &str = "sb sh sw sd swl swr sdl sdr swp swm save restore mult multu div divu dmult dmultu \
        ddiv ddivu madd maddu msub msubu mthi mtlo mtc1 mthc1 dmtc1 ctc1 teq tne";
    match mnemonic {
        _ if mnemonic.starts_with(['b', 'j']) || ONLY_READING.split(' ').any(|it| it == mnemonic) => None,
        "slt" | "sltu" | "slti" | "sltiu" | "cmp" | "cmpi" if operands.len() == 2 => Some(T8),
        _ => register(operands[0]).filter(|&register| register != 0),
    }
}

fn flow_agrees(line: &Line<'_>, insn: &Insn) -> bool {
    let mnemonic = line.mnemonic;
    let is_target = |target: u64| {
        let keeps_mode = target & 1 == line.address & 1;
        line.target().is_some_and(|it| it | 1 == target | 1) && keeps_mode == (mnemonic != "jalx")
    };
    let is_call = mnemonic.starts_with("jal") || mnemonic.starts_with('b') && mnemonic.contains("al");
    match insn.flow {
        Flow::Call(Some(target)) => is_call && is_target(target),
        Flow::Call(None) => mnemonic.starts_with("jalr"),
        Flow::Jump(target) => matches!(mnemonic, "b" | "bc" | "j") && is_target(target),
        Flow::Branch(target) => mnemonic.starts_with('b') && !is_call && is_target(target),
        Flow::Return(RA) => mnemonic == "jraddiusp" || mnemonic.starts_with("jr") && line.operands == "$31",
        Flow::Return(_) | Flow::TailCall | Flow::Indirect | Flow::Table(_) => mnemonic.starts_with("jr"),
        Flow::Literal(address) => mnemonic == "lw" && line.target() == Some(address),
        Flow::Syscall => mnemonic == "syscall",
        Flow::Trap => matches!(mnemonic, "break" | "sdbbp"),
        // A call that only fetches the pc.
        _ if is_call => insn.written() == 1 << RA,
        _ => !mnemonic.starts_with(['b', 'j']),
    }
}

fn has_delay_slot(line: &Line<'_>, is_mips16: bool) -> bool {
    let is_compact = line.mnemonic.ends_with('c') || matches!(line.mnemonic, "jraddiusp" | "break");
    !is_compact && (line.mnemonic.starts_with('j') || line.mnemonic.starts_with('b') && !is_mips16)
}

/// Returns how many standard and compressed instructions there were.
fn assert_agrees_with_objdump(program: &Program) -> [usize; 2] {
    let target = program.code().target;
    program.check(|line, insn| {
        let operands: Vec<_> = line.operands.split(',').collect();
        let expected = expected_effects(line.mnemonic, &operands, target.word_size());
        let is_mips16 = line.address & 1 == 1 && target.variant == 0;
        let destination = destination(line.mnemonic, &operands);
        if !flow_agrees(line, insn) {
            Some("flow")
        } else if insn.flow != Flow::Next && has_delay_slot(line, is_mips16) == (insn.delay == Delay::None) {
            Some("delay slot")
        } else if let Some(expected) = expected {
            (expected.effects() != insn.effects()).then_some("effects")
        } else if destination.is_some_and(|register| insn.written() >> register & 1 == 0) {
            Some("destination")
        } else {
            (insn.written() >> SP & 1 == 1 && destination != Some(SP)).then_some("sp")
        }
    })
}

#[test]
fn mips16_and_the_mips32_of_glibc_read_as_objdump_reads_them() {
    let [standard, compressed] = assert_agrees_with_objdump(&Program::compile(BIG, &format!("-Os -mips16 {SOURCES}")));
    assert!(standard > 50_000 && compressed > 500, "{standard} and {compressed} instructions");
}

#[test]
fn micromips_and_mips64_read_as_objdump_reads_them() {
    let without_libc = format!("-O2 -nostdlib -Wl,-e,main,--unresolved-symbols=ignore-all {SOURCES}");
    let micromips = Program::compile(LITTLE, &format!("-mmicromips {without_libc}"));
    assert!(assert_agrees_with_objdump(&micromips)[1] > 500);
    assert!(assert_agrees_with_objdump(&Program::compile("mips64el-linux-gnuabi64", &without_libc))[0] > 500);
}

fn assemble(triple: &str, instruction_set: &str, source: &str) -> Program {
    let start = format!(".set noreorder; .set noat; .set {instruction_set}; .type f, @function; f:");
    Program::assemble(triple, "-mno-abicalls -fno-pic", &format!("{start} {source}"))
}

#[test]
fn every_form_of_the_compressed_frame_instructions_reads_as_objdump_reads_it() {
    let mips16 = "save 128; save 8,$31; restore 120,$31,$17; save $4-$7,2040,$31,$16-$23,$30; save 64,$31,$16-$18,$6-$7;
        restore 136,$16-$21; addiu $sp,-1024; addiu $sp,32760; sw $31,1020($sp); sw $31,-4($sp); lw $2,4000($sp);
        addiu $17,$sp,16; addiu $2,$3,-16384; li $2,65535; move $sp,$17; move $30,$2; move $7,$31; jalrc $2; jal f; nop";
    let micromips = "addiu $sp,-1032; addiu $sp,1028; addiu $sp,-12; addiu $sp,-4; addiu $2,$sp,252; addiu $2,$3,-1;
        swm $16-$23,$30,$31,-2048($2); lwm $16-$19,$31,60($sp); lwm $31,8($sp); sw $0,4($16); li $2,-1; move $30,$sp;
        jraddiusp 124; jals f; nop16; jalrs $25; nop16; beqzc $2,f; bgezals $2,f; nop16; movep $4,$21,$2,$3";
    for triple in [BIG, LITTLE] {
        assert!(assert_agrees_with_objdump(&assemble(triple, "mips16", mips16))[1] >= 20);
        assert!(assert_agrees_with_objdump(&assemble(triple, "micromips", micromips))[1] >= 20);
    }
}

#[test]
fn a_compressed_call_returns_behind_a_slot_of_its_own_length() {
    let span = |set, call: &str| assemble(BIG, set, call).decode("f").span();
    assert_eq!([span("mips16", "jal f; nop"), span("mips16", "jalr $2; nop"), span("mips16", "jalrc $2")], [6, 4, 2]);
    let micromips = ["jal f; nop32", "jals f; nop16", "jalr16 $2; nop32", "jalrs16 $2; nop16"];
    assert_eq!(micromips.map(|call| span("micromips", call)), [8, 6, 6, 4]);
}

#[test]
fn a_mips16_switch_has_as_many_cases_as_its_range_check_allows() {
    let source = "sltiu $2,3; bteqz f; move $17,$4; sll $3,$2,1; la $2,table; addu $3,$2,$3; lh $3,0($3); addu $2,$3;
                  jump: jrc $2; .align 2; table: .half 7, 7, -19";
    let program = assemble(LITTLE, "mips16", source);
    let at = program.label("table") & !1;
    let table = JumpTable { at, base: at, entries: 3, entry_size: 2, signed: true, shift: 0 };
    assert_eq!(program.decode("jump").flow, Flow::Table(table));
}

#[test]
fn a_jump_through_a_register_is_a_return_only_where_the_return_address_was_put_there() {
    let flow = |set, source: &str| assemble(BIG, set, source).decode("jump").flow;
    assert_eq!(flow("nomips16", "move $18,$31; jalr $2; move $25,$2; jump: jr $18; nop"), Flow::Return(S2));
    assert_eq!(flow("nomips16", "move $18,$31; jr $18; nop; jump: jr $18; nop"), Flow::Indirect);
    assert_eq!(flow("nomips16", "jump: jr $2; move $25,$2"), Flow::TailCall);
    assert_eq!(flow("mips16", "lw $7,28($sp); jump: jr $7; addiu $sp,32"), Flow::Return(A3));
    assert_eq!(flow("mips16", "lw $7,28($sp); jump: jrc $7"), Flow::Indirect);
}

#[test]
fn plt_stubs_give_their_slots_in_each_instruction_set() {
    let slot = |set, source: &str| {
        let program = assemble(BIG, set, source);
        let start = program.label("f") & !1;
        (plt::got_slot(&program.code(), start), start)
    };
    assert_eq!(slot("nomips16", "lui $15,0x42; lw $25,-8($15); jr $25; nop").0, Some(0x41_fff8));
    let mips16 = "lw $2,12($pc); lw $3,0($2); move $24,$2; jr $3; move $25,$3; nop; .word 0x41fff8";
    assert_eq!(slot("mips16", mips16).0, Some(0x41_fff8));
    let (found, start) = slot("micromips", "addiu $2,$pc,0x1000; lw $25,0($2); jr $25; move $24,$2");
    assert_eq!(found, Some(start + 0x1000));
}

#[test]
fn padding_before_a_micromips_function_is_no_instruction() {
    let program = assemble(BIG, "micromips", "nop16; .half 0; start: addiu $sp,-24; nop16");
    assert!(program.code().decode(program.label("f") + 2).is_none());
}

#[test]
fn compressed_code_of_a_64_bit_program_is_not_read() {
    let program = assemble("mips64el-linux-gnuabi64", "mips16", "nop; nop");
    assert!(program.code().decode(program.label("f")).is_none());
}
