//! What /proc says about the machine and its running tasks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

/// The lines of a file that may be large or hold names that are not UTF-8. A task that ends cuts them short.
pub(crate) fn lines(path: &str) -> io::Result<impl Iterator<Item = Vec<u8>> + use<>> {
    Ok(BufReader::new(File::open(path)?).split(b'\n').map_while(Result::ok))
}

/// A setting in /proc/sys/kernel.
pub(crate) fn sysctl(name: &str) -> Option<i64> {
    text(&format!("/proc/sys/kernel/{name}"))?.parse().ok()
}

/// A file of one line.
pub(crate) fn text(path: &str) -> Option<String> {
    Some(str::from_utf8(fs::read(path).ok()?.trim_ascii()).ok()?.into())
}

/// The CPUs that the machine has, online or not. Without sysfs, only those that are online.
pub(crate) fn cpus() -> io::Result<Vec<u32>> {
    let Some(list) = text("/sys/devices/system/cpu/present") else { return online_cpus() };
    let ranges = list.split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    Ok(ranges.filter_map(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?)).flatten().collect())
}

/// sysfs lists them too, but small systems often leave it unmounted.
pub(crate) fn online_cpus() -> io::Result<Vec<u32>> {
    Ok(lines("/proc/stat")?.filter_map(|line| number(words(&line).next()?.strip_prefix(b"cpu")?, 10)).collect())
}

pub(crate) fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// Empty if there is no such process.
pub(crate) fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// The process that a thread belongs to.
pub(crate) fn process_of(tid: u32) -> Option<u32> {
    lines(&format!("/proc/{tid}/status")).ok()?.find_map(|line| number(line.strip_prefix(b"Tgid:")?.trim_ascii(), 10))
}

pub(crate) fn comm(pid: u32, tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// The text that lists the mappings of a thread's process. It is empty if the thread has ended.
pub(crate) fn maps(tid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{tid}/maps")).unwrap_or_default()
}

pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub(crate) fn number<T: TryFrom<u64>>(digits: &[u8], radix: u32) -> Option<T> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?.try_into().ok()
}
