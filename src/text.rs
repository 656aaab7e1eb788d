//! Names come from recordings and binaries, and are not to be trusted.

use std::fmt::Write;

/// The bytes as text that stays on its line and does nothing to a terminal. Control characters and invalid UTF-8
/// become `\xNN`, and characters that reorder or break a line `\u{NNNN}`.
pub(crate) fn printable(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    // Without an early exit the test is vectorised, and nearly every name passes it.
    if bytes.iter().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(byte))
        && let Ok(text) = str::from_utf8(bytes)
    {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\0'..='\x1f' | '\x7f' => _ = write!(text, "\\x{:02x}", u32::from(character)),
                '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                    text.extend(character.escape_unicode());
                }
                _ => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

/// A thread's name as the first word of a line in `script`'s layout. Parsers take a line that starts with a blank for a
/// frame, and one that starts with `#` for a comment.
pub(crate) fn line_start(comm: String) -> String {
    match comm.as_bytes().first() {
        None => "[unnamed]".into(),
        Some(first @ (b' ' | b'#')) => format!("\\x{first:02x}{}", &comm[1..]),
        Some(_) => comm,
    }
}

/// The offset of the first `needle`. The quick search takes 4 KiB, which the micro build can't spare.
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    match crate::config::IS_MICRO {
        true => memchr::arch::all::rabinkarp::Finder::new(needle).find(haystack, needle),
        false => memchr::memmem::find(haystack, needle),
    }
}

/// Whether `name` is one of the words in `list`. A pattern of byte strings would be compiled to a test for each byte.
pub(crate) fn is_among(name: &[u8], list: &[&str]) -> bool {
    list.iter().any(|word| name == word.as_bytes())
}

/// `1 sample` or `2 samples`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Nanoseconds as seconds with six decimals, the way perf prints a time.
pub(crate) fn seconds(time: u64) -> String {
    format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_unsafe_is_escaped() {
        assert_eq!(printable("operator<<(é&, \"a;b\")"), "operator<<(é&, \"a;b\")");
        assert_eq!(printable(b"a\n\x1b[2J\xff"), r"a\x0a\x1b[2J\xff");
        assert_eq!(printable("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
    }
}
