//! What a recording says about itself. A file has it around the data; a pipe sends it as records.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::consts::*;
use super::event::{Event, SMALLEST_ATTR};
use super::layout::{BuildIdBody, Fields, RecordHeader, short_name, until_nul};
use super::record::Raw;
use super::stored::Extension;
use crate::abi::ByteOrder;
use crate::descriptor::Target;
use crate::ordered_map::OrderedMap;

pub(super) const MAX_EVENTS: usize = 1 << 16;
pub(super) const MAX_IDS: usize = 1 << 22;
/// More than any perf had that named its tracepoints in EVENT_TYPE records.
const OLD_EVENTS: usize = 2048;
/// For all features together.
pub(super) const MAX_FEATURE_BYTES: u64 = 256 << 20;

/// The key of the kernel's build id, and the start of its mapping's name.
pub(crate) const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BuildId {
    /// `None` if the path is listed with different ids.
    pub(crate) id: Option<Vec<u8>>,
    pub(crate) kernel: bool,
    /// perf lists a path once for each file that was mapped from it.
    pub(crate) is_repeated: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) order: ByteOrder,
    /// Written in pipe mode, wherever it is read from.
    pub(crate) pipe: bool,
    /// The size of the writer's `long`, 4 or 8. It shapes the feature bitmap of a big-endian file.
    pub(crate) long_size: usize,
    pub(crate) events: Vec<Event>,
    /// By path.
    pub(crate) build_ids: OrderedMap<Vec<u8>, BuildId>,
    /// The version of fpwalk's stored format, if the samples hold finished chains.
    pub(crate) stored: Option<u32>,
    pub(super) features: OrderedMap<u32, Arc<[u8]>>,
    event_by_id: FxHashMap<u64, u32>,
}

impl Header {
    pub(crate) fn new(order: ByteOrder, pipe: bool) -> Self {
        let (events, build_ids, features, event_by_id) = Default::default();
        Self { order, pipe, long_size: 8, events, build_ids, stored: None, features, event_by_id }
    }

    pub(crate) fn add_event(&mut self, event: Event) {
        self.event_by_id.extend(event.ids.iter().map(|&id| (id, self.events.len() as u32)));
        self.events.push(event);
    }

    pub(crate) fn add_build_id(&mut self, path: &[u8], id: &[u8], kernel: bool) {
        match self.build_ids.get_mut(path) {
            Some(known) => _ = known.id.take_if(|known| known != id),
            None => _ = self.build_ids.insert(path.into(), BuildId { id: Some(id.into()), kernel, is_repeated: false }),
        }
    }

    /// The value of a feature that is one string, such as `HEADER_HOSTNAME`.
    pub(crate) fn text(&self, feature: u32) -> Option<String> {
        let text = self.feature(feature)?.string()?;
        (!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned())
    }

    /// The number of processors that were online.
    pub(crate) fn cpus(&self) -> Option<u32> {
        let mut fields = self.feature(HEADER_NRCPUS)?;
        Some(fields.u32()?.min(fields.u32()?))
    }

    pub(crate) fn command_line(&self) -> Vec<String> {
        let Some(mut fields) = self.feature(HEADER_CMDLINE) else { return Vec::new() };
        let count = fields.u32().unwrap_or(0).min(1 << 16);
        (0..count).map_while(|_| Some(String::from_utf8_lossy(fields.string()?).into_owned())).collect()
    }

    /// One moment as nanoseconds since 1970 and on the samples' clock. perf stores it only with `-k`.
    pub(crate) fn wall_clock(&self) -> Option<(u64, u64)> {
        let mut fields = self.feature(HEADER_CLOCK_DATA)?;
        fields.bytes(8)?;
        Some((fields.u64()?, fields.u64()?))
    }

    /// The times of the first and the last sample. perf notes them as it collects build ids.
    pub(crate) fn sample_span(&self) -> Option<(u64, u64)> {
        let mut fields = self.feature(HEADER_SAMPLE_TIME)?;
        Some((fields.u64()?, fields.u64()?)).filter(|&(first, last)| first > 0 && last < OFF_CPU_TIMESTAMP)
    }

    /// The kernel's architecture. A process may run a narrower one.
    pub(crate) fn target(&self) -> Option<Target> {
        Target::from_uname(&self.text(HEADER_ARCH)?, self.order)
    }

    pub(crate) fn event_of_id(&self, id: u64) -> Option<usize> {
        self.event_by_id.get(&id).map(|&index| index as usize)
    }

    /// The index of the event that one of the kernel's records belongs to.
    #[inline]
    pub(crate) fn event_of(&self, record: Raw) -> Option<usize> {
        match &self.events[..] {
            [] => None,
            [_] => Some(0),
            [first, ..] => match self.id_in(record, first) {
                // Records that perf made up have id 0.
                None | Some(0) => Some(0),
                Some(id) => self.event_of_id(id).or((record.kind != PERF_RECORD_SAMPLE).then_some(0)),
            },
        }
    }

    /// All events of a recording keep the id at the same offset, so the first one tells where.
    fn id_in(&self, record: Raw, first: &Event) -> Option<u64> {
        let offset = match (record.kind == PERF_RECORD_SAMPLE, first.has(PERF_SAMPLE_IDENTIFIER)) {
            _ if !first.has(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID) => return None,
            (true, true) => 0,
            (true, false) => first.size_of(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR),
            _ if !first.is(ATTR_SAMPLE_ID_ALL) => return None,
            (false, true) => record.body.len().checked_sub(8)?,
            (false, false) => record
                .body
                .len()
                .checked_sub(first.size_of(PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU))?,
        };
        self.order.u64(record.body, offset)
    }

    /// The time of one of the kernel's records, if it has one.
    #[inline]
    pub(crate) fn time_of(&self, record: Raw) -> Option<u64> {
        let event = self.events.get(self.event_of(record)?).filter(|event| event.has(PERF_SAMPLE_TIME))?;
        let offset = if record.kind == PERF_RECORD_SAMPLE {
            event.size_of(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)
        } else {
            let trailer = Some(event.trailer_size()).filter(|&size| size > 0)?;
            record.body.len().checked_sub(trailer)? + event.size_of(PERF_SAMPLE_TID)
        };
        self.order.u64(record.body, offset)
    }

    /// The thread that one of the kernel's records other than a sample comes from.
    pub(crate) fn thread_of(&self, record: Raw) -> Option<u32> {
        let event = self.events.get(self.event_of(record)?).filter(|event| event.has(PERF_SAMPLE_TID))?;
        let trailer = record.body.len().checked_sub(event.trailer_size())?;
        self.order.u32(record.body, trailer + size_of::<u32>())
    }

    /// Whether `absorb` has a use for records of this type.
    pub(super) fn is_described_by(kind: u32) -> bool {
        matches!(
            kind,
            PERF_RECORD_HEADER_ATTR
                | PERF_RECORD_HEADER_EVENT_TYPE
                | PERF_RECORD_HEADER_BUILD_ID
                | PERF_RECORD_EVENT_UPDATE
                | PERF_RECORD_HEADER_FEATURE
        ) || kind == SIMPLE_PERF_RECORD_EVENT_ID
    }

    /// Takes in a record that describes the recording. `None` if it is malformed or past a limit.
    pub(super) fn absorb(&mut self, record: Raw) -> Option<()> {
        let mut fields = Fields::new(record.body, self.order);
        match record.kind {
            PERF_RECORD_HEADER_ATTR => {
                let size = (self.order.u32(record.body, 4)? as usize).max(SMALLEST_ATTR);
                let mut event = Event::parse(fields.bytes(size as u64)?, self.order);
                event.ids = std::iter::from_fn(|| fields.u64()).collect();
                (self.events.len() < MAX_EVENTS && self.event_by_id.len() < MAX_IDS).then(|| self.add_event(event))?;
            }
            PERF_RECORD_HEADER_EVENT_TYPE => match Extension::parse(record.body, self.order) {
                Some(Extension::Version(version)) => self.stored = Some(version),
                Some(Extension::Feature(number @ ..64, bytes)) => self.add_feature(number, bytes),
                Some(_) => {}
                None => {
                    let config = fields.u64()?;
                    let tracepoints = self.events.iter_mut().take(OLD_EVENTS).filter(|event| event.is_tracepoint());
                    tracepoints
                        .filter(|event| event.config == config)
                        .take(1)
                        .for_each(|event| rename(event, fields.rest));
                }
            },
            PERF_RECORD_HEADER_BUILD_ID => self.read_build_id(record)?,
            PERF_RECORD_EVENT_UPDATE => {
                const NAME: u64 = 2;
                if let (NAME, id) = (fields.u64()?, fields.u64()?)
                    && let Some(index) = self.event_of_id(id).or((self.events.len() == 1).then_some(0))
                {
                    rename(&mut self.events[index], fields.rest);
                }
            }
            PERF_RECORD_HEADER_FEATURE => {
                if let Ok(number @ ..64) = u32::try_from(fields.u64()?) {
                    self.add_feature(number, fields.rest);
                }
            }
            SIMPLE_PERF_RECORD_EVENT_ID => {
                for _ in 0..fields.u64()? {
                    let (index, id) = (usize::try_from(fields.u64()?).ok()?, fields.u64()?);
                    let event = self.events.get_mut(index).filter(|_| self.event_by_id.len() < MAX_IDS)?;
                    if self.event_by_id.insert(id, index as u32).is_none() {
                        event.ids.push(id);
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Features only add detail, so a malformed one gives what it can.
    pub(super) fn add_feature(&mut self, number: u32, bytes: &[u8]) {
        let fields = Fields::new(bytes, self.order);
        match number {
            HEADER_BUILD_ID => _ = self.read_build_ids(fields),
            HEADER_EVENT_DESC => _ = self.read_event_names(fields),
            HEADER_SIMPLEPERF_META => _ = self.read_simpleperf_names(bytes),
            _ => self.keep_feature(number, bytes),
        }
    }

    /// For a feature that is read only when it is asked for.
    pub(super) fn keep_feature(&mut self, number: u32, bytes: &[u8]) {
        self.features.insert(number, bytes.into());
    }

    /// Where a feature's bit lies in the bitmap.
    pub(super) fn feature_byte(&self, number: u32) -> usize {
        (number as usize / 8) ^ if self.order.is_big() { self.long_size - 1 } else { 0 }
    }

    fn feature(&self, number: u32) -> Option<Fields<'_>> {
        Some(Fields::new(self.features.get(&number)?, self.order))
    }

    fn read_build_ids(&mut self, mut fields: Fields) -> Option<()> {
        loop {
            let header = fields.take::<RecordHeader>()?;
            let body = fields.bytes(u64::from(header.size.get(self.order)).checked_sub(8)?)?;
            self.read_build_id(Raw { kind: PERF_RECORD_HEADER_BUILD_ID, misc: header.misc.get(self.order), body })?;
        }
    }

    fn read_build_id(&mut self, record: Raw) -> Option<()> {
        let mut fields = Fields::new(record.body, self.order);
        let body = fields.take::<BuildIdBody>()?;
        let length = if record.misc & PERF_RECORD_MISC_BUILD_ID_SIZE != 0 {
            body.id_length.into()
        } else {
            // Older writers pad the 8 and 16 bytes of other hashes with zeros.
            [0, 8, 16].into_iter().find(|&length| body.id[length..].iter().all(|&byte| byte == 0)).unwrap_or(20)
        };
        let mode = record.misc & PERF_RECORD_MISC_CPUMODE_MASK;
        if length > 0 && mode <= PERF_RECORD_MISC_USER {
            let path = short_name(fields.rest)?;
            // fpwalk's own files repeat the table, and their mappings carry ids.
            if let Some(known) =
                self.build_ids.get_mut(path).filter(|_| self.stored.is_none() && mode == PERF_RECORD_MISC_USER)
            {
                known.is_repeated = true;
            }
            self.add_build_id(path, body.id.get(..length)?, mode == PERF_RECORD_MISC_KERNEL);
        }
        Some(())
    }

    fn read_event_names(&mut self, mut fields: Fields) -> Option<()> {
        let (count, attr_size) = (fields.u32()?, fields.u32()?);
        for position in 0..count as usize {
            fields.bytes(attr_size.into())?;
            let (id_count, name) = (fields.u32()?, fields.string()?);
            let first_id = fields.words(id_count.into())?.first();
            let index = first_id.and_then(|id| self.event_of_id(id.get(self.order))).unwrap_or(position);
            rename(self.events.get_mut(index)?, name);
        }
        Some(())
    }

    /// simpleperf keeps NUL-ended keys and values. One value has a line `name,type,config` for each event.
    fn read_simpleperf_names(&mut self, bytes: &[u8]) -> Option<()> {
        const KEY: &[u8] = b"event_type_info\0";
        let value = until_nul(&bytes[memchr::memmem::find(bytes, KEY)? + KEY.len()..]);
        let parse = |line: &'_ str| {
            let mut parts = line.rsplitn(3, ',');
            let (config, kind) = (parts.next()?.parse::<u64>().ok()?, parts.next()?.parse::<u32>().ok()?);
            Some(((kind, config), parts.next()?.to_owned()))
        };
        let names: FxHashMap<_, _> = str::from_utf8(value).ok()?.lines().filter_map(parse).collect();
        for event in &mut self.events {
            if let Some(name) = names.get(&(event.kind, event.config)) {
                rename(event, name.as_bytes());
            }
        }
        Some(())
    }
}

fn rename(event: &mut Event, name: &[u8]) {
    const LONGEST: usize = 1024;
    let name = until_nul(name);
    if !name.is_empty() {
        event.name = String::from_utf8_lossy(&name[..name.len().min(LONGEST)]).into_owned();
    }
}
