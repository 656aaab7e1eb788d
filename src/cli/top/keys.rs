//! Reads the keyboard, which the `ssh` of `ssh board fpwalk record -o - | fpwalk top -i -` reads too.
//!
//! Of two programs that poll a terminal, either may get a key, and ssh then blocks in its `read` if it lost. But `poll`
//! reports nothing before `VMIN` bytes wait, while a `read` of one byte returns as soon as there is one.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::thread;
use std::time::Duration;

const ESCAPE: u8 = 0x1b;
/// The rest of an escape sequence arrives within this time, even on a slow serial line.
const SEQUENCE_TIME: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Letter(u8),
    Control(u8),
    Escape,
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    Other,
}

pub(super) struct Keyboard(File);

impl Keyboard {
    pub(super) fn open() -> io::Result<Self> {
        // A shell on a serial console may have no controlling terminal.
        File::open("/dev/tty").or_else(|_| io::stdin().as_fd().try_clone_to_owned().map(File::from)).map(Self)
    }

    /// Hides the keys from programs that poll the terminal, until it leaves raw mode.
    pub(super) fn claim(&self) -> io::Result<()> {
        // SAFETY: zeros are a valid termios, and both calls get a pointer to it.
        let has_failed = unsafe {
            let mut settings: libc::termios = std::mem::zeroed();
            libc::tcgetattr(self.0.as_raw_fd(), &raw mut settings) != 0 || {
                (settings.c_cc[libc::VMIN], settings.c_cc[libc::VTIME]) = (libc::cc_t::MAX, 0);
                libc::tcsetattr(self.0.as_raw_fd(), libc::TCSANOW, &raw const settings) != 0
            }
        };
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn byte(&self) -> Option<u8> {
        let mut byte = [0];
        (&self.0).read_exact(&mut byte).ok().map(|()| byte[0])
    }

    fn has_more(&self) -> bool {
        let mut count: libc::c_int = 0;
        // SAFETY: FIONREAD writes one int.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::FIONREAD, &raw mut count) == 0 && count > 0 }
    }

    /// `None` once the terminal has hung up.
    pub(super) fn next(&self) -> Option<Key> {
        let comes_soon = || {
            self.has_more() || {
                thread::sleep(SEQUENCE_TIME);
                self.has_more()
            }
        };
        Some(decode(self.byte()?, || comes_soon().then(|| self.byte())?))
    }
}

fn decode(first: u8, mut next: impl FnMut() -> Option<u8>) -> Key {
    match first {
        ESCAPE => {}
        1..=26 => return Key::Control(b'a' + first - 1),
        letter => return Key::Letter(letter),
    }
    match next() {
        None => return Key::Escape,
        Some(b'[' | b'O') => {}
        Some(_) => return Key::Other,
    }
    let mut sequence = Vec::new();
    // Its parameters are digits and punctuation, which all come before `@`.
    while sequence.last().is_none_or(|&byte| byte < b'@')
        && let Some(byte) = next()
    {
        sequence.push(byte);
    }
    match &sequence[..] {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"5~" => Key::PageUp,
        b"6~" => Key::PageDown,
        b"H" | b"1~" | b"7~" => Key::Home,
        _ => Key::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sequence_is_one_key() {
        let mut bytes = b"q\x03\x1b[A\x1bOB\x1b[6~\x1b[1;5C\x1b[1~\x1b".iter().copied();
        let keys = Vec::from_iter(std::iter::from_fn(|| Some(decode(bytes.next()?, || bytes.next()))));
        use Key::*;
        assert_eq!(keys, [Letter(b'q'), Control(b'c'), Up, Down, PageDown, Other, Home, Escape]);
    }
}
