//! What single instructions decode to. `make agreement` also holds lengths and targets against objdump's.

use super::*;
use crate::descriptor::{Flow, Insn};

/// Assembles the instructions one after the other, and compares each with what is expected of it.
#[track_caller]
fn assert_decodes(assembler: impl Fn(&str) -> Assembled, cases: &[(&str, Insn)]) {
    let program = assembler(&cases.iter().map(|case| case.0).collect::<Vec<_>>().join(";"));
    let mut address = 0;
    for (source, expected) in cases {
        let found = program.code().decode(address).expect(source);
        assert_eq!(
            (found.length, found.flow, found.effects()),
            (expected.length, expected.flow, expected.effects()),
            "{source}"
        );
        address += found.span();
    }
}

#[test]
fn riscv_instructions_have_their_effects() {
    let (long, short) = (Insn::new(4), Insn::new(2));
    let (ra, sp, t0, s0, s1, a0) = (1, 2, 5, 8, 9, 10);
    let cases = [
        ("1: addi sp,sp,-2032", long.add(sp, sp, -2032)),
        ("c.addi16sp sp,-496", short.add(sp, sp, -496)),
        ("c.addi4spn s0,sp,1012", short.add(s0, sp, 1012)),
        ("c.sdsp ra,488(sp)", short.store(ra, sp, 488)),
        ("c.ldsp s0,344(sp)", short.load(s0, sp, 344)),
        ("sd s0,-1000(a0)", long.store(s0, a0, -1000)),
        ("lw s0,1000(sp)", long.clobber(s0)),
        ("c.lui t0,0xffff8", short.constant(t0, -0x8000)),
        ("sub sp,sp,t0", long.combine(sp, sp, t0, true)),
        ("fmv.x.d s0,fa0", long.clobber(s0)),
        ("fmv.d.x fs0,a0", long),
        ("c.beqz a0,1b", short.flow(Flow::Branch(0))),
        ("jal t0,1b", long.flow(Flow::Millicode { target: 0, link: t0 })),
        ("c.jr ra", short.flow(Flow::Return(ra))),
        ("cm.push {ra,s0-s1},-48", short.store_multiple(1 << ra | 1 << s0 | 1 << s1, sp, -24).add(sp, sp, -48)),
        ("cm.popret {ra},32", short.load_multiple(1 << ra, sp, 24).add(sp, sp, 32).flow(Flow::Return(ra))),
    ];
    assert_decodes(|source| assemble("riscv64 -mattr=+d,+zca,+zcmp", "riscv64", source), &cases);
}

#[test]
fn arm64_instructions_have_their_effects() {
    let (insn, fp, lr, sp) = (Insn::new(4), 29, 30, 31);
    let cases = [
        ("1: stp x29,x30,[sp,#-48]!", insn.store(fp, sp, -48).store(lr, sp, -40).add(sp, sp, -48)),
        ("ldp x29,x30,[sp],#48", insn.load(fp, sp, 0).load(lr, sp, 8).add(sp, sp, 48)),
        ("stp q8,q9,[sp,#-64]!", insn.add(sp, sp, -64)),
        ("ldp x0,x1,[x0]", insn.load(1, 0, 8).load(0, 0, 0)),
        ("str x30,[sp,#4088]", insn.store(lr, sp, 4088)),
        ("ldr w29,[x1,x2]", insn.clobber(fp)),
        ("prfm pldl1keep,[sp,#8]", insn),
        ("stlxr w29,x1,[x2]", insn.clobber(fp)),
        ("sub sp,sp,#2,lsl #12", insn.add(sp, sp, -0x2000)),
        ("cmp sp,#16", insn),
        ("and sp,x9,#-64", insn.clobber(sp)),
        ("sub sp,sp,x12", insn.combine(sp, sp, 12, true)),
        ("movk x12,#3,lsl #16", insn.insert_half(12, 3, 16)),
        ("mov x9,x30", insn.add(9, lr, 0)),
        ("fmov x29,d0", insn.clobber(fp)),
        ("umov w29,v0.b[1]", insn.clobber(fp)),
        ("addvl sp,sp,#-2", insn.clobber(sp)),
        ("mrs x29,tpidr_el0", insn.clobber(fp)),
        ("pacia x30,sp", insn),
        ("tbz x0,#40,1b", insn.flow(Flow::Branch(0))),
        ("br x17", insn.flow(Flow::TailCall)),
        ("blraa x1,x2", insn.flow(Flow::Call(None))),
        ("retaa", insn.flow(Flow::Return(lr))),
    ];
    assert_decodes(|source| assemble("aarch64 -mattr=+sve,+pauth", "arm64", source), &cases);
}

#[test]
fn x86_instructions_have_their_effects() {
    let (of, ax, bx, cx, dx, bp, sp, ip, r12) = (Insn::new, 0, 1, 2, 3, 6, 7, 8, 20);
    let cases = [
        ("1: push %r12", of(2).store(r12, sp, -8).add(sp, sp, -8)),
        ("sub $4096,%rsp", of(7).add(sp, sp, -4096)),
        ("lea -40(%rbp),%rsp", of(4).add(sp, bp, -40)),
        ("mov %fs:8(%rbx),%rbp", of(5).clobber_all(1 << bp)),
        ("mov %al,%ch", of(2).clobber_all(1 << cx)),
        ("mov %al,%bpl", of(3).clobber_all(1 << bp)),
        ("cmp $1,%rbp", of(4).clobber_all(0)),
        ("movabs $1<<40,%rbx", of(10).clobber_all(1 << bx)),
        ("mulx %rcx,%rbp,%rbx", of(5).clobber_all(1 << bp | 1 << bx)),
        ("vpaddq 64(%rsp),%zmm1,%zmm5", of(8).clobber_all(0)),
        ("cpuid", of(2).clobber_all(1 << ax | 1 << bx | 1 << cx | 1 << dx)),
        ("leave", of(1).add(sp, bp, 0).load(bp, sp, 0).add(sp, sp, 8)),
        ("jne 1b", of(2).flow(Flow::Branch(0))),
        ("jmp *8(%rip)", of(6).flow(Flow::TailCall)),
        ("ret", of(1).load(ip, sp, 0).add(sp, sp, 8).flow(Flow::Return(ip))),
    ];
    assert_decodes(x86_64, &cases);
    let cases = [
        ("push %ebp", of(1).store(bp, sp, -4).add(sp, sp, -4)),
        ("mov %esp,%ebp", of(2).add(bp, sp, 0)),
        ("inc %ebx", of(1).clobber_all(1 << bx)),
        ("mov 0x1000,%eax", of(5).clobber_all(1 << ax)),
        ("call 1f; 1:", of(5).add(sp, sp, -4)),
        ("vpxor %ymm1,%ymm2,%ymm5", of(4).clobber_all(0)),
        ("jmp *0x200(%ebx)", of(6).flow(Flow::TailCall)),
        ("int $0x80", of(2).clobber(ax).flow(Flow::Syscall)),
    ];
    assert_decodes(i386, &cases);
}

#[test]
fn a_plt_stub_gives_its_got_slot() {
    let slot = |stub: Assembled| stub.target.got_slot(stub.code().region, 0);
    assert_eq!(slot(riscv64("auipc t3,2; ld t3,-16(t3); jalr t1,t3")), Some(0x1ff0));
    assert_eq!(slot(arm64("bti c; adrp x16,0x3000; ldr x17,[x16,#24]; br x17")), Some(0x3018));
    assert_eq!(slot(x86_64("endbr64; mov $3,%r11d; jmp *0x100(%rip)")), Some(0x110));
    assert_eq!(slot(i386("jmp *0x804c010")), Some(0x804c010));
    let stub = i386("jmp *0x200(%ebx)");
    assert_eq!((stub.target.arch.linking.offset_in_got)(&stub.code(), 0), Some(0x200));
}

#[test]
fn a_sieve_lets_through_every_instruction_of_its_kind() {
    const WORDS: usize = 1 << 19;
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u32(..)).take(WORDS).flat_map(u32::to_le_bytes).collect();
    for target in Target::all().map(|target| target.with_attributes(b"_zcmp")) {
        let code = Code { target, region: Region::new(0, &bytes) };
        for (mode, set) in target.arch.instruction_sets.iter().enumerate().filter(|(_, set)| set.alignment > 1) {
            let mut openings = 0;
            for address in (mode as u64..bytes.len() as u64).step_by(set.alignment.into()) {
                let Some(insn) = code.decode(address) else { continue };
                let opens_frame = crate::code::backward::opens_frame(target.arch.sp, &insn);
                let loads_literal = matches!(insn.flow, Flow::Literal(_));
                assert!(!opens_frame || (set.sieve.may_open_frame)(&code, address), "{target:?} {insn:x?}");
                assert!(!loads_literal || (set.sieve.may_load_literal)(&code, address), "{target:?} {insn:x?}");
                openings += usize::from(opens_frame);
            }
            assert!(openings > 0 || mode == 1, "{target:?}");
        }
    }
}
