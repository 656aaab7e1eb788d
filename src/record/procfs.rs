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

/// A line of /proc/PID/maps.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Area {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) permissions: [u8; 4],
    pub(super) offset: u64,
    /// After its device's major and minor number.
    pub(super) inode: (u32, u32, u64),
    pub(super) path: Vec<u8>,
}

/// The mappings of the process that a thread belongs to.
pub(super) fn areas(tid: u32) -> impl Iterator<Item = Area> {
    lines(&format!("/proc/{tid}/maps")).into_iter().flatten().filter_map(|line| parse_area(&line))
}

fn parse_area(line: &[u8]) -> Option<Area> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = hex_pair(fields.next()?, b'-')?;
    let permissions = fields.next()?.try_into().ok()?;
    let offset = number(fields.next()?, 16)?;
    let (major, minor) = hex_pair(fields.next()?, b':')?;
    let inode = (major, minor, number(fields.next()?, 10)?);
    let path = fields.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty());
    Some(Area { start, end, permissions, offset, inode, path: path.unwrap_or(b"//anon").to_vec() })
}

fn hex_pair<T: TryFrom<u64>>(text: &[u8], separator: u8) -> Option<(T, T)> {
    let mut halves = text.split(|&byte| byte == separator);
    Some((number(halves.next()?, 16)?, number(halves.next()?, 16)?))
}

pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub(crate) fn number<T: TryFrom<u64>>(digits: &[u8], radix: u32) -> Option<T> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_path_keeps_its_spaces_and_bytes() {
        let (inode, path) = ((0xfe, 0x10, 77), b"/my app/\xff x".to_vec());
        let area = Area { start: 0x400, end: 0x500, permissions: *b"r-xp", offset: 0x1000, inode, path };
        assert_eq!(parse_area(b"400-500 r-xp 00001000 fe:10 77      /my app/\xff x"), Some(area));
        assert_eq!(parse_area(b"400-500 rwxp 00000000 00:00 0 ").unwrap().path, b"//anon");
    }
}
