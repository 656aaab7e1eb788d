//! The machine that fpwalk runs on. Its files serve only where they provably are the recorded ones.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Inode, Recording};
use crate::abi::ByteOrder;
use crate::elf::{BuildId, Bytes, File};
use crate::maps::Vma;

fn kernel_says(setting: &str, recorded: Option<&str>) -> bool {
    let path = Path::new("/proc/sys/kernel").join(setting);
    recorded.is_some_and(|recorded| fs::read_to_string(path).is_ok_and(|text| text.trim_end() == recorded))
}

/// Whether the recording has this machine's name and kernel release.
pub(super) fn made(recording: &Recording) -> bool {
    recording.live
        || kernel_says("hostname", recording.hostname.as_deref())
            && kernel_says("osrelease", recording.release.as_deref())
}

pub(crate) fn kernel_build_id(order: ByteOrder) -> Option<BuildId> {
    File::build_id_in_notes(&fs::read("/sys/kernel/notes").ok()?, order)
}

/// Whether `path` is the very file that was mapped, and has not changed since the recording was written.
pub(super) fn still_has(path: &Path, inode: Inode, recording: &Recording) -> bool {
    let Ok(file) = fs::metadata(path) else { return false };
    let written = recording.path.as_ref().and_then(|path| fs::metadata(path).and_then(|data| data.modified()).ok());
    // An overlay file system shows `stat` another device than it shows perf, and a killed recorder leaves no host name.
    let same_machine = match recording.hostname {
        Some(_) => made(recording),
        None => file.dev() == libc::makedev(inode.major, inode.minor),
    };
    same_machine && file.ino() == inode.number && written.is_some_and(|written| status_changed(&file) <= written)
}

/// Whether `path` was written, or taken by another file, after it was mapped and before the recording was finished.
/// It was mapped at least `age` before that end.
pub(super) fn was_replaced(path: &Path, inode: Inode, age: Duration, recording: &Recording) -> Option<bool> {
    let (file, written) = (fs::metadata(path).ok()?, fs::metadata(recording.path.as_ref()?).ok()?);
    let (start, end) = (written.created().ok()?, written.modified().ok()?);
    let is_rewritten = (start.max(end.checked_sub(age)?)..=end).contains(&file.modified().ok()?);
    // An overlay file system shows `stat` other numbers than it shows perf.
    let is_other_inode = file.dev() == libc::makedev(inode.major, inode.minor) && file.ino() != inode.number;
    let is_exchanged = is_other_inode && (start..=end).contains(&status_changed(&file));
    // `perf inject --jit` writes these files together with its output.
    let is_jitted = path.file_name()?.as_encoded_bytes().starts_with(b"jitted-");
    Some((is_rewritten || is_exchanged) && !is_jitted && made(recording))
}

fn status_changed(file: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0).cast_unsigned(), file.ctime_nsec() as u32)
}

/// A copy of this process's vDSO.
pub(crate) fn vdso() -> Option<Bytes> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let Vma { start, end, .. } = Vma::all_in(&maps).find(|area| area.path == b"[vdso]")?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image.into())
}
