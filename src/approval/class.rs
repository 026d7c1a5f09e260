//! Effect classes: a verb bound to a narrow scope.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// A class as it is spelled, such as `fs_write:~/downloads/*`. Escape it before showing it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EffectClass(SmolStr);

impl EffectClass {
    /// The class with this spelling.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(SmolStr::new(text))
    }

    /// The class that binds `verb` to `folder` and everything below it.
    pub fn below(verb: &str, folder: &Path) -> Self {
        Self::new(format!("{verb}:{}", folder.join("*").display()))
    }

    /// The spelling.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part before the first colon.
    pub fn verb(&self) -> &str {
        self.0.split_once(':').map_or(self.as_str(), |(verb, _)| verb)
    }

    /// The part after the first colon, which may be empty.
    pub fn scope(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, scope)| scope)
    }

    /// Whether the scope is a place in the file system.
    pub(crate) fn is_fs(&self) -> bool {
        self.verb().starts_with("fs_")
    }

    /// Whether it stands for all that stays inside a project, under confinement.
    pub fn is_confined(&self) -> bool {
        self.verb() == "confined"
    }

    /// The file or folder that an `fs_*` scope names, without its closing `/*`.
    pub fn place(&self) -> Option<&Path> {
        let scope = self.scope();
        let bare = scope.trim_end_matches('*');
        self.is_fs().then(|| Path::new(if bare.ends_with('/') { bare } else { scope }))
    }

    /// With one spelling for each server: in lower case, and `localhost` for loopback's addresses.
    #[must_use]
    pub fn with_one_host_name(&self) -> Self {
        let names_server =
            matches!(self.verb(), "net_connect" | "db_destroy" | "db_unread" | "registry_token");
        let (server, rest) =
            self.scope().split_at(self.scope().find('/').unwrap_or(self.scope().len()));
        match server.rsplit_once(':').filter(|_| names_server) {
            Some(("127.0.0.1" | "[::1]", port)) => {
                Self::new(format!("{}:localhost:{port}{rest}", self.verb()))
            }
            Some(_) => Self::new(format!("{}:{}{rest}", self.verb(), server.to_ascii_lowercase())),
            None => self.clone(),
        }
    }

    /// Whether the spelling alone shows that the scope is missing or stands for everything.
    pub fn is_unbounded(&self) -> bool {
        let scope = self.scope().trim();
        let scope =
            ["$HOME", "${HOME}"].iter().find_map(|home| scope.strip_prefix(home)).unwrap_or(scope);
        scope.chars().all(|c| matches!(c, '*' | '?' | '/' | '~' | '@' | ' '))
    }
}

impl From<&str> for EffectClass {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl fmt::Display for EffectClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A class together with what its scope meant when it was asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    /// As the requester spelled it.
    pub name: EffectClass,
    /// With `~`, `..` and symlinks resolved, where that changes the spelling.
    pub resolved: Option<EffectClass>,
}

impl Class {
    /// What batches and tutor counters go by, so that two spellings of one folder are one class,
    /// and one spelling of two folders is two.
    pub fn key(&self) -> &EffectClass {
        self.resolved.as_ref().unwrap_or(&self.name)
    }

    /// Whether a batch on this class reaches `other`: the same class, or a folder below it.
    pub fn covers(&self, other: &Self) -> bool {
        let (wide, narrow) = (self.key(), other.key());
        wide == narrow
            || wide.verb() == narrow.verb()
                && wide
                    .place()
                    .zip(narrow.place())
                    .is_some_and(|(wide, narrow)| narrow.starts_with(wide))
    }
}

impl From<&str> for Class {
    fn from(text: &str) -> Self {
        Self { name: text.into(), resolved: None }
    }
}
