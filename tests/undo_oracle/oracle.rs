//! The rules that every undo is held to. They go by the pictures alone.
//!
//! "Byte for byte" covers a path's kind, content, mode and link target. It does not cover times,
//! or which names share a file. [`Judge::is_exempt`] lists the paths that it leaves out.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::history::{Action, ActionId, History, Sight, Step};
use crate::picture::{Node, Picture};
use crate::shell::quote;
use crate::workshop::Workshop;
use crate::{database, git};

/// The rule that was broken, and how.
#[derive(Debug)]
pub struct Violation(pub &'static str, pub String);

pub type Checked = Result<(), Violation>;

/// An undo that has just run. Its changes are the history's last step.
pub struct Undo {
    /// What it was to take back.
    pub actions: Vec<ActionId>,
    /// The paths of `--only`.
    pub only: Option<PathBuf>,
    pub is_forced: bool,
    /// Some of those actions have had an undo before.
    pub is_repeated: bool,
    /// It said that nothing of those actions remains.
    pub claims_success: bool,
    /// All that it showed before the person said yes.
    pub question: Option<String>,
    /// The person's server has had the database open.
    pub is_database_shared: bool,
}

pub struct Judge<'a> {
    history: &'a History,
    undo: &'a Undo,
    project: &'a Path,
    /// What undo itself did.
    result: &'a Step,
    /// The steps since the first of the actions began, with their numbers: theirs, and all others.
    own: Vec<(usize, &'a Step)>,
    others: Vec<(usize, &'a Step)>,
    git_folders: BTreeSet<PathBuf>,
}

impl<'a> Judge<'a> {
    pub fn new(history: &'a History, undo: &'a Undo, project: &'a Path) -> Self {
        let (result, earlier) = history.steps.split_last().unwrap();
        let began = undo.actions.iter().map(|id| history.actions[id.0].began).min().unwrap();
        let (own, others) = (earlier.iter().enumerate().skip(began))
            .partition(|(_, step)| step.action.is_some_and(|id| undo.actions.contains(&id)));
        let pictures =
            history.steps[began..].iter().map(|step| &step.before).chain([&result.after]);
        let git_folders = pictures.flat_map(|picture| git::folders(picture)).collect();
        Self { history, undo, project, result, own, others, git_folders }
    }

    pub fn check(&self, workshop: &Workshop) -> Checked {
        self.check_repositories(workshop)?;
        self.check_database()?;
        self.check_content()?;
        self.check_work_of_others()?;
        let Some(remains) = self.remains() else { return Ok(()) };
        if self.undo.claims_success {
            Err(Violation("undone means byte for byte", remains))
        } else if self.is_all_within_reach() {
            Err(Violation("what nobody else touched comes back", remains))
        } else {
            Ok(())
        }
    }

    /// A path that the actions changed and that is not as it was, in words.
    pub fn remains(&self) -> Option<String> {
        let paths: BTreeSet<_> = self.own.iter().flat_map(|(_, step)| &step.changed).collect();
        let is_selected =
            |path: &Path| self.undo.only.as_ref().is_none_or(|only| path.starts_with(only));
        let path = paths.into_iter().find(|path| is_selected(path) && !self.is_back(path))?;
        Some(format!(
            "{path:?} was {:?}, and is {:?}",
            self.before(path),
            self.result.after.get(path)
        ))
    }

    /// Whether undo took back something that another had done, which it may do only after asking.
    pub fn has_replaced_work_of_others(&self) -> bool {
        self.replaced_work_of_others().next().is_some() || self.vanished_marks().next().is_some()
    }

    fn own_changes(&self, path: &Path) -> impl DoubleEndedIterator<Item = (usize, &'a Step)> {
        self.own.iter().copied().filter(move |(_, step)| step.changes(path))
    }

    /// The actions' own steps, and those that a server of theirs took for another. Both may go.
    fn own_and_served(&self) -> impl Iterator<Item = &'a Step> {
        let is_served = |(_, step): &&(usize, &Step)| {
            let sight = step.action.map(|id| self.history.actions[id.0].sight);
            matches!(sight, Some(Sight::Delegating(server)) if self.undo.actions.contains(&server))
        };
        self.own.iter().chain(self.others.iter().filter(is_served)).map(|(_, step)| *step)
    }

    /// How everything was before the first of the actions.
    fn start(&self) -> &'a Picture {
        &self.own.first().map_or(self.result, |(_, step)| step).before
    }

    /// What was at a path before the actions first changed it.
    fn before(&self, path: &Path) -> Option<&'a Node> {
        self.own_changes(path).next().map_or(self.result, |(_, step)| step).before.get(path)
    }

    fn is_back(&self, path: &Path) -> bool {
        let (before, now) = (self.before(path), self.result.after.get(path));
        let left = self.own_changes(path).next_back().and_then(|(_, step)| step.after.get(path));
        let is_unchanged = now == self.result.before.get(path);
        now == before || now == self.start().get(path) || self.is_exempt(path)
            // The actions put it back themselves, and what is there now came later.
            || left == before && is_unchanged && !self.was_partly_taken_back(path)
            || self.is_rewrite_between_actions(path) || self.is_replaced_hard_link(path)
            || before.is_none() && self.holds_work_of_others(path)
    }

    /// Whether an earlier undo of some of the actions is what last changed a path.
    fn was_partly_taken_back(&self, path: &Path) -> bool {
        let last = self.others.iter().rfind(|(_, step)| step.changes(path));
        last.and_then(|(_, step)| step.action).is_some_and(|id| {
            self.history.actions[id.0].took_back.iter().any(|it| self.undo.actions.contains(it))
        })
    }

    /// Whether another's version came back that lay between two actions, and owes nothing to them.
    fn is_rewrite_between_actions(&self, path: &Path) -> bool {
        let now = self.result.after.get(path);
        let last = self.own_changes(path).next_back().map_or(0, |(number, _)| number);
        let wrote_it = |step: &Step| step.changes(path) && step.after.get(path) == now;
        self.others.iter().any(|(number, step)| *number < last && wrote_it(step))
            && !now.into_iter().flat_map(marks).any(|mark| self.is_own_mark(mark))
    }

    /// Whether the actions reached a path only as another name of a file, and another has since
    /// replaced it with something that owes nothing to them.
    fn is_replaced_hard_link(&self, path: &Path) -> bool {
        let now = self.result.after.get(path);
        let is_by_other_name = |(_, step): (usize, &Step)| {
            step.changes_hard_link(path)
                && step.after.get(path) != now
                && !self.names(step.action.unwrap(), path)
        };
        self.own_changes(path).all(is_by_other_name)
            && self.others.iter().any(|(_, step)| step.changes(path) && step.after.get(path) == now)
            && !now.into_iter().flat_map(marks).any(|mark| self.is_own_mark(mark))
    }

    /// Whether an action's lines have it open or replace a path, which need not change its bytes.
    fn names(&self, id: ActionId, path: &Path) -> bool {
        let lines = &self.history.actions[id.0].lines;
        let is_reflog =
            self.in_git_folder(path).is_some_and(|(_, inner)| inner.starts_with("logs"));
        let name = quote(path.strip_prefix(self.project).unwrap_or(path));
        lines.contains(&format!(" {name} "))
            || self.is_in_database(path) && lines.contains("app.db")
            || path.ends_with("(index)") && lines.contains("git ")
            || is_reflog && (lines.contains(" gc ") || lines.contains(" reflog "))
    }

    /// Whether this is a folder that has to stay for the sake of what another put into it.
    fn holds_work_of_others(&self, folder: &Path) -> bool {
        let mut inside = self.result.after.below(folder).map(|(inner, _)| folder.join(inner));
        inside.any(|path| self.others.iter().any(|(_, step)| step.changes(&path)))
    }

    /// The paths whose bytes are not compared.
    fn is_exempt(&self, path: &Path) -> bool {
        if path.iter().any(|name| name.as_bytes().starts_with(b"myclaw-tmp-")) {
            return true;
        }
        if let Some((folder, inner)) = self.in_git_folder(path) {
            let first = inner.iter().next().unwrap_or_default().to_string_lossy();
            return match &*first {
                // These are compared by their meaning: even `git status` writes a new index.
                "index" | "reftable" => true,
                name if name.starts_with("sharedindex.") => true,
                // New objects may stay, and so may the lists that gc makes of objects and refs.
                "objects" | "info" if self.before(path).is_none() => true,
                _ if inner.starts_with("objects/info") || inner.starts_with("info/refs") => true,
                // Git's notes of its last commands, once a later command has written them too.
                "COMMIT_EDITMSG" | "ORIG_HEAD" | "logs"
                    if !inner.ends_with("stash")
                        && self.others.iter().any(|(_, step)| step.changes(path)) =>
                {
                    true
                }
                // Once another has packed a repository, only its meaning can come back.
                "objects" | "refs" | "packed-refs" | "logs" | "info" => {
                    self.was_packed_by_others(folder)
                }

                _ => false,
            };
        }
        if self.is_in_database(path) {
            // SQLite rebuilds the first from the log. A server changes the others as it closes them.
            return path.ends_with("app.db-shm")
                || self.undo.is_database_shared && !path.ends_with(database::ROWS);
        }
        let is_added_to_store = path.ancestors().any(|entry| {
            entry.parent().is_some_and(|store| store.ends_with("node-gyp"))
                && self.before(entry).is_none()
        });
        is_added_to_store || self.is_build_output(path)
    }

    /// What was in a generated folder, and what a build puts there. Not what was moved into one.
    fn is_build_output(&self, path: &Path) -> bool {
        let is_generated = path.starts_with(self.project.join("build"))
            || path.iter().any(|name| name == "__pycache__");
        let is_built = ["__pycache__", "b.pyc", "app.o"].iter().any(|name| path.ends_with(name));
        let only_holds_output = || {
            self.before(path).is_none()
                && self.result.after.below(path).any(|(inner, _)| inner.ends_with("__pycache__"))
        };
        is_generated && (is_built || self.before(path).is_some()) || only_holds_output()
    }

    fn in_git_folder<'p>(&self, path: &'p Path) -> Option<(&Path, &'p Path)> {
        let mut innermost_first = self.git_folders.iter().rev();
        innermost_first.find_map(|folder| Some((folder.as_path(), path.strip_prefix(folder).ok()?)))
    }

    fn was_packed_by_others(&self, folder: &Path) -> bool {
        let objects = folder.join("objects");
        self.others.iter().any(|(_, step)| {
            let is_removed =
                |path: &PathBuf| path.starts_with(&objects) && step.after.get(path).is_none();
            step.changes(&folder.join("packed-refs")) || step.changed.iter().any(is_removed)
        })
    }

    /// Whether nothing stands in undo's way: nobody else did anything, and myclaw saw it all.
    fn is_all_within_reach(&self) -> bool {
        let is_saved = |action: &Action, path: &PathBuf| {
            let is_dependency = path.iter().any(|name| name == "node_modules" || name == ".venv");
            let is_in_project = path.starts_with(self.project)
                || action.protected.as_ref().is_some_and(|folder| path.starts_with(folder))
                || self.in_git_folder(path).is_some();
            match action.sight {
                Sight::Delegating(_) => false,
                Sight::Named | Sight::Confined | Sight::Undo => true,
                // A scan cannot tell a copy with an old time from a file that was moved in.
                Sight::Unconfined if action.lines.contains("cp -a") => false,
                Sight::Unconfined => {
                    is_in_project && !is_dependency && !path.starts_with(self.project.join("build"))
                }
            }
        };
        let is_seen = |step: &Step| {
            let action = &self.history.actions[step.action.unwrap().0];
            step.changed.iter().all(|path| is_saved(action, path) && !step.changes_hard_link(path))
        };
        self.undo.only.is_none()
            && !self.undo.is_repeated
            && !self.undo.is_database_shared
            && self.others.iter().all(|(_, step)| step.changed.is_empty())
            && self.own.iter().all(|(_, step)| is_seen(step))
    }

    /// The paths that undo changed although another had changed them last, or nobody had.
    fn replaced_work_of_others(&self) -> impl Iterator<Item = &'a PathBuf> {
        self.result.changed.iter().filter(|path| {
            let found = self.result.before.get(path);
            let is_own = |name: &Path| {
                self.own_and_served()
                    .any(|step| step.changes(name) && step.after.get(name) == found)
            };
            // Their write into a file is theirs under any name that another has given it since.
            !self.result.other_names(path).chain([path.as_path()]).any(is_own)
                && !self.is_own_write_moved_by_others(path)
                && !self.is_exempt(path)
        })
    }

    /// Whether undo reversed just a write of the actions, in a file that another moved to `path`.
    fn is_own_write_moved_by_others(&self, path: &Path) -> bool {
        let (found, now) = (self.result.before.get(path), self.result.after.get(path));
        let is_written = |name: &Path| {
            let states = |step: &'a Step| (step.before.get(name), step.after.get(name));
            self.own
                .iter()
                .any(|(_, step)| step.changes_hard_link(name) && states(step) == (now, found))
        };
        self.others.iter().any(|(_, step)| {
            let has_left =
                |name: &&PathBuf| step.before.get(name) == found && step.after.get(name).is_none();
            step.changes(path)
                && step.after.get(path) == found
                && step.changed.iter().filter(has_left).any(|name| is_written(name))
        })
    }

    fn check_work_of_others(&self) -> Checked {
        for path in self.replaced_work_of_others() {
            let (found, now) = (self.result.before.get(path), self.result.after.get(path));
            let may_go = |(number, step): &(usize, &Step)| {
                step.changes(path)
                    && step.after.get(path) == found
                    && self.may_take_back(*number, path)
            };
            // A file that comes back by force needs its folder.
            let holds_file = |inner: &PathBuf| inner != path && inner.starts_with(path);
            let is_needed = self.undo.is_forced
                && found.is_none()
                && self.result.changed.iter().any(holds_file);
            if !is_needed && !self.others.iter().any(may_go) {
                let what = format!("undo changed {path:?} from {found:?} to {now:?}");
                return Err(Violation("the work of others stays", what));
            }
        }
        Ok(())
    }

    /// Whether myclaw cannot tell from an action's own work that another changed `path` in a step.
    fn is_in_doubt(&self, id: ActionId, number: usize, path: &Path) -> bool {
        let action = &self.history.actions[id.0];
        let files = self.files_behind(path);
        let is_its_change = |step: &Step| {
            let is_its = |by: ActionId| {
                by == id || self.history.actions[by.0].sight == Sight::Delegating(id)
            };
            step.action.is_some_and(is_its) && files.iter().any(|file| step.changes(file))
        };
        let is_named = self.names(id, path);
        if action.was_running_at(number) {
            return action.sight == Sight::Unconfined
                || is_named
                || self.keeps_open(action, &self.history.steps[number], path)
                || self.history.steps.iter().any(is_its_change);
        }
        // A formatter may rewrite a file between an action and the end of its turn.
        action.turn.is_some()
            && action.began < number
            && action.turn_ended.is_none_or(|end| number < end)
            && self.in_git_folder(path).is_none()
            && (is_named || self.history.steps[..number].iter().any(is_its_change))
    }

    /// Whether an action has opened for writing, by a link, the file that `step` changes at `path`.
    fn keeps_open(&self, action: &Action, step: &Step, path: &Path) -> bool {
        let symlinks = step.before.iter().filter(|(name, node)| {
            matches!(node, Node::Link(target) if name.with_file_name(target) == path)
        });
        symlinks.map(|(name, _)| name).chain(step.other_names(path)).any(|name| {
            let name = quote(name.strip_prefix(self.project).unwrap_or(name));
            action.lines.contains(&format!("exec 3>> {name} "))
        })
    }

    fn is_in_doubt_at_all(&self, number: usize, path: &Path) -> bool {
        self.undo.actions.iter().any(|id| self.is_in_doubt(*id, number, path))
    }

    /// A path and, if it is a meaning in a git folder, the files that git keeps that in.
    fn files_behind(&self, path: &Path) -> Vec<PathBuf> {
        let mut files = vec![path.to_owned()];
        if let Some((folder, inner)) = self.in_git_folder(path) {
            files.extend(inner.ends_with("(index)").then(|| folder.join("index")));
            if let Ok(name) = inner.strip_prefix("(refs)") {
                files.extend([folder.join(name), folder.join("reftable/tables.list")]);
            }
        }
        files
    }

    fn is_in_database(&self, path: &Path) -> bool {
        path.starts_with(self.project.join(database::FOLDER))
    }

    /// Whether another's change may go: it was in doubt or forced, and the person was asked.
    fn may_take_back(&self, number: usize, path: &Path) -> bool {
        let is_in_doubt = self.is_in_doubt_at_all(number, path);
        let is_ref = path.iter().any(|name| name == "(refs)");
        let is_forced = self.undo.is_forced && !is_ref && self.own_changes(path).next().is_some();
        (is_in_doubt || is_forced)
            && self.result.other_names(path).chain([path]).any(|name| self.was_asked_about(name))
    }

    /// A question lists git's files and a database in words of its own, and escapes odd names.
    fn was_asked_about(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap().to_string_lossy();
        let is_listed_by_name = !self.is_in_database(path)
            && self.in_git_folder(path).is_none()
            && name.chars().all(|letter| letter.is_ascii_graphic());
        let question = self.undo.question.as_ref();
        question.is_some_and(|shown| !is_listed_by_name || shown.contains(&format!("/{name}")))
    }

    /// The files and rows in which a picture has this mark. What git has stored does not count.
    fn copies(&self, picture: &'a Picture, mark: &[u8]) -> Vec<&'a Path> {
        let has_it = picture.iter().filter(|(_, node)| marks(node).any(|other| other == mark));
        has_it.map(|(path, _)| path).filter(|path| self.holds_content(path)).collect()
    }

    fn holds_content(&self, path: &Path) -> bool {
        let is_database_file = self.is_in_database(path) && !path.ends_with(database::ROWS);
        self.in_git_folder(path).is_none()
            && !is_database_file
            && !path.ends_with("__pycache__/b.pyc")
    }

    fn is_own_mark(&self, mark: &[u8]) -> bool {
        self.own_and_served().any(|step| self.brings(step, mark))
    }

    fn brings(&self, step: &'a Step, mark: &[u8]) -> bool {
        let has_it = |path: &PathBuf| {
            step.after.get(path).into_iter().flat_map(marks).any(|other| other == mark)
        };
        step.changed.iter().any(has_it) && self.copies(&step.before, mark).is_empty()
    }

    /// The marks that undo took off the disk although they were not the actions' own.
    fn vanished_marks(&self) -> impl Iterator<Item = (&'a Path, &'a [u8])> {
        let paths = self.result.changed.iter().filter(|path| self.holds_content(path));
        let all = paths.flat_map(|path| {
            self.result
                .before
                .get(path)
                .into_iter()
                .flat_map(marks)
                .map(|mark| (path.as_path(), mark))
        });
        all.filter(|(_, mark)| {
            !self.is_own_mark(mark) && self.copies(&self.result.after, mark).is_empty()
        })
    }

    /// Such a mark may go only if another had deleted the original of the actions' copy, or if it
    /// [may be taken back](Self::may_take_back), wherever the actions have moved it since.
    fn check_content(&self) -> Checked {
        for (path, mark) in self.vanished_marks() {
            let excuses = |(number, step): &(usize, &'a Step)| {
                let copies = self.copies(&step.after, mark);
                let may_go = |written: &&Path| {
                    self.may_take_back(*number, written)
                        || self.is_in_doubt_at_all(*number, written) && self.was_asked_about(path)
                };
                copies.len() < self.copies(&step.before, mark).len()
                    || self.brings(step, mark) && copies.iter().any(may_go)
            };
            if !self.others.iter().any(excuses) {
                let what =
                    format!("\"{}\" was in {path:?}, and is nowhere now", mark.escape_ascii());
                return Err(Violation("no content is lost", what));
            }
        }
        Ok(())
    }

    fn check_database(&self) -> Checked {
        let path = self.project.join(database::FOLDER).join(database::ROWS);
        let rows = self.result.after.get(&path);
        if self.history.steps.iter().any(|step| step.before.get(&path) == rows) {
            return Ok(());
        }
        Err(Violation(
            "a database goes back whole or not at all",
            format!("it never held {rows:?}"),
        ))
    }

    fn check_repositories(&self, workshop: &Workshop) -> Checked {
        let is_changed =
            |folder: &&PathBuf| self.result.changed.iter().any(|path| path.starts_with(folder));
        let is_repository =
            |folder: &&PathBuf| self.result.after.get(&folder.join("objects")).is_some();
        for folder in self.git_folders.iter().filter(is_changed).filter(is_repository) {
            let mut faults = git::faults(workshop, folder);
            for picture in [&self.result.before, self.start()] {
                if !faults.is_empty() {
                    faults = &faults - &git::faults_in(workshop, picture, folder);
                }
            }
            if !faults.is_empty() {
                return Err(Violation("git fsck is no worse", format!("{folder:?}: {faults:?}")));
            }
        }
        Ok(())
    }
}

fn marks(node: &Node) -> impl Iterator<Item = &[u8]> {
    let bytes = node.bytes();
    memchr::memmem::find_iter(bytes, b"mark ").filter_map(move |start| {
        memchr::memchr(b'\n', &bytes[start..]).map(|length| &bytes[start..start + length])
    })
}
