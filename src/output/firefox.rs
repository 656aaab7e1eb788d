//! The Firefox Profiler's processed format: one track for each thread and event.

use std::io::{self, Write};

use fxprof_processed_profile::{
    CategoryColor, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, ReferenceTimestamp, SamplingInterval, Timestamp,
};
use rustc_hash::FxHashMap;

use crate::summary::{Event, Kind, Summary, tracks};

pub(crate) fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let tracks = tracks::tracks(summary);
    let busiest = tracks::busiest(&tracks);
    let interval = busiest.map_or(0, |index| interval(&tracks[index])).max(1);
    let start = ReferenceTimestamp::from_millis_since_unix_epoch(summary.date.unwrap_or(0) as f64 / 1e6);
    let mut profile = Profile::new(&summary.name, start, SamplingInterval::from_nanos(interval));
    profile.set_symbolicated(true);
    let frames = frames(summary, &mut profile);
    let time = |nanos: u64| Timestamp::from_nanos_since_reference(nanos - summary.span.0);

    let mut processes = FxHashMap::default();
    for (index, track) in tracks.iter().enumerate() {
        let (pid, tid) = (track.thread.pid.cast_unsigned(), track.thread.tid.cast_unsigned());
        let process =
            *processes.entry(pid).or_insert_with(|| profile.add_process(&track.thread.comm, pid, time(summary.span.0)));
        // The viewer shows a main thread under its process's name, which would hide the event's.
        let is_main = pid == tid && summary.sampled_events().count() == 1;
        let thread = profile.add_thread(process, tid, time(track.moments[0].time), is_main);
        profile.set_thread_name(thread, &track.name(summary));
        if Some(index) == busiest {
            profile.add_initial_selected_thread(thread);
        }
        let mut stacks = FxHashMap::default();
        for moment in &track.moments {
            let stack = *stacks.entry(moment.stack).or_insert_with(|| {
                let path = summary.stacks[moment.stack].frames().iter();
                profile.intern_stack_frames(thread, path.map(|&function| frames[function as usize].clone()))
            });
            // The viewer draws a thread's activity from its CPU time, so a sample without any would be invisible.
            let busy = CpuDelta::from_nanos(if track.event.is_clock() { moment.period } else { interval });
            profile.add_sample(thread, time(moment.time), stack, busy, weight(track.event, moment.period));
        }
    }
    Ok(serde_json::to_writer(out, &profile)?)
}

/// Frames are labels and not addresses, so the viewer needs no symbol server.
fn frames(summary: &Summary, profile: &mut Profile) -> Vec<FrameInfo> {
    let [user, kernel, gap] =
        [("User", CategoryColor::Yellow), ("Kernel", CategoryColor::Blue), ("Callers unknown", CategoryColor::Purple)]
            .map(|(name, colour)| profile.add_category(name, colour));
    let frames = summary.functions.iter().map(|function| {
        let category = match function.kind {
            Kind::User => user,
            Kind::Kernel => kernel,
            Kind::Gap | Kind::Group => gap,
        };
        let frame = Frame::Label(profile.intern_string(&function.name));
        FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
    });
    frames.collect()
}

/// The usual time from one sample to the next, in nanoseconds.
fn interval(track: &tracks::Track) -> u64 {
    if track.event.is_clock() {
        return track.event.total.period / track.event.total.samples;
    }
    let mut gaps: Vec<u64> = track.moments.windows(2).map(|pair| pair[1].time.saturating_sub(pair[0].time)).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().unwrap_or(1_000_000)
}

/// 1 where all periods are equal. Otherwise the period, scaled down if the event's longest needs more than 31 bits.
fn weight(event: &Event, period: u64) -> i32 {
    if !event.periods_vary() {
        return 1;
    }
    (period / (event.longest_period / i32::MAX as u64 + 1)) as i32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Detail;
    use crate::summary::example::{Example, text};

    fn weights(periods: &[u64]) -> serde_json::Value {
        let mut example = Example::new(Detail { threads: true, timeline: true, ..Detail::default() });
        for &period in periods {
            example.period(period).add("main", 1);
        }
        let profile: serde_json::Value = text(|out| write(&example.finish(), out)).parse().unwrap();
        profile["threads"][0]["samples"]["weight"].clone()
    }

    #[test]
    fn weights_follow_the_period() {
        assert_eq!(weights(&[500, 500]), serde_json::json!([1, 1]));
        assert_eq!(weights(&[1, 500]), serde_json::json!([1, 500]));
        assert_eq!(weights(&[3_000_000_000, 1_000_000_000]), serde_json::json!([1_500_000_000, 500_000_000]));
    }
}
