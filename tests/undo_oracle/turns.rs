//! Draws an agent's turns, and what the person does during and after them.

use crate::agent::{Agent, Call, Gateway};
use crate::history::{ActionId, Sight};
use crate::scene::Scene;
use crate::shell::{Process, output};
use crate::work;

/// A command that runs line after line as it is told to, so that others can come in between.
pub struct Script {
    pub action: ActionId,
    pub process: Process,
    /// The call whose end the host has yet to report.
    call: Option<Call>,
    is_background: bool,
}

/// How one seed's turns go.
pub struct Turns {
    has_person: bool,
    has_unconfined: bool,
    /// The commands that have not ended.
    pub running: Vec<Script>,
}

impl Turns {
    /// Plays one turn or several. The last may be left unfinished.
    pub fn play(scene: &mut Scene) -> Self {
        let (has_person, has_unconfined) = (scene.one_in(3), scene.one_in(5));
        let mut turns = Self { has_person, has_unconfined, running: Vec::new() };
        let count = scene.rng.choice([1, 1, 1, 1, 2, 2, 3]).unwrap();
        for turn in 0..count {
            let is_finished = turn + 1 < count || !scene.one_in(8);
            turns.play_turn(scene, is_finished);
            while has_person && scene.rng.bool() {
                scene.person_works();
            }
        }
        turns
    }

    fn play_turn(&mut self, scene: &mut Scene, is_finished: bool) {
        let gateway = if scene.one_in(4) { Gateway::Run } else { Gateway::Hook };
        let turn = scene.traces.len();
        scene.traces.push(None);
        scene.say(format_args!("--- turn {turn}, through {gateway:?}"));
        scene.count(&format!("a turn through {gateway:?}"));
        let agent = Agent::begin_turn(scene.stage.workshop, scene.project(), gateway);
        for _ in 0..scene.rng.u8(1..=3) {
            match scene.rng.u8(..6) {
                0 if gateway == Gateway::Hook => use_file_tool(scene, &agent),
                0..3 => self.run_command(scene, &agent),
                _ => self.start_script(scene, &agent),
            }
            if self.has_person && scene.one_in(3) {
                if !self.running.is_empty() {
                    scene.count("the person works beside a command");
                }
                scene.person_works();
            }
            for script in &mut self.running {
                if scene.rng.bool() {
                    run_line(scene, script);
                }
            }
        }
        if is_finished {
            for script in self.running.extract_if(.., |script| !script.is_background) {
                finish(scene, &agent, script);
            }
            agent.end_turn();
            if gateway == Gateway::Hook {
                scene.history.end_turn(turn);
            }
            scene.say(format_args!("the turn ends"));
        }
    }

    fn begin(&self, scene: &mut Scene, confined: Sight) -> (ActionId, bool) {
        let is_confined = !(self.has_unconfined && scene.rng.bool());
        let sight = if is_confined { confined } else { Sight::Unconfined };
        scene.count(&format!("a command that is {sight:?}"));
        if !self.running.is_empty() {
            scene.count("commands that overlap");
        }
        (scene.history.begin(Some(scene.traces.len() - 1), sight), is_confined)
    }

    /// Runs a command whose text shows what it does.
    fn run_command(&self, scene: &mut Scene, agent: &Agent) {
        let (action, is_confined) = self.begin(scene, Sight::Named);
        let (kind, line) = scene.draw().work(work::AGENT);
        scene.say(format_args!("{action:?}, {:?}: {line}", scene.history.actions[action.0].sight));
        let printed = agent.command(&line, is_confined).map(|(command, call)| {
            let printed = output(command, "");
            call.into_iter().for_each(|call| agent.end_call(call));
            printed
        });
        scene.say(format_args!("    {}", printed.unwrap_or_else(|refusal| refusal)));
        if scene.record(Some(action)) {
            scene.count(kind);
        }
        scene.history.end(action);
    }

    fn start_script(&mut self, scene: &mut Scene, agent: &Agent) {
        let (action, is_confined) = self.begin(scene, Sight::Confined);
        let is_background = is_confined && scene.one_in(10);
        let line = if is_background { "work in-background" } else { "work" };
        scene.say(format_args!("{action:?}, {:?}: {line}", scene.history.actions[action.0].sight));
        let (command, call) = agent.command(line, is_confined).unwrap();
        let mut script = Script { action, process: Process::start(command), call, is_background };
        script.process.wait_until_ready().unwrap();
        if is_background {
            scene.count("a command that leaves a process behind");
            script.process.wait_for_exit();
            script.call.take().into_iter().for_each(|call| agent.end_call(call));
        }
        for _ in 0..scene.rng.u8(1..=3) {
            run_line(scene, &mut script);
        }
        if is_background || scene.one_in(3) {
            self.running.push(script);
        } else {
            finish(scene, agent, script);
        }
    }
}

fn use_file_tool(scene: &mut Scene, agent: &Agent) {
    let mut draw = scene.draw();
    let (Some(path), mark) = (draw.path_for_tool(), draw.mark) else { return };
    let action = scene.history.begin(Some(scene.traces.len() - 1), Sight::Named);
    scene.say(format_args!("{action:?}: the tool Write puts {mark} into {path:?}"));
    if let Err(refusal) = agent.write(&path, &format!("{mark}\n")) {
        scene.say(format_args!("    {refusal}"));
    }
    if scene.record(Some(action)) {
        scene.count("a file tool");
    }
    scene.history.end(action);
}

fn run_line(scene: &mut Scene, script: &mut Script) {
    let (kind, line) = scene.draw().work(work::AGENT);
    scene.say(format_args!("  {:?} runs: {line}", script.action));
    let printed = script.process.send(&line).expect("a command ended by itself");
    scene.say(format_args!("    {printed}"));
    scene.history.actions[script.action.0].lines += &line;
    if scene.record(Some(script.action)) {
        scene.count(kind);
    }
}

fn finish(scene: &mut Scene, agent: &Agent, script: Script) {
    let printed = script.process.finish();
    script.call.into_iter().for_each(|call| agent.end_call(call));
    scene.say(format_args!("  {:?} ends {printed}", script.action));
    scene.history.end(script.action);
}
