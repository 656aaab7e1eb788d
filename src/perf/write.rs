//! Writing a perf.data as it comes, so that whatever has been flushed can be read if the rest never follows.

use std::io::{self, Seek, SeekFrom, Write};
use std::mem::offset_of;

use bytemuck::Zeroable;

use super::body::Body;
use super::consts::*;
use super::header::{BuildId, Header, KERNEL_NAME};
use super::layout::{AttrBody, FileHeader, MAGIC, PIPE_HEADER_SIZE, RecordHeader, Section, U16, U32, U64};
use super::record::{Mmap, Raw, Record};
use super::sample::Sample;
use super::stored::{self, Extension, ThreadSample};
use crate::ordered_map::OrderedMap;
use crate::{ByteOrder, Stop};

/// The most that a record's 16-bit size allows.
const MAX_BODY: usize = 0xfff8 - size_of::<RecordHeader>();
/// Leaves room for the fields in front of a payload.
const MAX_PAYLOAD: usize = MAX_BODY - 64;
const BUFFER_SIZE: usize = 64 << 10;

/// Writes the file or the pipe that `header` describes. In pipe mode it never seeks.
pub(crate) struct Writer<W> {
    output: W,
    header: Header,
    buffer: Body,
    /// The start of the open record in `buffer`.
    record: usize,
    flushed: u64,
    data_offset: u64,
    chain: stored::ChainEncoder,
}

impl<W: Write + Seek> Writer<W> {
    /// For finished chains, pass `header.for_finished_chains()`. Each of several events needs its ids.
    pub(crate) fn new(output: W, header: Header) -> io::Result<Self> {
        let (buffer, chain) = (Body::new(header.order), stored::ChainEncoder::default());
        let mut writer = Self { output, header, buffer, record: 0, flushed: 0, data_offset: 0, chain };
        if writer.header.pipe { writer.start_pipe() } else { writer.start_file() }?;
        writer.flush()?;
        Ok(writer)
    }

    /// The size of the output so far.
    pub(crate) fn size(&self) -> u64 {
        self.flushed + self.buffer.data.len() as u64
    }

    /// Writes a record as it is.
    pub(crate) fn copy(&mut self, record: Raw) -> io::Result<()> {
        if let Some(Record::Mmap(mmap)) = Record::parse(record, self.header.order) {
            self.list_build_id(&mmap);
        }
        self.open(record.kind, record.misc).bytes(record.body);
        self.close()
    }

    /// Writes a record on behalf of the first event. Time 0 puts it before all samples.
    pub(crate) fn record(&mut self, record: Record, time: u64) -> io::Result<()> {
        const PROT_READ: u32 = 1;
        const PROT_READ_EXEC: u32 = 5;
        const MAP_PRIVATE: u32 = 2;
        let id = self.header.events.first().and_then(|event| event.ids.first().copied()).unwrap_or(0);
        let bit = |is_set: bool, bit: u16| if is_set { bit } else { 0 };
        let (mut pid_of_record, mut tid_of_record) = (0, 0);
        match record {
            Record::Mmap(mmap) => {
                self.list_build_id(&mmap);
                let build_id = mmap.build_id.filter(|id| id.len() <= 20);
                let mode = if mmap.kernel { PERF_RECORD_MISC_KERNEL } else { PERF_RECORD_MISC_USER };
                let misc = mode
                    | bit(!mmap.executable, PERF_RECORD_MISC_MMAP_DATA)
                    | bit(build_id.is_some(), PERF_RECORD_MISC_MMAP_BUILD_ID);
                let id = build_id.unwrap_or_default();
                let body = self.open(PERF_RECORD_MMAP2, misc).u32(mmap.pid).u32(mmap.tid);
                body.u64(mmap.start).u64(mmap.length).u64(mmap.offset);
                match mmap.inode.filter(|_| build_id.is_none()) {
                    Some((major, minor, number)) => body.u32(major).u32(minor).u64(number).u64(0),
                    None => body.bytes(&[id.len() as u8, 0, 0, 0]).bytes(id).bytes(&[0; 20][id.len()..]),
                };
                body.u32(if mmap.executable { PROT_READ_EXEC } else { PROT_READ }).u32(MAP_PRIVATE).name(mmap.path);
                if let Some(fingerprint) = mmap.fingerprint {
                    body.bytes(super::FINGERPRINT_TAG).u64(fingerprint);
                }
                (pid_of_record, tid_of_record) = (mmap.pid, mmap.tid);
            }
            Record::Comm { pid, tid, name, exec } => {
                self.open(PERF_RECORD_COMM, bit(exec, PERF_RECORD_MISC_COMM_EXEC)).u32(pid).u32(tid).name(name);
                (pid_of_record, tid_of_record) = (pid, tid);
            }
            Record::Fork { task, .. } | Record::Exit(task) => {
                let body = match record {
                    Record::Fork { existed, .. } => {
                        self.open(PERF_RECORD_FORK, bit(existed, PERF_RECORD_MISC_FORK_EXEC))
                    }
                    _ => self.open(PERF_RECORD_EXIT, 0),
                };
                body.u32(task.pid).u32(task.parent_pid).u32(task.tid).u32(task.parent_tid).u64(time);
                (pid_of_record, tid_of_record) = (task.pid, task.tid);
            }
            Record::Lost(count) => _ = self.open(PERF_RECORD_LOST, 0).u64(id).u64(count),
            Record::LostSamples(count) => _ = self.open(PERF_RECORD_LOST_SAMPLES, 0).u64(count),
            Record::KernelSymbol { address, length, name } => {
                const OUT_OF_LINE_CODE: u16 = 2;
                self.open(PERF_RECORD_KSYMBOL, 0).u64(address).u32(length).u16(OUT_OF_LINE_CODE).u16(0).name(name);
            }
            Record::Other => return Ok(()),
        }
        if let Some(event) = self.header.events.first().filter(|event| event.trailer_size() > 0) {
            if event.has(PERF_SAMPLE_TID) {
                self.buffer.u32(pid_of_record).u32(tid_of_record);
            }
            let words = [
                (PERF_SAMPLE_TIME, time),
                (PERF_SAMPLE_ID, id),
                (PERF_SAMPLE_STREAM_ID, id),
                (PERF_SAMPLE_CPU, 0),
                (PERF_SAMPLE_IDENTIFIER, id),
            ];
            for (_, value) in words.into_iter().filter(|&(field, _)| event.has(field)) {
                self.buffer.u64(value);
            }
        }
        self.close()
    }

    /// Writes `sample` with these frames in place of its chain, registers and stack dump. `misc` is its record's.
    pub(crate) fn finished_sample(
        &mut self,
        misc: u16,
        sample: &Sample,
        frames: impl IntoIterator<Item = stored::StoredFrame>,
        stop: Stop,
    ) -> io::Result<()> {
        self.sample(misc, sample.parts, frames, stop)
    }

    /// The same with another `PERF_SAMPLE_IDENTIFIER`, if the sample has one.
    pub(crate) fn relabelled_sample(
        &mut self,
        id: Option<u64>,
        misc: u16,
        sample: &Sample,
        frames: &[stored::StoredFrame],
        stop: Stop,
    ) -> io::Result<()> {
        let (Some(id), [front, middle, back]) = (id, sample.parts) else {
            return self.sample(misc, sample.parts, frames.iter().copied(), stop);
        };
        let mut relabelled = Body::new(self.header.order);
        relabelled.u64(id).bytes(&front[size_of::<u64>()..]);
        self.sample(misc, [&relabelled.data, middle, back], frames.iter().copied(), stop)
    }

    /// Writes a sample of `Event::wall_clock`, which must be the recording's only event.
    pub(crate) fn thread_sample(
        &mut self,
        sample: &ThreadSample,
        frames: impl IntoIterator<Item = stored::StoredFrame>,
        stop: Stop,
    ) -> io::Result<()> {
        let mut frames = frames.into_iter().peekable();
        let ip = frames.peek().map_or(0, |frame| frame.address);
        let mut fields = Body::new(self.header.order);
        let chain_offset =
            fields.u64(ip).u32(sample.pid).u32(sample.tid).u64(sample.time).u64(sample.period).data.len();
        stored::encode_thread_state(sample.state, &mut fields);
        let (front, raw) = fields.data.split_at(chain_offset);
        self.sample(PERF_RECORD_MISC_USER, [front, raw, &[]], frames, stop)
    }

    /// The parts are the fields in front of the chain, and the two runs of fields behind it.
    fn sample(
        &mut self,
        misc: u16,
        [front, middle, back]: [&[u8]; 3],
        frames: impl IntoIterator<Item = stored::StoredFrame>,
        stop: Stop,
    ) -> io::Result<()> {
        // An entry takes eight bytes and a note. The count, the stop and the padding take up to 16.
        let room = MAX_BODY.saturating_sub(front.len() + middle.len() + back.len() + 16) / 9;
        self.open(PERF_RECORD_SAMPLE, misc);
        let (entries, notes) = self.chain.encode(frames, stop, room);
        self.buffer.bytes(front).u64(entries.len() as u64);
        if self.header.order.is_big() != ByteOrder::NATIVE.is_big() {
            entries.iter_mut().for_each(|entry| *entry = entry.swap_bytes());
        }
        self.buffer.bytes(bytemuck::cast_slice(entries));
        self.buffer.bytes(middle).bytes(back).pad().bytes(notes);
        self.close()
    }

    /// Adds to the table that `finish` writes.
    pub(crate) fn add_build_ids(&mut self, header: &Header) {
        self.header.build_ids.extend(header.build_ids.clone());
    }

    /// Embeds a vDSO image. Call it before the first sample.
    pub(crate) fn vdso(&mut self, image: &[u8]) -> io::Result<()> {
        image
            .chunks(MAX_PAYLOAD)
            .try_for_each(|piece| self.extension(Extension::Vdso { size: image.len() as u32, piece }))
    }

    /// Embeds the name of a kernel function. Call it once for each, before the first sample that needs it.
    pub(crate) fn kernel_symbol(&mut self, address: u64, size: u64, name: &[u8]) -> io::Result<()> {
        self.extension(Extension::KernelSymbol { address, size, name })
    }

    /// Promises that no later record is older than those before the last such call, and flushes.
    pub(crate) fn end_round(&mut self) -> io::Result<()> {
        self.open(PERF_RECORD_FINISHED_ROUND, 0);
        self.close()?;
        self.flush()
    }

    /// Completes the recording, and gives the output back.
    pub(crate) fn finish(mut self) -> io::Result<W> {
        self.complete().map(|()| self.output)
    }

    /// Completes the recording. Nothing may be written afterwards.
    pub(crate) fn complete(&mut self) -> io::Result<()> {
        self.end_round()?;
        if !self.header.pipe {
            let features = self.features();
            let mut offset = self.size() + (features.len() * size_of::<Section>()) as u64;
            let mut bitmap = [0; 32];
            for (&number, bytes) in &features {
                bitmap[self.header.feature_byte(number)] |= 1 << (number % 8);
                self.buffer.u64(offset).u64(bytes.len() as u64);
                offset += bytes.len() as u64;
            }
            features.values().for_each(|bytes| _ = self.buffer.bytes(bytes));
            self.drain()?;
            self.patch(offset_of!(FileHeader, features), &bitmap)?;
        }
        self.output.flush()
    }

    fn start_pipe(&mut self) -> io::Result<()> {
        self.buffer.u64(MAGIC).u64(PIPE_HEADER_SIZE as u64);
        for event in self.header.events.clone() {
            let attr = event.encode(self.header.order);
            let body = self.open(PERF_RECORD_HEADER_ATTR, 0).put(attr);
            event.ids.iter().for_each(|&id| _ = body.u64(id));
            self.close()?;
        }
        self.announce_version()?;
        for (number, bytes) in self.features() {
            if number == HEADER_TRACING_DATA {
                self.open(PERF_RECORD_HEADER_TRACING_DATA, 0).u32(bytes.len().next_multiple_of(8) as u32);
                self.close()?;
                self.buffer.bytes(&bytes).pad();
            } else if number == HEADER_BUILD_ID {
                // The table is a run of BUILD_ID records.
                self.buffer.bytes(&bytes);
            } else if bytes.len() <= MAX_PAYLOAD {
                self.open(PERF_RECORD_HEADER_FEATURE, 0).u64(number.into()).bytes(&bytes);
                self.close()?;
            }
        }
        Ok(())
    }

    fn start_file(&mut self) -> io::Result<()> {
        let (order, events) = (self.header.order, &self.header.events);
        let entry_size = (size_of::<AttrBody>() + size_of::<Section>()) as u64;
        let mut ids_offset = size_of::<FileHeader>() as u64;
        let attrs_offset = ids_offset + events.iter().map(|event| 8 * event.ids.len() as u64).sum::<u64>();
        self.data_offset = attrs_offset + entry_size * events.len() as u64;
        let word = |value| U64::new(value, order);
        self.buffer.put(FileHeader {
            magic: word(MAGIC),
            size: word(ids_offset),
            attr_size: word(entry_size),
            attrs: Section { offset: word(attrs_offset), size: word(self.data_offset - attrs_offset) },
            data: Section { offset: word(self.data_offset), size: word(0) },
            ..FileHeader::zeroed()
        });
        events.iter().flat_map(|event| &event.ids).for_each(|&id| _ = self.buffer.u64(id));
        for event in events {
            self.buffer.put(event.encode(order)).u64(ids_offset).u64(8 * event.ids.len() as u64);
            ids_offset += 8 * event.ids.len() as u64;
        }
        self.announce_version()?;
        if self.header.stored.is_some() {
            for (number, bytes) in self.features().iter().filter(|(_, bytes)| bytes.len() <= MAX_PAYLOAD) {
                self.extension(Extension::Feature(*number, bytes))?;
            }
        }
        Ok(())
    }

    fn announce_version(&mut self) -> io::Result<()> {
        self.header.stored.map_or(Ok(()), |version| self.extension(Extension::Version(version)))
    }

    /// The features that stay true of a rewritten recording, and that perf 6.1 knows.
    fn features(&self) -> OrderedMap<u32, Vec<u8>> {
        const PMU_NAMES: u32 = 16;
        const GROUPS: u32 = 17;
        let is_kept = |number| matches!(number, ..HEADER_EVENT_DESC | PMU_NAMES | GROUPS | HEADER_CLOCK_DATA);
        let kept = self.header.features.iter().filter(|&(&number, _)| is_kept(number));
        let (order, mut features) = (self.header.order, OrderedMap::default());
        // perf tells the size of the bitmap's words by this one.
        features.insert(HEADER_HOSTNAME, std::mem::take(&mut Body::new(order).string(b"").data));
        features.extend(kept.map(|(&number, bytes)| (number, bytes.to_vec())));
        let mut names = Body::new(order);
        names.u32(self.header.events.len() as u32).u32(size_of::<AttrBody>() as u32);
        for event in &self.header.events {
            names.put(event.encode(order)).u32(event.ids.len() as u32).string(event.name.as_bytes());
            event.ids.iter().for_each(|&id| _ = names.u64(id));
        }
        features.insert(HEADER_EVENT_DESC, names.data);
        let mut table = Body::new(order);
        for (path, BuildId { id, kernel, .. }) in self.header.build_ids.iter() {
            let Some(id) = id.as_ref().filter(|id| id.len() <= 20 && path.len() < MAX_PAYLOAD) else { continue };
            let mode = if *kernel { PERF_RECORD_MISC_KERNEL } else { PERF_RECORD_MISC_USER };
            table
                .u32(PERF_RECORD_HEADER_BUILD_ID)
                .u16(mode | PERF_RECORD_MISC_BUILD_ID_SIZE)
                .u16((36 + path.len() + 1).next_multiple_of(8) as u16);
            table.u32(u32::MAX).bytes(id).bytes(&[0; 20][id.len()..]).bytes(&[id.len() as u8, 0, 0, 0]);
            table.bytes(path).bytes(&[0]).pad();
        }
        features.extend((!table.data.is_empty()).then_some((HEADER_BUILD_ID, table.data)));
        features
    }

    /// Tools other than perf look for build ids only in the table.
    fn list_build_id(&mut self, mmap: &Mmap) {
        if let Some(id) = mmap.build_id {
            self.header.add_build_id(
                if mmap.path.starts_with(KERNEL_NAME) { KERNEL_NAME } else { mmap.path },
                id,
                mmap.kernel,
            );
        }
    }

    /// Writes one of the records that only fpwalk reads.
    pub(crate) fn extension(&mut self, extension: Extension) -> io::Result<()> {
        extension.encode(self.open(PERF_RECORD_HEADER_EVENT_TYPE, 0));
        self.close()
    }

    fn open(&mut self, kind: u32, misc: u16) -> &mut Body {
        self.record = self.buffer.data.len();
        let order = self.header.order;
        self.buffer.put(RecordHeader { kind: U32::new(kind, order), misc: U16::new(misc, order), ..Zeroable::zeroed() })
    }

    fn close(&mut self) -> io::Result<()> {
        let data = &mut self.buffer.pad().data;
        let Ok(size) = u16::try_from(data.len() - self.record) else {
            data.truncate(self.record);
            return Err(io::Error::other("a record is longer than the 65528 bytes that perf.data allows"));
        };
        let size = U16::new(size, self.header.order);
        data[self.record + offset_of!(RecordHeader, size)..][..2].copy_from_slice(bytemuck::bytes_of(&size));
        if data.len() >= BUFFER_SIZE { self.drain() } else { Ok(()) }
    }

    fn drain(&mut self) -> io::Result<()> {
        self.output.write_all(&self.buffer.data)?;
        self.flushed += self.buffer.data.len() as u64;
        self.buffer.data.clear();
        Ok(())
    }

    /// With the size of the records kept up to date, perf too can read a file that is never finished.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.drain()?;
        if !self.header.pipe {
            let size = U64::new(self.flushed - self.data_offset, self.header.order);
            self.patch(offset_of!(FileHeader, data.size), bytemuck::bytes_of(&size))?;
        }
        self.output.flush()
    }

    fn patch(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.output.seek(SeekFrom::Start(offset as u64))?;
        self.output.write_all(bytes)?;
        self.output.seek(SeekFrom::Start(self.flushed)).map(drop)
    }
}
