//! Realistic calls: 10% writes of 8 kB, 50% edits and 40% commands, each with its end.
//!
//! A few go through the real hook and daemon. A large ledger repeats the records that those left,
//! under new ids, through the real rules.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use myclaw::approval::undo::ActionEvent;
use myclaw::approval::*;
use myclaw::home::Home;
use myclaw::ledger::Mirror;
use serde_json::{Value, json};

use super::sample::{self, Sample};
use crate::support::{Daemon, Running, Sandbox, run_with_input};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Write,
    Edit,
    Command,
}

pub const MIX: [Kind; 10] = {
    use Kind::*;
    [Write, Edit, Edit, Command, Edit, Command, Edit, Command, Edit, Command]
};
const CALLS_PER_TURN: usize = 10;
/// About a week's worth.
const COPIES_HELD: usize = 10_000;

/// Claude Code at work in a project, with its batches open.
struct Agent {
    sandbox: Sandbox,
    _daemon: Daemon,
    random: fastrand::Rng,
    calls: usize,
    turn: uuid::Uuid,
    session: uuid::Uuid,
}

impl Agent {
    fn new() -> Self {
        let sandbox = Sandbox::quick("[confine]\nenabled = false");
        let (turn, session, random) =
            (uuid::Uuid::new_v4(), uuid::Uuid::new_v4(), fastrand::Rng::with_seed(1));
        let _daemon = sandbox.daemon();
        let mut agent = Self { sandbox, _daemon, random, calls: 0, turn, session };
        for kind in [Kind::Edit, Kind::Command] {
            let call = agent.next_call(kind);
            let mut approver = agent.sandbox.approver();
            let mut hook = Running::spawn(&mut agent.sandbox.myclaw(&["hook", "claude"]));
            hook.write(call.to_string());
            hook.close_input();
            let request_id = approver.next_pending();
            approver.batch(&request_id);
            hook.finish().success();
        }
        agent
    }

    fn code(&mut self, bytes: usize) -> String {
        let line = |_| {
            format!(
                "    let value_{:04} = f({:04});\n",
                self.random.u16(..9999),
                self.random.u16(..9999)
            )
        };
        (0..bytes / 30).map(line).collect()
    }

    fn next_call(&mut self, kind: Kind) -> Value {
        self.calls += 1;
        if self.calls.is_multiple_of(CALLS_PER_TURN) {
            self.turn = uuid::Uuid::new_v4();
        }
        let (old, number) = (self.code(8000), self.calls % 20);
        let path = self.sandbox.write(format!("src/module_{number}.rs"), &old);
        let (tool, input) = match kind {
            Kind::Write => ("Write", json!({ "file_path": path, "content": self.code(8000) })),
            Kind::Edit => {
                let (old, new) = (&old[300..600], self.code(400));
                ("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
            }
            Kind::Command => {
                let command = format!("cargo test module_{number} 2>&1 | tail -20");
                ("Bash", json!({ "command": command, "description": "Run the module's tests" }))
            }
        };
        json!({
            "session_id": self.session, "prompt_id": self.turn, "tool_use_id": uuid::Uuid::new_v4(),
            "cwd": self.sandbox.project, "hook_event_name": "PreToolUse", "tool_name": tool,
            "tool_input": input,
        })
    }

    /// One auto-granted call, and the report of its end.
    fn call(&mut self, kind: Kind) {
        let mut call = self.next_call(kind);
        let hook = |sandbox: &Sandbox, call: &Value| {
            run_with_input(&mut sandbox.myclaw(&["hook", "claude"]), call.to_string()).success()
        };
        let answer = hook(&self.sandbox, &call);
        assert!(answer.contains("allow"), "{answer}");
        if let Some(path) = call["tool_input"]["file_path"].as_str() {
            let text = self.code(8000);
            self.sandbox.write(path, text);
        }
        (call["hook_event_name"], call["tool_response"]) = (json!("PostToolUse"), json!({}));
        hook(&self.sandbox, &call);
    }
}

/// The records of one auto-granted call.
struct Template {
    request: Request,
    details: RequestDetails,
    files: Option<Value>,
    end: Option<Details>,
}

fn templates(kinds: &[Kind]) -> Vec<Template> {
    let mut agent = Agent::new();
    kinds.iter().cycle().take(100).for_each(|kind| agent.call(*kind));
    let mirror = Mirror::open(&Home::at(&agent.sandbox.state).mirror()).unwrap();
    let mut all: Vec<Template> = Vec::new();
    let read = mirror.scan(mirror.start(), |record| {
        let Entry { event, details, .. } = record.entry().unwrap();
        match (event, details, all.last_mut()) {
            (Event::Pending(request), Some(Details::Request(details)), _) => {
                let (request, details) = ((*request).clone(), (*details).clone());
                all.push(Template { request, details, files: None, end: None });
            }
            (Event::BatchAutoGranted { .. }, Some(Details::Note(note)), Some(last)) => {
                last.files = note.files
            }
            (Event::Action(ActionEvent::Finished { .. }), details, Some(last)) => {
                last.end = details
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    read.unwrap();
    all.split_off(2)
}

/// Asks, and has the person open a batch if none is open.
fn repeat(sample: &mut Sample, template: &Template, trace_id: TraceId) -> RequestId {
    let request =
        Request { request_id: RequestId(sample.uuid()), trace_id, ..template.request.clone() };
    let request_id = sample.submit((request, template.details.clone()));
    let prepared = Prepared::Ready(template.files.clone());
    sample.run(Command::AutoGrant { request_id, prepared: prepared.clone() });
    if let Some(showing) = sample.show(request_id) {
        sample.wait(showing.pause);
        let reply = GivenAnswer { confirm: showing.confirm_word.clone(), ..Choice::Batch.into() };
        sample.run(Command::Decide { showing, reply, prepared });
    }
    assert!(sample.machine.state().history.case(request_id).is_some_and(Case::is_granted));
    sample.wait(Millis::seconds(5));
    let event = Event::Action(ActionEvent::Finished { request_id, outcome: Outcome::Ok });
    sample.record(Draft { event, details: template.end.clone() });
    request_id
}

/// Writes a mirror of `calls` calls of `kinds` in turn. Denials and the like come between them.
pub fn write_mirror(home: &Home, kinds: &[Kind], calls: usize) -> State {
    let templates = templates(kinds);
    let mut templates = templates.iter().cycle();
    let (mut made, mut held) = (0, VecDeque::new());
    sample::write_mirror_with(home, 1, sample::START, |sample| {
        if made % 1000 == 0 {
            (0..10).for_each(|_| sample.step());
        }
        let trace_id = TraceId(sample.uuid());
        for template in templates.by_ref().take(CALLS_PER_TURN) {
            let request_id = repeat(sample, template, trace_id);
            held.extend(template.files.is_some().then_some(request_id));
        }
        if held.len() > COPIES_HELD + 128 {
            let request_ids = held.drain(..128).collect();
            sample.record(Event::Action(ActionEvent::CopiesExpired { request_ids }));
        }
        made += CALLS_PER_TURN;
        made < calls
    })
}
