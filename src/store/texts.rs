//! Finding the symbol lists that are text: kallsyms and `perf-PID.map`.

use std::path::Path;
use std::{fs, io};

use super::{Fault, Origin, Search, Store, Trust, host};
use crate::elf::{BuildId, Bytes};

/// Lines are found by 32-bit offsets. A distribution kernel's kallsyms has about 15 MB.
const MAX_SIZE: u64 = 1 << 30;

pub(crate) struct Text {
    /// UTF-8 or ASCII, without a byte order mark at its start.
    pub(crate) bytes: Bytes,
    pub(crate) trust: Trust,
    /// Whether a kernel's list may come from another boot than the recorded one.
    pub(crate) may_slide: bool,
}

/// Reads a file that the user named, which may be a pipe or lie in `/proc`.
pub(super) fn read(path: &Path) -> io::Result<Bytes> {
    match fs::metadata(path)?.len() {
        0 => Bytes::read(fs::File::open(path)?, MAX_SIZE),
        _ => Bytes::map(path),
    }
}

/// Undoes compression, and what Windows editors and shells do to text.
fn decode(bytes: Bytes) -> io::Result<Bytes> {
    let bytes = bytes.decompressed()?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_SIZE >> 20)));
    }
    let utf16 = |text: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = text.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes().into()
    };
    Ok(match &*bytes {
        [0xef, 0xbb, 0xbf, text @ ..] => text.to_vec().into(),
        [0xff, 0xfe, text @ ..] => utf16(text, u16::from_le_bytes),
        [0xfe, 0xff, text @ ..] => utf16(text, u16::from_be_bytes),
        _ => bytes,
    })
}

/// Offers files to a parser until it takes one.
struct Offers<'a, F> {
    search: &'a mut Search,
    parse: F,
    may_slide: bool,
}

impl<T, F: FnMut(&Text) -> Result<T, Fault>> Offers<'_, F> {
    fn offer(&mut self, shown_path: String, bytes: io::Result<Bytes>, trust: Trust, was_offered: bool) -> Option<T> {
        let bytes = bytes.and_then(decode).map_err(|error| Fault::Unusable(error.to_string()));
        match bytes.and_then(|bytes| (self.parse)(&Text { bytes, trust, may_slide: self.may_slide })) {
            Ok(parsed) => {
                self.search.found = Some((shown_path, trust));
                Some(parsed)
            }
            Err(fault) => {
                self.search.reject(shown_path, fault, was_offered);
                None
            }
        }
    }
}

impl Store {
    /// The first list of kernel symbols that `parse` accepts.
    pub(crate) fn kallsyms<T>(
        &self,
        build_id: Option<BuildId>,
        search: &mut Search,
        parse: impl FnMut(&Text) -> Result<T, Fault>,
    ) -> Option<T> {
        let mut offers = Offers { search, parse, may_slide: true };
        if let Some((path, bytes)) = &self.kallsyms
            && let Some(parsed) = offers.offer(path.display().to_string(), Ok(bytes.clone()), Trust::Unverified, true)
        {
            return Some(parsed);
        }
        // Without a build id, only the recorded load address ties a list that nobody named to the recorded kernel.
        let trust = if build_id.is_some() { Trust::BuildId } else { Trust::Unverified };
        offers.may_slide = build_id.is_some();
        for source in &self.sources {
            for entry in source.cache_entries(Path::new("[kernel.kallsyms]"), build_id) {
                for path in [entry.join("kallsyms"), entry] {
                    let Some(bytes) = source.tree.open(&path) else { continue };
                    if let Some(parsed) = offers.offer(source.tree.describe(&path), bytes, trust, true) {
                        return Some(parsed);
                    }
                }
            }
        }
        let path = Path::new("/proc/kallsyms");
        offers.search.searched.push(path.display().to_string());
        let trust = match build_id {
            Some(id) if self.recording.order.and_then(host::kernel_build_id) == Some(id) => Trust::BuildId,
            None if host::made(&self.recording) => Trust::SameMachine,
            _ => {
                offers.search.reject(path.display().to_string(), Fault::Unproven, false);
                return None;
            }
        };
        offers.offer(path.display().to_string(), read(path), trust, false)
    }

    /// The names that a process has published for the code that it generated.
    pub(crate) fn perf_map<T>(
        &self,
        pid: u32,
        search: &mut Search,
        parse: impl FnMut(&Text) -> Result<T, Fault>,
    ) -> Option<T> {
        let name = format!("perf-{pid}.map");
        let mut offers = Offers { search, parse, may_slide: false };
        let beside = self.recording.path.as_ref().and_then(|path| path.parent());
        let beside = beside.map(|directory| super::Tree::directory(Path::new(".").join(directory)));
        let named = self.sources.iter().filter(|source| source.origin == Origin::Named).map(|source| &source.tree);
        let host = self.sources.last().filter(|_| host::made(&self.recording));
        // A recording in this machine's /tmp lies beside the maps of this machine's processes.
        let beside = beside.filter(|tree| fs::canonicalize(&tree.location).is_ok_and(|path| path != Path::new("/tmp")));
        let trees = host.map(|host| (&host.tree, Trust::SameMachine));
        for (tree, trust) in named.chain(&beside).map(|tree| (tree, Trust::Unverified)).chain(trees) {
            let paths = [Path::new("tmp").join(&name), name.clone().into()];
            offers.search.searched.push(tree.describe(&paths[0]));
            for path in paths {
                let Some(bytes) = tree.open(&path) else { continue };
                if let Some(parsed) = offers.offer(tree.describe(&path), bytes, trust, true) {
                    return Some(parsed);
                }
            }
        }
        None
    }
}
