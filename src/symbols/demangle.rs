//! Rust and C++ names as perf shows them: without the hash, the parameters or the return type.

use std::borrow::Cow;

/// Bytes that are not UTF-8 become `\xNN`, so that different names stay different.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    let escape = |chunk: std::str::Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(escape).collect(), Cow::Borrowed)
}

pub(crate) fn readable(symbol: &[u8]) -> Cow<'_, str> {
    let symbol = text(symbol);
    #[cfg(feature = "demangle")]
    if let Some(name) = demangle(&symbol, false) {
        return name.into();
    }
    symbol
}

pub(crate) fn signature(symbol: &[u8]) -> Option<String> {
    #[cfg(feature = "demangle")]
    return demangle(&text(symbol), true).filter(|signature| *signature != readable(symbol));
    #[cfg(not(feature = "demangle"))]
    symbol.first().and(None)
}

#[cfg(feature = "demangle")]
fn demangle(symbol: &str, with_parameters: bool) -> Option<String> {
    use std::fmt::{self, Write};

    /// Back references let a short symbol stand for an enormous name. Such a symbol stays as it is.
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > 1 << 16 { Err(fmt::Error) } else { Ok(()) }
        }
    }

    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return None;
    }
    let mut name = Bounded(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}").ok()?;
    } else {
        let options = cpp_demangle::DemangleOptions::new().no_return_type();
        let options = if with_parameters { options } else { options.no_params() };
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    }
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
