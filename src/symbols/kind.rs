//! What a mapping holds, going by its path.

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    File,
    Vdso,
    Kernel,
    Module,
    /// A BPF program or trampoline, from a KSYMBOL record.
    KernelSymbol,
    /// Anonymous memory, where a JIT compiler puts its code.
    Generated,
    /// A mapping that has no names anywhere, such as `[sigpage]`.
    Special,
}

const ANONYMOUS_MEMORY: [&str; 8] =
    ["//anon", "[anon", "[heap", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:"];
/// libhugetlbfs copies a program's text into a deleted file of this name.
const HUGE_PAGE_FILE: &str = "/libhugetlbfs.tmp.";

impl Kind {
    pub(super) fn of(path: &[u8], kernel: bool) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix.as_bytes()));
        let contains = |part: &str| text::find(path, part.as_bytes()).is_some();
        match kernel {
            true if starts(&["[kernel.kallsyms"]) => Self::Kernel,
            true if starts(&["[guest", "__entry_SYSCALL"]) => Self::Special,
            true if starts(&["["]) || contains(".ko") => Self::Module,
            true if contains("vmlinux") => Self::Kernel,
            true => Self::Special,
            false if starts(&["[vdso"]) => Self::Vdso,
            false if starts(&ANONYMOUS_MEMORY) || contains(HUGE_PAGE_FILE) => Self::Generated,
            false if path.is_empty() || starts(&["[", "//"]) => Self::Special,
            false => Self::File,
        }
    }
}

/// `[snd_pcm]` and `/lib/modules/.../snd-pcm.ko.xz` are both `snd_pcm`.
pub(super) fn module_name(path: &[u8]) -> Vec<u8> {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let stem = file.iter().take_while(|&&byte| byte != b'.').filter(|byte| !matches!(byte, b'[' | b']'));
    stem.map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}
