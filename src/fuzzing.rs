//! The entry points of the targets in `fuzz/`. Each takes any bytes, and must neither panic nor hang.

use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::binary::Binary;
use crate::code;
use crate::coredump::{Core, Input};
use crate::descriptor::Code;
use crate::elf::{Bytes, File, Image};
use crate::profile::{Filters, Method, Options, Session};
use crate::symbols::{Kallsyms, PerfMap};
use crate::walk::{MAX_DEPTH, Pc};
use crate::{ByteOrder, Function, Region, Registers, Target, Walker, dump, perf, store, tables, unwind};

/// Where regions start: the usual, and the edges at which arithmetic overflows.
const BASES: [u64; 4] = [0x1_0000, 0, 0xffff_ff00, u64::MAX - 0xff];

/// A whole recording, with its stacks unwound and named.
pub fn perf_data(bytes: &[u8]) {
    thread_local!(static FILE: tempfile::NamedTempFile = tempfile::NamedTempFile::new().expect("a temporary file"));
    let options = Options {
        store: store::Options::default(),
        unwind: unwind::Options::default(),
        method: Method::Unwind,
        filters: Filters::default(),
        strict: false,
        inline: false,
        source_lines: false,
        progress: None,
    };
    let opened = FILE.with(|file| {
        let rewritten = file.as_file().write_all_at(bytes, 0).and_then(|()| file.as_file().set_len(bytes.len() as u64));
        rewritten.expect("room for the temporary file");
        Session::open(file.path(), options)
    });
    let Ok(mut session) = opened else { return };
    let _ = session.read(|sample, machine| {
        sample.frames.iter().take(4).for_each(|frame| _ = machine.names(frame).symbol.map(|it| it.readable()));
        Ok::<_, perf::Error>(())
    });
    let _ = (session.header.command_line(), session.header.cpus(), session.header.wall_clock());
}

/// The same text as kallsyms and as a perf map. No name may lie above the address that was asked for.
pub fn symbol_lists(bytes: &[u8]) {
    let text = Bytes::from(bytes.to_vec());
    let (kallsyms, map) = (Kallsyms::parse(text.clone()).ok(), PerfMap::parse(text).ok());
    let numbers = bytes
        .split(u8::is_ascii_whitespace)
        .filter_map(|word| u64::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    for address in numbers.take(32).flat_map(|number| [number, number.wrapping_add(5)]).chain([0, u64::MAX]) {
        let in_kallsyms =
            kallsyms.iter().flat_map(|list| [list.in_kernel(address), list.in_module(b"m", address & !0xfff, address)]);
        for (start, name) in in_kallsyms.chain([map.as_ref().and_then(|map| map.at(address))]).flatten() {
            assert!(start <= address && !name.is_empty());
        }
    }
}

/// An ELF file: its symbols, its PLT, and the code and tables at a few functions.
pub fn elf(bytes: &[u8]) {
    let Ok(file) = File::parse(bytes.to_vec().into()) else { return };
    let _ = (file.debug_link(), file.has_code(), file.is_cut_off());
    let image = Arc::new(Image::new(file, None));
    let binary = Binary::new(image.clone(), true);
    let _ = (image.export(b"main"), image.symbol_value(b"_stext"), image.code_ranges());
    assert!(image.symbols().map(|symbol| symbol.start).is_sorted());
    for address in image.symbols().take(8).map(|symbol| symbol.start.wrapping_add(4)).chain([image.entry()]) {
        let _ = image.offset_of_address(address).and_then(|offset| image.address_of_offset(offset));
        assert!(image.symbol_at(address).is_none_or(|symbol| symbol.start <= address));
        for (binary, pc) in
            binary.iter().flat_map(|it| [(it, Pc::interrupted(address)), (it, Pc::returning_to(address))])
        {
            let _ = (binary.row(pc), binary.second_pass(pc));
        }
    }
}

/// A core, as a file and as a pipe, with its threads walked and printed. Both must find the same threads.
pub fn core_file(mut bytes: &[u8]) {
    let threads = |input| {
        let core = Core::read(input).ok()?;
        let store = store::Store::open(&store::Options::default(), core.describe()).expect("a store without options");
        let mut machine = dump::new_machine(store);
        let (dump, _) = core.dump(&mut machine, &|_| {});
        dump.write_text(true, &mut machine, &mut std::io::sink()).expect("a sink takes all");
        Some(dump.threads.iter().map(|thread| thread.tid).collect::<Vec<_>>())
    };
    let from_file = threads(Input::Mapped(bytes.to_vec().into()));
    // A pipe can't be rewound, so it may be refused where a file is not.
    assert!(threads(Input::stream(&mut bytes)).is_none_or(|from_pipe| Some(from_pipe) == from_file));
}

/// An exception index that also holds the entries that it points to.
pub fn ehabi(bytes: &[u8]) {
    let [choice, entries, address, bytes @ ..] = bytes else { return };
    let order = if choice & 4 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    let mut targets = Target::all().filter(|target| target.arch.linking.table_segment.is_some());
    let target = targets.find(|target| target.order() == order).expect("an architecture with EHABI");
    let data = Region::new(BASES[usize::from(choice % 4)], bytes);
    let index = Region::new(data.address, &bytes[..bytes.len().min(8 * usize::from(*entries))]);
    let _ = tables::ehabi::rule(
        target,
        index,
        |at| data.contains(at).then_some(data),
        data.address.wrapping_add((*address).into()),
    );
}

/// Two bytes choose a target with its encoding variant, and an address for its code.
fn machine(target: u8, choice: u8) -> (Target, u64) {
    let target = Target::all().cycle().nth(target.into()).expect("a target");
    let mut with_variant = target;
    with_variant.variant = choice >> 2 & 1;
    (with_variant, BASES[usize::from(choice % 4)] & target.arch.word_mask())
}

/// The decoders and the data-flow pass, at one address of arbitrary code.
pub fn code(bytes: &[u8]) {
    let [target, choice, offset, bytes @ ..] = bytes else { return };
    let (target, base) = machine(*target, *choice);
    let code = Code { target, region: Region::new(base, bytes) };
    let (address, mode) = (base.wrapping_add((*offset).into()), u64::from(*offset) & target.arch.mode_mask);
    let function = Function::new(base | mode, bytes.len() as u64);
    let _ = (target.got_slot(code.region, address), code::summarize(&code, function, |_| {}));
    for pc in [Pc::interrupted(address), Pc::returning_to(address)] {
        let _ =
            (code::likely_start(&code, pc), code::first_pass(&code, pc, None), code::read(&code, pc, Some(function)));
    }
}

/// A walk over arbitrary registers, stack and code. A register is an offset into the stack or the code, or a number.
pub fn walker(bytes: &[u8]) {
    let Some(([target, choice, code_size, values @ ..], bytes)) = bytes.split_first_chunk::<{ 3 + 2 * 33 }>() else {
        return;
    };
    let (target, base) = machine(*target, *choice);
    let (code, stack) = bytes.split_at(bytes.len().min(2 * usize::from(*code_size)));
    let (code, stack) = (Region::new(base, code), Region::new(BASES[usize::from(choice >> 6)] ^ 0x8_0000, stack));
    let mut registers = Registers::new();
    for (number, &[kind, offset]) in values.as_chunks().0.iter().enumerate() {
        let from = [Some(stack.address), Some(code.address), Some(u64::from(kind) << 56), None][usize::from(kind % 4)];
        from.inspect(|from| registers.set(number, from.wrapping_add(offset.into())));
    }
    let mut frames = 0;
    Walker::new(target).walk(&registers, stack, &code, |frame| {
        assert!(
            frames == 0 || code.contains(frame.lookup_address) || code.contains(frame.address),
            "{frame:x?} is not in code"
        );
        frames += 1;
        ControlFlow::Continue(())
    });
    assert!(frames <= MAX_DEPTH);
}

#[cfg(test)]
#[test]
fn seeds_and_inputs_that_once_failed_pass() {
    type Entry = fn(&[u8]);
    let targets: [(_, Entry); 7] = [
        ("perf_data", perf_data),
        ("symbol_lists", symbol_lists),
        ("elf", elf),
        ("core_file", core_file),
        ("ehabi", ehabi),
        ("code", code),
        ("walker", walker),
    ];
    for (name, target) in targets {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs").join(name);
        for entry in std::fs::read_dir(&folder).expect("inputs for each target") {
            let path = entry.unwrap().path();
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
