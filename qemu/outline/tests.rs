//! A C program goes through clang and the outliner, and must print under qemu what it prints without the outliner.

use std::fs;
use std::process::Command;

use super::*;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; see tools/packages.txt"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Functions of random statements from a short list, so that runs repeat, with frames of several sizes.
fn program() -> String {
    const FUNCTIONS: usize = 120;
    const STATEMENTS: [&str; 11] = [
        "a += \"a constant\"[b % 10];",
        "if (cells[0] == 0x7654 || counter > 1u << 31 && counter < a >> 1) __builtin_trap();",
        "c += sum(a, b, c, a, b, c, a, b, c, cells[0]);",
        "a = a * 33 + (b ^ c >> 3);",
        "if (a & 4) b += mix(a, c); else c -= b / (a | 1);",
        "cells[a % N] = b; c += cells[b % N];",
        "for (int i = a & 3; i; i--) b = mix(b, i) + c;",
        "if (b % 7 == 0) return mix(a, b + c);",
        "switch (c % 6) { case 0: a++; break; case 1: b ^= a; break; case 2: c = mix(a, a); break; case 3: return b; }",
        "if (a % 5 == 0) c += CALLEE(b, c, a);",
        "b += __atomic_fetch_add(&counter, a, __ATOMIC_SEQ_CST);",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::from(
        "typedef unsigned u; int printf(const char *, ...); static u counter;
        #define FUNCTION __attribute__((noinline)) static u
        FUNCTION mix(u a, u b) { return (a ^ b) * 16777619; }
        FUNCTION sum(u a, u b, u c, u d, u e, u f, u g, u h, u i, u j) { return mix(a + b + c + d, e + f + g + h) + i * j; }
        FUNCTION f0(u a, u b, u c) { return a + b + c; }\n",
    );
    let mut calls = String::new();
    for number in 1..FUNCTIONS {
        let body = String::from_iter((0..6).map(|_| STATEMENTS[random.usize(..STATEMENTS.len())]));
        let body = body.replace("CALLEE", &format!("f{}", random.usize(..number)));
        let cells = format!(
            "enum {{ N = {} }}; volatile u cells[N]; for (int i = 0; i < N; i++) cells[i] = i;",
            number % 9 + 1
        );
        text += &format!("FUNCTION f{number}(u a, u b, u c) {{ {cells} {body} return a + b * c; }}\n");
        calls += &format!("all = all * 31 + f{number}(all, i, all >> 7);");
    }
    text + "int main(void) { u all = 0; for (u i = 0; i < 50; i++) {" + &calls + r#"printf("%x\n", all); } }"#
}

fn check(isa: &'static Isa, triple: &str, machine: &str, flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("a.c"), program()).unwrap();
    let mut clang = Command::new("clang-19");
    clang.args(["-target", triple, "-S", "-o-", "-Os", "-fno-pic", "-ffunction-sections", "-fno-verbose-asm"]);
    let plain = run(clang.args(["-fno-asynchronous-unwind-tables", "-fno-addrsig"]).args(flags).arg(path("a.c")));
    let outlined = shrink(&plain, isa).unwrap();
    let [before, after] = [&plain, &outlined].map(|assembly| {
        fs::write(path("a.s"), assembly).unwrap();
        run(Command::new(format!("{triple}-gcc")).args(["-static", "-o"]).args([path("a"), path("a.s")]));
        let is_insn = |line: &&str| line.strip_prefix('\t').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let mut qemu = Command::new("timeout");
        qemu.args(["-s", "KILL", "60", &format!("qemu-{machine}-static")]).arg(path("a"));
        (run(&mut qemu), assembly.lines().filter(is_insn).map(|line| line.split(';').count()).sum::<usize>())
    });
    assert_eq!(before.0.lines().count(), 50);
    assert_eq!(before.0, after.0);
    assert!(after.1 * 10 < before.1 * 9, "{} instructions became {}", before.1, after.1);
}

#[test]
fn mips_code_shrinks_and_does_the_same() {
    check(&mips::ISA, "mips-linux-gnu", "mips", &[]);
}

#[test]
fn powerpc_code_shrinks_and_does_the_same() {
    check(&powerpc::ISA, "powerpc-linux-gnu", "ppc", &[]);
}

#[test]
fn x86_64_code_shrinks_and_does_the_same() {
    check(&x86_64::ISA, "x86_64-linux-gnu", "x86_64", &["-Oz", "-mno-red-zone"]);
}

/// What becomes of one function, whose lines end in `;`.
fn shrunk(isa: &'static Isa, lines: &str) -> Result<String, String> {
    let lines =
        String::from_iter(lines.split("; ").map(|it| format!("{}{it}\n", if it.ends_with(':') { "" } else { "\t" })));
    let assembly = shrink(&format!("\t.type\tf,@function\nf:\n{lines}.Lfunc_end0:\n"), isa)?;
    let body = assembly.lines().skip_while(|line| *line != "f:").skip(1).take_while(|line| *line != ".Lfunc_end0:");
    Ok(Vec::from_iter(body.map(str::trim)).join("; "))
}

#[test]
fn x86_64_code_that_uses_the_red_zone_is_refused() {
    assert!(shrunk(&x86_64::ISA, "movq\t%rax, -8(%rsp); retq").is_err());
}

#[test]
fn a_powerpc_check_becomes_a_trap_only_if_its_condition_is_spent() {
    let checked = |then| shrunk(&powerpc::ISA, &format!("cmplw 3, 4; bge 0, .L1; {then}; blr; .L1:; trap")).unwrap();
    assert_eq!(checked("li 3, 0"), "twlge 3, 4; li 3, 0; blr; .L1:");
    assert_eq!(checked("crmove 20, 2"), "cmplw 3, 4; bge 0, .L1; crmove 20, 2; blr; .L1:; trap");
}

#[test]
fn powerpc_registers_are_saved_at_once_before_any_changes_and_restored_last() {
    let combined = |body| {
        let plain = format!(
            "stwu 1, -32(1); stw 28, 16(1); mr 28, 3; stw 30, 24(1); {body}; bl g; \
             lwz 30, 24(1); mr 3, 28; lwz 28, 16(1); addi 1, 1, 32; blr"
        );
        shrunk(&powerpc::ISA, &plain).unwrap()
    };
    let usual =
        "stwu 1, -64(1); stmw 26, 40(1); mr 28, 3; stw 28, 8(1); bl g; mr 3, 28; lmw 26, 40(1); addi 1, 1, 64; blr";
    assert_eq!(combined("stw 28, 8(1)"), usual);
    // An argument in the caller's frame keeps this one's size as it is.
    let kept =
        "stwu 1, -32(1); stmw 28, 16(1); mr 28, 3; lwz 3, 40(1); bl g; mr 3, 28; lmw 28, 16(1); addi 1, 1, 32; blr";
    assert_eq!(combined("lwz 3, 40(1)"), kept);
}

#[test]
fn an_unknown_instruction_is_refused() {
    let assembly = "\t.type\tmain,@function\nmain:\n\tbgezal\t$4, other\n\tnop\n$func_end0:\n";
    assert_eq!(shrink(assembly, &mips::ISA), Err("unknown instruction: bgezal\t$4, other".into()));
}
