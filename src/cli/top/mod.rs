//! `fpwalk top`

mod keys;
mod recorder;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use super::input::ReadArgs;
use super::{Error, Result, remark};
use crate::output::top::{self, Look, Row, Screen};
use crate::profile::{Options, Session};
use crate::summary::live::{Live, Snapshot, Window};
use crate::summary::{Detail, FunctionId};
use keys::Key;
use recorder::Recorder;
use terminal::Terminal;

/// The width and the height of a refresh that goes to a file or a pipe.
const PLAIN_SIZE: (usize, usize) = (160, 36);
const KEYS: &str = "q quit  up/down select  t self/total  space pause  z zero";

const EXAMPLES: &str = "\
Examples:
  fpwalk top -p 312                 One process
  fpwalk top -a -F 99               The whole system
  fpwalk top --wall -p 312          Where its threads run or wait
  ssh board fpwalk record -a -o - | fpwalk top -i - --symfs rootfs/";

/// Show the busiest functions live, with the callers of the selected one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Sample these running processes, as --pid does
    #[arg(short = 'p', value_delimiter = ',', value_name = "PID,...", conflicts_with = "input")]
    processes: Vec<u32>,
    /// Sample every task on every CPU, which is the default
    #[arg(short, long, conflicts_with_all = ["processes", "input", "wall"])]
    all_cpus: bool,
    /// Sample the threads of -p by the clock, whether they run or wait
    #[arg(long, conflicts_with = "input")]
    wall: bool,
    /// Samples a second [default: 499, or 99 with -a or --wall]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "input")]
    freq: Option<String>,
    /// Show a stream from `fpwalk record -o -` or `perf record -o -` instead: a pipe, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Seconds between refreshes
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    delay: Duration,
    /// Count the samples of the last so many seconds
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    window: Duration,
    /// End after this many refreshes
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,
    /// Print one refresh after another, as when the output is no terminal
    #[arg(long)]
    stdio: bool,
    /// Rank by total weight: a function's own and its callees'
    #[arg(long)]
    children: bool,
    /// Show template arguments
    #[arg(long)]
    full_names: bool,
    #[command(flatten)]
    read: ReadArgs,
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give seconds from 0.05 to 86400, such as 2")
}

/// What wakes the main thread before the next refresh is due.
enum Message {
    Key(Key),
    Resized,
    /// One that asks the process to end.
    Signal(i32),
    StreamBegan,
    StreamEnded(Result),
}

impl Args {
    /// The flags of `record`. Here `--pid` and `--event` choose what is sampled, as they do in `perf top`.
    fn record_flags(&self) -> Result<Vec<String>> {
        if !cfg!(all(feature = "record", target_os = "linux")) {
            return Err(Error::usage("this build can't record. Pipe a recording into `fpwalk top -i -`"));
        }
        let filters = self.read.options()?.filters;
        let processes: Vec<_> = self.processes.iter().chain(&filters.pids).map(u32::to_string).collect();
        if self.wall && processes.is_empty() {
            return Err(Error::usage("--wall samples the threads of given processes. Add -p PID"));
        }
        let mut flags =
            vec![if processes.is_empty() { "--all-cpus".into() } else { format!("--pid={}", processes.join(",")) }];
        let usual_frequency = if processes.is_empty() || self.wall { "99" } else { "499" };
        flags.push(format!("--freq={}", self.freq.as_deref().unwrap_or(usual_frequency)));
        flags.extend(self.wall.then(|| "--wall".into()));
        flags.extend(filters.events.first().map(|event| format!("--event={event}")));
        Ok(flags)
    }
}

pub(super) fn run(args: Args) -> Result {
    let (sender, messages) = mpsc::channel();
    forward_signals(sender.clone())?;
    let (recorder, path) = match &args.input {
        Some(path) if path == "-" && io::stdin().is_terminal() => {
            return Err(Error::usage("standard input is a terminal. Pipe `fpwalk record -o -` into it"));
        }
        Some(path) => (None, path.clone()),
        None => Recorder::start(&args.record_flags()?).map(|(recorder, path)| (Some(recorder), path))?,
    };
    let live = Arc::new(Live::new(Detail { full_names: args.full_names, ..Detail::default() }));
    start_reader(path, args.read.clone(), live.clone(), sender.clone())?;

    let has_screen = io::stdout().is_terminal() && !args.stdio && env::var_os("TERM").is_none_or(|name| name != "dumb");
    let mut top = Top::new(&args, &live, has_screen.then_some(sender));
    let ending = top.run(&messages);
    let stream_result = top.stream_result.take();
    drop(top);

    if let Some(recorder) = recorder {
        let (said, status) = recorder
            .stop(matches!(stream_result, Some(Ok(()))) || live.status().event.is_none() && stream_result.is_some())?;
        let _ = io::stderr().write_all(&said);
        // Its refusal explains the empty stream better than the reader can.
        if let Some(status @ 1..) = status {
            return Err(Error::Status(status as u8));
        }
    }
    live.status().warnings.iter().for_each(|warning| remark(format_args!("warning: {warning}")));
    if let Some(signal) = ending? {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    stream_result.unwrap_or(Ok(()))
}

fn forward_signals(messages: Sender<Message>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH])?;
    let message = |signal| if signal == SIGWINCH { Message::Resized } else { Message::Signal(signal) };
    let forward = move || signals.forever().try_for_each(|signal| messages.send(message(signal)).ok());
    thread::Builder::new().spawn(forward).map(drop)
}

fn start_reader(path: PathBuf, read: ReadArgs, live: Arc<Live>, messages: Sender<Message>) -> io::Result<()> {
    let began = messages.clone();
    let read_all = move || -> Result {
        let mut session = Session::open_all(&[&path], Options { progress: None, ..read.options()? })?;
        let _ = began.send(Message::StreamBegan);
        Ok(live.read(&mut session)?)
    };
    thread::Builder::new().spawn(move || _ = messages.send(Message::StreamEnded(read_all()))).map(drop)
}

struct Top<'a> {
    args: &'a Args,
    live: &'a Live,
    /// Where keys go. `None` for plain refreshes.
    keys: Option<Sender<Message>>,
    /// It is taken over only when the stream begins, since ssh may ask for a password first.
    terminal: Option<Terminal>,
    window: Window,
    snapshot: Snapshot,
    rows: Vec<Row>,
    /// Until the user chooses one, the first row is selected.
    selected: Option<FunctionId>,
    by_total: bool,
    is_paused: bool,
    stream_result: Option<Result>,
}

impl<'a> Top<'a> {
    fn new(args: &'a Args, live: &'a Live, keys: Option<Sender<Message>>) -> Self {
        let (window, by_total) = (Window::new(args.window), args.children);
        let (terminal, snapshot, rows, selected, is_paused, stream_result) = Default::default();
        Top { args, live, keys, terminal, window, snapshot, rows, selected, by_total, is_paused, stream_result }
    }

    /// Gives the signal that ended it, if one did.
    fn run(&mut self, messages: &Receiver<Message>) -> Result<Option<i32>> {
        let (mut due, mut refreshes) = (Instant::now() + self.args.delay, 0);
        while Some(refreshes) != self.args.iterations {
            match messages.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Message::Signal(signal)) => return Ok(Some(signal)),
                Ok(Message::Key(key)) if !self.handle(key)? => break,
                Ok(Message::Key(_)) => {}
                Ok(Message::Resized) => self.terminal.iter_mut().try_for_each(Terminal::clear)?,
                Ok(Message::StreamBegan) => self.terminal = self.keys.clone().map(Terminal::open).transpose()?,
                Ok(Message::StreamEnded(result)) => {
                    let has_samples = result.is_ok() && self.live.status().event.is_some();
                    self.stream_result = Some(result);
                    self.is_paused = false;
                    if has_samples {
                        self.refresh()?;
                    }
                    // A screen keeps the last samples on show until the user has seen enough.
                    if !has_samples || self.terminal.is_none() {
                        break;
                    }
                }
                Err(_) => {
                    if self.stream_result.is_none() {
                        self.refresh()?;
                    }
                    (due, refreshes) = (Instant::now() + self.args.delay, refreshes + 1);
                }
            }
            self.draw()?;
        }
        Ok(None)
    }

    fn refresh(&mut self) -> io::Result<()> {
        let snapshot = self.window.advance(self.live);
        if self.rows.is_empty() {
            // A remote recorder's first remarks land on the screen.
            self.terminal.iter_mut().try_for_each(Terminal::clear)?;
        }
        if !self.is_paused {
            self.snapshot = snapshot;
            self.rows = top::ranked(&self.snapshot, self.by_total);
        }
        if self.keys.is_some() {
            return Ok(());
        }
        let mut out = super::stdout();
        self.lines(PLAIN_SIZE).iter().try_for_each(|(_, text)| writeln!(out, "{text}"))?;
        writeln!(out).and_then(|()| out.flush())
    }

    fn selected_row(&self) -> usize {
        self.rows.iter().position(|row| Some(row.function) == self.selected).unwrap_or(0)
    }

    fn lines(&self, (width, height): (usize, usize)) -> Vec<top::ScreenLine> {
        let period = match self.stream_result {
            Some(_) => "at the end of the stream".into(),
            None => format!("in the last {} s", self.args.window.as_secs_f64()),
        };
        let (snapshot, rows, selected) = (&self.snapshot, &self.rows, self.selected_row());
        Screen { snapshot, rows, selected, period: &period, width, height }.lines()
    }

    fn draw(&mut self) -> io::Result<()> {
        if self.terminal.is_none() {
            return Ok(());
        }
        let (width, height) = terminal::size();
        let mut lines = self.lines((width, height - 1));
        lines.resize(height - 1, (Look::Plain, String::new()));
        let state = format!(
            "[by {}{}]",
            if self.by_total { "total" } else { "self" },
            if self.is_paused { ", paused" } else { "" }
        );
        lines.push((Look::Heading, format!("{KEYS}  {state}").chars().take(width).collect()));
        self.terminal.as_mut().map_or(Ok(()), |terminal| terminal.draw(lines))
    }

    /// Gives false if the user wants to leave.
    fn handle(&mut self, key: Key) -> io::Result<bool> {
        let Some(terminal) = &mut self.terminal else { return Ok(true) };
        let page = terminal::size().1 as isize / 2;
        match key {
            Key::Letter(b'q') | Key::Escape | Key::Control(b'c') => return Ok(false),
            Key::Control(b'z') => terminal.suspend()?,
            Key::Control(b'l') => terminal.clear()?,
            Key::Up | Key::Letter(b'k') => self.move_selection(-1),
            Key::Down | Key::Letter(b'j') => self.move_selection(1),
            Key::PageUp => self.move_selection(-page),
            Key::PageDown => self.move_selection(page),
            Key::Home => self.selected = None,
            Key::Letter(b' ') => self.is_paused = !self.is_paused,
            Key::Letter(b't') => {
                self.by_total = !self.by_total;
                self.rows = top::ranked(&self.snapshot, self.by_total);
            }
            Key::Letter(b'z') if self.stream_result.is_none() => {
                self.window.clear();
                self.refresh()?;
            }
            _ => {}
        }
        Ok(true)
    }

    fn move_selection(&mut self, rows: isize) {
        let index = self.selected_row().saturating_add_signed(rows);
        self.selected = self.rows.get(index).or(self.rows.last()).map(|row| row.function);
    }
}
