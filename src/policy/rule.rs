//! The rules that say what a program or a tool does.

use serde::Deserialize;

crate::words! {
    /// What kind of thing a program or tool does.
    Effect {
        /// Nothing but what its arguments show: reading, or changing the files that they name.
        None = "none",
        /// A change on this machine that takes some work to reverse, such as a commit or an install.
        Change = "change",
        /// A change that also runs the project's code, such as a build or a test.
        Build = "build",
        /// Not understood.
        Unknown = "unknown",
        /// Known to destroy something or to leave the machine.
        Destroy = "destroy",
    }
}

/// Calls that show what a rule means. They are checked when it is loaded.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Examples<T> {
    /// These need no approval.
    pub pass: Vec<T>,
    /// These ask, and a batch can cover them.
    pub batch: Vec<T>,
    /// These get a card every time.
    pub card: Vec<T>,
}

impl<T> Default for Examples<T> {
    fn default() -> Self {
        Self { pass: Vec::new(), batch: Vec::new(), card: Vec::new() }
    }
}

/// What a tool does, and which keys of its input name files.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    /// Tool names, with `*` and `?` as wildcards.
    #[serde(rename = "match")]
    pub names: Vec<String>,
    /// What it does besides reading and changing the files below.
    pub effect: Effect,
    /// Keys that name files that it reads.
    #[serde(default)]
    pub reads: Vec<String>,
    /// Keys that name files that it writes.
    #[serde(default)]
    pub writes: Vec<String>,
    /// Keys that name files that it deletes.
    #[serde(default)]
    pub deletes: Vec<String>,
    /// Inputs, by what must become of them.
    #[serde(default)]
    pub examples: Examples<serde_json::Value>,
}
