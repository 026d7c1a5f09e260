//! Draws an agent's turns, and what the person does during and after them.

use crate::agent::{Agent, Call, Gateway, Reach};
use crate::history::{ActionId, Sight};
use crate::oracle::Checked;
use crate::scene::Scene;
use crate::shell::{Process, output};
use crate::undos::Undos;
use crate::work;

/// A command that goes on until it is told to end, so that others can come in between.
pub struct Script {
    pub action: ActionId,
    pub process: Process,
    /// The call whose end the host has yet to report.
    call: Option<Call>,
    is_background: bool,
    /// A server takes its lines on this port, and any other script on its input.
    port: Option<u16>,
}

/// How one seed's turns go.
pub struct Turns {
    has_person: bool,
    has_unconfined: bool,
}

impl Turns {
    /// Plays one turn or several. The last may be left unfinished.
    pub fn play(scene: &mut Scene) -> Checked {
        let turns = Self { has_person: scene.one_in(3), has_unconfined: scene.one_in(5) };
        let count = scene.rng.choice([1, 1, 1, 1, 2, 2, 3]).unwrap();
        for turn in 0..count {
            let is_finished = turn + 1 < count || !scene.one_in(8);
            turns.play_turn(scene, is_finished)?;
            while turns.has_person && scene.rng.bool() {
                scene.person_works();
            }
        }
        Ok(())
    }

    fn play_turn(&self, scene: &mut Scene, is_finished: bool) -> Checked {
        let gateway = if scene.one_in(4) { Gateway::Run } else { Gateway::Hook };
        let turn = scene.traces.len();
        scene.traces.push(None);
        scene.say(format_args!("--- turn {turn}, through {gateway:?}"));
        scene.count(&format!("a turn through {gateway:?}"));
        let agent = Agent::begin_turn(scene.stage.workshop, scene.project(), gateway);
        for _ in 0..scene.rng.u8(1..=3) {
            match scene.rng.u8(..30) {
                0..5 if gateway == Gateway::Hook => use_file_tool(scene, &agent),
                0..15 => self.run_command(scene, &agent),
                15 => start_server(scene, &agent),
                _ => self.start_script(scene, &agent),
            }
            self.meanwhile(scene, &agent);
            if scene.running.is_empty() && scene.server.is_none() && scene.one_in(12) {
                Undos::within_turn(scene, turn)?;
            }
        }
        if is_finished {
            let ending = scene.running.extract_if(.., |script| !script.is_background);
            Vec::from_iter(ending).into_iter().for_each(|script| finish(scene, &agent, script));
            agent.end_turn();
            if gateway == Gateway::Hook {
                scene.history.end_turn(turn);
            }
            scene.say(format_args!("the turn ends"));
        }
        Ok(())
    }

    /// The person and the commands that still run may each do something.
    fn meanwhile(&self, scene: &mut Scene, agent: &Agent) {
        if self.has_person && scene.one_in(3) {
            if !scene.running.is_empty() {
                scene.count("the person works beside a command");
            }
            scene.person_works();
        }
        let mut running = std::mem::take(&mut scene.running);
        for script in &mut running {
            match script.port {
                _ if scene.rng.bool() => {}
                Some(port) => call_server(scene, agent, script.action, port),
                None => run_line(scene, script),
            }
        }
        scene.running = running;
    }

    fn draw_reach(&self, scene: &mut Scene, agent: &Agent) -> Reach {
        let is_confined = !(self.has_unconfined && scene.rng.bool());
        let is_protecting = agent.gateway == Gateway::Run && scene.one_in(4);
        let protected = scene.rng.choice(&scene.stage.places.outside).filter(|_| is_protecting);
        Reach { is_confined, protected: protected.cloned() }
    }

    /// Runs a command whose text shows what it does.
    fn run_command(&self, scene: &mut Scene, agent: &Agent) {
        let reach = self.draw_reach(scene, agent);
        let (kind, line) = scene.draw().work(work::AGENT);
        run_to_end(scene, agent, Sight::Named, &reach, kind, &line);
    }

    fn start_script(&self, scene: &mut Scene, agent: &Agent) {
        let reach = self.draw_reach(scene, agent);
        let is_background = reach.is_confined && scene.one_in(10);
        let line = if is_background { "work in-background" } else { "work" };
        let action = begin(scene, Sight::Confined, &reach, line);
        let (command, call) = agent.command(line, &reach).unwrap();
        let process = Process::start(command);
        let mut script = Script { action, process, call, is_background, port: None };
        script.process.wait_until_ready().unwrap();
        if is_background {
            scene.count("a command that leaves a process behind");
            script.process.wait_for_exit();
            agent.end_call(script.call.take());
        }
        for _ in 0..scene.rng.u8(1..=3) {
            run_line(scene, &mut script);
        }
        if is_background || scene.one_in(3) {
            scene.running.push(script);
        } else {
            finish(scene, agent, script);
        }
    }
}

/// `sight` is what myclaw can know of the command if it is confined.
fn begin(scene: &mut Scene, sight: Sight, reach: &Reach, line: &str) -> ActionId {
    let sight = if reach.is_confined { sight } else { Sight::Unconfined };
    if !matches!(sight, Sight::Delegating(_)) {
        scene.count(&format!("a command that is {sight:?}"));
    }
    if !scene.running.is_empty() {
        scene.count("commands that overlap");
    }
    let action = scene.history.begin(Some(scene.traces.len() - 1), sight);
    scene.say(format_args!("{action:?}, {sight:?}: {line}"));
    if let Some(folder) = &reach.protected {
        scene.say(format_args!("    with --protect {folder:?}"));
        scene.history.actions[action.0].protected = Some(folder.clone());
    }
    action
}

fn run_to_end(
    scene: &mut Scene,
    agent: &Agent,
    sight: Sight,
    reach: &Reach,
    kind: &str,
    line: &str,
) {
    let action = begin(scene, sight, reach, line);
    scene.history.note_line(action, line);
    let printed = agent.command(line, reach).map(|(command, call)| {
        let printed = output(command, "");
        agent.end_call(call);
        printed
    });
    scene.say(format_args!("    {}", printed.unwrap_or_else(|refusal| refusal)));
    if scene.record(Some(action)) {
        scene.count(kind);
    }
    scene.history.end(action);
}

fn start_server(scene: &mut Scene, agent: &Agent) {
    let action = begin(scene, Sight::Confined, &Reach::CONFINED, "work serve");
    let (command, call) = agent.command("work serve", &Reach::CONFINED).unwrap();
    let mut process = Process::start(command);
    let printed = process.wait_until_ready().unwrap();
    let port = Some(printed.lines().last().unwrap().parse().unwrap());
    process.wait_for_exit();
    agent.end_call(call);
    scene.record(Some(action));
    scene.running.push(Script { action, process, call: None, is_background: true, port });
}

/// The changes are the caller's, although an earlier command's process makes them.
fn call_server(scene: &mut Scene, agent: &Agent, server: ActionId, port: u16) {
    let (_, line) = scene.draw().work(work::AGENT);
    scene.history.note_line(server, &line);
    let line = format!("work call {port} '{}'", line.replace('\'', r"'\''"));
    run_to_end(
        scene,
        agent,
        Sight::Delegating(server),
        &Reach::CONFINED,
        "work through a server",
        &line,
    );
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
    scene.history.note_line(script.action, &line);
    if scene.record(Some(script.action)) {
        scene.count(kind);
    }
}

fn finish(scene: &mut Scene, agent: &Agent, script: Script) {
    let printed = script.process.finish();
    agent.end_call(script.call);
    scene.say(format_args!("  {:?} ends {printed}", script.action));
    scene.history.end(script.action);
}
