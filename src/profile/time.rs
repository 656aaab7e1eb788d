//! The `--time` filter.

use std::ops::RangeInclusive;
use std::str::FromStr;

const FORMS: &str = "use START,STOP in seconds as `script` prints them (41.5,42), or after the first sample \
                     (+1,+2.5), or shares of the recording (10%-30%, or 10%/2 for the second tenth)";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    /// Nanoseconds on the samples' clock.
    Absolute(u64),
    AfterFirst(u64),
    Percent(f64),
}

/// Stretches of time, as the user gave them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeRanges(Vec<(Moment, Moment)>);

impl TimeRanges {
    /// Whether `resolve` needs the time of the last sample.
    pub(super) fn needs_end(&self) -> bool {
        self.0.iter().any(|(start, _)| matches!(start, Moment::Percent(_)))
    }

    pub(super) fn resolve(&self, first: u64, last: u64) -> Vec<RangeInclusive<u64>> {
        let time = |moment| match moment {
            Moment::Absolute(time) => time,
            Moment::AfterFirst(time) => first.saturating_add(time),
            Moment::Percent(100.0..) => last,
            Moment::Percent(percent) => {
                first.saturating_add((last.saturating_sub(first) as f64 * percent / 100.0) as u64)
            }
        };
        // Slices of a recording share no sample.
        let is_open = |stop| matches!(stop, Moment::Percent(..100.0));
        self.0.iter().map(|&(start, stop)| time(start)..=time(stop).saturating_sub(is_open(stop).into())).collect()
    }
}

impl FromStr for TimeRanges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ranges: Option<Vec<_>> = if text.contains('%') {
            text.split([',', ' ']).filter(|range| !range.is_empty()).map(percent_range).collect()
        } else {
            text.split_whitespace().map(time_range).collect()
        };
        let ranges = ranges.filter(|ranges| !ranges.is_empty()).ok_or(FORMS)?;
        let is_backward = |range: &(Moment, Moment)| match *range {
            (Moment::Absolute(start), Moment::Absolute(stop))
            | (Moment::AfterFirst(start), Moment::AfterFirst(stop)) => start > stop,
            (Moment::Percent(start), Moment::Percent(stop)) => start >= stop,
            _ => false,
        };
        if ranges.iter().any(is_backward) { Err("a range ends before it starts".into()) } else { Ok(Self(ranges)) }
    }
}

fn percent_range(text: &str) -> Option<(Moment, Moment)> {
    let percent =
        |text: &str| text.strip_suffix('%')?.parse::<f64>().ok().filter(|share| (0.0..=100.0).contains(share));
    let (start, stop) = if let Some((start, stop)) = text.split_once('-') {
        (percent(start)?, percent(stop)?)
    } else {
        let (width, slice) = text.split_once('/').unwrap_or((text, "1"));
        let (width, slice) = (percent(width)?, slice.parse::<u32>().ok()?);
        (width * f64::from(slice.checked_sub(1)?), width * f64::from(slice))
    };
    (start < 100.0).then_some((Moment::Percent(start), Moment::Percent(stop)))
}

fn time_range(text: &str) -> Option<(Moment, Moment)> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let moment = |text: &str, open: u64, is_stop| match text.strip_prefix('+') {
        _ if text.is_empty() => Some(Moment::Absolute(open)),
        Some(text) => nanoseconds(text).map(Moment::AfterFirst),
        // A time copied from `script` has lost its last three digits, and should still take in its own sample.
        None if is_stop && text.split_once('.').is_some_and(|(_, digits)| digits.len() == 6) => {
            Some(Moment::Absolute(nanoseconds(text)?.saturating_add(999)))
        }
        None => nanoseconds(text).map(Moment::Absolute),
    };
    Some((moment(start, 0, false)?, moment(stop, u64::MAX, true)?))
}

/// Exactly, which a float can't do for a machine that has been up for months.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let is_number = fraction.len() <= 9 && seconds.contains(|letter: char| letter.is_ascii_digit());
    format!("0{whole}{fraction:0<9}").parse().ok().filter(|_| is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Vec<RangeInclusive<u64>> {
        text.parse::<TimeRanges>().unwrap().resolve(1000, 2000)
    }

    #[test]
    fn each_form() {
        assert_eq!(resolve("1.5,2 3,"), [1_500_000_000..=2_000_000_000, 3_000_000_000..=u64::MAX]);
        assert_eq!(resolve(",41.708715"), [0..=41_708_715_999]);
        assert_eq!(resolve("+.5,+1"), [500_001_000..=1_000_001_000]);
        assert_eq!(resolve("10%/2,50%-100%"), [1100..=1199, 1500..=2000]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "x", "2,1", "1,2,3", "-1,2", ".", "10%/0", "10%/11", "0%-101%", "30%-20%", "1.0000000001,2", "nan%"]
        {
            assert!(text.parse::<TimeRanges>().is_err(), "{text}");
        }
    }
}
