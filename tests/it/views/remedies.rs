//! For each cause that `doctor` names: a real recording that has it, the remedy as `doctor` words it, and a second
//! recording that no longer has it. `names/doctor.rs` has the causes that need another architecture.

use serde_json::Value;

use super::{Folder, PERF_RECORD};
use crate::recording::{CALLCHAIN, Event, Recording, pair, words};

const FPWALK_RECORD: &str = "fpwalk record -q -e cpu-clock:u";
const FRAME_POINTERS: &str = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

struct Patient(Folder);

impl Patient {
    fn built_with(flags: &str) -> Self {
        let patient = Patient(Folder::new());
        patient.build(flags);
        patient
    }

    fn build(&self, flags: &str) {
        self.0.sh(&format!("gcc -O2 -pthread -mno-red-zone {flags} -o faults $TESTS/programs/views/faults.c"));
    }

    fn record(&self, recorder: &str, fault: &str) -> &Self {
        self.0.sh(&format!("{recorder} -- ./faults {fault}"));
        self
    }

    fn diagnosis(&self, flags: &str) -> Value {
        self.0.stdout(&format!("doctor --json {flags}")).parse().unwrap()
    }

    /// Starting and ending a process spoil a few samples of any recording, so a cause counts from a fifth of them.
    fn finding(&self, flags: &str, cause: &str) -> Result<Value, Value> {
        let diagnosis = self.diagnosis(flags);
        let is_large =
            |finding: &&Value| 5 * finding["samples"].as_u64().unwrap() >= diagnosis["samples"].as_u64().unwrap();
        let found = diagnosis["findings"].as_array().unwrap().iter().filter(is_large).find(|it| it["cause"] == cause);
        found.cloned().ok_or(diagnosis)
    }

    #[track_caller]
    fn remedy(&self, cause: &str) -> Remedy {
        self.remedy_with("", cause)
    }

    #[track_caller]
    fn remedy_with(&self, flags: &str, cause: &str) -> Remedy {
        match self.finding(flags, cause) {
            Ok(finding) => Remedy(finding["remedy"].as_str().unwrap().into()),
            Err(diagnosis) => panic!("no {cause} in {diagnosis:#}"),
        }
    }

    /// The cause is gone, and no other has taken over.
    #[track_caller]
    fn assert_cured(&self, cause: &str) {
        let diagnosis = self.finding("", cause).expect_err("the cause is still there");
        let [samples, whole] = ["samples", "gapless_samples"].map(|key| diagnosis[key].as_u64().unwrap());
        assert!(samples > 5 && 5 * whole > 4 * samples, "{diagnosis:#}");
    }
}

struct Remedy(String);

impl Remedy {
    /// What stands in backquotes.
    fn quoted(&self) -> Vec<&str> {
        self.0.split('`').skip(1).step_by(2).collect()
    }

    /// The recorders that it names, set to the clock so that they work in a virtual machine.
    fn recorders(&self) -> Vec<String> {
        let commands = self.quoted().into_iter().filter(|text| text.contains(" record"));
        let commands: Vec<_> =
            commands.map(|it| it.replace("perf record", PERF_RECORD).replace("fpwalk record", FPWALK_RECORD)).collect();
        assert!(!commands.is_empty(), "{}", self.0);
        commands
    }

    /// The first compiler flag that it names.
    fn flag(&self) -> &str {
        self.0.split([' ', ',', ';']).find(|word| word.starts_with("-f")).expect(&self.0)
    }
}

/// Records with the kernel's chain, and then with each recorder that the remedy names.
#[track_caller]
fn mend_by_walking(patient: &Patient, perf_flags: &str, fault: &str, cause: &str) -> Remedy {
    let remedy = patient.record(&format!("{PERF_RECORD} {perf_flags}"), fault).remedy(cause);
    for recorder in remedy.recorders() {
        patient.record(&recorder, fault).assert_cured(cause);
    }
    remedy
}

#[test]
fn no_stacks_and_no_frame_record() {
    let patient = Patient::built_with("-fomit-frame-pointer");
    mend_by_walking(&patient, "", "deep", "no-stacks");
    patient.build(mend_by_walking(&patient, "-g", "deep", "no-frame-record").flag());
    patient.record(&format!("{PERF_RECORD} -g"), "deep").assert_cured("no-frame-record");
}

#[test]
fn lost_caller_broken_chain_and_chain_limit() {
    let patient = Patient::built_with("-fno-omit-frame-pointer -momit-leaf-frame-pointer");
    mend_by_walking(&patient, "-g", "indirect", "lost-caller");
    mend_by_walking(&patient, "-g", "borrow", "broken-chain");
    mend_by_walking(&patient, "--call-graph fp,16", "deep", "chain-limit");
}

#[test]
fn small_stack_dump() {
    let patient = Patient::built_with("-fomit-frame-pointer");
    let mut advice = Vec::new();
    for recorder in [PERF_RECORD, FPWALK_RECORD] {
        let remedy = patient.record(&format!("{recorder} --call-graph dwarf,1024"), "deep").remedy("small-stack-dump");
        patient.record(&format!("{recorder} {}", remedy.quoted()[0]), "deep").assert_cured("small-stack-dump");
        advice.push(remedy);
    }
    assert!(!advice[1].0.contains("fpwalk record"), "its user already runs it: {}", advice[1].0);
    patient.build(advice[0].flag());
    patient
        .record(&format!("{} --call-graph dwarf,1024", advice[0].recorders()[0]), "deep")
        .assert_cured("small-stack-dump");
}

#[test]
fn untouched_stack_page() {
    let (patient, recorder) = (
        Patient::built_with("-fno-stack-clash-protection"),
        format!("{PERF_RECORD} -F 999 -m 512 --call-graph dwarf,32768"),
    );
    let remedy = patient.record(&recorder, "array").remedy("untouched-stack-page");
    assert!(!remedy.0.contains("dwarf,"), "a larger copy can't help: {}", remedy.0);
    patient.build(remedy.flag());
    patient.record(&recorder, "array").assert_cured("untouched-stack-page");
}

#[test]
fn unknown_layout() {
    let (patient, recorder) = (Patient::built_with(""), format!("{PERF_RECORD} --call-graph dwarf,1024"));
    assert!(
        patient.record(&recorder, "assembly").remedy("unknown-layout").0.ends_with("assembly needs unwind directives")
    );
    patient.build("-DDIRECTIVES");
    assert_eq!(
        patient.record(&recorder, "assembly").remedy_with("--no-dwarf", "unknown-layout").0,
        "leave out --no-dwarf"
    );
    patient.assert_cured("unknown-layout");
}

#[test]
fn generated_code_without_frame_pointers_and_without_a_map() {
    let patient = Patient::built_with(FRAME_POINTERS);
    assert!(patient.record(FPWALK_RECORD, "jit-map").remedy("generated-code").0.contains("keep frame pointers"));
    assert!(patient.record(FPWALK_RECORD, "jit-fp").remedy("missing-file").0.contains("/tmp/perf-PID.map"));
    patient.record(FPWALK_RECORD, "jit-fp-map").assert_cured("generated-code");
    patient.assert_cured("missing-file");
}

#[test]
fn lost_samples() {
    let patient = Patient::built_with(FRAME_POINTERS);
    let remedy = patient.record(&format!("{PERF_RECORD} -F 999 -g -m 1"), "stall").remedy("lost-samples");
    patient.record(&format!("{PERF_RECORD} -F 999 -g {}", remedy.quoted()[0]), "stall");
    assert_eq!(patient.diagnosis("")["lost_samples"], 0);
}

#[test]
fn little_cpu_time() {
    let patient = Patient::built_with("");
    for recorder in [PERF_RECORD, FPWALK_RECORD] {
        let report = patient.record(recorder, "sleep").0.stdout("report");
        assert!(report.contains(" CPU time in ") && report.contains("`fpwalk record --wall`"), "{recorder}: {report}");
    }
    let remedy = patient.remedy("little-cpu-time");
    patient.record(remedy.quoted()[0], "sleep").assert_cured("little-cpu-time");
    assert!(patient.0.stdout("folded --waiting").contains("sleep;[waiting: "));
}

#[test]
fn a_stripped_program_without_a_build_id_needs_no_rebuild() {
    let patient = Patient::built_with("-Wl,--build-id=none");
    patient.0.sh("mkdir tree && cp faults tree/another-name && strip faults");
    let remedy = patient.record(FPWALK_RECORD, "deep").remedy("no-symbols");
    assert!(remedy.0.starts_with("add a --symfs with the unstripped file or its build tree"), "{}", remedy.0);
    assert!(patient.finding("--symfs tree", "no-symbols").is_err());

    patient.0.sh("mkdir root && cp --parents $PWD/faults root && cp tree/another-name root/$PWD/faults");
    // Once the recorded file itself is gone, only its contents can vouch for the copy.
    let record_elsewhere =
        |recorder: &str| patient.0.sh(&format!("cp root/$PWD/faults . && {recorder} ./faults deep && rm faults"));
    record_elsewhere(&format!("{PERF_RECORD} --call-graph dwarf"));
    record_elsewhere(&patient.remedy_with("--symfs root", "unverified").recorders()[0]);
    assert!(patient.0.stdout("folded --symfs root").contains(";main;recurse;"));
    assert!(patient.finding("--symfs root", "unverified").is_err());
}

#[test]
fn broken_stacks_rank_above_missing_names() {
    let patient = Patient::built_with("-s -fno-omit-frame-pointer");
    let findings = patient.record(&format!("{PERF_RECORD} -g"), "borrow").diagnosis("")["findings"].clone();
    let position = |cause: &str| findings.as_array().unwrap().iter().position(|it| it["cause"] == cause).expect(cause);
    let (broken, unnamed) = (position("broken-chain"), position("no-symbols"));
    assert!(
        broken < unnamed && findings[broken]["samples"].as_u64() < findings[unnamed]["samples"].as_u64(),
        "{findings:#}"
    );
}

/// Only a few instructions of each throw are affected, so the sample is made up.
#[test]
fn an_exception_is_no_tracer() {
    let folder = Folder::new();
    folder.sh("g++ -O2 -static -o throws $TESTS/programs/views/throws.cpp");
    let listing = folder.sh("objdump --disassemble=_Unwind_RaiseException throws");
    let after_call = listing.lines().skip_while(|line| !line.contains("\tcall")).nth(1).unwrap();
    let address = |line: &str| u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap();
    // In the return address's slot is an address that follows no direct call.
    let catcher = folder.sh("objdump --disassemble=_init throws");
    let catcher = address(catcher.lines().skip_while(|line| !line.contains("\tcall")).nth(1).unwrap());
    let mut recording = Recording::new("x86_64", &[Event { fields: CALLCHAIN, ..Event::default() }]);
    let mapping = [words(&[pair(10, 10), 0x40_0000, 0x20_0000, 0]), b"/throws\0".to_vec()].concat();
    recording.exec(10, 0, b"throws").timed(1, 2, (10, 0), &mapping).sample(10, 1, &[address(after_call), catcher]);
    recording.save(folder.join("perf.data"));
    let diagnosis: Value = folder.stdout("doctor --json --symfs .").parse().unwrap();
    assert_eq!(diagnosis["findings"][0]["cause"], "exception-in-flight", "{diagnosis:#}");
    assert!(!diagnosis.to_string().contains("tracer"));
}

#[test]
fn runaway_recursion_is_named() {
    let patient = Patient::built_with("");
    let remedy =
        patient.record(&format!("{PERF_RECORD} -F 499 -m 1024 --call-graph dwarf,65528"), "endless").remedy("too-deep");
    assert!(remedy.0.starts_with("none"), "{}", remedy.0);
}
