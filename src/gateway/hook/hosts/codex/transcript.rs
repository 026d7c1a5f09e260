//! What Codex's events leave out and its transcript tells: whether the sandbox is on, and whether a
//! command asks to leave it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde_json::Value;

use crate::gateway::hook::event::HookEvent;

const FIRST_READ_BYTES: u64 = 64 << 10;
const READ_BYTES_MAX: u64 = 256 << 20;

/// The values of `sandbox_permissions` that go beyond the sandbox.
const ESCALATIONS: [&str; 2] = ["require_escalated", "additional_permissions"];

/// The present turn, from its `turn_context` record on. It is empty if there is no transcript.
pub(super) struct Transcript(Vec<u8>);

fn is_turn_start(line: &[u8]) -> bool {
    let start = line[..line.len().min(128)].split(|byte| *byte == b'\n').next().unwrap_or_default();
    memchr::memmem::find(start, br#""type":"turn_context""#).is_some()
}

impl Transcript {
    pub(super) fn of(event: &HookEvent) -> Self {
        let file = event.transcript_path.as_ref().and_then(|path| File::open(path).ok());
        let last = Self(file.and_then(|file| last_turn(&file)).unwrap_or_default());
        // An earlier turn may have had another sandbox. A subagent has that of its parent's turn.
        let is_present = last.turn()["turn_id"].as_str() == event.turn_id.as_deref();
        if is_present || event.agent_id.is_some() { last } else { Self(Vec::new()) }
    }

    /// The settings of the turn.
    pub(super) fn turn(&self) -> Value {
        let line = self.0.split(|byte| *byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice::<Value>(line).unwrap_or_default()["payload"].take()
    }

    /// The items that contain `needle`, newest first.
    fn items<'a>(&'a self, needle: &'a str) -> impl Iterator<Item = Value> {
        let lines = self.0.rsplit(|byte| *byte == b'\n');
        let lines = lines.filter(|line| memchr::memmem::find(line, needle.as_bytes()).is_some());
        lines.filter_map(|line| Some(serde_json::from_slice::<Value>(line).ok()?["payload"].take()))
    }

    /// The model's latest request to run `command`, as text. In code mode it is part of a script.
    fn request_for(&self, command: &str) -> Option<String> {
        self.items("_call\"").find_map(|item| {
            if let Some(arguments) = item["arguments"].as_str() {
                let mut arguments: Value = serde_json::from_str(arguments).ok()?;
                let asked = arguments.as_object_mut()?.remove("cmd")?;
                return (asked.as_str()?.trim() == command.trim()).then(|| arguments.to_string());
            }
            let script = item["input"].as_str().filter(|_| item["name"] == "exec")?;
            let calls: Vec<_> = script.split("exec_command(").skip(1).collect();
            let quoted = Value::from(command).to_string();
            let only = calls.first().filter(|_| calls.len() == 1);
            let call = only.or_else(|| calls.iter().find(|call| call.contains(&quoted)));
            Some(call.map_or(String::new(), |call| call.replace(&quoted, "")))
        })
    }

    /// Whether `command` is seen to ask for more than the sandbox allows. A miss costs a second
    /// card, since the host then asks.
    pub(super) fn escalates(&self, command: &str) -> bool {
        let request = self.request_for(command).unwrap_or_default();
        ESCALATIONS.iter().any(|word| request.contains(word))
    }

    /// Whether that cannot be ruled out. A script can compute its arguments.
    pub(super) fn may_escalate(&self, command: &str) -> bool {
        let arguments = self.request_for(command).map(|text| serde_json::from_str::<Value>(&text));
        let arguments = arguments.and_then(Result::ok);
        arguments.is_none_or(|arguments| !arguments["sandbox_permissions"].is_null())
    }

    /// Whether the host refused to start a call.
    pub(super) fn was_rejected(&self, call_id: &str) -> bool {
        let is_output = |item: &Value| item["call_id"] == call_id && item["output"].is_string();
        self.items(call_id).find(is_output).is_some_and(|item| {
            let said = item["output"].as_str().unwrap_or_default();
            said.starts_with("exec_command failed: CreateProcess")
                || said.starts_with("patch rejected")
        })
    }
}

/// Reads ever more of the end of the file, which can be very long, until a turn begins in it.
fn last_turn(file: &File) -> Option<Vec<u8>> {
    let length = file.metadata().ok()?.len();
    let mut wanted = FIRST_READ_BYTES;
    loop {
        let mut tail = vec![0; usize::try_from(wanted.min(length)).ok()?];
        file.read_exact_at(&mut tail, length.saturating_sub(wanted)).ok()?;
        let starts = memchr::memrchr_iter(b'\n', &tail).map(|at| at + 1);
        let mut starts = starts.chain((wanted >= length).then_some(0));
        if let Some(start) = starts.find(|start| is_turn_start(&tail[*start..])) {
            return Some(tail.split_off(start));
        } else if wanted >= length.min(READ_BYTES_MAX) {
            return None;
        }
        wanted *= 4;
    }
}
