//! What is known, before a command runs, of its arguments, input and surroundings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

/// How much is known of an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::policy) enum Known {
    /// All of it.
    Exact,
    /// Its text, as one of a list in which it may be absent or stand elsewhere.
    Listed,
    /// That it is a number.
    Number,
    /// That it is one word, and neither an option nor a path of note, such as a tag's name.
    Word,
    /// That it is one word, and how it starts.
    Start,
    /// Nothing: it may be any number of words.
    Nothing,
}

/// An argument, or the value of a variable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::policy) struct Arg {
    /// All of the text, or as much of its start as is known.
    pub text: String,
    pub known: Known,
}

impl Arg {
    pub(crate) fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), known: Known::Exact }
    }

    pub(crate) fn unknown(known: Known) -> Self {
        Self { text: String::new(), known }
    }

    pub(crate) fn is_number(&self) -> bool {
        self.known == Known::Number && self.text.is_empty()
            || self.as_exact().is_some_and(|text| text.trim().parse::<i64>().is_ok())
    }

    /// The text, where both it and its position are certain.
    pub(crate) fn as_exact(&self) -> Option<&str> {
        (self.known == Known::Exact).then_some(&self.text)
    }

    /// The text, where all of it is known.
    pub(crate) fn as_text(&self) -> Option<&str> {
        (self.known <= Known::Listed).then_some(&self.text)
    }

    /// Whether the unknown part could make it an option.
    pub(crate) fn may_hide_option(&self) -> bool {
        match self.known {
            Known::Exact | Known::Number | Known::Word => false,
            Known::Listed => self.text.starts_with('-'),
            Known::Start if self.text.starts_with("--") => !self.text.contains('='),
            Known::Start => self.text.is_empty() || self.text.starts_with('-'),
            Known::Nothing => true,
        }
    }
}

/// What a command reads from a pipe, or prints.
#[derive(Debug, Clone, Default)]
pub(in crate::policy) enum Stream {
    #[default]
    Unknown,
    /// Whatever the command before it in a pipeline prints.
    Piped,
    Text(Rc<str>),
    Number,
    Word,
}

/// The shell's own state at one point of a script.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::policy) struct State {
    /// `None` once it cannot be followed.
    pub cwd: Option<PathBuf>,
    pub previous_cwd: Option<PathBuf>,
    /// The top of the stack of `pushd`, as far as it is known.
    pub pushed: Vec<PathBuf>,
    /// The variables that the script has set. Any other holds something unknown.
    pub variables: BTreeMap<String, Arg>,
}

impl State {
    /// Forgets whatever differs from `other`.
    pub(crate) fn widen(&mut self, other: &Self) {
        self.cwd.take_if(|cwd| other.cwd.as_ref() != Some(cwd));
        self.previous_cwd.take_if(|cwd| other.previous_cwd.as_ref() != Some(cwd));
        if self.pushed != other.pushed {
            self.pushed.clear();
        }
        let is_number = |value: &Arg| {
            value.known == Known::Number
                || value.text.parse::<u32>().is_ok() && value.known == Known::Exact
        };
        self.variables.retain(|name, value| match other.variables.get(name) {
            Some(theirs) if theirs == value => true,
            Some(theirs) if is_number(theirs) && is_number(value) => {
                *value = Arg::unknown(Known::Number);
                true
            }
            _ => false,
        });
    }
}

/// The states that the shell can be in.
#[derive(Debug, Clone, Default)]
pub(super) struct States(Vec<State>);

impl States {
    const MAX: usize = 6;

    pub(super) fn add(&mut self, state: State) {
        if self.0.contains(&state) {
            return;
        }
        self.0.push(state);
        if self.0.len() > Self::MAX {
            self.merge(|a, b| a.cwd == b.cwd);
        }
        if self.0.len() > Self::MAX {
            self.merge(|_, _| true);
        }
    }

    fn merge(&mut self, belong_together: impl Fn(&State, &State) -> bool) {
        for state in std::mem::take(&mut self.0) {
            match self.0.iter_mut().find(|kept| belong_together(kept, &state)) {
                Some(kept) => kept.widen(&state),
                None => self.0.push(state),
            }
        }
    }

    pub(super) fn with(mut self, more: Self) -> Self {
        more.0.into_iter().for_each(|state| self.add(state));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &State> {
        self.0.iter()
    }
}

impl From<State> for States {
    fn from(state: State) -> Self {
        Self(vec![state])
    }
}

/// Where a command leaves the shell, by its exit status, and what it prints.
#[derive(Debug, Default)]
pub(in crate::policy) struct Outcome {
    pub(super) succeeded: States,
    pub(super) failed: States,
    pub(super) output: Stream,
}

impl Outcome {
    /// That of a command that may succeed or fail.
    pub(super) fn either(states: impl Into<States>) -> Self {
        let states = states.into();
        Self { succeeded: states.clone(), failed: states, output: Stream::Unknown }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            succeeded: self.succeeded.with(other.succeeded),
            failed: self.failed.with(other.failed),
            output: Stream::Unknown,
        }
    }

    pub(super) fn all(self) -> States {
        self.succeeded.with(self.failed)
    }
}
