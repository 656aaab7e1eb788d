//! What takes the samples: perf events, or ptrace by the clock.

use std::io;

use super::recorder::Recorder;

#[derive(PartialEq, Eq)]
pub(crate) enum Progress {
    Sampling,
    /// Every task that `-p` or `-t` named has ended, or the command that the sampler adopted.
    TasksEnded,
}

pub(crate) trait Sampler {
    /// Called once, before the command is started.
    fn start(&mut self, recorder: &mut Recorder) -> io::Result<()>;

    /// Called once, after that. True if the sampler traces the command, so that nobody may wait for it before `stop`.
    fn adopt_command(&mut self, _pid: u32) -> bool {
        false
    }

    /// Sleeps until samples are due, a signal comes or `timeout` nanoseconds are over, and hands over the samples.
    fn poll(&mut self, recorder: &mut Recorder, timeout: u64) -> io::Result<Progress>;

    /// Hands over the last samples.
    fn stop(&mut self, recorder: &mut Recorder) -> io::Result<()>;
}
