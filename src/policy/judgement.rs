//! What the policy says about one call.

use std::path::PathBuf;

use super::extra_reach::ExtraReach;
use crate::approval::{Change, EffectClass, Invocation, Reach, Reversibility, Risk};

crate::words! {
    /// What becomes of a call, from least to most strict.
    Verdict {
        /// It changes nothing, so myclaw has no opinion.
        Pass = "pass",
        /// It needs a person's consent.
        Ask = "ask",
        /// It is on the never list.
        Never = "never",
    }
}

impl Change {
    /// The verb of the class that covers this.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "fs_read",
            Self::Write | Self::Create | Self::Move => "fs_write",
            Self::Remove => "fs_delete",
        }
    }
}

/// A path that a call changes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    /// Absolute, with `..` and symlinks not yet resolved.
    pub path: PathBuf,
    /// What happens to it.
    pub change: Change,
}

/// The policy's account of one call. Its texts quote the call: escape them before showing them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Judgement {
    /// Whether to pass, ask or refuse.
    pub verdict: Verdict,
    /// The effects, with the gravest first. Empty for a pass.
    pub classes: Vec<EffectClass>,
    /// The classes that batches have to cover: `confined:<project>/*` for all that the kernel
    /// keeps inside, and their own for the other effects.
    pub batch_classes: Vec<EffectClass>,
    /// How far a command can go. `None` for other tools, and inside a host's own sandbox.
    pub reach: Option<Reach>,
    /// What a confined command may reach besides.
    pub extra_reach: ExtraReach,
    /// The programs that have an effect, in order.
    pub invocations: Vec<Invocation>,
    /// `shell_run:<name>` and `shell_run:<name>_<subcommand>` of every program that runs, read-only
    /// ones too. The never list matches these as well.
    pub programs: Vec<EffectClass>,
    /// Why it always gets a card, where irreversibility, width or a forbidden target does not
    /// already say so.
    pub no_batch: Option<String>,
    /// That of the worst part, assuming that copies of the targets can be saved.
    pub reversibility: Reversibility,
    /// Whether it is irreversible only because no rule describes some of its programs. Each of
    /// those has a class of its own, so a requester that knows them may claim better.
    pub unknown_programs_only: bool,
    /// That of the worst part.
    pub risk: Risk,
    /// The paths that it is known to change.
    pub targets: Vec<Target>,
    /// The credential files that a tool reads.
    pub credentials_read: Vec<PathBuf>,
    /// Why a target is forbidden, if one is.
    pub forbidden: Option<String>,
    /// Whether it is a command for a shell, or a program.
    pub is_command: bool,
    /// The files that it executes or sources.
    pub scripts: Vec<PathBuf>,
    /// Whether every effect is a change to the targets.
    pub files_only: bool,
    /// Whether it may change more in the project than its targets.
    pub changes_unnamed: bool,
    /// Whether every effect is known to be a change to the targets, or to the project's files.
    pub stays_in_project: bool,
    /// The project's other worktrees in which it may change files.
    pub other_trees: Vec<PathBuf>,
    /// Whether the targets came from looking at the disk, and so can differ later.
    pub globbed: bool,
    /// Whether the command starts something with `&`, which can outlive it.
    pub background: bool,
    /// Literal text in the command that is headed into a credential file.
    pub withheld: Vec<String>,
    /// Short sentences for the card.
    pub notes: Vec<String>,
    /// The reasons for the verdict.
    pub reasons: Vec<String>,
    /// Whether a batch may cover it.
    pub batchable: bool,
}

impl Judgement {
    /// The reasons for the verdict, in a line.
    pub fn why(&self) -> String {
        self.reasons.join("; ")
    }
}
