//! `fpwalk stack --core`. gdb writes the cores of the host, since a test may not change where the kernel puts its own.
//! `make stack-boards` checks the kernel's, and those of other architectures.

use std::fs::File;
use std::io::Write;

use super::*;

/// Runs crash.c until the signal that kills it.
fn crash(program: &Program, scene: &str) -> String {
    let core = program.file(&format!("{scene}.core"));
    let mut gdb = Command::new("gdb");
    gdb.args(["-batch", "-nx", "-readnever", "-iex", "set debuginfod enabled off"]);
    gdb.args(["-ex", "handle SIGUSR1 nostop", "-ex", "set startup-with-shell off", "-ex", "run"]);
    if scene.contains("caught") {
        gdb.args(["-ex", "continue"]);
    }
    run(gdb.args(["-ex", &format!("gcore {core}"), "--args"]).arg(&program.path).arg(scene), "gdb");
    core
}

/// Copies the notes of a 64-bit little-endian core in front of its memory, where the kernel has them.
fn in_kernel_order(core: &[u8]) -> Vec<u8> {
    use object::LittleEndian as LE;
    use object::elf::{FileHeader64, PT_NOTE, ProgramHeader64};
    let (header, rest) = object::from_bytes::<FileHeader64<LE>>(core).unwrap();
    let count = header.e_phnum.get(LE).into();
    let mut segments = object::slice_from_bytes::<ProgramHeader64<LE>>(rest, count).unwrap().0.to_vec();
    segments.sort_by_key(|segment| segment.p_type.get(LE) != PT_NOTE);
    let (table_end, mut contents) = (size_of_val(header) + size_of_val(&segments[..]), Vec::new());
    for segment in &mut segments {
        let bytes = &core[segment.p_offset.get(LE) as usize..][..segment.p_filesz.get(LE) as usize];
        segment.p_offset.set(LE, (table_end + contents.len()) as u64);
        contents.extend_from_slice(bytes);
    }
    [object::bytes_of(header), object::bytes_of_slice(&segments), &contents].concat()
}

/// The JSON and the remarks of `stack --core -`.
fn through_pipe(core: &[u8]) -> (Value, String) {
    let mut command = fpwalk(&["stack", "--json", "--core", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(core).unwrap();
    let Output { stdout, stderr, .. } = child.wait_with_output().unwrap();
    (serde_json::from_slice(&stdout).unwrap_or_default(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_core_that_was_cut_short_gives_what_it_still_holds() {
    let program = Program::build("crash", BARE);
    let core = in_kernel_order(&fs::read(crash(&program, "write")).unwrap());
    let (dump, remarks) = through_pipe(&core[..core.len() / 2]);
    assert!(remarks.contains("the core was cut short"), "{remarks}");
    assert_eq!(dump["crash"]["fault_address"], "0x10");
    assert_eq!(outline(&dump, &program)[0], "crashed -: store_result (stack-ended)");
    assert!(through_pipe(&core[..100]).1.contains("ends within its headers"));
}

#[test]
fn the_crashed_thread_comes_first_with_its_signal() {
    let program = Program::build("crash", BARE);
    for (scene, signal, address, functions) in [
        ("write", "SIGSEGV", Some("0x10"), "store_result serve main"),
        ("thread-null", "SIGSEGV", Some("0x0"), "notify serve"),
        ("altstack-handler", "SIGSEGV", Some("0x10"), "store_result faulty_handler serve main"),
        ("caught-null", "SIGABRT", None, "give_up aborting_handler notify serve main"),
    ] {
        let core = crash(&program, scene);
        let dump = json(&mut fpwalk(&["stack", "--core", &core]));
        let threads = outline(&dump, &program);
        assert_eq!(threads[0], format!("crashed -: {functions}"), "{scene}");
        assert!(threads.contains(&"stopped -: wait_for_work bystander".into()), "{scene}: {threads:?}");
        assert_eq!(
            (dump["crash"]["signal"].as_str(), dump["crash"]["fault_address"].as_str()),
            (Some(signal), address)
        );
        assert_eq!(dump["crash"]["registers"]["IP"], dump["threads"][0]["frames"][0]["address"]);
        assert_eq!(through_pipe(&in_kernel_order(&fs::read(&core).unwrap())).0, dump, "{scene}");
    }
}

#[test]
fn a_stack_overflow_is_named_and_its_report_is_small_and_private() {
    let program = Program::build("crash", BARE);
    let (core, report) = (crash(&program, "overflow"), program.file("report"));
    printed(&mut fpwalk(&["stack", "--core", &core, "-o", &report]));
    for source in [["--core", &core], ["-i", &report]] {
        let dump = json(fpwalk(&["stack"]).args(source));
        assert_eq!(dump["crash"]["cause"], "stack overflow");
        assert_eq!(outline(&dump, &program)[0], format!("crashed -: {}(too-deep)", "recurse ".repeat(128)));
    }
    let has_secret = |path: &str| memchr::memmem::find(&fs::read(path).unwrap(), b"hunter2").is_some();
    assert!(has_secret(&core) && !has_secret(&report));
    assert!(fs::metadata(&report).unwrap().len() < 4096);
}

#[test]
fn a_file_without_build_id_lends_its_names_only_if_it_is_the_cores() {
    let program = Program::build("crash", &["-O2", "-Wl,--build-id=none"]);
    let core = crash(&program, "write");
    assert!(printed(&mut fpwalk(&["stack", "--core", &core])).contains(" store_result+0x"));
    fs::rename(&Program::build("crash", &["-O1", "-Wl,--build-id=none"]).path, &program.path).unwrap();
    for symfs in [&[][..], &["--symfs", "/"]] {
        let dump = json(fpwalk(&["stack", "--core", &core]).args(symfs));
        assert_eq!(dump["threads"][0]["frames"][0]["function"], Value::Null);
    }
}

#[test]
fn what_is_no_core_is_refused_with_the_cause() {
    let program = Program::build("crash", BARE);
    let input = program.file("input");
    let executable = fs::read(&program.path).unwrap();
    for (bytes, cause) in [(&b""[..], "it is empty"), (b"\x1f\x8b\x08", "compressed"), (&executable, "but not a core")]
    {
        File::create(&input).unwrap().write_all(bytes).unwrap();
        assert!(refusal(&mut fpwalk(&["stack", "--core", &input])).contains(cause));
        assert!(refusal(fpwalk(&["stack", "--core", "-"]).stdin(File::open(&input).unwrap())).contains(cause));
    }
}
