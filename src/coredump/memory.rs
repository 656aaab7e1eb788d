//! The parts of a core's memory that a walk needs. From a pipe they are picked out as they go by.

use std::collections::VecDeque;
use std::io;

use super::headers::{Headers, Segment, segment_at};
use super::input::{Input, part};
use super::notes::Notes;
use crate::Region;
use crate::dump::MAX_GUARD_BYTES;
use crate::elf::{BuildId, Bytes, CodeLayout, File, crc32};
use crate::ordered_map::OrderedMap;

const PAGE_BYTES: usize = 4096;
const MAX_VDSO_BYTES: u64 = 256 << 10;

/// What is kept of a pipe for the crashed thread's stack, for each other thread's at most, and for those together.
const CRASHED_STACK_BYTES: u64 = 512 << 10;
const OTHER_STACK_BYTES: u64 = 128 << 10;
const OTHER_STACKS_BYTES: u64 = 1536 << 10;
/// What is kept at each end of a stack that no thread is on, and for all such stacks but the main thread's together.
const LEFT_STACK_END_BYTES: usize = 64 << 10;
const LEFT_STACKS_BYTES: usize = 384 << 10;

/// What the first page of a mapped ELF file says about the file.
#[derive(Clone, Copy)]
pub(super) struct FirstPage {
    pub(super) build_id: Option<BuildId>,
    layout: Option<CodeLayout>,
    checksum: u32,
    length: usize,
}

impl FirstPage {
    fn of(page: Vec<u8>) -> Option<Self> {
        let (checksum, length) = (crc32(&page), page.len());
        let file = File::parse(page.into()).ok()?;
        Some(Self { build_id: file.build_id(), layout: file.code_layout(), checksum, length })
    }

    /// Whether a file's code has the addresses and sizes that this page gives, as it has whether stripped or not.
    pub(super) fn describes(&self, file: &File) -> bool {
        file.code_layout() == self.layout
    }

    /// Whether a file begins with this very page.
    pub(super) fn begins(&self, file: &[u8]) -> bool {
        let mut page = part(file, 0, self.length as u64).to_vec();
        page.resize(self.length, 0);
        crc32(&page) == self.checksum
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    FirstPage,
    Vdso,
    CrashedStack,
    OtherStack,
    /// A stack that no thread's sp points into. Its thread may be in a signal handler on another stack.
    LeftStack {
        is_main: bool,
    },
}

/// Memory from `address` to the end of its segment.
struct Wanted {
    offset: u64,
    address: u64,
    length: u64,
    purpose: Purpose,
}

enum Stacks {
    Mapped(Bytes, Vec<Segment>),
    /// By address.
    Kept(OrderedMap<u64, Vec<u8>>),
}

pub(super) struct Memory {
    stacks: Stacks,
    /// By address.
    pub(super) first_pages: OrderedMap<u64, FirstPage>,
    pub(super) vdso: Vec<u8>,
}

impl Memory {
    pub(super) fn read(input: &mut Input, headers: &Headers, notes: &Notes) -> io::Result<Self> {
        let mut plan = plan_images(&headers.segments, notes);
        if input.is_stream() {
            plan.extend(plan_stacks(headers, notes));
        }
        plan.sort_unstable_by_key(|wanted| wanted.offset);

        let (mut kept, mut first_pages, mut vdso) = (OrderedMap::default(), OrderedMap::default(), Vec::new());
        let mut others_to_come = plan.iter().filter(|wanted| wanted.purpose == Purpose::OtherStack).count() as u64;
        let (mut room_for_others, mut room_for_left) = (OTHER_STACKS_BYTES, LEFT_STACKS_BYTES);
        for wanted in &plan {
            match wanted.purpose {
                Purpose::FirstPage => {
                    let page = input.read(wanted.offset, wanted.length.min(PAGE_BYTES as u64) as usize)?;
                    first_pages.extend(FirstPage::of(page).map(|page| (wanted.address, page)));
                }
                Purpose::Vdso => vdso = input.read(wanted.offset, wanted.length.min(MAX_VDSO_BYTES) as usize)?,
                Purpose::CrashedStack => _ = keep_stack(input, wanted, CRASHED_STACK_BYTES, &mut kept)?,
                Purpose::OtherStack => {
                    let share = OTHER_STACK_BYTES.min(room_for_others / others_to_come);
                    room_for_others -= keep_stack(input, wanted, share, &mut kept)?;
                    others_to_come -= 1;
                }
                Purpose::LeftStack { is_main: true } => _ = keep_left_stack(input, wanted, &mut kept)?,
                Purpose::LeftStack { .. } if room_for_left >= 2 * LEFT_STACK_END_BYTES => {
                    room_for_left -= keep_left_stack(input, wanted, &mut kept)?;
                }
                Purpose::LeftStack { .. } => {}
            }
        }
        let stacks = match input {
            Input::Mapped(bytes) => Stacks::Mapped(bytes.clone(), headers.segments.clone()),
            Input::Stream { .. } => Stacks::Kept(kept),
        };
        Ok(Self { stacks, first_pages, vdso })
    }

    /// The memory that may be a stack, in address order.
    pub(super) fn regions(&self) -> Vec<Region<'_>> {
        match &self.stacks {
            Stacks::Mapped(bytes, segments) => {
                let writable = segments.iter().filter(|segment| segment.is_writable());
                writable
                    .map(|segment| Region::new(segment.start, part(bytes, segment.offset, segment.dumped)))
                    .collect()
            }
            Stacks::Kept(pieces) => pieces.iter().map(|(&address, bytes)| Region::new(address, bytes)).collect(),
        }
    }
}

fn wanted(segment: &Segment, address: u64, purpose: Purpose) -> Option<Wanted> {
    let skipped = address.saturating_sub(segment.start);
    let length = segment.dumped.checked_sub(skipped).filter(|&length| length > 0)?;
    Some(Wanted { offset: segment.offset + skipped, address: segment.start + skipped, length, purpose })
}

fn plan_images(segments: &[Segment], notes: &Notes) -> Vec<Wanted> {
    let mut headers: Vec<_> = notes.files.iter().flatten().filter_map(|file| file.header_address).collect();
    headers.dedup();
    let pages = headers.into_iter().map(|address| (address, Purpose::FirstPage));
    let images = pages.chain(notes.vdso_address.map(|address| (address, Purpose::Vdso)));
    images.filter_map(|(address, purpose)| wanted(segment_at(segments, address)?, address, purpose)).collect()
}

fn plan_stacks(headers: &Headers, notes: &Notes) -> Vec<Wanted> {
    let segments = &headers.segments;
    let mut plan = Vec::new();
    let mut is_in_use = vec![false; segments.len()];
    for (number, thread) in notes.threads.iter().enumerate() {
        let sp = thread.registers(headers.target).get(headers.target.sp_register()).unwrap_or(0);
        let above = segments.partition_point(|segment| segment.end <= sp);
        // The first may be the guard.
        let mut nearest = segments.iter().enumerate().skip(above).take(2);
        if let Some((index, segment)) = nearest.find(|(_, segment)| segment.is_writable()) {
            is_in_use[index] = true;
            plan.extend(wanted(segment, sp, if number == 0 { Purpose::CrashedStack } else { Purpose::OtherStack }));
        }
    }
    for (index, segment) in segments.iter().enumerate().filter(|&(index, it)| it.is_writable() && !is_in_use[index]) {
        let is_main = notes.main_stack.is_some_and(|address| (segment.start..segment.end).contains(&address));
        let has_guard = segments[..index].last().is_some_and(|below| {
            below.flags == 0 && below.end == segment.start && below.end - below.start <= MAX_GUARD_BYTES
        });
        if is_main || has_guard {
            plan.extend(wanted(segment, segment.start, Purpose::LeftStack { is_main }));
        }
    }
    plan
}

/// Adds bytes to the piece that they continue, or else as a new one.
fn keep(kept: &mut OrderedMap<u64, Vec<u8>>, address: u64, bytes: Vec<u8>) {
    match kept.range_mut(..=address.saturating_sub(1)).next_back() {
        Some((start, piece)) if address - start == piece.len() as u64 => piece.extend(bytes),
        _ if bytes.is_empty() => {}
        _ => _ = kept.insert(address, bytes),
    }
}

/// Gives the number of bytes that it has kept.
fn keep_stack(input: &mut Input, wanted: &Wanted, most: u64, kept: &mut OrderedMap<u64, Vec<u8>>) -> io::Result<u64> {
    // Stacks that share a segment, as goroutines' do, may lie within what was kept for the one before.
    let skipped = input.first_readable().saturating_sub(wanted.offset).min(wanted.length);
    let bytes = input.read(wanted.offset + skipped, wanted.length.min(most).saturating_sub(skipped) as usize)?;
    let length = bytes.len() as u64;
    keep(kept, wanted.address + skipped, bytes);
    Ok(length)
}

/// Nothing says yet where sp was on this stack. After an overflow it is at the deepest page that was ever used, and
/// otherwise it is nearly always close to the top. So both ends are kept.
fn keep_left_stack(input: &mut Input, wanted: &Wanted, kept: &mut OrderedMap<u64, Vec<u8>>) -> io::Result<usize> {
    const PAGES_AT_EACH_END: usize = LEFT_STACK_END_BYTES / PAGE_BYTES;
    let (mut deepest, mut top) = (Vec::new(), VecDeque::new());
    for skipped in (0..wanted.length).step_by(PAGE_BYTES) {
        let page = input.read(wanted.offset + skipped, (wanted.length - skipped).min(PAGE_BYTES as u64) as usize)?;
        if page.is_empty() {
            break;
        } else if deepest.len() == PAGES_AT_EACH_END {
            top.drain(..usize::from(top.len() == PAGES_AT_EACH_END));
            top.push_back((wanted.address + skipped, page));
        } else if !deepest.is_empty() || page.iter().any(|&byte| byte != 0) {
            deepest.push((wanted.address + skipped, page));
        }
    }
    let length = PAGE_BYTES * (deepest.len() + top.len());
    deepest.into_iter().chain(top).for_each(|(address, page)| keep(kept, address, page));
    Ok(length)
}
