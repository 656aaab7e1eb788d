//! Opens every output. An output is never one of the command's inputs, never replaces a file of another kind, and
//! appears under its name only when it is committed.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// The kernel's limit for one look-up.
const MAX_LINKS: usize = 40;
const GROUP_PERMISSIONS: u32 = 0o070;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    /// A perf.data file. Only its owner may read it, since it shows where programs and the kernel lie in memory.
    Recording,
    /// What is made of a recording: text, a graph or an export.
    View,
}

/// An output that has been checked and is not yet opened.
pub(crate) struct Destination {
    target: Target,
    content: Content,
    /// What is there now.
    existing: Option<Metadata>,
}

enum Target {
    /// A descriptor that the shell has opened. Writing goes on where the shell left off.
    Descriptor(File),
    /// A FIFO or a device, which a rename would replace.
    Special(PathBuf),
    /// The path behind all links.
    Regular(PathBuf),
}

/// If it is dropped before it is committed, it leaves nothing behind.
pub(crate) struct Output {
    pub(crate) file: File,
    /// A stream can't be rewound.
    pub(crate) is_stream: bool,
    /// The file's name for now, and the one that it is to have.
    pending: Option<(TempPath, PathBuf)>,
}

/// The error for an output that the user should not have named.
fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason.into())
}

impl Destination {
    /// `-` is standard output. Call this before the work begins, so that a slip costs no time. Errors leave out `path`,
    /// and a refusal has the kind `InvalidInput`.
    pub(crate) fn new(path: &Path, content: Content, inputs: &[impl AsRef<Path>]) -> io::Result<Self> {
        let target = Target::of(path)?;
        let existing = match &target {
            Target::Descriptor(file) => file.metadata().ok(),
            Target::Special(path) | Target::Regular(path) => fs::metadata(path).ok(),
        };
        if let Some(input) = existing.as_ref().and_then(|output| input_among(output, inputs)) {
            let input = input.display();
            return Err(refusal(format!("it is {input}, which this command reads. Name another output file")));
        }
        match &target {
            Target::Regular(path) if existing.is_some() => check_replaceable(path, content)?,
            Target::Descriptor(file) if content == Content::Recording && file.is_terminal() => {
                return Err(refusal("a recording isn't written to a terminal. Pipe it on, or name a file with -o"));
            }
            _ => {}
        }
        Ok(Self { target, content, existing })
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(&self.target, Target::Descriptor(file) if file.is_terminal())
    }

    /// Whether it is this process's standard output, under any name.
    pub(crate) fn is_stdout(&self) -> bool {
        self.existing.as_ref().is_some_and(is_stdout)
    }

    /// The folder of a file that is put in place by renaming. A stream has none.
    pub(crate) fn folder(&self) -> Option<&Path> {
        if let Target::Regular(path) = &self.target { path.parent() } else { None }
    }

    pub(crate) fn create(&self) -> io::Result<Output> {
        let stream = |file| Output { file, is_stream: true, pending: None };
        let path = match &self.target {
            Target::Descriptor(file) => return file.try_clone().map(stream),
            Target::Special(path) => return OpenOptions::new().append(true).open(path).map(stream),
            Target::Regular(path) => path,
        };
        let replaced = self.existing.as_ref().filter(|_| self.content == Content::View);
        let mode = if self.content == Content::View && replaced.is_none() { 0o666 } else { 0o600 };
        let mut builder = tempfile::Builder::new();
        let created = builder.prefix(".fpwalk-").permissions(Permissions::from_mode(mode));
        // The temporary name would only confuse a message.
        let created = created.tempfile_in(path.parent().unwrap_or(path)).map_err(|error| error.kind())?;
        let (file, temporary) = created.into_parts();
        if let Some(replaced) = replaced {
            copy_access(replaced, &file);
        }
        Ok(Output { file, is_stream: false, pending: Some((temporary, path.clone())) })
    }
}

impl Output {
    /// Gives the file its name. Writing may go on afterwards.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        self.pending.take().map_or(Ok(()), |(temporary, path)| Ok(temporary.persist(path)?))
    }

    /// The same, but an earlier file of that name becomes `NAME.old`, as with `perf record`.
    pub(crate) fn commit_keeping_old(&mut self) -> io::Result<()> {
        if let Some((_, path)) = &self.pending
            && fs::metadata(path).is_ok_and(|earlier| earlier.len() > 0)
        {
            fs::rename(path, path.with_added_extension("old"))?;
        }
        self.commit()
    }
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        let stdout = || Ok(Self::Descriptor(io::stdout().as_fd().try_clone_to_owned()?.into()));
        if path == "-" {
            return stdout();
        }
        // Links are followed one by one, because the last may dangle or stand for a descriptor.
        let mut path = path.to_path_buf();
        for _ in 0..MAX_LINKS {
            let is_directory = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), is_directory) else {
                return Err(io::Error::other("it is a directory. Give -o the name of a file"));
            };
            let no_folder = || io::Error::other(format!("there is no directory {}", folder.display()));
            let folder =
                fs::canonicalize(Path::new(".").join(folder)).ok().filter(|it| it.is_dir()).ok_or_else(no_folder)?;
            let resolved = folder.join(name);
            if let Some(number) = descriptor_number(&resolved) {
                // SAFETY: the descriptor is open, as its entry in /proc shows, and it is borrowed only to be duplicated.
                return Ok(Self::Descriptor(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into()));
            }
            let existing = fs::metadata(&resolved).ok();
            match (fs::read_link(&resolved), existing) {
                // Another process's pipe is a link to no path.
                (Ok(_), Some(file)) if folder.starts_with("/proc") && !is_stdout(&file) => {
                    return Ok(Self::Special(resolved));
                }
                (Ok(next), _) if !folder.starts_with("/proc") => path = folder.join(next),
                (_, Some(file)) if is_stdout(&file) => return stdout(),
                (_, Some(file)) if !file.is_file() => return Ok(Self::Special(resolved)),
                _ => return Ok(Self::Regular(resolved)),
            }
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }
}

/// The descriptor of this process that `path` stands for, as `/dev/stdout` and `/dev/fd/3` do in the end.
fn descriptor_number(path: &Path) -> Option<RawFd> {
    let is_ours = fs::canonicalize("/proc/self/fd").is_ok_and(|folder| path.parent() == Some(&folder));
    path.file_name()?.to_str()?.parse().ok().filter(|_| is_ours && path.is_symlink())
}

fn is_same_file(first: &Metadata, second: &Metadata) -> bool {
    (first.dev(), first.ino()) == (second.dev(), second.ino())
}

fn metadata_of(descriptor: impl AsFd) -> Option<Metadata> {
    File::from(descriptor.as_fd().try_clone_to_owned().ok()?).metadata().ok()
}

fn is_stdout(file: &Metadata) -> bool {
    metadata_of(io::stdout()).is_some_and(|stdout| is_same_file(&stdout, file))
}

/// The input that standard output was redirected to, as in `fpwalk script a.data >> a.data`.
pub(crate) fn input_on_stdout(inputs: &[impl AsRef<Path>]) -> Option<&Path> {
    input_among(&metadata_of(io::stdout())?, inputs)
}

/// The input that is `output` under any name, or that is a `perf record --threads` directory and holds it.
fn input_among<'a>(output: &Metadata, inputs: &'a [impl AsRef<Path>]) -> Option<&'a Path> {
    let is_output = |file: Option<Metadata>| file.is_some_and(|file| file.is_file() && is_same_file(&file, output));
    let holds_output = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut parts = entries.filter(|entry| entry.path().file_prefix().is_some_and(|name| name == "data"));
        folder.join("data").is_file() && parts.any(|part| is_output(fs::metadata(part.path()).ok()))
    };
    inputs.iter().map(AsRef::as_ref).find(|&input| match input == "-" {
        true => is_output(metadata_of(io::stdin())),
        false => is_output(fs::metadata(input).ok()) || holds_output(input),
    })
}

/// Catches `-o` in place of `-i`, and a program that a search for symbols would have read.
fn check_replaceable(path: &Path, content: Content) -> io::Result<()> {
    // A rename asks only the folder for permission, and would replace a write-protected file.
    if let Err(error) = OpenOptions::new().write(true).open(path)
        && error.kind() == io::ErrorKind::PermissionDenied
    {
        return Err(error);
    }
    let mut magic = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut magic));
    match &magic[..] {
        b"PERFILE2" | b"2ELIFREP" if content != Content::Recording => {
            Err(refusal("it is a recording, and -o would replace it. Read it with -i, or remove it first"))
        }
        [0x7f, b'E', b'L', b'F', ..] => Err(refusal(
            "it is a program or a core file, and -o would replace it. Name another file, or remove it first",
        )),
        _ => Ok(()),
    }
}

/// Lets nobody read `file` who could not read the file that it replaces. FAT has no owners or modes, and refuses.
fn copy_access(replaced: &Metadata, file: &File) {
    let has_same_group = fchown(file, None, Some(replaced.gid())).is_ok();
    let mode = replaced.mode() & 0o777 & if has_same_group { !0 } else { !GROUP_PERMISSIONS };
    let _ = file.set_permissions(Permissions::from_mode(mode));
    // Only root can give a file away.
    let _ = fchown(file, Some(replaced.uid()), None);
}
