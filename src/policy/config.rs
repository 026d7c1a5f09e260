//! The `[policy]` table of the config file.

use serde::Deserialize;

use super::rule::{ProgramRule, ToolRule};

/// What the user adds to the built-in policy.
#[derive(Debug, Default, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyConfig {
    /// Paths that no batch reaches, beside the built-in ones.
    pub forbidden_paths: Vec<String>,
    /// Effect classes, or patterns of them, that are always refused.
    pub never: Vec<String>,
    /// Rules for programs, which only add to the built-in ones.
    pub program: Vec<ProgramRule>,
    /// Rules for the tools that myclaw does not know.
    pub tool: Vec<ToolRule>,
    /// The rules are joined from two files, and each file's have been checked by themselves.
    #[serde(skip)]
    pub is_checked: bool,
}

/// A fault in the `[policy]` table.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    /// An entry of `forbidden_paths` can match nothing.
    #[error("policy.forbidden_paths: {entry:?} {fault}")]
    ForbiddenPath {
        /// The entry.
        entry: String,
        /// What is wrong, and what to write instead.
        fault: &'static str,
    },
    /// An entry of `never` can match nothing.
    #[error(
        "policy.never: {0:?} is not an effect class: write one such as \"shell_run:git_push\" \
         (`myclaw policy check -- COMMAND` shows a command's classes)"
    )]
    Never(String),
    /// A rule is incomplete or goes too far, or one of its examples does not hold.
    #[error("the policy rule for {rule:?} {fault}")]
    Rule {
        /// The first name that the rule matches.
        rule: String,
        /// What is wrong, and what to do.
        fault: String,
    },
}
