//! `annotate`, against perf on this host and against objdump for every board.

use std::collections::BTreeMap;
use std::fs;

use object::{Object, ObjectSegment, ObjectSymbol};

use super::{DEMO, Folder, PERF_RECORD};
use crate::recording::{CALLCHAIN, Event, Recording};

/// The number of the line of tests/demo/server.c that holds `text`.
pub fn line_of(folder: &Folder, text: &str) -> usize {
    1 + fs::read_to_string(folder.join("demo/server.c")).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

/// The self and the total percentage of the one row that holds `text`. A blank is 0.
fn shares(listing: &str, text: &str) -> [f64; 2] {
    let rows: Vec<_> = listing.lines().filter(|row| row.contains(text)).collect();
    assert_eq!(rows.len(), 1, "{text} in\n{listing}");
    [0, 8].map(|column| rows[0][column..column + 7].trim().parse().unwrap_or(0.0))
}

/// By address, the self percentage of each instruction that has one.
fn own_shares(listing: &str) -> BTreeMap<u64, String> {
    let row = |row: &str| {
        let share = row.get(..8)?.trim().strip_suffix('%')?;
        Some((u64::from_str_radix(row[16..].split_whitespace().next()?, 16).ok()?, share.into()))
    };
    listing.lines().filter_map(row).collect()
}

#[test]
fn on_this_host() {
    let folder = Folder::new();
    folder.build_server("server", "-g -no-pie");
    folder.sh(&format!("{PERF_RECORD} -F 3999 --call-graph dwarf,1024 ./server 60000"));

    let of_perf = folder.sh("perf annotate --stdio --no-source checksum");
    let row = |row: &str| {
        let (share, rest) = row.split_once(':')?;
        let address = u64::from_str_radix(rest.split_once(':')?.0.trim(), 16).ok()?;
        Some((address, share.trim().to_string())).filter(|_| share.trim().parse().is_ok_and(|share: f64| share > 0.0))
    };
    let of_perf: BTreeMap<_, _> = of_perf.lines().filter_map(row).collect();
    let instructions = folder.stdout("annotate checksum --asm");
    assert!(!of_perf.is_empty());
    assert_eq!(own_shares(&instructions), of_perf, "{instructions}");
    assert!(
        instructions.contains("Hot loop") && instructions.contains("(mix, inlined): sum = (sum ^ byte)"),
        "{instructions}"
    );

    // Inlined code stands below its call, which counts it too.
    let source = folder.stdout("annotate checksum");
    let [call, _] = shares(&source, "sum = mix(sum, bytes[i]);");
    let inlined = source.lines().filter(|row| row.contains("| ")).filter_map(|row| row[..7].trim().parse::<f64>().ok());
    assert!(call > 30.0 && (inlined.sum::<f64>() - call).abs() < 3.0, "{source}");
    assert!(
        source.contains("FUNCTION unsigned checksum(") && source.contains("| mix, inlined from server.c"),
        "{source}"
    );
    assert!(folder.stdout("annotate mix").starts_with("Function   mix (server), inlined into checksum"));

    // A call's line has its callee's samples.
    let caller = folder.stdout("annotate handle_request");
    let ([_, store], [_, send]) = (shares(&caller, "store_result(parse_request());"), shares(&caller, "send_reply();"));
    assert!(store > 2.0 * send && send > 0.0 && store + send > 95.0, "{caller}");

    folder.sh("mkdir -p moved/src && mv server.c moved/src");
    let without_text = folder.run("annotate checksum").says(0, "pass --source with the tree").stdout;
    assert_eq!(
        shares(&without_text, &format!(" {}", line_of(&folder, "sum = mix("))).map(|share| share > 30.0),
        [true; 2]
    );
    assert_eq!(folder.stdout("annotate checksum --source moved/src"), source);
    folder.sh("sed -i '20,$d' moved/src/server.c");
    folder.run("annotate checksum --source moved/src").says(0, "so it is not the file that was compiled");
    folder.run("annotate checksum --source nowhere").says(1, "--source needs a directory");
    folder.run("annotate checksum --asm --objdump false").says(1, "Pass --objdump with that of the board's toolchain");
    folder.run("annotate chekcsum").says(1, "The nearest names are:\n  checksum\n");
}

/// Each instruction of `checksum` gets one sample.
#[test]
fn every_instruction_set_is_disassembled_as_by_its_own_objdump() {
    for (machine, triple, flags) in [
        ("riscv64", "riscv64-linux-gnu", ""),
        ("aarch64", "aarch64-linux-gnu", ""),
        ("armv7l", "arm-linux-gnueabihf", "-mthumb"),
        ("armv7l", "arm-linux-gnueabihf", "-marm"),
        ("mips", "mipsel-linux-gnu", ""),
        ("mips", "mipsel-linux-gnu", "-mips16"),
    ] {
        let folder = Folder::new();
        let listing = folder.sh(&format!(
            "{triple}-gcc -O2 -g {flags} -pthread -o server demo/server.c
            {triple}-objdump --disassemble=checksum --no-show-raw-insn server"
        ));
        let instruction = |line: &str| {
            let (address, text) = line.split_once(":\t")?;
            Some((u64::from_str_radix(address.trim(), 16).ok()?, text.split_whitespace().next()?.to_string()))
        };
        let expected: Vec<_> = listing.lines().filter_map(instruction).collect();
        let bytes = fs::read(folder.join("server")).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let size = file.symbols().find(|symbol| symbol.name() == Ok("checksum")).unwrap().size();
        let expected: Vec<_> = expected.iter().filter(|(address, _)| address - expected[0].0 < size).collect();
        let base = file.segments().next().unwrap().address();
        let mut recording = Recording::new(machine, &[Event { fields: CALLCHAIN, ..Event::default() }]);
        recording.exec(10, 0, b"server").mmap(10, 0, 0x10000, b"/server");
        for (address, _) in &expected {
            recording.sample(10, 1, &[0x10000 + address - base]);
        }
        recording.save(folder.join("perf.data"));

        let annotated = folder.stdout("annotate checksum --asm --symfs .");
        for (address, mnemonic) in &expected {
            let row = annotated
                .lines()
                .find(|row| row.get(16..).is_some_and(|rest| rest.trim_start().starts_with(&format!("{address:x} "))));
            // Constants in the code can't be told from instructions without the file's mapping symbols.
            let is_same = |row: &str| mnemonic.starts_with('.') || row.split_whitespace().any(|word| word == mnemonic);
            assert!(row.is_some_and(is_same), "{triple} {flags}: no {address:x} {mnemonic} in\n{annotated}");
        }
        assert!(annotated.contains(",->") && annotated.contains("`--"), "{triple} {flags}: {annotated}");
        let source = folder.stdout("annotate checksum --symfs .");
        assert!(shares(&source, "sum = mix(sum, bytes[i]);")[0] > 10.0, "{triple} {flags}: {source}");
    }
}

#[test]
fn without_debug_information_the_instructions_are_shown() {
    let folder = Folder::new();
    let listing =
        folder.run(&format!("annotate checksum {DEMO}")).says(0, "lacks debug information; build with -g").stdout;
    let total: f64 = own_shares(&listing).values().map(|share| share.parse::<f64>().unwrap()).sum();
    assert!(listing.contains("Hot loop") && (total - 100.0).abs() < 0.2, "{listing}");
    assert!(shares(&folder.stdout(&format!("annotate publish {DEMO}")), "<send_message>")[1] > 50.0);
    folder.run(&format!("annotate ksys_write {DEMO}")).says(1, "-k with the kernel's vmlinux");
}
