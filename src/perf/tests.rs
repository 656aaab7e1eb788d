//! Seeded properties of the writer and the reader together.

use std::io::Cursor;

use fastrand::Rng;

use super::body::Body;
use super::consts::*;
use super::write::Writer;
use super::{Event, Header, Mmap, Raw, Reader, Record, Sample, Tally, Task, stored};
use crate::{ByteOrder, Origin, Stop};

const NAMES: [&[u8]; 4] = [b"", b"7 bytes", b"/usr/lib", b"\xff\n a longer name"];

/// What a test expects back from a record, as text that shows where it differs.
type Summary = String;

struct Written {
    bytes: Vec<u8>,
    header: Header,
    /// In the file's order: the time, the summary, and the offset of the record's end.
    records: Vec<(u64, Summary, u64)>,
}

impl Written {
    /// The records that end within `length` bytes, in time order.
    fn within(&self, length: usize) -> Vec<Summary> {
        let mut whole: Vec<_> = self.records.iter().filter(|(.., end)| *end <= length as u64).collect();
        whole.sort_by_key(|(time, ..)| time);
        whole.into_iter().map(|(_, summary, _)| summary.clone()).collect()
    }
}

fn random_header(rng: &mut Rng) -> Header {
    let mut header = Header::new(if rng.bool() { ByteOrder::Big } else { ByteOrder::Little }, rng.bool());
    header.long_size = if rng.bool() { 4 } else { 8 };
    header.set_text(HEADER_ARCH, b"mips");
    header.add_build_id(b"/bin/sh", &[7; 20][..rng.usize(1..=20)], false);
    // These must be the same in all events; the others may differ.
    let shared = PERF_SAMPLE_IP
        | PERF_SAMPLE_TID
        | PERF_SAMPLE_TIME
        | rng.u64(..) & (PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_STREAM_ID);
    let id = if rng.bool() { PERF_SAMPLE_ID } else { PERF_SAMPLE_IDENTIFIER };
    for index in 0..rng.u64(1..4) {
        let own = PERF_SAMPLE_PERIOD
            | PERF_SAMPLE_CALLCHAIN
            | PERF_SAMPLE_RAW
            | PERF_SAMPLE_BRANCH_STACK
            | PERF_SAMPLE_REGS_USER
            | PERF_SAMPLE_STACK_USER;
        header.add_event(Event {
            name: format!("event-{index}"),
            ids: vec![100 + index, 200 + index],
            period: 1000,
            sample_type: shared | id | rng.u64(..) & own,
            flags: ATTR_SAMPLE_ID_ALL | rng.u64(..) & ATTR_INHERIT,
            branch_sample_type: rng.u64(..) & (1 << 17 | 1 << 19),
            sample_regs_user: rng.u64(1..1 << 6),
            ..Event::default()
        });
    }
    header
}

/// A sample's body, and the summary that it should be read as.
fn random_sample(rng: &mut Rng, header: &Header, index: usize, time: u64) -> (Vec<u8>, Summary) {
    let event = &header.events[index];
    let mut words =
        |field, count: usize| Vec::from_iter((0..count).map(|_| rng.u64(..1 << 60)).filter(|_| event.has(field)));
    let (ip, period) = (words(PERF_SAMPLE_IP, 1), words(PERF_SAMPLE_PERIOD, 1));
    let (chain, registers) = (
        words(PERF_SAMPLE_CALLCHAIN, time as usize % 5),
        words(PERF_SAMPLE_REGS_USER, event.sample_regs_user.count_ones() as usize),
    );
    let (tid, cpu, id) = (rng.u32(..), rng.u32(..), event.ids[rng.usize(..2)]);
    let (dump, valid) =
        (Vec::from_iter((0..8 * rng.u8(..4)).filter(|_| event.has(PERF_SAMPLE_STACK_USER))), rng.usize(..30));
    let mut body = Body::new(header.order);
    let mut add = |field, write: &dyn Fn(&mut Body) -> &mut Body| _ = event.has(field).then(|| _ = write(&mut body));
    add(PERF_SAMPLE_IDENTIFIER, &|body| body.u64(id));
    add(PERF_SAMPLE_IP, &|body| body.u64(ip[0]).u32(1).u32(tid).u64(time));
    add(PERF_SAMPLE_ADDR, &|body| body.u64(9));
    add(PERF_SAMPLE_ID, &|body| body.u64(id));
    add(PERF_SAMPLE_STREAM_ID, &|body| body.u64(9));
    add(PERF_SAMPLE_CPU, &|body| body.u32(cpu).u32(0));
    add(PERF_SAMPLE_PERIOD, &|body| body.u64(period[0]));
    add(PERF_SAMPLE_CALLCHAIN, &|body| chain.iter().fold(body.u64(chain.len() as u64), |body, &entry| body.u64(entry)));
    add(PERF_SAMPLE_RAW, &|body| body.u32(12).bytes(&[9; 12]));
    let branches = 6 + (event.branch_sample_type >> 17 & 1) + 2 * (event.branch_sample_type >> 19 & 1);
    add(PERF_SAMPLE_BRANCH_STACK, &|body| (0..branches).fold(body.u64(2), Body::u64));
    add(PERF_SAMPLE_REGS_USER, &|body| registers.iter().fold(body.u64(2), |body, &value| body.u64(value)));
    add(PERF_SAMPLE_STACK_USER, &|body| {
        if dump.is_empty() { body.u64(0) } else { body.u64(dump.len() as u64).bytes(&dump).u64(valid as u64) }
    });
    let (cpu, period) = (event.has(PERF_SAMPLE_CPU).then_some(cpu), period.first().unwrap_or(&1000));
    let stack = &dump[..valid.min(dump.len())];
    (body.data, format!("sample {:?}", (index, ip.first(), tid, Some(time), cpu, period, chain, registers, stack)))
}

fn random_record(rng: &mut Rng) -> Record<'static> {
    let [pid, tid, parent_pid, parent_tid] = [(); 4].map(|()| rng.u32(..));
    let (task, name) = (Task { pid, tid, parent_pid, parent_tid }, NAMES[rng.usize(..NAMES.len())]);
    let (start, length, offset, has_id) = (rng.u64(..), rng.u64(..), rng.u64(..), rng.bool());
    let (build_id, inode) = (has_id.then_some(&b"an id"[..]), (!has_id).then_some((8, 1, offset)));
    match rng.u8(..6) {
        0 => Record::Comm { pid, tid, name, exec: rng.bool() },
        1 => Record::Fork { task, existed: rng.bool() },
        2 => Record::Exit(task),
        3 => Record::Lost(length),
        4 => Record::KernelSymbol { address: start, length: pid, name },
        _ => Record::Mmap(Mmap {
            fingerprint: None,
            inode_generation: 0,
            pid,
            tid,
            start,
            length,
            offset,
            path: name,
            build_id,
            inode,
            executable: rng.bool(),
            kernel: rng.bool(),
        }),
    }
}

/// Rounds overlap in time, as those of several processors do.
fn random_recording(rng: &mut Rng, rounds: u64, per_round: u64) -> Written {
    let header = random_header(rng);
    let mut writer = Writer::new(Cursor::new(Vec::new()), header.clone()).unwrap();
    let mut records = Vec::new();
    for round in 0..rounds {
        for _ in 0..per_round {
            let time = 1 + 1000 * round + rng.u64(..2000);
            let summary = if rng.u8(..4) == 0 {
                let record = random_record(rng);
                writer.record(record, time).unwrap();
                format!("{record:?}")
            } else {
                let event = rng.usize(..header.events.len());
                let (body, summary) = random_sample(rng, &header, event, time);
                writer.copy(Raw { kind: PERF_RECORD_SAMPLE, misc: PERF_RECORD_MISC_USER, body: &body }).unwrap();
                summary
            };
            records.push((time, summary, writer.size()));
        }
        writer.end_round().unwrap();
    }
    Written { bytes: writer.finish().unwrap().into_inner(), header, records }
}

fn open(bytes: &[u8]) -> Result<Reader, super::Error> {
    Reader::from_stream(Box::new(Cursor::new(bytes.to_vec())))
}

fn summarise(raw: Raw, header: &Header) -> Option<Summary> {
    let order = header.order;
    if raw.kind != PERF_RECORD_SAMPLE {
        return Some(format!("{:?}", Record::parse(raw, order)?));
    }
    let index = header.event_of(raw)?;
    let sample @ Sample { ip, tid, time, cpu, period, stack, .. } =
        Sample::parse(raw.body, &header.events[index], order)?;
    let chain = Vec::from_iter(sample.chain.unwrap_or_default().iter().map(|entry| entry.get(order)));
    let registers = Vec::from_iter(sample.register_values(&header.events[index], order).map(|(_, value)| value));
    Some(format!("sample {:?}", (index, ip, tid, time, cpu, period, chain, registers, stack)))
}

fn read_all(mut reader: Reader) -> (Vec<Summary>, Tally) {
    let mut summaries = Vec::new();
    while let Some(batch) = reader.next_batch().unwrap() {
        summaries.extend(batch.records().filter_map(|(raw, _)| summarise(raw, &batch.header)));
    }
    (summaries, reader.tally())
}

#[test]
fn the_reader_gives_back_in_time_order_what_the_writer_took() {
    for seed in 0..200 {
        // A few are long enough to fill several chunks.
        let written = random_recording(&mut Rng::with_seed(seed), if seed < 4 { 400 } else { 4 }, 20);
        let reader = open(&written.bytes).unwrap();
        let (found, expected) = (reader.header().clone(), &written.header);
        assert_eq!(found.text(HEADER_ARCH).as_deref(), Some("mips"), "seed {seed}");
        assert_eq!(found.build_ids[&b"/bin/sh"[..]], expected.build_ids[&b"/bin/sh"[..]], "seed {seed}");
        assert!(
            found.events.iter().map(|event| Event { attr: Vec::new(), ..event.clone() }).eq(expected.events.clone())
        );
        let (summaries, tally) = read_all(reader);
        assert_eq!((summaries, tally.damage), (written.within(usize::MAX), None), "seed {seed}");
    }
}

#[test]
fn a_file_cut_anywhere_gives_exactly_the_records_before_the_cut() {
    for seed in 0..6 {
        let written = random_recording(&mut Rng::with_seed(seed), 2, 3);
        for length in 0..written.bytes.len() {
            let expected = written.within(length);
            let Ok(reader) = open(&written.bytes[..length]) else {
                assert!(expected.is_empty(), "seed {seed}, {length} bytes");
                continue;
            };
            let (summaries, tally) = read_all(reader);
            assert_eq!(summaries, expected, "seed {seed}, {length} bytes");
            // A pipe that is cut between two records can't be told from a whole one.
            assert!(tally.damage.is_some() || (written.header.pipe && length % 8 == 0), "seed {seed}, {length} bytes");
        }
    }
}

#[test]
fn changed_bytes_and_lying_sizes_end_without_a_panic() {
    let mut refused = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = random_recording(rng, 2, 4).bytes;
        for _ in 0..rng.u8(1..6) {
            let (position, value) = (rng.usize(8..bytes.len() - 8), [0, 0xff, 0x7f, rng.u8(..)][rng.usize(..4)]);
            bytes[position..][..rng.usize(1..=8)].fill(value);
        }
        match open(&bytes).map(|mut reader| (reader.next_batch().is_ok(), reader)) {
            Ok((true, reader)) => assert!(read_all(reader).0.len() <= bytes.len() / 8),
            _ => refused += 1,
        }
    }
    assert!((1..1000).contains(&refused), "{refused} were refused");
}

#[test]
fn finished_chains_keep_their_origins_and_stop_and_the_other_fields() {
    const ORIGINS: [Origin; 5] = [Origin::Sampled, Origin::Code, Origin::Signal, Origin::Inferred, Origin::Missing];
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut header = random_header(rng);
        header.events[0].sample_type |= PERF_SAMPLE_STACK_USER;
        let (body, _) = random_sample(rng, &header, 0, 5);
        let before = Sample::parse(&body, &header.events[0], header.order).unwrap();
        let (depth, stop) = if seed == 0 { (10_000, Stop::TooDeep) } else { (rng.usize(1..30), Stop::ShortLeafRecord) };
        let frame = |index| {
            let origin = if index == 0 || index == 3 { Origin::Sampled } else { ORIGINS[rng.usize(..5)] };
            stored::StoredFrame { address: rng.u64(..1 << 60), origin, kernel: index < 3 }
        };
        let frames = Vec::from_iter((0..depth).map(frame));
        let mut writer = Writer::new(Cursor::new(Vec::new()), header.for_finished_chains()).unwrap();
        writer.finished_sample(PERF_RECORD_MISC_KERNEL, &before, frames.clone(), Stop::ShortLeafRecord).unwrap();

        let batch = open(writer.finish().unwrap().get_ref()).unwrap().into_batches().pop().unwrap();
        let (raw, _) = batch.records().last().unwrap();
        let after = Sample::parse(raw.body, &batch.header.events[0], header.order).unwrap();
        assert_eq!(
            (batch.header.stored, after.parts[..2].to_vec(), after.stack),
            (Some(1), before.parts[..2].to_vec(), &[][..])
        );
        let (found, found_stop) = stored::decode_chain(&after, header.order).unwrap();
        let found = Vec::from_iter(found);
        assert_eq!((&found[..], found_stop), (&frames[..found.len()], stop), "seed {seed}");
        assert!(found.len() == depth || found.len() > 7000);
    }
}

impl Reader {
    fn into_batches(mut self) -> Vec<super::Batch> {
        std::iter::from_fn(|| self.next_batch().unwrap()).collect()
    }
}

/// A pipe's records as `perf record -z` wraps them: one frame that never ends, split anywhere, with plain rounds.
#[cfg(feature = "zstd")]
fn compress(written: &Written, rng: &mut Rng) -> Vec<u8> {
    const FRAME_WITH_A_WINDOW_OF_1024: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 0];
    let order = written.header.order;
    let (mut out, mut rest, mut plain) = (Body::new(order), &written.bytes[16..], Vec::new());
    let mut packed = FRAME_WITH_A_WINDOW_OF_1024.to_vec();
    out.bytes(&written.bytes[..16]);
    while let Some(raw) = Raw::parse(rest, order) {
        let record = rest.split_off(..raw.size()).unwrap();
        if raw.kind < PERF_RECORD_HEADER_ATTR {
            plain.extend(record);
            continue;
        }
        for block in std::mem::take(&mut plain).chunks(rng.usize(1..1000)) {
            packed.extend((block.len() as u32 * 8).to_le_bytes()[..3].iter().chain(block));
        }
        for piece in std::mem::take(&mut packed).chunks(rng.usize(1..1000)) {
            if rng.bool() {
                out.u32(PERF_RECORD_COMPRESSED).u16(0).u16(8 + piece.len() as u16).bytes(piece);
            } else {
                out.u32(PERF_RECORD_COMPRESSED2)
                    .u16(0)
                    .u16(19 + piece.len() as u16)
                    .u64(piece.len() as u64)
                    .bytes(piece)
                    .bytes(b"pad");
            }
        }
        out.bytes(record);
    }
    out.data
}

#[cfg(feature = "zstd")]
#[test]
fn compressed_records_read_as_plain_ones_and_stream() {
    let pipes = (0..).map(|seed| random_recording(&mut Rng::with_seed(seed), if seed < 8 { 400 } else { 6 }, 20));
    for (seed, written) in pipes.filter(|written| written.header.pipe).take(30).enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let bytes = compress(&written, rng);
        let (summaries, tally) = read_all(open(&bytes).unwrap());
        assert_eq!((summaries, tally.damage), (written.within(usize::MAX), None), "seed {seed}");
        assert!(bytes.len() < 600_000 || open(&bytes).unwrap().into_batches().len() > 2, "rounds were ignored");

        let (summaries, _) = read_all(open(&bytes[..rng.usize(bytes.len() / 2..bytes.len())]).unwrap());
        let end_of_last = written.records[summaries.len() - 1].2;
        assert_eq!(summaries, written.within(end_of_last as usize), "seed {seed}");
    }
}
