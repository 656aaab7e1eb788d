//! The decoders against objdump's listing of compiled code, and on the idioms that they recognise.

use super::mode;
use super::regs::{LR, PC, SP};
use crate::arch::listing::{Line, Program, number};
use crate::descriptor::{Effect, Flow, Insn, JumpTable};

const HARD_FLOAT: &str = "arm-linux-gnueabihf";
const SOFT_FLOAT: &str = "arm-linux-gnueabi";
const SOURCES: &str = "qemu/single-step/programs/shapes.c qemu/single-step/programs/hosted.c";
const CONDITIONS: [&str; 14] = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

/// Whether a mnemonic is one of `names`, with any condition and width.
fn is_any(mnemonic: &str, names: &str) -> bool {
    let mut suffixes = names.split(' ').filter_map(|name| mnemonic.split('.').next()?.strip_prefix(name));
    suffixes.any(|suffix| suffix.is_empty() || CONDITIONS.contains(&suffix))
}

fn register(operand: &str) -> Option<u8> {
    operand.trim_matches(['[', ']', '{', '}', '!']).strip_prefix('r')?.parse().ok()
}

fn register_list(operands: &[&str]) -> u32 {
    operands.iter().filter_map(|operand| register(operand)).fold(0, |mask, register| mask | 1 << register)
}

/// Where an instruction loads or stores each register, and how far it moves each base.
#[derive(Debug, Default, PartialEq)]
struct Transfers {
    loads: Vec<(u8, u8, i32)>,
    stores: Vec<(u8, u8, i32)>,
    sums: Vec<(u8, u8, i32)>,
}

fn consecutive(registers: u32, base: u8, offset: i32) -> impl Iterator<Item = (u8, u8, i32)> {
    (0..16).filter(move |it| registers >> it & 1 == 1).zip((offset..).step_by(4)).map(move |(it, at)| (it, base, at))
}

impl Transfers {
    /// The same push or pop of one register can be encoded as a block transfer or as a single one.
    fn of(insn: &Insn) -> Self {
        let mut all = Self::default();
        for effect in insn.effects() {
            match *effect {
                Effect::Load { to, base, offset } => all.loads.push((to, base, offset)),
                Effect::Store { from, base, offset } => all.stores.push((from, base, offset)),
                Effect::LoadMultiple { registers, base, offset } => all.loads.extend(consecutive(registers, base, offset.into())),
                Effect::StoreMultiple { registers, base, offset } => all.stores.extend(consecutive(registers, base, offset.into())),
                Effect::Add { to, from, amount } => all.sums.push((to, from, amount)),
                _ => {}
            }
        }
        all.loads.sort_by_key(|&(_, _, offset)| offset);
        all
    }
}

/// `ldr`, `str`, `ldrd` or `strd` with a constant offset.
fn expected_transfer(mnemonic: &str, operands: &[&str]) -> Option<Insn> {
    let (registers, address) = operands.split_at(operands.iter().position(|it| it.starts_with('['))?);
    let base = register(address[0]).filter(|&base| base != PC)?;
    let offset = address.get(1).map_or(Some(0), |it| number(it.trim_end_matches([']', '!'])))?;
    let is_post_indexed = address.len() == 2 && address[0].ends_with(']');
    let mut registers: Vec<_> = registers.iter().filter_map(|it| register(it)).collect();
    if mnemonic.ends_with('d') && registers.len() == 1 {
        registers.push(registers[0] + 1);
    }
    let offsets = (if is_post_indexed { 0 } else { offset }..).step_by(4);
    let insn = registers.into_iter().zip(offsets).fold(Insn::new(0), |insn, (register, at)| match &mnemonic[..3] {
        "ldr" => insn.load(register, base, at),
        _ => insn.store(register, base, at),
    });
    Some(if is_post_indexed || address.last()?.ends_with('!') { insn.add(base, base, offset) } else { insn })
}

/// The effects of the unconditional instructions that build frames, read from their text.
fn expected_effects(mnemonic: &str, operands: &[&str]) -> Option<Insn> {
    let (plain, first) = (Insn::new(0), register(operands[0]));
    let source = |back: usize| register(operands[operands.len().checked_sub(back)?]).filter(|&it| it != PC);
    let (list, amount) = (register_list(operands), number(operands.last()?));
    let size = 4 * list.count_ones() as i16;
    let to = first.filter(|&it| it != PC);
    Some(match mnemonic.trim_end_matches(".w").trim_end_matches(".n") {
        "push" => plain.store_multiple(list, SP, -size).add(SP, SP, (-size).into()),
        "pop" => plain.load_multiple(list, SP, 0).add(SP, SP, size.into()),
        "stmdb" if operands[0] == "r13!" => return expected_effects("push", &operands[1..]),
        "ldmia" if operands[0] == "r13!" => return expected_effects("pop", &operands[1..]),
        "add" | "adds" | "addw" => plain.add(to?, source(2)?, amount?),
        "sub" | "subs" | "subw" => plain.add(to?, source(2)?, amount?.wrapping_neg()),
        "mov" | "movs" if operands.len() == 2 && operands[0] != operands[1] => plain.add(to?, source(1)?, 0),
        name @ ("ldr" | "str" | "ldrd" | "strd") => expected_transfer(name, operands)?,
        _ => return None,
    })
}

/// The registers that an instruction surely writes: mostly its first operand.
fn destinations(mnemonic: &str, operands: &[&str]) -> u32 {
    let only_reads = is_any(mnemonic, "cmp cmn tst teq bx blx cbz cbnz push") || mnemonic.starts_with("st");
    let base = operands.iter().position(|it| it.starts_with('[')).unwrap_or(0);
    let written_back = if operands.iter().any(|it| it.ends_with('!')) { register_list(&operands[base..=base]) } else { 0 };
    let written = match mnemonic {
        _ if is_any(mnemonic, "vpush vpop push") => 1 << SP,
        _ if is_any(mnemonic, "pop") => register_list(operands) | 1 << SP,
        _ if mnemonic.starts_with("ldm") => register_list(&operands[1..]),
        _ if is_any(mnemonic, "umull smull umlal smlal umaal") => register_list(&operands[..2]),
        "mov" if operands[0] == operands[1] => 0,
        _ if only_reads || ["vld", "vst", "fld", "fst"].iter().any(|it| mnemonic.starts_with(it)) || operands[0].starts_with('[') => 0,
        _ => register_list(&operands[..1]),
    };
    (written | written_back) & !(1 << PC)
}

fn flow_agrees(line: &Line<'_>, insn: &Insn, operands: &[&str]) -> bool {
    let mnemonic = line.mnemonic;
    let is_target = |target: u64| {
        line.target() == Some(target & !1) && (target & 1 == line.address & 1) != is_any(mnemonic, "blx")
    };
    let pops_pc = (mnemonic.starts_with("pop") || mnemonic.starts_with("ldm")) && register_list(&operands[operands.len() - 1..]) == 1 << PC;
    let is_indirect = is_any(mnemonic, "bx tbb tbh") || pops_pc || operands[0] == "r15" && !mnemonic.starts_with("st");
    match insn.flow {
        Flow::Call(Some(target)) => is_any(mnemonic, "bl blx") && is_target(target),
        Flow::Call(None) => is_any(mnemonic, "blx") || is_indirect,
        Flow::Jump(_) if is_any(mnemonic, "bx") => operands == ["r15"],
        Flow::Jump(target) | Flow::Branch(target) => is_any(mnemonic, "b cbz cbnz") && is_target(target),
        Flow::Table(_) if insn.links => mnemonic == "bl" && line.operands.contains("__gnu_thumb1_case"),
        Flow::Return(_) | Flow::TailCall | Flow::Indirect | Flow::Table(_) | Flow::JumpArray { .. } => is_indirect,
        Flow::Literal(_) => is_any(mnemonic, "ldr") && operands[1].starts_with("[r15"),
        Flow::Syscall => is_any(mnemonic, "svc"),
        Flow::Trap => is_any(mnemonic, "udf bkpt"),
        _ => !is_indirect && !is_any(mnemonic, "b bl blx cbz cbnz svc udf"),
    }
}

/// Returns how many ARM and Thumb instructions there were.
fn assert_agrees_with_objdump(program: &Program) -> [usize; 2] {
    program.check(|line, insn| {
        let numbered = line.operands.replace("sp", "r13").replace("pc", "r15");
        let operands: Vec<_> = numbered.split(", ").collect();
        let destinations = u64::from(destinations(line.mnemonic, &operands));
        let is_post_indexed = numbered.contains("[r13], ");
        if !flow_agrees(line, insn, &operands) {
            Some("flow")
        } else if let Some(expected) = expected_effects(line.mnemonic, &operands).filter(|_| insn.flow != Flow::Call(None)) {
            (Transfers::of(&expected) != Transfers::of(insn)).then_some("effects")
        } else if destinations & !insn.written() != 0 {
            Some("destination")
        } else {
            ((insn.written() & !destinations) >> SP & 1 == 1 && !is_post_indexed).then_some("sp")
        }
    })
}

fn assert_instruction_sets_are_told_apart(program: &Program) {
    let code = program.code();
    let wrong = program.lines().filter(|line| mode::guess(&code, line.address & !1) != line.address & 1).count();
    let all = program.lines().count();
    assert!(wrong * 1000 < all, "the instruction set is wrong at {wrong} of {all} instructions");
}

#[test]
fn thumb_2_and_the_arm_code_among_it_read_as_objdump_reads_them() {
    let program = Program::compile(HARD_FLOAT, &format!("-O2 {SOURCES}"));
    let [arm, thumb] = assert_agrees_with_objdump(&program);
    assert!(arm > 300 && thumb > 50_000, "{arm} and {thumb} instructions");
    assert_instruction_sets_are_told_apart(&program);
}

#[test]
fn thumb_1_and_armv5_read_as_objdump_reads_them() {
    let program = Program::compile(SOFT_FLOAT, &format!("-Os -mthumb {SOURCES}"));
    let [arm, thumb] = assert_agrees_with_objdump(&program);
    assert!(arm > 50_000 && thumb > 500, "{arm} and {thumb} instructions");
    assert_instruction_sets_are_told_apart(&program);
}

fn assemble(instruction_set: &str, source: &str) -> Program {
    Program::assemble(HARD_FLOAT, "-mfpu=neon", &format!(".syntax unified; .{instruction_set}; .balign 4; f: {source}"))
}

fn flow_of_jump(instruction_set: &str, source: &str) -> Flow {
    assemble(instruction_set, source).decode("jump").flow
}

#[test]
fn big_endian_programs_have_their_instructions_in_either_order() {
    for flags in ["-mbig-endian -march=armv5te -mbe32", "-mbig-endian -march=armv7-a -mbe8"] {
        let program = Program::assemble(SOFT_FLOAT, flags, "f: push {r4,lr}; .thumb; sub sp,#16; bl f; nop");
        assert_eq!(assert_agrees_with_objdump(&program), [1, 3], "{flags}");
    }
}

#[test]
fn a_switch_has_as_many_cases_as_its_range_check_allows() {
    let table = |set, source: &str| {
        let program = assemble(set, source);
        let Flow::Table(table) = program.decode("jump").flow else { panic!("no table in {source}") };
        assert_eq!((table.at, table.entries), (program.label("table") & !1, 3), "{source}");
        let base = if table.base == 0 { None } else { Some(table.base - table.at) };
        (base, table.entry_size, table.shift)
    };
    assert_eq!(table("arm", "cmp r0,#2; jump: ldrls pc,[pc,r0,lsl #2]; b f; table: .word f,f,f"), (None, 4, 0));
    assert_eq!(table("thumb", "cmp r0,#2; bhi f; jump: tbb [pc,r0]; table: .byte 2,2,2"), (Some(1), 1, 1));
    assert_eq!(table("thumb", "cmp r9,#2; bhi.w f; jump: tbh [pc,r9,lsl #1]; table: .short 3,3,3"), (Some(1), 2, 1));
    let words = |jump| format!("cmp r0,#2; bhi f; adr r3,table; {jump}; .balign 4; table: .word 0,0,0");
    assert_eq!(table("thumb", &words("jump: ldr pc,[r3,r0,lsl #2]")), (None, 4, 0));
    assert_eq!(table("thumb", &words("ldr r2,[r3,r0,lsl #2]; add r3,r2; jump: bx r3")), (Some(0), 4, 0));

    let branches = assemble("arm", "cmp r0,#2; jump: addls pc,pc,r0,lsl #2; b f; first: b f; b f; b f");
    let first = branches.label("first");
    assert_eq!(branches.decode("jump").flow, Flow::JumpArray { first, stride: 4, entries: 3 });
}

#[test]
fn each_of_libgccs_switch_helpers_is_known_by_its_code() {
    let helpers = [("sqi", 1, true, 1), ("uqi", 1, false, 1), ("shi", 2, true, 1), ("uhi", 2, false, 1), ("si", 4, true, 0)];
    for (name, entry_size, signed, shift) in helpers {
        let source = format!(
            ".syntax unified; .thumb; .balign 4; f: cmp r7,#11; bls 1f; b f; 1: movs r0,r7;
             call: bl __gnu_thumb1_case_{name}; table: .word 0"
        );
        let program = Program::assemble(SOFT_FLOAT, "-mthumb", &source);
        let at = program.label("table") & !1;
        let table = JumpTable { at, base: at | 1, entries: 12, entry_size, signed, shift };
        assert_eq!(program.decode("call").flow, Flow::Table(table), "{name}");
        assert!(program.code().call_before(at | 1).is_some(), "{name}");
    }
}

#[test]
fn a_jump_to_a_register_that_was_just_popped_is_a_return() {
    assert_eq!(flow_of_jump("thumb", "pop {r3}; add sp,#12; jump: bx r3"), Flow::Return(3));
    assert_eq!(flow_of_jump("thumb", "pop {r1}; jump: bx r1"), Flow::Return(1));
    assert_eq!(flow_of_jump("thumb", "pop {r4}; jump: bx r3"), Flow::Indirect);
    assert_eq!(flow_of_jump("arm", "jump: mov pc,lr"), Flow::Return(LR));
}

#[test]
fn veneers_and_jumps_to_the_kernels_helpers_are_tail_calls() {
    assert_eq!(flow_of_jump("arm", "ldr ip,[pc]; jump: add pc,ip,pc"), Flow::TailCall);
    assert_eq!(flow_of_jump("arm", "ldr ip,[pc,#4]; add ip,pc,ip; jump: bx ip"), Flow::TailCall);
    assert_eq!(flow_of_jump("arm", "jump: ldr pc,[pc,#-4]"), Flow::TailCall);
    assert_eq!(flow_of_jump("arm", "mvn r0,#0xf000; jump: sub pc,r0,#31"), Flow::TailCall);
    assert_eq!(flow_of_jump("arm", "mov lr,pc; jump: sub pc,r3,#63"), Flow::Call(None));
    // glibc's memcpy jumps into its own unrolled loop.
    assert!(matches!(flow_of_jump("arm", "rsb ip,ip,#32; jump: add pc,pc,ip"), Flow::JumpArray { .. }));
}

#[test]
fn a_frame_depends_on_the_flags_only_between_a_conditional_pop_and_its_branch() {
    let depends = |set, source: &str| {
        let program = assemble(set, source);
        let (code, pc) = (program.code(), program.label("here"));
        (code.instruction_set(pc).depends_on_flags)(&code, pc)
    };
    for set in ["arm", "thumb"] {
        assert!(!depends(set, "itt eq; here: popeq {r4,lr}; beq f; nop"));
        assert!(depends(set, "itt eq; popeq {r4,lr}; here: beq f; nop"));
        assert!(!depends(set, "itt eq; popeq {r4,lr}; beq f; here: nop"));
        assert!(!depends(set, "it eq; popeq {r4,pc}; it ne; here: movne r0,#1"));
    }
    assert!(depends("thumb", "it eq; ldreq sp,[sp,#76]; itt ne; eorne r3,r5,r6; here: bne f"));
    // This literal reads as `ittt al`.
    assert!(!depends("thumb", ".word 0xbfe3; push {r4,lr}; here: movs r3,r1"));
    // This literal reads as `andeq sp, r0, r4, lsr #1`.
    assert!(!depends("arm", ".word 0xd0a4; here: push {r4,lr}"));
}
