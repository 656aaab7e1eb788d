//! Split DWARF: `-gsplit-dwarf` leaves each unit's entries in a `.dwo` file, and `dwp` packs those into one.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage};

use super::{Reader, reader, section};
use crate::elf::Image;
use crate::store::Store;

/// Runs a look-up to its end, with `load` giving the split units that it asks for.
pub(super) fn finish<L: LookupContinuation>(
    mut lookup: LookupResult<L>,
    load: impl Fn(&SplitDwarfLoad<L::Buf>) -> Option<Arc<Dwarf<L::Buf>>>,
) -> L::Output {
    loop {
        match lookup {
            LookupResult::Output(output) => return output,
            LookupResult::Load { load: wanted, continuation } => lookup = continuation.resume(load(&wanted)),
        }
    }
}

/// addr2line keeps borrowing a split unit's file, so a file that has proved right stays open until fpwalk ends.
fn keep(image: Image) -> &'static Image {
    Box::leak(Box::new(image))
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[derive(Default)]
pub(super) struct SplitFiles {
    packages: OnceCell<Vec<&'static Image>>,
}

impl SplitFiles {
    /// The unit with the wanted id, for the program at `path`. The error is the name of its file.
    pub(super) fn find<'a>(
        &self,
        wanted: &SplitDwarfLoad<Reader<'a>>,
        path: &[u8],
        image: &Image,
        store: &Store,
    ) -> Result<Arc<Dwarf<Reader<'a>>>, String> {
        let packages = self.packages.get_or_init(|| {
            // A package is called after the program, on the board or in the build tree.
            let programs = image.paths().chain([path_of(path)]).filter_map(Path::file_name);
            let mut names = Vec::from_iter(programs.map(|name| Path::new(name).with_added_extension("dwp")));
            names.dedup();
            names.iter().flat_map(|name| store.split_dwarf_files(path, image, name)).map(keep).collect()
        });
        let in_package = |package: &'a Image| {
            // The index gives each unit a part of every section, so none can be left out.
            let whole = |id: gimli::SectionId| {
                let region = id.dwo_name().and_then(|name| package.section(name));
                Ok::<_, gimli::Error>(reader(package, region.unwrap_or_default().bytes))
            };
            let package = DwarfPackage::load(whole, reader(package, &[])).ok()?;
            package.find_cu(wanted.dwo_id, &wanted.parent).ok()?
        };
        let name =
            PathBuf::from_iter([wanted.comp_dir, wanted.path].iter().flatten().map(|part| path_of(part.slice())));
        let in_own_file = || {
            let mut files = store.split_dwarf_files(path, image, &name);
            let mut dwarf = load_unit(keep(files.find(|file| unit_id(file) == Some(wanted.dwo_id))?))?;
            dwarf.make_dwo(&wanted.parent);
            Some(dwarf)
        };
        let dwarf = packages.iter().find_map(|package| in_package(package)).or_else(in_own_file);
        dwarf.map(Arc::new).ok_or_else(|| name.display().to_string())
    }
}

fn load_unit(file: &Image) -> Option<Dwarf<Reader<'_>>> {
    let mut dwarf = Dwarf::load(|id| section(file, id, id.dwo_name())).ok()?;
    dwarf.file_type = gimli::DwarfFileType::Dwo;
    Some(dwarf)
}

/// It changes with each build of the unit.
fn unit_id(file: &Image) -> Option<gimli::DwoId> {
    let dwarf = load_unit(file)?;
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).find_map(|header| dwarf.unit(header).ok()?.dwo_id)
}
