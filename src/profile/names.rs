//! What to call a frame.

use std::sync::Arc;

use super::{Machine, Sample, StackFrame};
use crate::Origin;
use crate::elf::BuildId;
use crate::perf::Tracepoints;
use crate::perf::consts::PERF_SAMPLE_RAW;
use crate::symbols::{Contents, Kind, Mangled, ObjectId, SourceFrame};
use crate::text::printable;
use crate::unwind::{Binary, Location};

const UNKNOWN_FILE: &str = "[unknown]";

/// A frame's names. All text is safe to print.
#[derive(Default)]
pub(crate) struct FrameNames {
    pub(crate) symbol: Option<Mangled>,
    /// From the symbol's start to the frame's address.
    pub(crate) offset_in_symbol: Option<u64>,
    /// `None` outside all mappings, and for a missing frame.
    pub(crate) object: Option<ObjectId>,
    /// The mapped path, `[unknown]`, or `[fpwalk]` for a missing frame.
    pub(crate) file: String,
    pub(crate) offset_in_file: u64,
    pub(crate) kernel: bool,
    pub(crate) is_missing: bool,
    /// With `--inline`: the functions that were inlined into `symbol` here, innermost first.
    pub(crate) inlined: Vec<Inlined>,
    /// `FILE:LINE` within `symbol` itself, if source lines were asked for.
    pub(crate) source: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Inlined {
    pub(crate) name: String,
    /// The name with its parameters, for C++.
    pub(crate) signature: Option<String>,
    pub(crate) source: Option<String>,
}

/// What it takes to name the locations in one object, on any thread.
pub(crate) struct ObjectNames {
    pub(crate) id: ObjectId,
    /// Safe to print.
    path: String,
    pub(crate) build_id: Option<BuildId>,
    pub(crate) is_generated: bool,
    pub(crate) contents: Contents,
    /// Its code tells where the functions without a symbol start.
    pub(crate) binary: Option<Arc<Binary>>,
}

impl FrameNames {
    /// Without inlined functions and source lines.
    pub(super) fn new(location: &Location, origin: Origin, object: Option<&ObjectNames>) -> Self {
        let (offset_in_file, kernel) = (location.offset_in_object, location.kernel);
        let names = Self { offset_in_file, kernel, ..Self::default() };
        if origin == Origin::Missing {
            return Self {
                symbol: Some(Mangled::plain("[missing]")),
                file: "[fpwalk]".into(),
                is_missing: true,
                ..names
            };
        }
        let Some((object, (_, offset))) = object.zip(location.lookup()) else {
            return Self { file: UNKNOWN_FILE.into(), ..names };
        };
        let named = object.contents.symbol(offset);
        Self {
            symbol: named.map(Mangled::of),
            offset_in_symbol: named.map(|named| offset_in_file.wrapping_sub(named.start)),
            object: Some(object.id),
            file: object.path.clone(),
            ..names
        }
    }

    /// `levels` are those of the frame's address, innermost first.
    pub(super) fn add_source(&mut self, levels: &[SourceFrame], shows_inlined: bool) {
        for level in levels {
            let file_name = |path: &str| printable(path.rsplit('/').next().unwrap_or(path));
            let source = level.line.as_ref().map(|(path, line)| format!("{}:{line}", file_name(path)));
            match &level.inlined {
                Some(name) if shows_inlined => self.inlined.push(Inlined {
                    name: printable(&**name),
                    signature: level.signature.as_deref().map(printable),
                    source,
                }),
                // Without inline frames, the line is that of the instruction itself, as in perf.
                _ => self.source = self.source.take().or(source),
            }
        }
    }
}

impl Machine {
    /// Frames of one location have the same names, so keep the answer by `LocationId`.
    pub(crate) fn names(&mut self, frame: &StackFrame) -> FrameNames {
        let location = *self.unwinder.location(frame.location);
        let object = self.object_names(&location);
        let mut names = FrameNames::new(&location, frame.origin, object.as_ref());
        if self.shows_source(frame) {
            names.add_source(&self.source_levels(&location), self.inline);
        }
        names
    }

    pub(super) fn object_names(&mut self, location: &Location) -> Option<ObjectNames> {
        let (id, offset) = location.lookup()?;
        // Generated code gets its path when its contents are found.
        let contents = self.objects.contents_at(id, offset);
        Some(ObjectNames {
            id,
            path: self.file(Some(id)),
            build_id: self.objects.build_id(id),
            is_generated: self.objects.kind(id) == Kind::Generated,
            contents,
            binary: self.unwinder.binary(id, &mut self.objects).cloned(),
        })
    }

    /// An inferred frame has its function's start for an address, which says nothing of its line.
    pub(super) fn shows_source(&self, frame: &StackFrame) -> bool {
        cfg!(feature = "inline") && (self.inline || self.source_lines) && frame.origin != Origin::Inferred
    }

    #[cfg(feature = "inline")]
    pub(super) fn source_levels(&mut self, location: &Location) -> Vec<SourceFrame> {
        location.lookup().map(|(object, offset)| self.objects.source(object, offset)).unwrap_or_default()
    }

    #[cfg(not(feature = "inline"))]
    pub(super) fn source_levels(&mut self, _: &Location) -> Vec<SourceFrame> {
        Vec::new()
    }

    /// A tracepoint's fields as perf prints them, safe to print.
    pub(crate) fn tracepoint_text(&mut self, sample: &Sample) -> Option<String> {
        let event = Some(sample.recorded_event).filter(|event| event.is_tracepoint() && event.has(PERF_SAMPLE_RAW))?;
        let mut kernel_names = |address| {
            let mapping = self.tasks.kernel().find(address)?;
            let named = self.objects.symbol(mapping.object, address)?;
            Some((Mangled::of(named).readable(), address.wrapping_sub(named.start)))
        };
        let tracepoints = self.tracepoints.get_or_insert_with(|| Tracepoints::of(sample.header));
        tracepoints.text(event, sample.record.raw_data, &mut kernel_names).map(printable)
    }

    /// An object's path, safe to print.
    pub(crate) fn file(&self, object: Option<ObjectId>) -> String {
        object.map_or_else(|| UNKNOWN_FILE.into(), |object| printable(self.objects.path(object)))
    }
}
