//! The full screen, and giving it back as it was.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::{panic, thread};

use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};

use super::Message;
use super::keys::Keyboard;
use crate::output::top::{Look, ScreenLine};

/// A serial line doesn't know its size.
const USUAL_SIZE: (usize, usize) = (80, 24);

/// Dropping it restores the terminal, and so does a panic.
pub(super) struct Terminal {
    /// What the screen shows. Only lines that change are sent, since a serial line takes a fifth of a second for all.
    shown: Vec<ScreenLine>,
    keyboard: Arc<Keyboard>,
}

fn take_over(keyboard: &Keyboard) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    keyboard.claim()?;
    execute!(io::stdout(), EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide, Clear(ClearType::All))
}

fn restore() {
    // A terminal without a second screen keeps the picture, so the cursor goes below it.
    let bottom = cursor::MoveTo(0, size().1 as u16 - 1);
    // Failing, it has been hung up, and there is nothing left to restore.
    let _ = execute!(
        io::stdout(),
        bottom,
        Clear(ClearType::CurrentLine),
        cursor::Show,
        terminal::EnableLineWrap,
        LeaveAlternateScreen
    );
    let _ = terminal::disable_raw_mode();
}

/// The width and the height.
pub(super) fn size() -> (usize, usize) {
    let size = terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0);
    size.map_or(USUAL_SIZE, |size| (size.columns.into(), size.rows.into()))
}

impl Terminal {
    /// Keys go to `messages`.
    pub(super) fn open(messages: Sender<Message>) -> io::Result<Self> {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            usual_hook(panic);
        }));
        let keyboard = Arc::new(Keyboard::open()?);
        let terminal = Terminal { shown: Vec::new(), keyboard: keyboard.clone() };
        take_over(&keyboard)?;
        thread::Builder::new()
            .spawn(move || while keyboard.next().is_some_and(|key| messages.send(Message::Key(key)).is_ok()) {})?;
        Ok(terminal)
    }

    /// Stops this process as Ctrl-Z does, and returns when it is continued.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        restore();
        signal_hook::low_level::raise(signal_hook::consts::SIGSTOP)?;
        self.shown.clear();
        take_over(&self.keyboard)
    }

    /// Makes the next `draw` send everything.
    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.shown.clear();
        execute!(io::stdout(), Clear(ClearType::All))
    }

    pub(super) fn draw(&mut self, lines: Vec<ScreenLine>) -> io::Result<()> {
        let mut out = Vec::new();
        for (row, line) in (0..).zip(&lines).filter(|&(row, line)| self.shown.get(usize::from(row)) != Some(line)) {
            let attribute = match line.0 {
                Look::Plain => Attribute::Reset,
                Look::Heading => Attribute::Bold,
                Look::Selected => Attribute::Reverse,
            };
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine), SetAttribute(attribute))?;
            queue!(out, Print(&line.1), SetAttribute(Attribute::Reset))?;
        }
        self.shown = lines;
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}
