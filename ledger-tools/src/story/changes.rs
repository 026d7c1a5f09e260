//! What requests did to files, from the undo store. The ledger holds no file's text.

use std::path::PathBuf;
use std::sync::Arc;

use myclaw::approval::{Folders, RequestId};
use myclaw::config::Config;
use myclaw::home::Home;
use myclaw::policy::Generated;
use myclaw::text::{count, diff};
use myclaw::undo::{ChangeKind, FileDiff, Reader};

use super::{Ink, Page};

/// How much is shown of some changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    files: usize,
    lines_of_file: usize,
    lines_of_page: usize,
}

impl Limits {
    pub(crate) const SCREEN: Self = Self { files: 300, lines_of_file: 1000, lines_of_page: 2000 };
    pub(crate) const NONE: Self =
        Self { files: usize::MAX, lines_of_file: usize::MAX, lines_of_page: usize::MAX };
}

/// The net change of some requests.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Changes {
    pub files: Vec<Arc<ChangedFile>>,
    /// How many more files changed.
    pub more_files: usize,
    /// What changed in git, such as `branch main`.
    pub git: Vec<String>,
    /// The requests of which the store has no copy.
    pub not_kept: Vec<RequestId>,
    limits: Limits,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ChangedFile {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub diff: FileDiff,
}

impl Changes {
    /// The changes of `requests`, which come oldest first, for as long as they are wanted. The
    /// user's rules say which files hold credentials, so without them nothing is read.
    pub(crate) fn read(
        home: &Home,
        requests: &[RequestId],
        limits: Limits,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Self, String> {
        let policy = Config::load(home).and_then(|config| config.policy(home));
        let policy = policy.map_err(|error| error.to_string())?;
        let net = Reader::open(&home.undo()).changes(requests, |_| true);
        // Installed dependencies come last, so that thousands of them crowd nothing out.
        let mut files: Vec<_> = net.files.iter().collect();
        files.sort_by_cached_key(|file| Generated::outermost_above(&file.path).is_some());
        let files = files.into_iter().take(limits.files).take_while(|_| is_wanted()).map(|file| {
            let mut diff = net.diff(file, policy.is_credential(&file.path));
            if diff.lines.len() > limits.lines_of_file {
                let more = count(diff.lines.split_off(limits.lines_of_file).len(), "more line");
                diff.lines.push(format!("… {more}: `myclaw diff` shows them all"));
            }
            Arc::new(ChangedFile { path: file.path.clone(), kind: file.kind, diff })
        });
        Ok(Self {
            files: files.collect(),
            more_files: net.files.len().saturating_sub(limits.files),
            git: net.git.clone(),
            not_kept: net.not_kept.clone(),
            limits,
        })
    }

    /// Adds each file's diff under a rule with its name.
    pub(crate) fn add_diffs(&self, page: &mut Page, folders: &Folders) {
        let last_line = page.lines.len().saturating_add(self.limits.lines_of_page);
        let mut left_out = self.more_files;
        for file in &self.files {
            if page.lines.len() > last_line {
                left_out += 1;
                continue;
            }
            page.rule(&format!("{}  {}", folders.short(&file.path), file.stat()));
            file.add_diff(page);
        }
        if left_out > 0 {
            page.rule(&format!("{}: `myclaw diff` shows them all", count(left_out, "more file")));
        }
    }
}

impl ChangedFile {
    /// The lines that it gained and lost, or why they cannot be counted.
    pub(crate) fn stat(&self) -> String {
        let FileDiff { added, removed, hidden, .. } = &self.diff;
        hidden.map_or_else(|| format!("+{added} -{removed}"), |why| why.to_string())
    }

    pub(crate) fn add_diff(&self, page: &mut Page) {
        if let Some(why) = self.diff.hidden {
            page.add("", Ink::Faint, format!("No diff is shown: {why}."));
        }
        for (number, line) in diff::numbered(&self.diff.lines) {
            page.diff_line("", number, line);
        }
    }
}

/// What asking the undo store gave.
#[derive(Debug, Clone, Copy)]
pub(crate) enum StoreAnswer<'a> {
    /// The ledger is a copy, so there is none to ask.
    NoStore,
    NotYet,
    Read(&'a Result<Changes, String>),
}

impl<'a> StoreAnswer<'a> {
    /// The changes. Where they are not known, this adds a line that says why.
    pub(crate) fn or_explain(self, page: &mut Page) -> Option<&'a Changes> {
        match self {
            Self::Read(Ok(changes)) => return Some(changes),
            Self::Read(Err(why)) => page.add("No diff", Ink::Bad, why),
            Self::NotYet => page.add("Files", Ink::Faint, "reading the undo store…"),
            Self::NoStore => {
                page.add("No diff", Ink::Faint, "a copy of a ledger has no undo store")
            }
        };
        None
    }
}
