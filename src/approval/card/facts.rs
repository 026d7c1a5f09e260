//! What the daemon finds out for a card when it is shown. Secrets in it are masked; nothing in it
//! is escaped.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::approval::{EffectClass, PastBatch};

/// All that a card says beyond what its request recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    /// What paths are shortened by.
    pub folders: Folders,
    /// What the action would do, as things stand.
    pub effects: Vec<Fact>,
    /// The scripts that it would run.
    pub scripts: Vec<ScriptText>,
    /// An edit's diff against the file as it is now.
    pub diff: Option<Vec<String>>,
    /// Names of what is at stake, the most telling first. The typed word comes from these.
    pub at_stake: Vec<String>,
    /// The batch that would have covered it, had it not run out.
    pub lapsed: Option<PastBatch>,
    /// The sender's other batches that choosing a batch renews.
    pub renews: Vec<EffectClass>,
}

/// One thing that a reader should know. It holds no text of a file, so it can be recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fact {
    /// The sentence.
    pub text: String,
    /// Whether something is lost or leaves the machine.
    pub is_alert: bool,
    /// Some of the files or commits that it speaks of.
    pub samples: Vec<String>,
}

impl Fact {
    /// How many samples a fact lists.
    pub(crate) const SAMPLES_MAX: usize = 6;

    /// An ordinary fact.
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A fact that a reader must not miss.
    pub(crate) fn alert(text: impl Into<String>) -> Self {
        Self { is_alert: true, ..Self::plain(text) }
    }

    /// With the first few of `total` things as samples, and a count of the rest.
    #[must_use]
    pub fn listing(mut self, things: impl IntoIterator<Item = String>, total: usize) -> Self {
        self.samples = things.into_iter().take(Self::SAMPLES_MAX).collect();
        if total > self.samples.len() {
            self.samples.push(format!("and {} more", total - self.samples.len()));
        }
        self
    }
}

/// The text of a script, or the part of a build file that would run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptText {
    /// Which file, and how much of it this is.
    pub heading: String,
    /// The number of the first line, if the lines stand so in the file.
    pub first_line: Option<u32>,
    /// The lines.
    pub lines: Vec<String>,
}

/// The folders that a reader knows, and so need not be spelled out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Folders {
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The project that the request is made in.
    pub project: Option<PathBuf>,
}

impl Folders {
    /// `path` relative to the project if it lies there, else as [`Self::with_tilde`] has it.
    pub fn short(&self, path: &Path) -> String {
        match self.project.as_ref().and_then(|project| path.strip_prefix(project).ok()) {
            // A file called `~` must not pass for the home folder.
            Some(inner) if inner.to_string_lossy().starts_with(['~', ' ']) => {
                format!("./{}", inner.display())
            }
            Some(inner) if inner.file_name().is_some() => inner.display().to_string(),
            _ => self.with_tilde(path),
        }
    }

    /// `path` with `~` for the home folder.
    pub fn with_tilde(&self, path: &Path) -> String {
        let home = self.home.as_ref().filter(|home| home.parent().is_some());
        match home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(inner) if inner.file_name().is_none() => "~".to_owned(),
            Some(inner) => format!("~/{}", inner.display()),
            None => path.display().to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_differ_stay_different_when_short() {
        let folders =
            Folders { home: Some("/home/ada".into()), project: Some("/home/ada/shop".into()) };
        for (path, short) in [
            ("/home/ada/shop/src/a.rs", "src/a.rs"),
            ("/home/ada/shop", "~/shop"),
            ("/home/ada/shop-old/a", "~/shop-old/a"),
            ("/home/ada/shop/~/a", "./~/a"),
            ("/home/ada", "~"),
            ("/home/adam/a", "/home/adam/a"),
        ] {
            assert_eq!(folders.short(path.as_ref()), short);
        }
    }
}
