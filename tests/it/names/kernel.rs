//! Names for the kernel, its modules and generated code.

use super::fixture::{Board, RISCV, UNKNOWN, program_source};
use super::recording::Recording;

const LINKED: u64 = 0xffff_ffff_8000_0000;
const MODULE: u64 = 0xffff_ffff_0100_0000;

fn kallsyms(base: u64, module: u64) -> String {
    let (second, end, helper) = (base + 0x40, base + 0x80, module + 0x40);
    format!(
        "{base:x} T _stext\n{base:x} T schedule\n{second:x} T do_exit\n{end:x} T _etext\n\
         {module:x} t disk_read\t[my_disk]\n{helper:x} t disk_write\t[my_disk]\n"
    )
}

/// Samples in `do_exit` and in the module's second function.
fn record(board: &Board, base: u64, build_id: Option<&str>, module_id: Option<&str>) {
    let mut recording = Recording::new(board);
    recording.map_kernel("[kernel.kallsyms]_stext", base, base, build_id);
    recording.map_kernel("[my_disk]", MODULE, 0, module_id);
    recording.sample(base + 0x44);
    recording.sample(MODULE + 0x44);
    recording.save();
}

#[test]
fn kallsyms_is_read_however_it_was_saved() {
    let board = Board::new(RISCV);
    record(&board, LINKED, None, None);
    let text = kallsyms(LINKED, MODULE);
    let windows = format!("\u{feff}{}", text.lines().rev().collect::<Vec<_>>().join("\r\n\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.as_bytes(), windows.as_bytes(), &utf16] {
        board.write("kallsyms", saved);
        let script = board.script(&["--kallsyms", "kallsyms"]);
        assert_eq!(script.names, ["do_exit", "disk_write"]);
        script.assert_says(&["unverified"]);
    }
}

#[test]
fn another_boot_names_the_kernel_but_not_its_modules() {
    let board = Board::new(RISCV);
    record(&board, LINKED + 0x60_0000, Some("aabbccdd"), None);
    board.write("cache/.build-id/aa/bbccdd/kallsyms", kallsyms(LINKED, MODULE - 0x2000));
    assert_eq!(board.script(&["--symfs", "cache"]).names, ["do_exit", UNKNOWN]);

    record(&board, LINKED + 0x60_0000, None, None);
    for (base, name) in [(LINKED, UNKNOWN), (LINKED + 0x60_0000, "do_exit")] {
        board.write("cache/[kernel.kallsyms]/aabbccdd/kallsyms", kallsyms(base, MODULE - 0x2000));
        assert_eq!(board.script(&["--symfs", "cache"]).names, [name, UNKNOWN], "without a build id");
    }
}

#[test]
fn no_names_come_from_the_host_or_from_a_list_that_cannot_be_right() {
    let board = Board::new(RISCV);
    record(&board, LINKED, None, None);
    let script = board.script(&[]);
    assert_eq!(script.names, [UNKNOWN; 2]);
    script.assert_says(&["[kernel.kallsyms]", "--kallsyms"]);
    for (text, cause) in [
        ("0000000000000000 T _stext\n0000000000000000 T do_exit\n".into(), "kptr_restrict"),
        (kallsyms(LINKED + 0x400, MODULE), "do not fit"),
        (kallsyms(0x8000_0000, MODULE), "do not fit"),
    ] {
        board.write("kallsyms", text);
        let script = board.script(&["--kallsyms", "kallsyms"]);
        assert_eq!(script.names, [UNKNOWN; 2]);
        script.assert_says(&[cause]);
    }
}

#[test]
fn vmlinux_follows_kaslr_and_modules_come_from_the_root() {
    let board = Board::new(RISCV);
    let (source, ld) = (program_source("kernel.s"), RISCV.tool("ld"));
    let link = |arguments: &[&str]| board.run(&ld, &[&["kernel.o"], arguments].concat(), "binutils");
    board.run(&RISCV.tool("as"), &[&source, "-o", "kernel.o"], "binutils");
    link(&["-o", "vmlinux", "-e_stext", "--unique", &format!("-Ttext={LINKED:x}"), "--build-id=0x11223344"]);
    link(&["-r", "-o", "disk.ko", "--build-id=0x55667788"]);
    board.run("xz", &["disk.ko"], "xz-utils");
    board.copy("disk.ko.xz", "root/lib/modules/6.12.0/kernel/my-disk.ko.xz");
    board.write("root/lib/modules/6.12.0/modules.dep", "kernel/other.ko:\nkernel/my-disk.ko.xz: kernel/other.ko\n");

    record(&board, LINKED + 0x60_0000, Some("11223344"), Some("55667788"));
    assert_eq!(board.script(&["-k", "vmlinux", "--symfs", "root"]).names, ["do_exit", "do_exit"]);
    board.copy("vmlinux", "root/boot/vmlinux-6.12.0");
    assert_eq!(board.script(&["--symfs", "root"]).names, ["do_exit", "do_exit"]);

    let mut recording = Recording::new(&board);
    recording.map_kernel("[my_disk]", MODULE, 0, None);
    recording.sample(MODULE + 0x84);
    recording.save();
    assert_eq!(board.script(&["--symfs", "root"]).names, ["panic"], "init code is not loaded in between");

    record(&board, LINKED, Some("99999999"), Some("99999999"));
    let script = board.script(&["-k", "vmlinux", "--symfs", "root"]);
    assert_eq!(script.names, [UNKNOWN; 2]);
    script.assert_says(&["vmlinux was not used", "another build"]);
}

#[test]
fn generated_code_is_named_by_the_kernel_or_by_its_map() {
    let board = Board::new(RISCV);
    let mut recording = Recording::new(&board);
    recording.kernel_symbol("bpf_prog_1234_filter", MODULE, 0x100);
    recording.map("//anon", 0x7000_0000, 0x7000_0000, None);
    for address in [MODULE + 0xfe, 0x7000_0010, 0x7000_0020] {
        recording.sample(address);
    }
    recording.save();
    assert_eq!(board.script(&[]).names, ["bpf_prog_1234_filter", UNKNOWN, UNKNOWN]);
    board.write(&format!("perf-{}.map", Recording::PID), "\u{feff}70000000 20 JS:main app.js:1\r\n");
    assert_eq!(board.script(&[]).names, ["bpf_prog_1234_filter", "JS:main app.js:1", UNKNOWN]);
}
