//! Streams a recording as batches of records in time order, in bounded memory.

use std::path::Path;
use std::sync::Arc;

use super::chunk::{Framer, Scanned};
#[cfg(feature = "zstd")]
use super::compressed::Inflater;
use super::consts::*;
use super::error::{Damage, Error, Result};
use super::header::Header;
use super::layout::Fields;
use super::open::{self, FileState, Opened, Source};
use super::order::{Batch, Queue};
use super::record::Raw;
use super::stored;

/// What is known once all has been read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) records: u64,
    /// SAMPLE records.
    pub(crate) samples: u64,
    pub(crate) compressed: bool,
    /// Records that came too late to be put in time order.
    pub(crate) late: u64,
    /// The first fault.
    pub(crate) damage: Option<Damage>,
}

impl Tally {
    /// Adds that of a later file.
    pub(crate) fn add(&mut self, later: Self) {
        self.records += later.records;
        self.samples += later.samples;
        self.compressed |= later.compressed;
        self.late += later.late;
        self.damage = self.damage.take().or(later.damage);
    }
}

/// One file's records.
struct Stream {
    source: Source,
    framer: Framer,
    ended: bool,
    /// The time of its latest record.
    time: u64,
    #[cfg(feature = "zstd")]
    inner: Option<Inner>,
}

/// The records inside a stream's compressed ones.
#[cfg(feature = "zstd")]
#[derive(Default)]
struct Inner {
    inflater: Inflater,
    framer: Framer,
    has_input: bool,
}

/// Where all streams' records go.
struct Sink {
    header: Arc<Header>,
    queue: Queue,
    tally: Tally,
    /// Rounds say nothing about the other files of a directory.
    has_rounds: bool,
}

pub(crate) struct Reader {
    streams: Vec<Stream>,
    sink: Sink,
    size: Option<u64>,
    bytes_read: u64,
    state: FileState,
    /// Told only if the records themselves are whole.
    trailing_damage: Option<Damage>,
}

impl Reader {
    /// Opens a file, a `--threads` directory or `-`, and reads up to the first sample.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::start(open::path(path)?)
    }

    /// The same for any source of bytes.
    #[cfg(test)]
    pub(crate) fn from_stream(bytes: Box<dyn std::io::Read + Send>) -> Result<Self> {
        Self::start(open::stream(bytes)?)
    }

    fn start(Opened { header, sources, size, state, damage }: Opened) -> Result<Self> {
        let sink = Sink {
            header: header.into(),
            queue: Queue::default(),
            tally: Tally::default(),
            has_rounds: sources.len() == 1,
        };
        let streams = sources.into_iter().map(|source| Stream {
            framer: Framer::new(source.offset),
            source,
            ended: false,
            time: 0,
            #[cfg(feature = "zstd")]
            inner: None,
        });
        let mut reader = Self { streams: streams.collect(), sink, size, bytes_read: 0, state, trailing_damage: damage };
        while reader.sink.tally.samples == 0 && !reader.sink.queue.is_full() && reader.step()? {}
        Arc::make_mut(&mut reader.sink.header).relate_events();
        match reader.header().stored {
            _ if reader.header().events.is_empty() => {
                Err(Error::header(reader.bytes_read + 16, "no event is described up to there"))
            }
            Some(version) if !matches!(version, stored::VERSION | stored::VERSION_WITH_COUNTS) => Err(Error(format!(
                "its stacks are stored in format {version}, of a newer fpwalk. Read it with that one"
            ))),
            _ => Ok(reader),
        }
    }

    pub(crate) fn header(&self) -> &Arc<Header> {
        &self.sink.header
    }

    /// The number of bytes that `Batch::bytes_read` will reach. A pipe has none.
    pub(crate) fn size(&self) -> Option<u64> {
        self.size
    }

    /// Damage is no error: the records before it are delivered, and `tally` tells of it.
    pub(crate) fn next_batch(&mut self) -> Result<Option<Batch>> {
        loop {
            let ended = self.streams.is_empty();
            let batch = self.sink.queue.release(ended, &self.sink.header, self.bytes_read);
            if batch.is_some() || ended {
                return Ok(batch);
            }
            self.step()?;
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        let damage = self.sink.tally.damage.clone().or_else(|| self.trailing_damage.clone());
        Tally { late: self.sink.queue.late, damage, ..self.sink.tally }
    }

    /// Reads a chunk of the stream that is furthest behind. Gives false if none is left.
    fn step(&mut self) -> Result<bool> {
        let Some(index) = (0..self.streams.len()).min_by_key(|&index| self.streams[index].time) else {
            return Ok(false);
        };
        let stream = &mut self.streams[index];
        #[cfg(feature = "zstd")]
        if stream.inner.as_ref().is_some_and(|inner| inner.has_input) {
            stream.read_inner(&mut self.sink);
            return Ok(true);
        }
        if stream.ended {
            self.streams.remove(index);
        } else {
            let before = stream.framer.end();
            // Only the first file has a header to complete.
            stream.read(&mut self.sink, if stream.source.offset > 0 { self.state } else { FileState::Finished })?;
            self.bytes_read += stream.framer.end() - before;
        }
        Ok(true)
    }
}

impl Stream {
    fn read(&mut self, sink: &mut Sink, state: FileState) -> Result<()> {
        let order = sink.header.order;
        let mut is_garbage = false;
        // A pipe gives little at a time. Wait for more only while there is nothing to hand out.
        while !self.ended {
            let filled = self.framer.fill(&mut self.source.input);
            self.ended = !filled.map_err(|error| {
                Error(format!("can't read byte {}{}: {error}", self.framer.end(), self.source.label))
            })?;
            loop {
                let offset = self.framer.position();
                match self.framer.next(order) {
                    Scanned::Record(record @ Raw { kind: PERF_RECORD_COMPRESSED | PERF_RECORD_COMPRESSED2, .. }, _) => {
                        let mut fields = Fields::new(record.body, order);
                        let size = if record.kind == PERF_RECORD_COMPRESSED {
                            Some(record.body.len() as u64)
                        } else {
                            fields.u64()
                        };
                        sink.tally.compressed = true;
                        match size.and_then(|size| fields.bytes(size)) {
                            #[cfg(feature = "zstd")]
                            Some(payload) => self.inner.get_or_insert_default().inflater.push(payload),
                            #[cfg(not(feature = "zstd"))]
                            Some(_) => return Err(Error(
                                "it is compressed, and this build has no zstd. Use a full build, or record without -z"
                                    .into(),
                            )),
                            None => sink.malformed(offset),
                        }
                    }
                    #[cfg(feature = "zstd")]
                    Scanned::Record(Raw { kind: PERF_RECORD_FINISHED_ROUND, .. }, _) if self.inner.is_some() => {
                        self.inner.get_or_insert_default().inflater.end_round();
                    }
                    Scanned::Record(record, position) => sink.add(record, position, offset, &mut self.time),
                    Scanned::TracingData(bytes) => {
                        Arc::make_mut(&mut sink.header).add_feature(HEADER_TRACING_DATA, &bytes)
                    }
                    Scanned::NeedsMore => break,
                    Scanned::Garbage => {
                        (self.ended, is_garbage) = (true, true);
                        break;
                    }
                }
            }
            if self.framer.is_full() || sink.queue.is_due() || sink.tally.compressed {
                break;
            }
        }
        if self.ended {
            self.check_end(sink, is_garbage, state);
        }
        let chunk = self.framer.seal(|| sink.queue.buffer());
        sink.queue.close_chunk(chunk);
        #[cfg(feature = "zstd")]
        if let Some(inner) = &mut self.inner {
            inner.has_input = true;
            if self.ended {
                inner.inflater.close();
            }
        }
        Ok(())
    }

    fn check_end(&self, sink: &mut Sink, is_garbage: bool, state: FileState) {
        let (offset, end, label) = (self.framer.position(), self.framer.end(), &self.source.label);
        let text = match self.source.end {
            _ if state == FileState::BeingWritten => {
                format!("the recorder is still writing this file; its records end at byte {offset} so far")
            }
            _ if state == FileState::Abandoned => {
                format!(
                    "the recorder didn't finish this file (killed, or out of space); its records end at byte {offset}"
                )
            }
            _ if is_garbage => format!("no record starts at byte {offset}{label}, so the rest can't be read"),
            Some(expected) if expected > end => {
                format!("the file is cut off at byte {end}, and its records should go on to byte {expected}")
            }
            _ if self.framer.is_inside_record() => {
                format!("the recording is cut off at byte {end}{label}, inside a record")
            }
            _ => return,
        };
        // This is the cause of whatever else went wrong.
        sink.tally.damage = Some(Damage { offset, text });
    }

    #[cfg(feature = "zstd")]
    fn read_inner(&mut self, sink: &mut Sink) {
        let Some(inner) = &mut self.inner else { return };
        let (offset, order) = (self.framer.position(), sink.header.order);
        let mut fault = None;
        while inner.has_input && fault.is_none() && !inner.framer.is_full() {
            match inner.framer.read(&mut inner.inflater) {
                Ok(more) => inner.has_input = more,
                Err(error) => fault = Some(error.to_string()),
            }
        }
        loop {
            while inner.inflater.take_round(inner.framer.position()) {
                sink.end_round();
            }
            match inner.framer.next(order) {
                Scanned::Record(record, position) => sink.add(record, position, offset, &mut self.time),
                Scanned::TracingData(_) => {}
                Scanned::NeedsMore => break,
                Scanned::Garbage => {
                    fault = Some("they hold something that is no record".into());
                    break;
                }
            }
        }
        if self.ended && !inner.has_input && inner.framer.is_inside_record() {
            fault.get_or_insert_with(|| "the last one is cut off".into());
        }
        let chunk = inner.framer.seal(|| sink.queue.buffer());
        sink.queue.close_chunk(super::chunk::Chunk { offset, ..chunk });
        if let Some(fault) = fault {
            let text = format!("the compressed records before byte {offset}{} are damaged: {fault}", self.source.label);
            sink.tally.damage.get_or_insert(Damage { offset, text });
            (self.ended, self.inner) = (true, None);
        }
    }
}

impl Sink {
    /// `latest` is the time of the stream's last record.
    #[inline]
    fn add(&mut self, record: Raw, position: u32, offset: u64, latest: &mut u64) {
        self.tally.records += 1;
        if record.kind >= PERF_RECORD_USER_TYPE_START {
            return self.add_from_tool(record, position, offset);
        }
        self.tally.samples += u64::from(record.kind == PERF_RECORD_SAMPLE);
        if record.kind == PERF_RECORD_CALLCHAIN_DEFERRED && self.queue.add_deferred(record, &self.header).is_none() {
            self.malformed(offset);
        }
        let time = match self.header.time_of(record) {
            // The event gives no times to such records, so their position in the file is all there is.
            None => *latest,
            // The recorder made it up to describe what was there before.
            Some(0 | u64::MAX) => 0,
            Some(time) => {
                *latest = time;
                time
            }
        };
        self.queue.push(time, position);
    }

    fn add_from_tool(&mut self, record: Raw, position: u32, offset: u64) {
        if record.kind == PERF_RECORD_FINISHED_ROUND {
            self.end_round();
        } else if Header::is_described_by(record.kind) && Arc::make_mut(&mut self.header).absorb(record).is_none() {
            self.malformed(offset);
        }
        if record.kind == PERF_RECORD_HEADER_EVENT_TYPE {
            let extension = stored::Extension::parse(record.body, self.header.order);
            let time = if let Some(stored::Extension::Counts(counts)) = extension { counts.time } else { 0 };
            self.tally.samples += u64::from(time != 0);
            self.queue.push(time, position);
        }
    }

    fn end_round(&mut self) {
        if self.has_rounds {
            self.queue.end_round();
        }
    }

    fn malformed(&mut self, offset: u64) {
        let text = format!("the record at byte {offset} is malformed or past a limit, and was skipped");
        self.tally.damage.get_or_insert(Damage { offset, text });
    }
}
