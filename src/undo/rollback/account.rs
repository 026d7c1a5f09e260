//! What a rollback would do to files, or has done and found, row by row.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::io::Read;
use std::time::{Duration, Instant};

use super::route::Doubt;
use super::step::{Step, Why};
use super::{Holder, Rollback};
use crate::approval::RequestId;
use crate::git::{Part, Place};
use crate::text::count;
use crate::undo::change::Change;
use crate::undo::disk::Parents;
use crate::undo::git::{MovedRef, Repositories};
use crate::undo::node::{Node, is_folder};
use crate::undo::path::RawPath;
use crate::undo::reader::line_counts;
use crate::undo::settle::SHOWN_BYTES_MAX;
use crate::undo::store::Lookup;

/// After this long, the remaining files are listed without their lines.
const COUNTING_TIME_MAX: Duration = Duration::from_secs(2);
/// A repository's row gives the commits of so many refs.
const REFS_TOLD_MAX: usize = 3;

/// What was or would be done to files. No text in it is masked or escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Account {
    /// The sender's processes that are stopped for having one of the files open.
    pub stopped: Vec<Holder>,
    /// A row for each path that changes, and one for each git repository.
    pub changes: Vec<FileRow>,
    /// All that is not as it was, or may not be.
    pub remains: Vec<Remainder>,
    /// How many of those only wait for a person's yes.
    pub unconfirmed: usize,
    /// Whether some of those would be restored by force.
    pub can_force: bool,
    /// The generated folders that were left out.
    pub generated: Vec<String>,
    /// The size of the change, if it was measured.
    pub stat: Option<Diffstat>,
}

impl Account {
    /// Whether a path stays as it is for another reason than a missing yes.
    pub(crate) fn has_left(&self) -> bool {
        self.remains.iter().any(|it| matches!(it, Remainder::Left(_, why) if !why.awaits_yes()))
    }
}

/// How much would change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Diffstat {
    /// The number of files.
    pub files: usize,
    /// The lines that they would gain and lose, if all were counted.
    pub lines: Option<(usize, usize)>,
}

/// Something that is restored or removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileRow {
    is_removal: bool,
    /// A path, its mode or owner, or parts of a repository.
    subject: String,
    doubt: Option<Doubt>,
    /// The lines that it would gain and lose, if it is text and they were counted.
    pub lines: Option<(usize, usize)>,
}

/// Something that keeps an undo from being whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remainder {
    /// A path, or a part of a repository, that is not as it was.
    Left(String, Why),
    /// What an action may have changed with no copy, as a clause.
    Unseen(String),
}

impl fmt::Display for Remainder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Left(subject, why) => write!(f, "{subject}: {why}"),
            Self::Unseen(clause) => f.write_str(clause),
        }
    }
}

impl FileRow {
    pub(super) fn of(step: &Step) -> Self {
        let part = match (&step.from, &step.to) {
            (Some(from), Some(to)) if step.is_superficial() && from.owner != to.owner => {
                "the owner of "
            }
            _ if step.is_superficial() => "the mode of ",
            _ => "",
        };
        let slash = if is_folder(step.to.as_ref().or(step.from.as_ref())) { "/" } else { "" };
        let subject = format!("{part}{}{slash}", step.path);
        Self { is_removal: step.to.is_none(), subject, doubt: None, lines: None }
    }

    /// What was done or, with any doubt about it, would be.
    pub fn text(&self, is_done: bool) -> String {
        let verb = if self.is_removal { "remove" } else { "restore" };
        let doubt = match &self.doubt {
            _ if is_done => return format!("{verb}d {}", self.subject),
            Some(Doubt::Database) => " (a database, which others may have written to)".to_owned(),
            Some(Doubt::Unnamed) => " (too, since a named file holds its old content)".to_owned(),
            Some(Doubt::Guess) => " (it may have been changed since)".to_owned(),
            Some(Doubt::Forced) => " (over a later change)".to_owned(),
            Some(Doubt::Open(holder)) => format!(" (open in {holder})"),
            Some(Doubt::Unattributed) | None => String::new(),
        };
        format!("{verb} {}{doubt}", self.subject)
    }
}

impl Rollback {
    /// What it would do or, once it has been applied, what it did and what the check found.
    pub fn account(&self) -> Account {
        self.tell(&self.requests, &|_| true, self.row())
    }

    /// The part of the [`account`](Self::account) that concerns these actions.
    pub(crate) fn account_of(&self, actions: &[RequestId]) -> Account {
        if self.basis.is_redo() {
            return self.account();
        }
        let all = self.basis.changes.iter().zip(&self.basis.actions);
        let own: Vec<_> = all
            .filter(|(_, action)| actions.contains(&action.copy.0))
            .map(|(change, _)| change)
            .collect();
        let touch = |changes: &[&Change], path: &RawPath| {
            changes.iter().any(|change| change.before(path).is_some())
        };
        // A repository's state goes back as a whole.
        let paths = own.iter().flat_map(|change| change.known.keys());
        let git = &self.plan.repositories;
        let repositories: HashSet<_> =
            paths.filter_map(|path| Some(git.place(path)?.repository)).collect();
        let all = Vec::from_iter(&self.basis.changes);
        let concerns = |path: &RawPath| {
            touch(&own, path)
                || git.place(path).is_some_and(|found| repositories.contains(found.repository))
                || !own.is_empty() && !touch(&all, path)
        };
        self.tell(actions, &concerns, self.row())
    }

    /// What it would do, with the lines that each file would gain and lose. This reads the files.
    pub(crate) fn account_with_stat(&self) -> Account {
        let (mut parents, began, row) = (Parents::default(), Instant::now(), self.row());
        let mut stat = Diffstat { files: 0, lines: Some((0, 0)) };
        let measured = |step: &Step| {
            let is_file = is_about_a_file(step);
            stat.files += usize::from(is_file);
            stat.lines = stat.lines.filter(|_| began.elapsed() < COUNTING_TIME_MAX);
            let total = stat.lines.as_mut().filter(|_| is_file);
            let lines = total.and_then(|total| {
                let lines = counts(step, &self.lookup, &mut parents)?;
                *total = (total.0 + lines.0, total.1 + lines.1);
                Some(lines)
            });
            FileRow { lines, ..row(step) }
        };
        let account = self.tell(&self.requests, &|_| true, measured);
        Account { stat: (stat.files > 0).then_some(stat), ..account }
    }

    fn row(&self) -> impl Fn(&Step) -> FileRow {
        |step| {
            let mut row =
                FileRow { doubt: self.plan.doubts.get(&step.path).cloned(), ..FileRow::of(step) };
            if self.plan.left.get(&step.path).is_some_and(|why| *why != Why::OtherName) {
                row.subject += ", in part";
            }
            row
        }
    }

    fn tell(
        &self,
        actions: &[RequestId],
        concerns: &dyn Fn(&RawPath) -> bool,
        row: impl FnMut(&Step) -> FileRow,
    ) -> Account {
        let (steps, stopped): (Vec<_>, _) = match &self.applied {
            Some(applied) => (applied.steps.iter().collect(), applied.stopped.clone()),
            None => (self.plan.steps.values().collect(), self.plan.holders_to_stop()),
        };
        let dependencies = self.basis.dependencies();
        let mut account = Account {
            stopped,
            changes: rows(
                steps.into_iter().filter(|step| concerns(&step.path)),
                &dependencies,
                &self.plan.repositories,
                |step| self.plan.doubts.get(&step.path).cloned(),
                row,
            ),
            ..Account::default()
        };
        let own =
            || (0..self.gaps.len()).filter(|at| actions.contains(&self.basis.actions[*at].copy.0));
        let only = &self.basis.only;
        let is_asked_for = |path: &RawPath| {
            only.is_empty() || only.iter().any(|top| path.is_within(top) || top.is_within(path))
        };
        let gaps: BTreeSet<_> = own().flat_map(|at| &self.gaps[at]).collect();
        let gaps = gaps.into_iter().filter(|gap| gap.path().is_none_or(is_asked_for));
        account.remains.extend(gaps.map(|gap| Remainder::Unseen(gap.to_string())));
        let mut told = HashSet::new();
        for (path, why) in self.plan.left.iter().filter(|(path, _)| concerns(path)) {
            let place = self.plan.repositories.place(path);
            let remainder = Remainder::Left(subject(path, place, why), why.clone());
            if told.insert(remainder.to_string()) {
                account.remains.push(remainder);
                account.unconfirmed += usize::from(why.awaits_yes());
                account.can_force |= why.yields_to_force() && place.is_none();
            }
        }
        let is_removed =
            |folder: &RawPath| self.plan.steps.get(folder).is_some_and(Step::removes_folder);
        let generated = own().flat_map(|at| &self.basis.changes[at].notes.generated);
        let generated: BTreeSet<_> =
            generated.filter(|folder| only.is_empty() && !is_removed(folder)).collect();
        account.generated = generated.into_iter().map(RawPath::to_string).collect();
        account
    }
}

/// What a person calls a path that stays.
fn subject(path: &RawPath, place: Option<Place<'_>>, why: &Why) -> String {
    match place.filter(|place| place.part != Part::Setting) {
        Some(Place { repository, part, .. }) => {
            let name = part.name().filter(|_| !why.awaits_yes());
            format!("{} in {}", name.as_deref().unwrap_or("git's own files"), repository.display())
        }
        None if let Why::WithData { whole, .. } = why => whole.clone(),
        None => path.to_string(),
    }
}

fn is_about_a_file(step: &Step) -> bool {
    step.from.iter().chain(&step.to).any(|node| !node.is_folder())
}

/// A row for each step that a person would call a change, and one for each git repository and
/// each folder of `dependencies`.
pub(super) fn rows<'a>(
    steps: impl Iterator<Item = &'a Step>,
    dependencies: &BTreeSet<RawPath>,
    git: &Repositories,
    doubt_of: impl Fn(&Step) -> Option<Doubt>,
    mut row: impl FnMut(&Step) -> FileRow,
) -> Vec<FileRow> {
    let mut installed = BTreeMap::<_, (usize, bool)>::new();
    let (mut rows, mut repositories) = (Vec::new(), BTreeMap::<_, (BTreeSet<_>, _)>::new());
    // A git folder that comes or goes as a whole has a row of its own.
    let mut whole = Vec::new();
    let steps: Vec<_> = steps.filter(|step| !step.is_passage()).collect();
    let repacks = steps.iter().any(|step| git.part(&step.path) == Some(Part::PackedRefs));
    for step in steps {
        if let Some(folder) = dependencies.iter().find(|folder| step.path.is_within(folder)) {
            let (files, is_removal) = installed.entry(folder).or_default();
            *files += usize::from(is_about_a_file(step));
            *is_removal |= step.path == *folder && step.to.is_none();
            continue;
        }
        let path = step.path.as_path();
        let may_be_git_folder =
            step.path.name() == b".git" || step.from.iter().chain(&step.to).any(Node::is_folder);
        match git.place(&step.path) {
            _ if whole.iter().any(|folder| path.starts_with(folder)) => {}
            _ if may_be_git_folder && !step.is_superficial() && git.is_git_folder(&step.path) => {
                whole.push(path);
                rows.push(row(step));
            }
            Some(Place { repository, part, .. }) if part != Part::Setting => {
                // A ref that loses its file may live on among the packed ones.
                let is_removal = matches!(part, Part::Ref(_))
                    && step.path.name() != b"stash"
                    && step.to.is_none()
                    && !repacks;
                let name = part.name().filter(|_| is_about_a_file(step));
                let key = (repository, is_removal && name.is_some());
                let (names, doubt) = repositories.entry(key).or_default();
                names.extend(name);
                *doubt = doubt_of(step).max(Option::take(doubt));
            }
            _ => rows.push(row(step)),
        }
    }
    rows.extend(installed.into_iter().map(|(folder, (files, is_removal))| {
        let subject = format!("the dependencies in {folder}/ ({})", count(files, "file"));
        FileRow { is_removal, subject, doubt: None, lines: None }
    }));
    let kinds: HashSet<_> = repositories.keys().copied().collect();
    rows.extend(repositories.into_iter().map(|((repository, is_removal), (parts, doubt))| {
        let mut moved = git.moved_refs(repository);
        if kinds.contains(&(repository, true)) {
            moved.retain(|moved| moved.to.is_none() == is_removal);
        }
        let top = format!("{}{}", repository.display(), commits(moved));
        let subject = match Vec::from_iter(parts).join(", ") {
            names if names.is_empty() => format!("git's own files in {top}"),
            names => format!("{names} in {top}"),
        };
        FileRow { is_removal, subject, doubt, lines: None }
    }));
    rows
}

/// From which commit to which the refs go, in brackets.
fn commits(mut moved: Vec<MovedRef>) -> String {
    // A `HEAD` mostly just follows its branch.
    if moved.iter().any(|moved| moved.name.starts_with(b"refs/heads/")) {
        moved.retain(|moved| moved.name.starts_with(b"refs/"));
    }
    let tell = |MovedRef { name, from, to }: &MovedRef| {
        let name = String::from_utf8_lossy(name);
        let kinds = ["refs/heads/", "refs/tags/", "refs/remotes/", "refs/"];
        let name = kinds.iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(&name);
        match to {
            Some(to) => format!("{name} from {from:.7} to {to:.7}"),
            None => format!("{name} at {from:.7}"),
        }
    };
    let mut told: Vec<_> = moved.iter().take(REFS_TOLD_MAX).map(tell).collect();
    if moved.len() > told.len() {
        told.push(format!("and {} more", moved.len() - told.len()));
    }
    if told.is_empty() { String::new() } else { format!(" ({})", told.join(", ")) }
}

/// The lines that a step adds and removes, if both of its sides are text or absent.
fn counts(step: &Step, saved: &Lookup, parents: &mut Parents) -> Option<(usize, usize)> {
    let small = |node: &Node| node.file().filter(|file| file.size <= SHOWN_BYTES_MAX).cloned();
    let mut now = Vec::new();
    if let Some(node) = &step.from {
        let file = parents.entry(&step.path).ok()?.open_file(&small(node)?).ok()?;
        file.take(SHOWN_BYTES_MAX).read_to_end(&mut now).ok()?;
    }
    let wanted = match &step.to {
        Some(node) => saved.bytes(&small(node)?.digest?).ok()?,
        None => Vec::new(),
    };
    line_counts(&now, &wanted).filter(|counts| *counts != (0, 0))
}
