//! A plan's files, in words.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::{Duration, Instant};

use super::plan::{Basis, Plan};
use super::step::{Step, Why};
use super::way::Doubt;
use crate::text::count;
use crate::undo::disk::Parents;
use crate::undo::git::{self, GitPath};
use crate::undo::node::Node;
use crate::undo::path::RawPath;
use crate::undo::reader::line_counts;
use crate::undo::settle::SHOWN_BYTES_MAX;
use crate::undo::store::Lookup;

/// After this long, the remaining files are listed without their lines.
const COUNTING_TIME_MAX: Duration = Duration::from_secs(2);

/// What was or would be done to files. No line of it is masked or escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Account {
    /// A line for each path that changes, and one for each git repository.
    pub changes: Vec<String>,
    /// A line for each path that is not as it was, with the reason.
    pub remains: Vec<String>,
    /// How many of those only wait for a person's yes.
    pub unconfirmed: usize,
    /// Whether some of those would be restored by force.
    pub can_force: bool,
    /// The generated folders that were left out.
    pub generated: Vec<String>,
    /// The number of files that would change, and of the lines that they would gain and lose.
    pub stat: Option<String>,
    /// For each line of `changes` that is about text, the lines that the file would gain and lose.
    pub counts: BTreeMap<String, String>,
}

impl Account {
    /// What `plan` would do. With the saved content, it counts lines too.
    pub(in crate::undo) fn new(plan: &Plan, basis: &Basis, content: Option<&Lookup>) -> Self {
        let (mut parents, began) = (Parents::default(), Instant::now());
        let (mut files, mut added, mut removed, mut is_complete) = (0, 0, 0, true);
        let mut by_line = BTreeMap::new();
        let describe = |step: &Step| {
            let line = step.describe(false)
                + match plan.doubts.get(&step.path) {
                    Some(Doubt::Guess) => " (it may have been changed since)",
                    Some(Doubt::Forced) => " (over a later change)",
                    Some(Doubt::Unattributed) | None => "",
                };
            let is_file = step.from.iter().chain(&step.to).any(|node| !node.is_folder());
            files += usize::from(is_file);
            is_complete &= began.elapsed() < COUNTING_TIME_MAX;
            let content = content.filter(|_| is_file && is_complete);
            if let Some((more, fewer)) = content.and_then(|saved| counts(step, saved, &mut parents))
            {
                (added, removed) = (added + more, removed + fewer);
                by_line.insert(line.clone(), format!("+{more} -{fewer}"));
            }
            line
        };
        let changes = lines(plan.steps.values(), describe, false);
        let stat = match is_complete && added + removed > 0 {
            true => format!("{}, +{added} -{removed}", count(files, "file")),
            false => count(files, "file"),
        };
        Self {
            changes,
            counts: by_line,
            stat: content.filter(|_| files > 0).map(|_| stat),
            ..Self::left(plan, basis)
        }
    }

    /// What `plan` has done.
    pub(in crate::undo) fn done(plan: &Plan, basis: &Basis) -> Self {
        let changes = lines(plan.steps.values(), |step| step.describe(true), true);
        Self { changes, ..Self::left(plan, basis) }
    }

    fn left(plan: &Plan, basis: &Basis) -> Self {
        let mut seen = BTreeSet::new();
        let reasons = plan.left.iter().filter_map(|(path, why)| {
            let line = match GitPath::of(path).filter(|_| !git::is_setting(path)) {
                Some(GitPath { top, part, .. }) => {
                    let name = part.name().filter(|_| !why.awaits_yes());
                    format!("{} in {top}: {why}", name.as_deref().unwrap_or("git's own files"))
                }
                None => format!("{path}: {why}"),
            };
            seen.insert(line.clone()).then_some((line, why.awaits_yes()))
        });
        let (remains, waiting): (Vec<_>, Vec<_>) = reasons.unzip();
        let generated = basis.changes.iter().flat_map(|change| &change.notes.generated);
        let generated: BTreeSet<_> = generated.filter(|_| basis.only.is_empty()).collect();
        Self {
            remains,
            unconfirmed: waiting.into_iter().filter(|waits| *waits).count(),
            can_force: plan.left.iter().any(|(path, why)| {
                matches!(why, Why::ChangedLater | Why::Contested | Why::MaybeOnlyCopy)
                    && git::part(path).is_none()
            }),
            generated: generated.into_iter().map(RawPath::to_string).collect(),
            ..Self::default()
        }
    }
}

/// A line for each step that a person would call a change, and one for each git repository.
pub(in crate::undo) fn lines<'a>(
    steps: impl Iterator<Item = &'a Step>,
    mut describe: impl FnMut(&Step) -> String,
    is_done: bool,
) -> Vec<String> {
    let (mut lines, mut repositories) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    // A git folder that comes or goes as a whole has a line of its own.
    let mut whole = BTreeSet::new();
    for step in steps.filter(|step| !step.is_passage()) {
        match GitPath::of(&step.path) {
            Some(found) if whole.contains(&found.top) => {}
            Some(found) if !git::is_setting(&step.path) => {
                let is_file = step.from.iter().chain(&step.to).any(|node| !node.is_folder());
                repositories
                    .entry(found.top)
                    .or_default()
                    .extend(found.part.name().filter(|_| is_file));
            }
            _ => {
                if step.path.name() == b".git" && !step.is_superficial() {
                    whole.insert(step.path.clone());
                }
                lines.push(describe(step));
            }
        }
    }
    let verb = if is_done { "restored" } else { "restore" };
    lines.extend(repositories.into_iter().map(
        |(top, parts)| match Vec::from_iter(parts).join(", ") {
            names if names.is_empty() => format!("{verb} git's own files in {top}"),
            names => format!("{verb} {names} in {top}"),
        },
    ));
    lines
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
