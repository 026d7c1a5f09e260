//! One card for all of a command's guarded files.
//!
//! A file that acts at once is held before it changes, and the answer counts for the others. One
//! that acts after a later step is recorded and changed. When the command ends, those whose content
//! nobody has seen get a card with their diff, and anything but a grant puts them back.

mod objects;
mod record;
mod seen;
mod state;

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal;

pub(crate) use record::{has_unreviewed, put_back_abandoned};
pub(super) use state::can_change_unseen;

use super::bounds::{Act, Edit};
use super::effect::{Effect, Held, HeldVerdict, Review};
use super::news::News;
use super::supervisor::{Handled, Shared, Stop, Supervisor, spawn};
use crate::approval::RequestId;
use crate::platform;
use crate::policy::Guard;
use crate::text::{count, diff};
use crate::undo::Intent;
use record::{Record, Unseen};
use seen::Seen;
use state::State;

/// A command that goes on for this long after a change, such as a server, gets its card meanwhile.
const REVIEW_AFTER: Duration = Duration::from_secs(30);
/// The signals that end a command from outside. Whoever sent one is not waiting for a card.
const STOPS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL];
/// The status of a command that exited with 1, as `wait` gives it.
const FAILED: i32 = 1 << 8;

/// When a guarded file of the project takes effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Acts {
    AtOnce,
    Later,
}

/// What has become of one command's guarded files.
pub(super) struct Guarded {
    started_at: SystemTime,
    /// The held change whose answer counts for all that act at once, and its reason.
    first: Option<(Effect, &'static str)>,
    record: Option<Record>,
    /// The work trees whose `.git` it has removed.
    former_trees: Vec<PathBuf>,
    review_at: Option<Instant>,
    /// The request of the card that is open.
    asking: Option<RequestId>,
    has_ended: bool,
    /// Nobody waits for the command any more.
    is_abandoned: bool,
    was_put_back: bool,
}

impl Guarded {
    pub(super) fn new() -> Self {
        Self {
            started_at: platform::files::file_clock(),
            first: None,
            record: None,
            former_trees: Vec::new(),
            review_at: None,
            asking: None,
            has_ended: false,
            is_abandoned: false,
            was_put_back: false,
        }
    }

    /// Whether the card for `effect` is the one for the command's guarded files.
    pub(super) fn is_asked_by(&self, effect: &Effect) -> bool {
        self.first.as_ref().is_some_and(|(first, _)| first == effect)
    }
}

/// Has the supervisor's main loop look at the command again.
fn wake() {
    platform::signals::send(std::process::id(), Signal::SIGCHLD);
}

impl Supervisor {
    /// When the file that a held `act` changes takes effect, if it is a guarded one of the project.
    pub(super) fn guarded_change(&self, act: Act) -> Option<Acts> {
        let Act::Change(path, edit) = act else { return None };
        self.bounds.guarded_change(path, edit, self.guarded.started_at)
    }

    /// Lets a change to a guarded file go ahead, or stops its call.
    pub(super) fn hold_guarded(&mut self, act: Act, acts: Acts, why: &'static str) -> Handled<()> {
        if let Act::Change(path, edit) = act
            && acts == Acts::Later
            && self.record(path, edit).is_some()
        {
            return Ok(());
        }
        let (effect, why) = self.guarded.first.get_or_insert_with(|| {
            let rest = "and the answer also counts for this command's other guarded files that act at once";
            (act.effect(), format!("{why}, {rest}").leak())
        });
        let (effect, why) = (effect.clone(), *why);
        self.hold(effect, why)
    }

    /// Keeps up with the files whose card is still to come, as a folder that holds them is moved.
    pub(super) fn follow_unreviewed(&mut self, from: &Path, to: &Path) -> Handled<()> {
        let pending = record::all_pending(&self.bounds.policy);
        let mut moved =
            pending.filter_map(|(path, _)| Some(to.join(path.strip_prefix(from).ok()?)));
        moved.try_for_each(|path| {
            let why = Guard::RunLater.phrase();
            self.hold_guarded(Act::Change(&path, Edit::NewFile), Acts::Later, why)
        })
    }

    /// Keeps the state of `path` for the card that comes later, if that card could cover the change.
    fn record(&mut self, path: &Path, edit: Edit) -> Option<()> {
        // Through a hard link, the file could be changed by a name that nothing guards.
        let has_other_names = edit == Edit::Content
            && path.symlink_metadata().is_ok_and(|file| {
                let is_ours = self.journal_has_link_to((file.dev(), file.ino()));
                file.nlink() > 1 + u64::from(is_ours)
            });
        if self.guarded.has_ended || has_other_names {
            return None;
        }
        let Self { guarded, bounds, .. } = self;
        if guarded.record.is_none() {
            guarded.record = Some(Record::create(&bounds.policy).ok()?);
        }
        let record = guarded.record.as_mut()?;
        if !record.has(path) {
            record.add(&bounds.policy, path, &guarded.former_trees).ok()?;
        }
        if guarded.review_at.is_none() {
            guarded.review_at = Some(Instant::now() + REVIEW_AFTER);
            let remind = || {
                std::thread::sleep(REVIEW_AFTER);
                wake();
            };
            spawn(remind).ok()?;
        }
        Some(())
    }

    /// Notes what `intent` does to a repository, or else fails its call.
    pub(super) fn note_for_git(&mut self, intent: Intent, effect: &Effect) -> Handled<()> {
        if let Intent::Remove(path) = intent
            && path.ends_with(".git")
        {
            self.guarded.former_trees.extend(path.parent().map(Path::to_owned));
        }
        objects::note(&self.bounds.policy, intent).map_err(|cause| self.not_noted(effect, &cause))
    }

    /// The same for a write into a file that is there.
    pub(super) fn note_overwritten(&mut self, path: &Path) -> Handled<()> {
        objects::note_arrival(&self.bounds.policy, None, path)
            .map_err(|cause| self.not_noted(&Effect::Write(path.to_owned()), &cause))
    }

    fn not_noted(&mut self, effect: &Effect, cause: &std::io::Error) -> Stop {
        self.refuse(effect, &format!("myclaw cannot note that a command wrote it: {cause}"))
    }

    /// Why unseen changes go back with no card, if they do.
    fn reason_not_to_ask(&mut self, status: Option<i32>, files: &[Unseen]) -> Option<&'static str> {
        let signal = status.and_then(|status| ExitStatus::from_raw(status).signal());
        let first = self.guarded.first.clone();
        if self.guarded.is_abandoned || STOPS.iter().any(|stop| signal == Some(*stop as i32)) {
            Some("the command was stopped before anybody saw its changes")
        } else if files.iter().any(|file| file.now.is_none()) {
            Some("one is too large for a card, or cannot be read")
        } else {
            let answer = first.map(|(effect, why)| self.hold(effect, why));
            matches!(answer, Some(Err(Stop::Failed(_))))
                .then_some("the command's card for guarded files was denied")
        }
    }

    fn put_back(&mut self, files: &[Unseen], was_shown: bool, why: &str) {
        let Some(record) = &self.guarded.record else { return };
        let notes = record.put_back(&self.bounds.policy, files, was_shown);
        let names: Vec<_> = files.iter().map(|file| self.short(&file.path)).collect();
        let what = format!(
            "put back {}, which something unconfined would run: {why}. The command's other \
             changes stay.",
            names.join(", ")
        );
        let reporter = &self.shared().reporter;
        [what].into_iter().chain(notes).for_each(|words| reporter.send(&News::Notice(words)));
        self.guarded.was_put_back = true;
    }

    fn keep(&mut self, files: &[Unseen]) {
        let Some(record) = &mut self.guarded.record else { return };
        for Unseen { path, now, .. } in files {
            let Some(now) = now else { continue };
            Seen::new(&self.bounds.policy).accept(path, now);
            record.settle(path, now.clone());
        }
    }

    /// Gives each changed file that could still be written from elsewhere a new inode, so that what
    /// is judged is what stays.
    fn seal(&self) {
        for path in self.guarded.record.iter().flat_map(Record::paths) {
            if can_change_unseen(path)
                && let Ok(state @ State::File { .. }) = State::of(path)
            {
                let _ = state.put_at(path);
            }
        }
    }

    fn short(&self, path: &Path) -> String {
        let root = self.bounds.project.trees.first();
        root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path).display().to_string()
    }

    fn card(&self, files: &[Unseen]) -> Held {
        let is_secret = |file: &Unseen| self.bounds.policy.is_credential(&file.path);
        let mut parts: Vec<_> = files
            .iter()
            .map(|file| describe(file, &self.short(&file.path), is_secret(file)))
            .collect();
        // No file's long diff may push another's off the card.
        let mut room = diff::LINES_MAX;
        let mut by_length: Vec<_> = parts.iter_mut().collect();
        by_length.sort_by_key(|part| part.len());
        for (left, part) in (1..=files.len()).rev().zip(by_length) {
            let share = (room / left).max(2);
            if part.len() > share {
                let cut = part.split_off(share - 1).len();
                part.push(format!("… {} not shown", count(cut, "more line")));
            }
            room = room.saturating_sub(part.len());
        }
        let paths = files.iter().filter(|file| !is_secret(file));
        Held {
            request_id: RequestId(uuid::Uuid::new_v4()),
            effect: Effect::Write(files[0].path.clone()),
            why: "they are run later by something that is not confined".to_owned(),
            can_be_undone: true,
            is_guarded: true,
            folder: None,
            review: Some(Review {
                summary: match files {
                    [file] => format!("keep the change to {}", self.short(&file.path)),
                    _ => format!("keep the changes to {}", count(files.len(), "guarded file")),
                },
                paths: paths.map(|file| file.path.to_string_lossy().into_owned().into()).collect(),
                diff: parts.concat().join("\n"),
            }),
        }
    }
}

/// A heading that says what became of the file, and then its diff.
fn describe(Unseen { before, now, .. }: &Unseen, name: &str, is_secret: bool) -> Vec<String> {
    let now = now.as_ref().unwrap_or(&State::Absent);
    let [old_mode, mode] = [before, now].map(|state| state.as_blob().map(|(mode, _)| mode));
    let what = match (old_mode, mode) {
        (_, None) => " (deleted)",
        (_, Some("120000")) => " (a link to what follows)",
        (None, _) => " (new)",
        (Some("100755"), Some("100644")) => " (no longer executable)",
        (old, Some("100755")) if old != mode => " (now executable)",
        _ => "",
    };
    let heading = format!("+++ {}{what}", name.replace('\n', "\\n"));
    let [old, new] = [before, now].map(|state| String::from_utf8_lossy(state.bytes()));
    match is_secret {
        true => vec![heading, "… it may hold secrets, so its content is not shown".to_owned()],
        false => [heading].into_iter().chain(diff::masked(&old, &new)).collect(),
    }
}

impl Shared {
    /// Sees to the changes that wait for their card, if the command has ended with `status` or has
    /// gone on for long. While this is true, the end must not be told. A `SIGCHLD` says when to ask
    /// again. It has to be called by the thread that collects children, since it may start git.
    pub(super) fn is_reviewing(self: &Arc<Self>, status: &mut Option<i32>) -> bool {
        let mut supervisor = self.lock();
        let Guarded { asking, review_at, has_ended, .. } = &mut supervisor.guarded;
        if asking.is_some() {
            return true;
        }
        if status.is_some() {
            *has_ended = true;
            supervisor.seal();
        } else if review_at.take_if(|due| *due <= Instant::now()).is_none() {
            return false;
        }
        let Supervisor { guarded, bounds, .. } = &*supervisor;
        let files =
            guarded.record.as_ref().map(|record| record.unseen(&bounds.policy, &bounds.project));
        if let Some(files) = files.filter(|files| !files.is_empty()) {
            match supervisor.reason_not_to_ask(*status, &files) {
                Some(why) => supervisor.put_back(&files, false, why),
                None if self.ask_about(&mut supervisor, files, status.is_some()) => return true,
                None => {}
            }
        }
        if status.is_some() {
            supervisor.guarded.record.take().into_iter().for_each(Record::close);
            *status = status
                .map(|it| if it == 0 && supervisor.guarded.was_put_back { FAILED } else { it });
        }
        false
    }

    /// Puts up the card, and says whether that worked. Otherwise the files are back.
    fn ask_about(
        self: &Arc<Self>,
        supervisor: &mut Supervisor,
        files: Vec<Unseen>,
        is_last: bool,
    ) -> bool {
        let (held, shared) = (supervisor.card(&files), self.clone());
        let (request_id, files) = (held.request_id, Arc::new(files));
        let shown = files.clone();
        let ask = move || {
            let news = |is_attended| News::Held { held: held.clone(), is_attended };
            let answer = shared.authority.ask(&held, &|is_attended| {
                // The caller may have left before there was a request to withdraw.
                match shared.lock().guarded.is_abandoned {
                    true => shared.authority.withdraw(request_id),
                    false => shared.reporter.send(&news(is_attended)),
                }
            });
            let mut supervisor = shared.lock();
            match answer {
                HeldVerdict::Granted => supervisor.keep(&shown),
                HeldVerdict::Denied(reason) => supervisor.put_back(&shown, true, &reason),
            }
            // After the last card, a change can only be the person's or another command's.
            if is_last {
                supervisor.guarded.record.take().into_iter().for_each(Record::close);
            }
            supervisor.guarded.asking = None;
            wake();
        };
        match spawn(ask) {
            Ok(()) => supervisor.guarded.asking = Some(request_id),
            Err(cause) => {
                supervisor.put_back(&files, false, &format!("myclaw could not ask: {cause}"))
            }
        }
        supervisor.guarded.asking.is_some()
    }

    /// Whoever started the command has gone, so nothing that is unseen stays.
    pub(super) fn abandon_review(&self) {
        let mut supervisor = self.lock();
        supervisor.guarded.is_abandoned = true;
        supervisor.guarded.asking.into_iter().for_each(|request| self.authority.withdraw(request));
    }
}
