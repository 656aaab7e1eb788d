//! `fpwalk record` as a child process. Reading its stream is the same work as reading a board's over ssh.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

pub(super) struct Recorder {
    child: Child,
    /// What it says is held back, since it would garble the screen.
    messages: JoinHandle<Vec<u8>>,
}

impl Recorder {
    /// Also gives the path at which to open the stream. If `top` is killed, the recorder ends at its next write.
    pub(super) fn start(flags: &[String]) -> io::Result<(Self, PathBuf)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["record", "--quiet", "--output", "-"]).args(flags);
        // In a group of its own, it hears of Ctrl-C only through `stop`.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let (Some(stream), Some(mut stderr)) = (&child.stdout, child.stderr.take()) else {
            return Err(io::Error::other("the recorder has no pipes"));
        };
        let path = format!("/proc/self/fd/{}", stream.as_raw_fd()).into();
        let messages = thread::Builder::new().spawn(move || {
            let mut messages = Vec::new();
            let _ = stderr.read_to_end(&mut messages);
            messages
        })?;
        Ok((Recorder { child, messages }, path))
    }

    /// Ends it, unless its stream `has_ended`. Gives what it said, and its exit status unless it was ended here.
    pub(super) fn stop(mut self, has_ended: bool) -> io::Result<(Vec<u8>, Option<i32>)> {
        if !has_ended {
            // Nobody wants the rest of its output, and the kernel frees what it holds.
            self.child.kill()?;
        }
        let status = self.child.wait()?;
        Ok((self.messages.join().unwrap_or_default(), status.code()))
    }
}
