//! `repeat FILE COUNT` writes a recording that is COUNT times as long as FILE, in pipe mode, to standard output: the
//! same records over and over, later each time. It takes what `run.sh` records: little-endian, with one event.

use std::io::{self, BufWriter, Write};
use std::{env, fs};

const SAMPLE: u64 = 9;
const ATTR: u32 = 64;
const BUILD_ID: u32 = 67;
const FINISHED_ROUND: u64 = 68;
const FEATURE: u32 = 80;
const NO_MISC: [u8; 2] = [0, 0];
/// About eleven days in nanoseconds, so that each pass starts after the one before has ended.
const INTERVAL: u64 = 1_000_000_000_000_000;

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().expect("the recording is cut off"))
}

/// The bytes that the offset and size at `place` stand for.
fn section(file: &[u8], place: usize) -> &[u8] {
    &file[word(file, place) as usize..][..word(file, place + 8) as usize]
}

/// perf 7.2 refuses a record whose size is no multiple of 8.
fn record(kind: u32, misc: [u8; 2], body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len().next_multiple_of(8)).expect("the body fits a record");
    let mut record = [&kind.to_le_bytes()[..], &misc, &size.to_le_bytes(), body].concat();
    record.resize(size.into(), 0);
    record
}

fn header(file: &[u8]) -> Vec<u8> {
    let attr = section(file, 24);
    assert_eq!(attr.len() as u64, word(file, 16), "there must be one event");
    assert_eq!(word(attr, 24) & 0x102c7, 7, "samples must start with ip, tid and time, and have no id or cpu");
    let ids = section(file, word(file, 24) as usize + attr.len() - 16);
    let mut header =
        [b"PERFILE2", &16u64.to_le_bytes()[..], &record(ATTR, NO_MISC, &[&attr[..attr.len() - 16], ids].concat())]
            .concat();
    let features = (0..64u64).filter(|number| word(file, 72) >> number & 1 != 0);
    for (index, number) in features.enumerate() {
        let bytes = section(file, (word(file, 40) + word(file, 48)) as usize + 16 * index);
        match number {
            // The table of build ids is a run of records that lack only their type.
            2 => records(bytes).for_each(|entry| header.extend(record(BUILD_ID, [entry[4], entry[5]], &entry[8..]))),
            3..=7 => header.extend(record(FEATURE, NO_MISC, &[&number.to_le_bytes(), bytes].concat())),
            _ => {}
        }
    }
    header
}

fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..usize::from(u16::from_le_bytes(*bytes.get(6..)?.first_chunk()?))))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, count] = &Vec::from_iter(env::args())[..] else { return Err("usage: repeat FILE COUNT".into()) };
    let file = fs::read(path)?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    out.write_all(&header(&file))?;
    for pass in 0..count.parse::<u64>()? {
        for record in records(section(&file, 40)) {
            let kind = word(record, 0) & 0xffff_ffff;
            if kind < ATTR.into() {
                let place = if kind == SAMPLE { 24 } else { record.len() - 8 };
                // What perf wrote at time 0 describes the start of each pass.
                let time = word(record, place) + pass * INTERVAL;
                [&record[..place], &time.to_le_bytes(), &record[place + 8..]]
                    .iter()
                    .try_for_each(|part| out.write_all(part))?;
            } else if kind == FINISHED_ROUND {
                out.write_all(record)?;
            }
        }
    }
    Ok(out.flush()?)
}
