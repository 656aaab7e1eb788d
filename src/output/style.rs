//! Colour in text reports.

use std::env;
use std::fmt::{self, Display};
use std::io::{self, IsTerminal};

use crate::summary::Kind;

#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    colour: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Heading,
    Faint,
    Bad,
    Warning,
    Good,
    Kernel,
}

impl Tone {
    pub(crate) fn of_code(kind: Kind) -> Self {
        match kind {
            Kind::User | Kind::Group => Tone::Plain,
            Kind::Kernel => Tone::Kernel,
            Kind::Gap => Tone::Warning,
            Kind::Wait => Tone::Faint,
        }
    }

    /// The thresholds are perf's.
    pub(crate) fn of_percent(percent: f64) -> Self {
        match percent {
            5.0.. => Tone::Bad,
            0.5.. => Tone::Good,
            _ => Tone::Plain,
        }
    }
}

impl Style {
    pub(crate) fn for_stdout() -> Self {
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
        Style { colour: io::stdout().is_terminal() && !refused }
    }

    /// Width and precision apply to `text` itself, so columns line up with and without colour.
    pub(crate) fn paint(self, tone: Tone, text: impl Display) -> impl Display {
        let code = match tone {
            Tone::Plain => None,
            Tone::Heading => Some(1),
            Tone::Faint => Some(2),
            Tone::Bad => Some(31),
            Tone::Good => Some(32),
            Tone::Warning => Some(33),
            Tone::Kernel => Some(36),
        };
        fmt::from_fn(move |out| match code.filter(|_| self.colour) {
            Some(code) => {
                write!(out, "\x1b[{code}m")?;
                text.fmt(out)?;
                out.write_str("\x1b[0m")
            }
            None => text.fmt(out),
        })
    }

    /// A share, eight columns wide.
    pub(crate) fn percent(self, percent: f64) -> impl Display {
        self.paint(Tone::of_percent(percent), fmt::from_fn(move |out| write!(out, "{percent:7.2}%")))
    }
}
