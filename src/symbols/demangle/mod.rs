//! Rust and C++ names as perf shows them: without the hash, the parameters or the return type.

#[cfg(feature = "demangle")]
mod itanium;

use std::borrow::Cow;

/// Of a demangled name.
const MAX_LENGTH: usize = 1 << 16;

/// Bytes that are not UTF-8 become `\xNN`, so that different names stay different.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    let escape = |chunk: std::str::Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(escape).collect(), Cow::Borrowed)
}

pub(crate) fn readable(symbol: &[u8]) -> Cow<'_, str> {
    let symbol = text(symbol);
    #[cfg(feature = "demangle")]
    if let Some(name) = rust(&symbol).or_else(|| itanium::demangle(&symbol, itanium::Detail::Name)) {
        return name.into();
    }
    symbol
}

/// A C++ function's name with its parameters. Other symbols have none.
#[cfg(feature = "demangle")]
pub(crate) fn signature(symbol: &[u8]) -> Option<String> {
    let mangled = text(symbol);
    let signature = itanium::demangle(&mangled, itanium::Detail::Parameters)?;
    (rust(&mangled).is_none() && signature != readable(symbol)).then_some(signature)
}

#[cfg(not(feature = "demangle"))]
pub(crate) fn signature(_: &[u8]) -> Option<String> {
    None
}

#[cfg(feature = "demangle")]
fn rust(symbol: &str) -> Option<String> {
    use std::fmt::{self, Write};

    /// Back references let a short symbol stand for an enormous name. Such a symbol stays as it is.
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
        }
    }

    // Rust's older mangling looks like that of C++, but for the hash that ends it.
    let has_hash = symbol.starts_with("_ZN") && symbol.contains("17h");
    let demangled = (has_hash || symbol.starts_with("_R")).then(|| rustc_demangle::try_demangle(symbol).ok())??;
    let mut name = Bounded(String::new());
    write!(name, "{demangled:#}").ok()?;
    Some(name.0)
}

#[cfg(all(test, feature = "demangle"))]
mod tests {
    use super::*;

    #[test]
    fn demangles_both_languages_and_leaves_the_rest() {
        for (symbol, name) in [
            (&b"_ZN4core3fmt5write17h0123456789abcdefE"[..], "core::fmt::write"),
            (b"_RNvCs1234_4shop5order", "shop::order"),
            (b"_ZN4shop4Cart3addEi", "shop::Cart::add"),
            (b"_Z3maxIiET_S0_S0_", "max<int>"),
            (b"_Zebra", "_Zebra"),
            (b"caf\xe9", "caf\\xe9"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
