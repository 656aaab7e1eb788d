//! Stacks as paths of labels: the form in which they are drawn, with a thread's name as one more frame.

use rustc_hash::FxHashMap;

use super::{Detail, FunctionId, INCOMPLETE, Kind, Stack, Summary, Thread};

/// An index into [`Labels`].
pub(crate) type LabelId = u32;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Label {
    pub(crate) text: String,
    /// The same, neither folded nor cut.
    pub(crate) full_text: String,
    pub(crate) kind: Kind,
    /// The file's name; empty for what is not code.
    pub(crate) file: String,
}

impl Label {
    pub(crate) fn of_group(text: String) -> Self {
        Label { full_text: text.clone(), text, kind: Kind::Group, file: String::new() }
    }
}

#[derive(Default)]
pub(crate) struct Labels {
    list: Vec<Label>,
    ids: FxHashMap<Label, LabelId>,
}

impl Labels {
    pub(crate) fn get(&self, id: LabelId) -> &Label {
        &self.list[id as usize]
    }

    pub(crate) fn all(&self) -> &[Label] {
        &self.list
    }

    fn intern(&mut self, label: Label) -> LabelId {
        *self.ids.entry(label).or_insert_with_key(|label| {
            self.list.push(label.clone());
            (self.list.len() - 1) as LabelId
        })
    }
}

/// What stands above each stack's outermost frame.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Root {
    /// The thread's name
    #[default]
    Comm,
    /// The name and the process id
    Pid,
    /// The name, the process id and the thread id
    Tid,
    /// Nothing
    None,
}

impl Root {
    pub(crate) fn detail(self) -> Detail {
        Detail { threads: matches!(self, Root::Pid | Root::Tid), ..Detail::default() }
    }

    fn text(self, thread: &Thread) -> Option<String> {
        let Thread { pid, tid, comm } = thread;
        match self {
            Root::Comm if comm.is_empty() => Some("[unnamed]".into()),
            Root::Comm => Some(comm.clone()),
            Root::Pid => Some(format!("{comm}-{pid}")),
            Root::Tid => Some(format!("{comm}-{pid}/{tid}")),
            Root::None => None,
        }
    }
}

/// Turns one summary's stacks into paths.
pub(crate) struct Paths {
    functions: Vec<LabelId>,
    threads: Vec<Option<LabelId>>,
    /// A complete stack's path starts at the first of these functions that it has.
    starts: Vec<FunctionId>,
}

impl Paths {
    /// Functions of one name in different files get different labels.
    pub(crate) fn by_function(summary: &Summary, root: Root, labels: &mut Labels) -> Self {
        Self::new(summary, root, labels, |id| summary.file_of(id).name())
    }

    /// Functions of one name share a label, so that summaries of different builds can share `labels`.
    pub(crate) fn by_name(summary: &Summary, root: Root, labels: &mut Labels) -> Self {
        Self::new(summary, root, labels, |_| "")
    }

    fn new<'a>(summary: &Summary, root: Root, labels: &mut Labels, file: impl Fn(FunctionId) -> &'a str) -> Self {
        labels.ids.reserve(summary.functions.len() + summary.threads.len());
        let functions = (0..).zip(&summary.functions).map(|(id, function)| {
            labels.intern(Label {
                text: function.short_name.clone(),
                full_text: function.name.clone(),
                kind: function.kind,
                file: if function.kind.is_code() { file(id).into() } else { String::new() },
            })
        });
        let functions = functions.collect();
        let threads = summary.threads.iter().map(|thread| Some(labels.intern(Label::of_group(root.text(thread)?))));
        Paths { functions, threads: threads.collect(), starts: Vec::new() }
    }

    /// Leaves out the start-up code before `main`. Two recordings rarely agree on it: a chain ends sooner than a
    /// stack dump, and an unnamed function moves with every build of libc.
    #[cfg(feature = "views")]
    pub(crate) fn starting_at_main(self, summary: &Summary) -> Self {
        let functions = (0..).zip(&summary.functions);
        Paths { starts: functions.filter(|(_, function)| function.name == "main").map(|(id, _)| id).collect(), ..self }
    }

    pub(crate) fn label(&self, function: FunctionId) -> LabelId {
        self.functions[function as usize]
    }

    /// Outermost first. `[incomplete]` comes before the thread, so that it is one root for all threads.
    pub(crate) fn of<'a>(&'a self, stack: &'a Stack) -> impl DoubleEndedIterator<Item = LabelId> + 'a {
        let (gap, frames) = stack.frames_and_wait().split_at(usize::from(stack.frames()[0] == INCOMPLETE));
        let has_start = gap.is_empty() && !self.starts.is_empty();
        let start = has_start.then(|| frames.iter().position(|function| self.starts.contains(function))).flatten();
        let labels = |frames: &'a [FunctionId]| frames.iter().map(|&function| self.label(function));
        labels(gap)
            .chain(self.threads.get(stack.thread()).copied().flatten())
            .chain(labels(&frames[start.unwrap_or(0)..]))
    }
}
