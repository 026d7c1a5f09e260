//! The two directions of the proxy, and the calls that are under way between them.
//!
//! The server's input is locked before the table of calls, and the table is never held while the
//! server is written to: a server may not read until its own output has been taken.

use std::collections::{HashMap, HashSet};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::process::ChildStdin;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::message::{Fault, McpCall};
use crate::approval::Outcome;
use crate::gateway::call::failure;
use crate::platform::lock;

/// Each call has a thread and a connection.
const CALLS_MAX: usize = 200;
/// How long a result waits for the daemon to note the files' state, before the client can go on
/// to change them again.
const REPORT_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Relay {
    server: Mutex<Option<ChildStdin>>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    calls: HashMap<Value, Entry>,
    /// Ids whose response the client is not to get.
    muted: HashSet<Value>,
    /// The threads of calls that are over, which may have a last word for the daemon.
    parting: Vec<mpsc::Receiver<()>>,
}

#[derive(PartialEq)]
enum Stage {
    Held,
    Forwarded,
    /// The server has answered with the id of a task, which runs on.
    Task(Value),
}

struct Entry {
    stage: Stage,
    progress_token: Option<Value>,
    /// How many times the proxy has reported progress. The server's has to go on from there.
    reports: u32,
    ending: Arc<OnceLock<Outcome>>,
    /// Closing this wakes the call's thread.
    _wake: PipeWriter,
    /// This ends when the call's thread does.
    thread: mpsc::Receiver<()>,
}

/// The side of a call's entry that its thread holds.
pub(super) struct Ticket {
    /// Set once the call is over for the client.
    pub ending: Arc<OnceLock<Outcome>>,
    /// Readable from then on.
    pub woken: PipeReader,
    _alive: mpsc::Sender<()>,
}

impl Table {
    fn end(&mut self, id: &Value, outcome: Outcome) -> Option<mpsc::Receiver<()>> {
        let entry = self.calls.remove(id)?;
        let _ = entry.ending.set(outcome);
        Some(entry.thread)
    }

    fn abandon(&mut self, id: &Value, outcome: Outcome) {
        self.parting.retain(|thread| thread.try_recv() == Err(mpsc::TryRecvError::Empty));
        let thread = self.end(id, outcome);
        self.parting.extend(thread);
    }

    /// The entry that `ticket` is for. A later call may have taken the id of one that is over.
    fn entry(&mut self, call: &McpCall, ticket: &Ticket) -> Option<&mut Entry> {
        self.calls.get_mut(&call.id).filter(|_| ticket.ending.get().is_none())
    }

    /// The call that a message from the server ends, and how.
    fn ended_by(&mut self, message: &Value) -> Option<(Value, Outcome)> {
        let body = message.get("result").unwrap_or(&message["params"]);
        let task = body.get("task").unwrap_or(body);
        let stage = task.get("taskId").map(|id| Stage::Task(id.clone()));
        if message["method"].is_null()
            && let Some(entry) = self.calls.get_mut(&message["id"])
            && entry.stage == Stage::Forwarded
        {
            let Some(stage) = stage else {
                let has_failed = message.get("error").is_some() || body["isError"] == true;
                let outcome = if has_failed { Outcome::Failed } else { Outcome::Ok };
                return Some((message["id"].clone(), outcome));
            };
            entry.stage = stage;
            return None;
        }
        let outcome = match task["status"].as_str()? {
            "completed" => Outcome::Ok,
            "failed" => Outcome::Failed,
            "cancelled" => Outcome::Stopped,
            _ => return None,
        };
        let mut calls = self.calls.iter();
        calls
            .find(|(_, entry)| Some(&entry.stage) == stage.as_ref())
            .map(|(id, _)| (id.clone(), outcome))
    }

    /// Raises the server's progress above the proxy's own. Says whether it had to.
    fn offset_progress(&self, message: &mut Value) -> bool {
        let token = message["params"].get("progressToken");
        let entry = self
            .calls
            .values()
            .find(|entry| entry.reports > 0 && entry.progress_token.as_ref() == token);
        let Some(offset) = entry.map(|entry| entry.reports + 1) else { return false };
        for key in ["progress", "total"] {
            let Some(number) = message["params"].get_mut(key) else { continue };
            if let Some(whole) = number.as_i64() {
                *number = whole.saturating_add(offset.into()).into();
            } else if let Some(fraction) = number.as_f64() {
                *number = (fraction + f64::from(offset)).into();
            }
        }
        true
    }
}

/// A side that has gone shows as the end of what it sends, so a failed write needs no answer.
fn write_line(mut to: impl Write, line: &[u8]) {
    let _ = to.write_all(&[line, b"\n"].concat()).and_then(|()| to.flush());
}

impl Relay {
    pub(super) fn new(server: ChildStdin) -> Self {
        Self { server: Mutex::new(Some(server)), table: Mutex::default() }
    }

    pub(super) fn tell_client(&self, message: &Value) {
        write_line(io::stdout().lock(), message.to_string().as_bytes());
    }

    pub(super) fn tell_server(&self, line: &str) {
        self.tell_server_if(|_| Some(line));
    }

    /// Changes the table and sends the line that comes of it, with no other line in between.
    fn tell_server_if<L: AsRef<str>>(&self, change: impl FnOnce(&mut Table) -> Option<L>) -> bool {
        let mut server = lock(&self.server);
        let line = change(&mut lock(&self.table));
        let sent = server.as_mut().zip(line);
        sent.map(|(server, line)| write_line(server, line.as_ref().as_bytes())).is_some()
    }

    pub(super) fn close_server(&self) {
        lock(&self.server).take();
    }

    /// Enters a call as held, or gives the response that turns it away.
    pub(super) fn hold(&self, call: &McpCall) -> Result<Ticket, Value> {
        let mut table = lock(&self.table);
        if table.calls.contains_key(&call.id) {
            return Err(Fault::invalid(Some(&call.id), "its id is still in use").response());
        } else if table.calls.len() >= CALLS_MAX {
            return Err(call.refusal(&format!(
                "Not run. {CALLS_MAX} calls are under way, which is myclaw's limit. Wait for some."
            )));
        }
        let (woken, _wake) = io::pipe().map_err(|cause| call.refusal(&failure(&cause.into())))?;
        let (_alive, thread) = mpsc::channel();
        let ticket = Ticket { ending: Arc::default(), woken, _alive };
        let (progress_token, ending) = (call.progress_token.clone(), ticket.ending.clone());
        let entry = Entry { stage: Stage::Held, progress_token, reports: 0, ending, _wake, thread };
        table.muted.remove(&call.id);
        table.calls.insert(call.id.clone(), entry);
        Ok(ticket)
    }

    /// Tells a client that asked for progress that its call is still held.
    pub(super) fn report(&self, call: &McpCall, ticket: &Ticket) {
        let mut table = lock(&self.table);
        if let Some((entry, token)) = table.entry(call, ticket).zip(call.progress_token.as_ref()) {
            entry.reports += 1;
            let message = "Waiting for approval in myclaw";
            let params =
                json!({ "progressToken": token, "progress": entry.reports, "message": message });
            self.tell_client(
                &json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }),
            );
        }
    }

    /// Sends a granted call on, unless it was given up. Says whether it did.
    pub(super) fn forward(&self, call: &McpCall, ticket: &Ticket) -> bool {
        self.tell_server_if(|table| {
            table.entry(call, ticket)?.stage = Stage::Forwarded;
            Some(&call.line)
        })
    }

    /// Answers a held call in the server's place, unless it was given up.
    pub(super) fn refuse(&self, call: &McpCall, ticket: &Ticket, text: &str) {
        let mut table = lock(&self.table);
        if table.entry(call, ticket).is_some() {
            table.end(&call.id, Outcome::Stopped);
            self.tell_client(&call.refusal(text));
        }
    }

    /// Cancels a call that the server has, for an undo.
    pub(super) fn stop(&self, call: &McpCall, ticket: &Ticket) {
        self.tell_server_if(|table| {
            let message = if let Stage::Task(task) = &table.entry(call, ticket)?.stage {
                let mut params = json!({ "taskId": task });
                if let Some(meta) = &call.meta {
                    params["_meta"] = meta.clone();
                }
                let id = json!(format!("myclaw-{}", uuid::Uuid::new_v4()));
                table.muted.insert(id.clone());
                json!({ "jsonrpc": "2.0", "id": id, "method": "tasks/cancel", "params": params })
            } else {
                table.muted.insert(call.id.clone());
                self.tell_client(&call.refusal("Cancelled. The user undid this call with myclaw."));
                let params = json!({ "requestId": call.id, "reason": "undone with myclaw" });
                json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params })
            };
            table.abandon(&call.id, Outcome::Stopped);
            Some(message.to_string())
        });
    }

    /// The client gives a request up. The server hears of that unless it never had the request.
    pub(super) fn cancel(&self, id: &Value, line: &str) {
        self.tell_server_if(|table| {
            let is_held = table.calls.get(id).is_some_and(|entry| entry.stage == Stage::Held);
            table.abandon(id, Outcome::Stopped);
            (!is_held).then_some(line)
        });
    }

    pub(super) fn give_up_held(&self) {
        let mut table = lock(&self.table);
        let held = table.calls.iter().filter(|(_, entry)| entry.stage == Stage::Held);
        for id in held.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            table.abandon(&id, Outcome::Stopped);
        }
    }

    /// Passes on a line of the server's.
    pub(super) fn pass_to_client(&self, mut line: Vec<u8>) {
        let mut table = lock(&self.table);
        let mut thread = None;
        if !(table.calls.is_empty() && table.muted.is_empty()) {
            let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
            if message["method"].is_null() && table.muted.remove(&message["id"]) {
                return;
            } else if message["method"] == "notifications/progress" {
                if table.offset_progress(&mut message) {
                    line = message.to_string().into_bytes();
                }
            } else if let Some((id, outcome)) = table.ended_by(&message) {
                thread = table.end(&id, outcome);
            }
        }
        drop(table);
        let _ = thread.map(|thread| thread.recv_timeout(REPORT_WAIT));
        write_line(io::stdout().lock(), &line);
    }

    /// Ends every call once the server has gone, and gives their threads `time` to tell the daemon.
    pub(super) fn part(&self, time: Duration) {
        let deadline = Instant::now() + time;
        let mut table = lock(&self.table);
        for id in table.calls.keys().cloned().collect::<Vec<_>>() {
            table.abandon(&id, Outcome::Failed);
        }
        let threads = std::mem::take(&mut table.parting);
        drop(table);
        for thread in threads {
            let _ = thread.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
