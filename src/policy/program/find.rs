//! `find`: whether it only lists files, or also deletes them or runs a command on them.
//!
//! Which files it will reach is not worked out. The kernel records that, or the project's copy
//! covers it.

use std::path::PathBuf;

use super::Run;
use crate::approval::Change;
use crate::policy::effects::Weight;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Known, Shell};

const ARGS_MAX: usize = 200;

/// These make an expression more than a list of tests that all have to hold.
const BRANCHING: &[&str] = &["-o", "-or", "!", "-not", "(", ")"];
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "-a", "-and", "-empty", "-readable", "-writable", "-executable", "-nouser", "-nogroup", "-true",
    "-false", "-xdev", "-mount", "-daystart", "-noleaf", "-quit", "-depth", "-follow", "-prune",
    "-print", "-print0", "-ls",
];
#[rustfmt::skip]
const HARMLESS_WITH_VALUE: &[&str] = &[
    "-name", "-iname", "-path", "-ipath", "-wholename", "-type", "-maxdepth", "-mindepth", "-printf",
    "-size", "-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newer", "-newermt",
    "-anewer", "-cnewer", "-perm", "-user", "-group", "-uid", "-gid", "-links", "-inum",
    "-samefile", "-regex", "-iregex", "-regextype", "-lname", "-ilname", "-xtype", "-fstype",
];

/// Values of `-name` that only match what a tool makes again by itself.
const DISPOSABLE: &[&str] =
    &["*.pyc", "*.pyo", "*.py[co]", "__pycache__", "*.o", "*.class", ".DS_Store"];

enum Action<'a> {
    Delete { is_disposable: bool, by_rm: bool },
    Execute { command: &'a [Arg], per_file: bool, moves_there: bool },
}

impl Shell<'_, '_> {
    pub(super) fn find(&mut self, run: &mut Run<'_>) {
        let is_mode = |arg: &&Arg| matches!(arg.as_exact(), Some("-L" | "-H" | "-P" | "-E"));
        let args = &run.args[run.args.iter().take_while(is_mode).count()..];
        let is_root = |arg: &&Arg| !arg.text.starts_with('-') && !matches!(&*arg.text, "(" | "!");
        let (roots, rest) = args.split_at(args.iter().take_while(is_root).count());
        let Some(actions) = actions(rest).filter(|_| !roots.iter().any(Arg::may_hide_option))
        else {
            self.analysis.effects.high_risk_unconfined |=
                rest.iter().any(|arg| arg.text == "-delete");
            return run.raise(Effect::Unknown, "an expression that is not understood");
        };
        let follows_links =
            run.args.iter().any(|arg| matches!(&*arg.text, "-L" | "-H" | "-follow"));
        let roots = if roots.is_empty() { &[Arg::exact(".")] } else { roots };
        for action in actions {
            match action {
                Action::Delete { is_disposable, by_rm } => {
                    if by_rm {
                        // With no files of its own, it still meets the never list and a person's rules.
                        self.run_for_items(&[Arg::exact("rm")], None, &[], run.cwd());
                    }
                    for root in roots {
                        let root = self.path(root, run.cwd());
                        self.delete_below(root, is_disposable, follows_links);
                    }
                }
                Action::Execute { command, per_file, moves_there } => {
                    // A path that starts with a known root is no option.
                    let path = match follows_links || roots.iter().any(|it| it.as_text().is_none())
                    {
                        true => Arg::unknown(Known::Nothing),
                        false => Arg { text: "./".to_owned(), known: Known::Start },
                    };
                    let cwd = run.cwd().filter(|_| !moves_there);
                    match per_file {
                        true => self.run_for_items(command, Some("{}"), &[path], cwd),
                        false => self.run_for_items(command, None, &[path.clone(), path], cwd),
                    }
                }
            }
        }
    }

    /// Records that files which are not named are deleted below `root`. Unconfined, a batch covers
    /// that only where the project's copy does, and no forbidden path can be among them.
    fn delete_below(&mut self, root: Option<PathBuf>, is_disposable: bool, follows_links: bool) {
        let Some(root) = root.and_then(|root| self.analysis.resolve(&root).ok()) else {
            self.analysis.effects.high_risk_unconfined = true;
            return self
                .analysis
                .not_understood("it deletes files that are only known once it runs");
        };
        let (policy, root) = (self.analysis.policy, root.real);
        let is_disposable = is_disposable && !policy.forbidden.has_added();
        let (job, what) = match is_disposable {
            true => ("find_delete_generated", "generated files"),
            false => ("find_delete", "files that it does not name"),
        };
        let class = format!("shell_run:{}{job}", self.class_prefix(Effect::Change));
        let why = format!("it deletes {what} in {}", root.display());
        let analysis = &mut *self.analysis;
        let is_covered = !follows_links && analysis.is_in_project(&root) && {
            let entries_left = (!is_disposable).then_some(&mut analysis.entries_left);
            policy.forbidden.why(&root, entries_left).is_none()
        };
        if is_covered {
            let stayed_in_project = analysis.effects.stays_in_project;
            analysis.local_effect(class, Weight::COSTLY, why);
            (analysis.effects.changes_unnamed, analysis.effects.stays_in_project) =
                (true, stayed_in_project && root.starts_with(&analysis.project));
            analysis.check_place(&root);
        } else {
            analysis.effects.high_risk_unconfined = true;
            self.changes_unseen(&class, why);
        }
        // The never list refuses it if it refuses to delete any part of the folder.
        if policy.never(&[], &[(Change::Remove.verb(), &root)]).is_some() {
            self.analysis.touch(root, Change::Remove);
        }
    }
}

/// What an expression does besides printing, unless it has a part that is not listed.
fn actions(mut args: &[Arg]) -> Option<Vec<Action<'_>>> {
    (args.len() <= ARGS_MAX).then_some(())?;
    let (mut actions, mut is_disposable) = (Vec::new(), false);
    let has_branches = args.iter().any(|arg| BRANCHING.contains(&&*arg.text));
    while let Some(arg) = args.split_off_first() {
        match arg.as_exact()? {
            "-delete" => actions.push(Action::Delete { is_disposable, by_rm: false }),
            name @ ("-exec" | "-execdir") => {
                let ends = |at: &usize| {
                    args[*at].text == ";" || args[*at].text == "+" && args[at - 1].text == "{}"
                };
                let end = (1..args.len()).find(ends)?;
                // An unknown argument could end the command, and start another action.
                args[..=end].iter().all(|arg| arg.as_exact().is_some()).then_some(())?;
                let per_file = args[end].text == ";";
                let command = &args[..end - usize::from(!per_file)];
                actions.push(match only_removes(&args[..end]) {
                    true => Action::Delete { is_disposable, by_rm: true },
                    false => Action::Execute { command, per_file, moves_there: name == "-execdir" },
                });
                args = &args[end + 1..];
            }
            name if HARMLESS_WITH_VALUE.contains(&name) => {
                let value = args.split_off_first()?;
                (!matches!(value.known, Known::Nothing | Known::Listed)).then_some(())?;
                is_disposable |= name == "-name"
                    && !has_branches
                    && value.as_exact().is_some_and(|pattern| DISPOSABLE.contains(&pattern));
            }
            name if HARMLESS.contains(&name) || BRANCHING.contains(&name) => {}
            _ => return None,
        }
    }
    Some(actions)
}

/// Whether a command is `rm` on the files that were found, and on no other.
fn only_removes(command: &[Arg]) -> bool {
    let words = Vec::from_iter(command.iter().map(|arg| &*arg.text));
    matches!(words[..], ["rm", "{}"] | ["rm", "-f" | "-r" | "-rf" | "-fr", "{}"])
}
