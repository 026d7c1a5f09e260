//! Finds the facts that decide a card: what would be lost, sent, deleted or run.
//!
//! This happens when a card is shown, so a request that a batch grants never pays for it. Nothing
//! here changes a file of the user's or runs anything that an agent can write, and all of it is
//! bounded in time and size.

mod deletion;
mod git_call;
mod losses;
mod push;
mod scripts;

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::edit::{COMPARED_BYTES_MAX, edited_file};
use super::unknown_folder;
use crate::approval::{
    Change, Edit, Fact, Facts, Folders, Invocation, Request, RequestDetails, Seq, operands,
};
use crate::daemon::DaemonHandle;
use crate::git::{Git, Repository};
use crate::platform::files::present_text;
use crate::policy::Policy;
use crate::text::{diff, mask};
use git_call::GitCall;

/// After this long, a card goes without the facts that are still missing, and says so.
const SEARCH_TIME_MAX: Duration = Duration::from_secs(4);

struct Finder<'a> {
    daemon: &'a DaemonHandle,
    policy: &'a Policy,
    /// The position of the request's record.
    seq: Seq,
    details: &'a RequestDetails,
    git: &'a Git,
    facts: Facts,
    /// The subcommands of git that the command runs before the part that is being looked at.
    earlier_git: Vec<String>,
}

/// The facts for the card of the request recorded at `seq`. This reads the disk, unless the
/// request is a guest's.
pub(crate) fn find(
    daemon: &DaemonHandle,
    seq: Seq,
    request: &Request,
    details: &RequestDetails,
) -> Facts {
    if request.found.guest {
        return Facts::default();
    }
    let policy = &daemon.config().policy;
    let home = policy.home().canonicalize().unwrap_or_else(|_| policy.home().to_owned());
    let project = details.project.as_ref().and_then(|project| project.canonicalize().ok());
    let project = project.filter(|project| !home.starts_with(project));
    let git = Git::new(daemon.home().state_dir(), SEARCH_TIME_MAX);
    let facts = Facts { folders: Folders { home: Some(home), project }, ..Facts::default() };
    let mut finder =
        Finder { daemon, policy, seq, details, git: &git, facts, earlier_git: Vec::new() };
    finder.edit();
    finder.command();
    finder.deleted_targets();
    finder.facts
}

impl Finder<'_> {
    fn add(&mut self, fact: Fact) {
        let safe = |text: &String| diff::bounded_line(&mask(text));
        let samples = fact.samples.iter().map(safe).collect();
        self.facts.effects.push(Fact { text: safe(&fact.text), samples, ..fact });
    }

    /// The text of the file at a resolved path, which is empty if there is none. `None` if it
    /// holds credentials, or has become a link since it was resolved.
    fn text(&self, path: &Path) -> Option<String> {
        match path.canonicalize() {
            Ok(real) if real == path && !self.policy.is_credential(path) => {
                present_text(path, COMPARED_BYTES_MAX).ok()
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => Some(String::new()),
            _ => None,
        }
    }

    fn edit(&mut self) {
        let details = self.details;
        let edit = Edit::of(&details.args).filter(|_| !details.diffed.is_empty());
        let Some(((edit, _), file)) = edit.zip(edited_file(details)) else { return };
        if matches!(edit, Edit::Cell(_) | Edit::Patch(_)) {
            return;
        }
        match self.text(&file.real) {
            Some(old) => self.facts.diff = edit.diff_against(&mask(&old)),
            None => self.add(Fact::plain("The file's present content cannot be shown.")),
        }
        if self.facts.diff.as_ref().is_some_and(Vec::is_empty) && details.diff.is_empty() {
            let text = match file.real.exists() {
                true => "The file's text stays as it is.",
                false => "It makes an empty file.",
            };
            self.add(Fact::plain(text));
        }
    }

    fn deleted_targets(&mut self) {
        let deleted = self.details.targets.iter().filter(|target| target.change == Change::Remove);
        let paths: Vec<_> = deleted.map(|target| target.location.as_path()).collect();
        if let Some(mut fact) = self.deletion(&paths, "file") {
            // The card names a single file already.
            if matches!(paths[..], [only] if !only.is_dir()) {
                fact.samples.clear();
            }
            self.add(fact);
        }
    }

    fn command(&mut self) {
        let mut is_stale = false;
        for invocation in &self.details.invocations {
            let words: Vec<_> = invocation.words.iter().flatten().map(String::as_str).collect();
            if invocation.destroys {
                let found = self.facts.effects.len();
                self.git_call(invocation, &words);
                if is_stale && self.facts.effects.len() > found {
                    let text = "Earlier parts of the command can change that.";
                    self.add(Fact::plain(text));
                }
                self.facts.at_stake.extend(operands(&words).into_iter().map(str::to_owned));
            }
            is_stale = true;
            let call = GitCall::of(&words, Path::new(""));
            self.earlier_git.extend(call.map(|call| call.subcommand.to_owned()));
        }
        let text = self.details.command().unwrap_or_default();
        self.scripts(&Vec::from_iter(text.split_whitespace()));
    }

    fn has_run_git(&self, subcommands: &[&str]) -> bool {
        self.earlier_git.iter().any(|earlier| subcommands.contains(&earlier.as_str()))
    }

    /// Adds what a call of git would lose or send, if that is what `invocation` is.
    fn git_call(&mut self, invocation: &Invocation, words: &[&str]) {
        let cwd = invocation.cwd.clone().unwrap_or_else(unknown_folder);
        let Some(call) = GitCall::of(words, &cwd) else { return };
        let find: fn(&mut Self, &Repository, &GitCall) -> Option<()> = match call.subcommand {
            "push" => Self::push,
            "reset" => Self::reset,
            "checkout" | "switch" => Self::checkout,
            "restore" => Self::restore,
            "clean" => Self::clean,
            "stash" => Self::stash,
            "branch" => Self::delete_branch,
            _ => return,
        };
        // Git's variables can point it at another repository, or change its settings.
        let sets_variables = self.details.command().is_some_and(|text| text.contains("GIT_"));
        let is_plain = words.len() == invocation.words.len()
            && !call.is_redirected
            && !sets_variables
            && !self.has_run_git(&["remote", "config"]);
        let repository = is_plain.then(|| self.git.open(&call.cwd, self.policy.home())).flatten();
        let repository = repository.filter(|open| open.settings.unreadable.is_none());
        if repository.and_then(|repository| find(self, &repository, &call)).is_none() {
            let verb = if call.subcommand == "push" { "send" } else { "lose" };
            let text = format!("myclaw cannot tell what git {} would {verb}.", call.subcommand);
            self.add(Fact::alert(text));
        }
    }
}
