//! The lines of /proc/PID/maps.

/// One line: a virtual memory area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Vma<'a> {
    pub start: u64,
    pub end: u64,
    /// Such as `r-xp`.
    pub permissions: [u8; 4],
    pub offset: u64,
    /// The major and minor number.
    pub device: (u32, u32),
    /// 0 if no file is mapped.
    pub inode: u64,
    /// Empty for anonymous memory.
    pub path: &'a [u8],
}

impl<'a> Vma<'a> {
    /// `line` has no newline. This allocates nothing, so a signal handler may call it.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = hex_pair(columns.next()?, '-')?;
        let permissions = columns.next()?.try_into().ok()?;
        let offset = u64::from_str_radix(str::from_utf8(columns.next()?).ok()?, 16).ok()?;
        let (major, minor) = hex_pair(columns.next()?, ':')?;
        let device = (major.try_into().ok()?, minor.try_into().ok()?);
        let inode = str::from_utf8(columns.next()?).ok()?.parse().ok()?;
        let path = columns.next().unwrap_or_default().trim_ascii_start();
        Some(Self { start, end, permissions, offset, device, inode, path })
    }

    /// The areas in the whole text of the file.
    pub fn all_in(text: &'a [u8]) -> impl Iterator<Item = Self> {
        text.split(|&byte| byte == b'\n').filter_map(Self::parse)
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    pub fn is_readable(&self) -> bool {
        self.permissions.contains(&b'r')
    }

    pub fn is_writable(&self) -> bool {
        self.permissions.contains(&b'w')
    }

    pub fn is_executable(&self) -> bool {
        self.permissions.contains(&b'x')
    }
}

fn hex_pair(column: &[u8], separator: char) -> Option<(u64, u64)> {
    let (first, second) = str::from_utf8(column).ok()?.split_once(separator)?;
    u64::from_str_radix(first, 16).ok().zip(u64::from_str_radix(second, 16).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_path_keeps_its_spaces_and_bytes() {
        let text = b"400-500 r-xp 00001000 fe:10 77      /my app/\xff x\n600-700 rwxp 00000000 00:00 0 \n";
        let areas: Vec<_> = Vma::all_in(text).collect();
        let (permissions, device, path) = (*b"r-xp", (0xfe, 0x10), b"/my app/\xff x");
        assert_eq!(areas[0], Vma { start: 0x400, end: 0x500, permissions, offset: 0x1000, device, inode: 77, path });
        assert_eq!((areas.len(), areas[1].path), (2, &b""[..]));
    }
}
