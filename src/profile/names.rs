//! What to call a frame.

use super::{Machine, Sample, StackFrame};
use crate::Origin;
use crate::perf::Tracepoints;
use crate::perf::consts::PERF_SAMPLE_RAW;
use crate::symbols::{Kind, Mangled, ObjectId};
use crate::text::printable;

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

/// An object, and where a function starts in it.
pub(super) type FunctionKey = (ObjectId, u64);

impl Machine {
    /// Frames with one key have the same names, but for the offsets. With the key comes the offset in the symbol.
    pub(super) fn function_key(&mut self, frame: &StackFrame) -> Option<(FunctionKey, u64)> {
        let location = self.unwinder.location(frame.location);
        let (object, offset) = location.lookup.filter(|_| !self.inline && !self.source_lines)?;
        // Two entries of a perf map may start at the same address.
        let start =
            self.objects.symbol_start(object, offset).filter(|_| self.objects.kind(object) != Kind::Generated)?;
        Some(((object, start), location.offset_in_object.wrapping_sub(start)))
    }

    /// Frames of one location have the same names, so keep the answer by `LocationId`.
    pub(crate) fn names(&mut self, frame: &StackFrame) -> FrameNames {
        let location = self.unwinder.location(frame.location);
        let mut names =
            FrameNames { offset_in_file: location.offset_in_object, kernel: location.kernel, ..FrameNames::default() };
        if frame.origin == Origin::Missing {
            let symbol = Some(Mangled::plain("[missing]"));
            return FrameNames { symbol, file: "[fpwalk]".into(), is_missing: true, ..names };
        }
        if let Some((object, offset)) = location.lookup {
            let named = self.objects.symbol(object, offset);
            names.offset_in_symbol = named.map(|named| names.offset_in_file.wrapping_sub(named.start));
            names.symbol = named.map(Mangled::of);
            names.object = Some(object);
            #[cfg(feature = "inline")]
            if (self.inline || self.source_lines) && frame.origin != Origin::Inferred {
                self.add_source(&mut names, object, offset);
            }
        }
        FrameNames { file: self.file(names.object), ..names }
    }

    #[cfg(feature = "inline")]
    fn add_source(&mut self, names: &mut FrameNames, object: ObjectId, offset: u64) {
        for level in self.objects.source(object, offset) {
            let file_name = |path: &str| printable(path.rsplit('/').next().unwrap_or(path));
            let source = level.line.map(|(path, line)| format!("{}:{line}", file_name(&path)));
            match level.inlined {
                Some(name) if self.inline => names.inlined.push(Inlined {
                    name: printable(&*name),
                    signature: level.signature.as_deref().map(printable),
                    source,
                }),
                // Without inline frames, the line is that of the instruction itself, as in perf.
                _ => names.source = names.source.take().or(source),
            }
        }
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
        object.map_or_else(|| "[unknown]".into(), |object| printable(self.objects.path(object)))
    }
}
