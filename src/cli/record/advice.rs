//! What the user is told when a recording ends. Stacks are stored finished, so only a new recording can mend them.

use super::super::remark;
use crate::Stop;
use crate::perf::consts::*;
use crate::record::clock::{MILLISECOND, SECOND};
use crate::record::{MAX_STACK_BYTES, Options, Remark, Scope, Summary, event};
use crate::text::{counted, printable};

/// A command that ran for this many periods and gave no sample was not sampled.
const PERIODS_WITHOUT_SAMPLE: u64 = 20;

pub(super) fn tell(summary: &Summary, output: &str, options: &Options, note: Remark) {
    let Summary { statistics, written, .. } = summary;
    let samples: u64 = statistics.stops.iter().map(|(_, count)| count).sum();
    let count_of = |stop| statistics.stops.iter().find(|(other, _)| *other == stop).map_or(0, |(_, count)| *count);
    let percent = |stop| count_of(stop) * 100 / samples.max(1);
    let files = match &written.last {
        Some(last) => {
            format!("{}, the last {}", counted(written.files, "file"), printable(last.as_os_str().as_encoded_bytes()))
        }
        None => output.into(),
    };
    let wrote = format!("wrote {} to {files} ({} KiB)", counted(samples, "sample"), written.bytes.div_ceil(1024));
    note(&match samples {
        0 if summary.reached_max_size || statistics.lost > 0 => wrote,
        0 => format!("{wrote}; {}", why_empty(summary, options)),
        _ => format!("{wrote}, {}% with a complete stack", percent(Stop::Root)),
    });
    if let share @ 1.. = statistics.own * 100 / samples.max(1) {
        note(&format!("{share}% of the samples are fpwalk's own, which are kept without their callers"));
    }
    if summary.reached_max_size {
        note("the recording ended because it reached --max-size");
    }

    let fewer = if summary.events.iter().all(|event| event.is(ATTR_FREQ)) { "lower -F" } else { "raise -c" };
    if statistics.lost > 0 {
        remark(format_args!("lost {}: they came too fast; {fewer}, or raise -m", counted(statistics.lost, "sample")));
    }
    if statistics.throttles > 0 {
        note(&format!(
            "the kernel paused sampling {}, as it took too long; {fewer}",
            counted(statistics.throttles, "time")
        ));
    }
    if statistics.outside_namespace > 0 {
        note(&format!(
            "left out {} of idle CPUs and of tasks outside this pid namespace, which the kernel does not tell apart; \
             record outside the container to see them",
            counted(statistics.outside_namespace, "sample")
        ));
    }
    if let share @ 1.. = percent(Stop::StackEnded) {
        let remedy = match statistics.stack_bytes {
            MAX_STACK_BYTES => "the kernel copies no more, so build with -fno-omit-frame-pointer",
            _ => "read more from the start with --call-graph dwarf,BYTES",
        };
        note(&format!(
            "{share}% of the stacks go on past the bytes read, {} at most; {remedy}",
            statistics.stack_bytes
        ));
    }
    if let share @ 1.. = percent(Stop::StackUnreadable) {
        note(&format!(
            "{share}% of the stacks end at a page that the kernel could not copy, such as an untouched one in a large \
             local array; build with -fstack-clash-protection or -fno-omit-frame-pointer"
        ));
    }
    if let share @ 1.. = percent(Stop::ChainLimit) {
        note(&format!(
            "{share}% of the stacks were cut at the kernel's depth limit; raise kernel.perf_event_max_stack"
        ));
    }
}

fn why_empty(summary: &Summary, options: &Options) -> String {
    let Some(first) = summary.events.first() else { return String::new() };
    let name = &first.name;
    if event::is_kernel_only(first) && first.is(ATTR_EXCLUDE_KERNEL) {
        return format!("{name} can never happen, because the event is the kernel's; record it as root, without :u");
    }
    if !event::follows_cpu_time(first) {
        return format!("{name} did not happen often enough; record for longer, or with -c 1");
    }
    // A cycle is about a nanosecond.
    let period = if first.is(ATTR_FREQ) { SECOND / first.period } else { first.period };
    let has_run = options.scope == Scope::Command && summary.command_user_time / PERIODS_WITHOUT_SAMPLE >= period;
    if has_run && !first.is(ATTR_EXCLUDE_USER) {
        return format!(
            "the command ran for {} ms, but the kernel ends a user's sampling at the exec of a setuid program, or of \
             one that the user may not read; record it as root",
            summary.command_user_time / MILLISECOND
        );
    }
    let more = if first.is(ATTR_FREQ) { "raise -F" } else { "lower -c" };
    let mode = if first.is(ATTR_EXCLUDE_USER) { " in the kernel" } else { "" };
    format!("the tasks hardly ran{mode}; record for longer, {more}, or see where they wait with --wall")
}
