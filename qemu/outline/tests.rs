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
    const STATEMENTS: [&str; 8] = [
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
        calls += &format!("sum = sum * 31 + f{number}(sum, i, sum >> 7);");
    }
    text + "int main(void) { u sum = 0; for (u i = 0; i < 50; i++) {" + &calls + r#"printf("%x\n", sum); } }"#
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
        (run(&mut qemu), assembly.lines().filter(is_insn).count())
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
fn powerpc_registers_are_saved_at_once_before_any_changes_and_restored_last() {
    let function = |lines: &str| format!("\t.type\tf,@function\nf:\n\t{}\n.Lfunc_end0:\n", lines.replace("; ", "\n\t"));
    let plain = "stwu 1, -32(1); stw 28, 16(1); mr 28, 3; stw 30, 24(1); stw 28, 8(1); bl g; \
                 lwz 30, 24(1); mr 3, 28; lwz 28, 16(1); addi 1, 1, 32; blr";
    let combined = "stwu 1, -32(1); stmw 28, 16(1); mr 28, 3; stw 28, 8(1); bl g; \
                    mr 3, 28; lmw 28, 16(1); addi 1, 1, 32; blr";
    assert!(shrink(&function(plain), &powerpc::ISA).unwrap().contains(&function(combined)));
}

#[test]
fn an_unknown_instruction_is_refused() {
    let assembly = "\t.type\tmain,@function\nmain:\n\tbgezal\t$4, other\n\tnop\n$func_end0:\n";
    assert_eq!(shrink(assembly, &mips::ISA), Err("unknown instruction: bgezal\t$4, other".into()));
}
