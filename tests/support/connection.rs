//! A client that knows nothing but JSON-RPC, so that tests see the protocol as a stranger does.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::{DEADLINE, eventually};

/// The parameters of an ordinary request that can be batched, from `cli:ada`.
pub fn request(effect_class: &str) -> Value {
    json!({
        "sender": "cli:ada",
        "channel": "cli",
        "tool_name": "tool",
        "args": {},
        "effect_class": effect_class,
        "summary": "do the work",
        "reversibility": "reversible_with_cost",
        "risk": "medium",
    })
}

/// The object `base` with the fields of `changes` put in.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// An error that the daemon sent.
#[derive(Debug, Clone, PartialEq)]
pub struct RpcFailure {
    pub code: i64,
    pub kind: String,
    pub message: String,
    pub data: Box<Value>,
}

/// What came of a call.
pub type Reply = Result<Value, RpcFailure>;

/// A request that was sent.
#[derive(Debug, Clone, PartialEq)]
pub struct Asked {
    /// Its `request_id`.
    pub id: String,
    /// The id of the call that carries it.
    pub call: u64,
    /// Whether it had to wait for a person.
    pub is_waiting: bool,
}

/// A connection to one of the daemon's sockets.
pub struct Connection {
    stream: BufReader<UnixStream>,
    /// Messages that came while another was awaited.
    kept: VecDeque<Value>,
    next_call: u64,
}

impl Connection {
    #[track_caller]
    pub fn open(socket: impl AsRef<Path>) -> Self {
        Self::try_open(socket).expect("no daemon is listening")
    }

    pub fn try_open(socket: impl AsRef<Path>) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.set_write_timeout(Some(DEADLINE))?;
        Ok(Self { stream: BufReader::new(stream), kept: VecDeque::new(), next_call: 1 })
    }

    /// Sends bytes as they are. A broken connection shows on the next read.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.stream.get_mut().write_all(bytes.as_ref());
    }

    /// Sends a call without waiting, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let id = self.next_call;
        self.next_call += 1;
        let call = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.send_raw(format!("{call}\n"));
        id
    }

    /// The first message that is `wanted`, or `None` once the daemon has hung up.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        if let Some(index) = self.kept.iter().position(&wanted) {
            return self.kept.remove(index);
        }
        loop {
            let mut line = String::new();
            match self.stream.read_line(&mut line) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    panic!("the daemon is silent; unclaimed messages: {:#?}", self.kept)
                }
                _ if !line.ends_with('\n') => return None,
                _ => {}
            }
            let message = serde_json::from_str(&line).unwrap();
            if wanted(&message) {
                return Some(message);
            }
            self.kept.push_back(message);
        }
    }

    /// The answer to the call with this id.
    #[track_caller]
    pub fn reply(&mut self, call: impl Into<Value>) -> Reply {
        let call = call.into();
        let is_reply = |message: &Value| message.get("id") == Some(&call);
        let mut message = self.receive(is_reply).expect("the daemon hung up");
        let Some(error) = message.get("error") else { return Ok(message["result"].take()) };
        Err(RpcFailure {
            code: error["code"].as_i64().unwrap(),
            kind: error["data"]["kind"].as_str().unwrap_or_default().to_owned(),
            message: error["message"].as_str().unwrap().to_owned(),
            data: Box::new(error["data"].clone()),
        })
    }

    /// Calls a method and waits for its answer.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Reply {
        let call = self.send(method, params);
        self.reply(call)
    }

    /// The parameters of the next notification with this name.
    #[track_caller]
    pub fn notification(&mut self, method: &str) -> Value {
        let found = self.receive(|message| message["method"] == method);
        found.expect("the daemon hung up")["params"].take()
    }

    /// As an agent: sends a request, with an id if it has none, and returns as soon as it is
    /// either waiting for a person or answered.
    #[track_caller]
    pub fn ask(&mut self, mut request: Value) -> Asked {
        if request["request_id"].is_null() {
            request["request_id"] = json!(uuid::Uuid::new_v4());
        }
        request["notify"] = json!(true);
        let id = request["request_id"].as_str().unwrap().to_owned();
        let call = self.send("request", request);
        let news = self.receive(|message| {
            message["id"] == call
                || message["method"] == "waiting" && message["params"]["request_id"] == id
        });
        let news = news.expect("the daemon hung up");
        let is_waiting = news["method"] == "waiting";
        if !is_waiting {
            self.kept.push_back(news);
        }
        Asked { id, call, is_waiting }
    }

    /// As an agent: the `Approval` of a request.
    #[track_caller]
    pub fn verdict(&mut self, asked: &Asked) -> Value {
        self.reply(asked.call).unwrap()
    }

    /// As an approver: the ids of the pending requests, oldest first.
    #[track_caller]
    pub fn pending_ids(&mut self) -> Vec<String> {
        let pending = self.call("pending", json!({})).unwrap();
        let id = |request: &Value| request["request_id"].as_str().unwrap().to_owned();
        pending.as_array().unwrap().iter().map(id).collect()
    }

    /// As an approver: waits until something is pending, and gives the id of the oldest.
    #[track_caller]
    pub fn next_pending(&mut self) -> String {
        eventually("a pending request", || self.pending_ids().into_iter().next())
    }

    /// As an approver: the result of `show`.
    #[track_caller]
    pub fn show(&mut self, request_id: &str) -> Value {
        self.call("show", json!({ "request_id": request_id })).unwrap()
    }

    /// As an approver: one `decide` on a card that was shown, with its word if it takes one.
    #[track_caller]
    pub fn decide(&mut self, shown: &Value, params: Value) -> Reply {
        let base = json!({ "ticket": shown["ticket"], "confirm": shown["confirm_word"] });
        self.call("decide", with(base, params))
    }

    /// As an approver: shows a card, sits out its pause, and answers. Gives the `Approval`.
    #[track_caller]
    pub fn answer(&mut self, request_id: &str, params: Value) -> Value {
        let shown = self.show(request_id);
        loop {
            match self.decide(&shown, params.clone()) {
                Err(early) if early.kind == "too_early" => std::thread::sleep(
                    Duration::from_millis(early.data["wait_ms"].as_u64().unwrap()),
                ),
                reply => return reply.unwrap(),
            }
        }
    }

    #[track_caller]
    pub fn approve(&mut self, request_id: &str) -> Value {
        self.answer(request_id, json!({ "choice": "approve" }))
    }

    #[track_caller]
    pub fn batch(&mut self, request_id: &str) -> Value {
        self.answer(request_id, json!({ "choice": "batch" }))
    }

    #[track_caller]
    pub fn deny(&mut self, request_id: &str) -> Value {
        self.answer(request_id, json!({ "choice": "deny" }))
    }
}
