//! Draws what the person takes back, runs `myclaw undo`, and has the oracle judge each result.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::history::{ActionId, Sight};
use crate::layout::ODD_FOLDER;
use crate::oracle::{Checked, Judge, Undo, Violation};
use crate::scene::Scene;
use crate::shell::output;

/// What to take back.
#[derive(Debug, Clone)]
enum Selection {
    Turn(usize),
    Forced(usize),
    /// So many of the latest turns.
    Last(usize),
    Only(usize, PathBuf),
    Step(ActionId),
    /// The latest action, without naming it.
    LatestStep(ActionId),
    /// An earlier undo.
    Redo(ActionId),
}

impl Selection {
    fn name(&self) -> &'static str {
        match self {
            Self::Turn(_) => "a turn",
            Self::Forced(_) => "--force",
            Self::Last(_) => "--last",
            Self::Only(..) => "--only",
            Self::Step(_) | Self::LatestStep(_) => "--step",
            Self::Redo(_) => "--redo",
        }
    }
}

pub struct Undos<'a, 'b> {
    scene: &'b mut Scene<'a>,
}

impl<'a, 'b> Undos<'a, 'b> {
    /// Takes back a part of the turn that is going on.
    pub fn within_turn(scene: &'b mut Scene<'a>, turn: usize) -> Checked {
        let mut undos = Self { scene };
        let selection = match undos.scene.rng.u8(..3) {
            0 => undos.draw_only(turn),
            1 => undos.draw_step(turn),
            _ => undos.latest_step(),
        };
        let Some(selection) = selection else { return Ok(()) };
        undos.scene.count("an undo within a turn");
        undos.undo_and_perhaps_redo(&selection)
    }

    pub fn after_turns(scene: &'b mut Scene<'a>) -> Checked {
        let mut turns: Vec<_> = (0..scene.traces.len()).rev().collect();
        turns.retain(|turn| scene.traces[*turn].is_some());
        let Some(turn) = scene.rng.choice(turns.clone()) else { return Ok(()) };
        let mut undos = Self { scene };
        let first = match undos.scene.rng.u8(..12) {
            0 | 1 => undos.draw_last(),
            2 | 3 => undos.draw_only(turn),
            4 | 5 => undos.draw_step(turn),
            6 => Some(Selection::Forced(turn)),
            7 => Some(Selection::Turn(turn)),
            _ => None,
        };
        if let Some(selection) = first {
            undos.undo_and_perhaps_redo(&selection)?;
            if undos.scene.rng.bool() {
                return Ok(());
            }
        }
        turns.into_iter().try_for_each(|turn| undos.undo_and_perhaps_redo(&Selection::Turn(turn)))
    }

    /// `--last` passes over turns that left nothing to undo, so it gets all turns unless that is clear.
    fn draw_last(&mut self) -> Option<Selection> {
        let (all, history) = (self.scene.traces.len(), &self.scene.history);
        let count = self.scene.rng.usize(1..=all);
        let file = self.scene.project().join("a");
        let is_clear = (all - count..all).all(|turn| {
            let actions = history.actions_of(turn..turn + 1);
            history.changed_by(&actions).filter(|path| **path == file).count() == 1
        });
        Some(Selection::Last(if is_clear { count } else { all }))
    }

    fn draw_only(&mut self, turn: usize) -> Option<Selection> {
        let actions = self.scene.history.actions_of(turn..turn + 1);
        let project = self.scene.project();
        let is_ordinary = |path: &&PathBuf| {
            let is_special = |name: &OsStr| {
                name.as_bytes().starts_with(b"(")
                    || [".git", ".bare", "repo.git"].map(OsStr::new).contains(&name)
            };
            // A link on the way would make it another path.
            let is_direct = !path.ancestors().skip(1).any(|folder| folder.is_symlink());
            is_direct && path.strip_prefix(project).is_ok_and(|inner| !inner.iter().any(is_special))
        };
        let paths: Vec<_> = self.scene.history.changed_by(&actions).filter(is_ordinary).collect();
        Some(Selection::Only(turn, self.scene.rng.choice(paths)?.clone()))
    }

    fn draw_step(&mut self, turn: usize) -> Option<Selection> {
        let mut actions = self.scene.history.actions_of(turn..turn + 1);
        actions.retain(|id| self.scene.history.actions[id.0].request_id.is_some());
        self.scene.rng.choice(actions).map(Selection::Step)
    }

    /// The latest action, if there is no doubt that it changed a file.
    fn latest_step(&self) -> Option<Selection> {
        let (history, folder) = (&self.scene.history, self.scene.project().join("src"));
        let action = ActionId(history.actions.len().checked_sub(1)?);
        let step = history.steps.last().filter(|step| step.action == Some(action))?;
        let files = [self.scene.project().join("a"), folder.join("b")];
        let is_new = |path: &PathBuf| {
            step.changes(path)
                && history.changed_by(&[action]).filter(|other| *other == path).count() == 1
        };
        (history.actions[action.0].turn.is_some() && files.iter().any(is_new))
            .then_some(Selection::LatestStep(action))
    }

    /// An undo that replaced another's work is always redone, to see that the work was kept.
    fn undo_and_perhaps_redo(&mut self, selection: &Selection) -> Checked {
        let attempted = self.scene.attempted.clone();
        let (undo, has_replaced_work) = self.undo(selection)?;
        let has_changes = self.scene.history.changed_by(&[undo]).next().is_some();
        if has_changes && (self.scene.one_in(4) || has_replaced_work) {
            if self.scene.one_in(5) && !has_replaced_work {
                self.scene.person_works();
            }
            self.undo(&Selection::Redo(undo))?;
            self.scene.attempted = attempted;
            if self.scene.one_in(3) {
                self.undo(selection)?;
            }
        }
        Ok(())
    }

    /// The arguments for a selection, and the actions that it stands for.
    fn resolve(&self, selection: &Selection) -> (Vec<OsString>, Vec<ActionId>) {
        let (history, traces) = (&self.scene.history, &self.scene.traces);
        let of_turn = |turn: usize, options: &[&OsStr]| {
            let trace = OsStr::new(traces[turn].as_ref().unwrap());
            let arguments = [&[trace], options].concat().into_iter().map(Into::into);
            (arguments.collect(), history.actions_of(turn..turn + 1))
        };
        match selection {
            Selection::Turn(turn) => of_turn(*turn, &[]),
            Selection::Forced(turn) => of_turn(*turn, &["--force".as_ref()]),
            Selection::Only(turn, path) => of_turn(*turn, &["--only".as_ref(), path.as_ref()]),
            Selection::Last(count) => {
                let actions = history.actions_of(traces.len() - count..traces.len());
                (vec!["--last".into(), count.to_string().into()], actions)
            }
            Selection::Step(action) => {
                let request_id = history.actions[action.0].request_id.as_ref().unwrap();
                (vec!["--step".into(), request_id.into()], vec![*action])
            }
            Selection::LatestStep(action) => (vec!["--step".into()], vec![*action]),
            Selection::Redo(undo) => (vec!["--redo".into()], vec![*undo]),
        }
    }

    /// Gives the undo as an action, and whether it replaced another's work.
    fn undo(&mut self, selection: &Selection) -> Result<(ActionId, bool), Violation> {
        let (mut arguments, actions) = self.resolve(selection);
        self.scene.say(format_args!("--- {selection:?}"));
        let mut result = self.call(&arguments)?;
        let mut question = None;
        if !result["question"].is_null() {
            if self.scene.record(None) {
                return Err(Violation("a question comes before any change", result.to_string()));
            }
            question = Some(result.to_string());
            arguments.push("--yes".into());
            result = self.call(&arguments)?;
        }
        self.stop_server(question.as_deref());
        let action = self.scene.history.begin(None, Sight::Undo);
        self.scene.record(Some(action));
        self.scene.history.end(action);
        self.scene.history.actions[action.0].took_back.clone_from(&actions);

        let status = result["status"].as_str().unwrap();
        let is_repeated = actions.iter().any(|id| self.scene.attempted.contains(id));
        let mut undo = Undo {
            claims_success: status == "undone" || status == "already_completed" && !is_repeated,
            only: if let Selection::Only(_, path) = selection { Some(path.clone()) } else { None },
            is_forced: matches!(selection, Selection::Forced(_)),
            is_database_shared: self.scene.is_database_shared,
            is_repeated,
            question,
            actions,
        };
        if undo.only.is_none() {
            self.scene.attempted.extend(&undo.actions);
        }
        let (history, project) = (&self.scene.history, self.scene.project());
        let check =
            |undo: &Undo| Judge::new(history, undo, project).check(self.scene.stage.workshop);
        let mut checked = check(&undo);
        // Several goes in a row at the same actions may be redone as one.
        if let Selection::Redo(latest) = selection {
            for earlier in history.earlier_goes(*latest) {
                if checked.is_err() {
                    undo.actions.push(earlier);
                    checked = check(&undo).or(checked);
                }
            }
        }
        checked?;
        let judge = Judge::new(history, &undo, project);
        let tally = &mut *self.scene.stage.tally;
        tally.count("status", status);
        tally.count(status, selection.name());
        tally.count(status, self.scene.stage.layout.name);
        if status == "partial" {
            let truth =
                if judge.remains().is_some() { "a path differs" } else { "no path differs" };
            tally.count("what the oracle sees after partial", truth);
            tally.count("first cause of partial", &first_cause(&result)?);
        }

        let has_replaced_work = judge.has_replaced_work_of_others();
        if status == "undone" && undo.only.is_none() {
            self.check_stopped(&undo.actions)?;
        }
        Ok((action, has_replaced_work))
    }

    fn call(&mut self, arguments: &[OsString]) -> Result<Value, Violation> {
        let odd = self.scene.project().join(OsStr::from_bytes(ODD_FOLDER));
        let is_there =
            self.scene.one_in(4) && odd.is_dir() && !odd.is_symlink() && !odd.join(".git").exists();
        let is_in_repository = self.scene.project().join(".git").exists();
        let folder = if is_there && is_in_repository { &odd } else { self.scene.project() };
        let mut command = self.scene.stage.workshop.myclaw(&["undo", "--json"], folder);
        command.args(arguments);
        self.scene
            .say(format_args!("myclaw undo {arguments:?} in {:?}", folder.file_name().unwrap()));
        let printed = output(command, "");
        let result: Value =
            serde_json::from_str(&printed).map_err(|_| Violation("undo answers", printed))?;
        self.scene.say(format_args!(
            "[{}] {}",
            result["status"],
            result["message"].as_str().unwrap()
        ));
        Ok(result)
    }

    /// A server writes what it remembers as it closes its database. A person who was warned of
    /// that kills it instead.
    fn stop_server(&mut self, question: Option<&str>) {
        let Some(server) = self.scene.server.take() else { return };
        let pid = server.0.pid().to_string();
        let mut numbers =
            question.unwrap_or_default().split(|letter: char| !letter.is_ascii_digit());
        if numbers.any(|number| number == pid) {
            self.scene.say(format_args!("the person kills their server"));
        } else {
            self.scene.say(format_args!("the person's server closes its database"));
            server.0.finish();
        }
    }

    fn check_stopped(&mut self, actions: &[ActionId]) -> Checked {
        let stopped = self.scene.running.extract_if(.., |script| actions.contains(&script.action));
        for mut script in Vec::from_iter(stopped) {
            // Its pipes stay open until myclaw's own wrapper has ended too, so it takes an answer.
            if script.process.send("true").is_some() {
                let what = format!("{:?} still runs", script.action);
                return Err(Violation("nothing of an undone action runs on", what));
            }
            self.scene.history.end(script.action);
            self.scene.count("undo stops a command");
        }
        Ok(())
    }
}

/// The first cause that a result's first line gives, less any command, path or id in it.
fn first_cause(result: &Value) -> Result<String, Violation> {
    static PARTICULARS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"`.*`|\S*[/0-9]\S*").unwrap());
    let line = result["message"].as_str().unwrap().lines().next().unwrap();
    let Some((_, causes)) = line.trim_end_matches('.').split_once("because ") else {
        return Err(Violation("partial gives its cause in the first line", line.into()));
    };
    Ok(PARTICULARS.replace_all(causes.split(", and ").next().unwrap(), "_").into_owned())
}
