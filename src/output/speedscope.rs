//! speedscope's JSON: one sampled profile for each thread and event, in time order.

use std::io::{self, Write};

use serde::Serialize;

use crate::summary::tracks::{self, Track};
use crate::summary::{FunctionId, Summary};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: &'a str,
    exporter: &'a str,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<Profile<'a>>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<SharedFrame<'a>>,
}

#[derive(Serialize)]
struct SharedFrame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Profile<'a> {
    name: String,
    unit: &'a str,
    start_value: u64,
    end_value: u64,
    samples: Vec<&'a [FunctionId]>,
    weights: Vec<u64>,
}

pub(crate) fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let frames = summary.functions.iter().map(|function| SharedFrame {
        name: &function.name,
        file: function.kind.is_code().then(|| summary.files[function.file].path.as_str()),
    });
    let tracks = tracks::tracks(summary);
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: &summary.name,
        exporter: concat!("fpwalk@", env!("CARGO_PKG_VERSION")),
        active_profile_index: tracks::busiest(&tracks).unwrap_or(0),
        shared: Shared { frames: frames.collect() },
        profiles: tracks.iter().map(|track| profile(summary, track)).collect(),
    };
    Ok(serde_json::to_writer(out, &file)?)
}

fn profile<'a>(summary: &'a Summary, track: &Track) -> Profile<'a> {
    let weights: Vec<u64> = track.samples.iter().map(|sample| sample.period).collect();
    Profile {
        name: format!("{} {}/{}", track.name(summary), track.thread.pid, track.thread.tid),
        unit: if track.event.is_clock() { "nanoseconds" } else { "none" },
        start_value: 0,
        end_value: weights.iter().copied().fold(0, u64::saturating_add),
        samples: track.samples.iter().map(|sample| summary.stacks[sample.stack].frames_and_wait()).collect(),
        weights,
    }
}
