//! The Bot API's side of the fake: its methods, limits and errors.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::html::parse;
use super::http::Response;
use super::{BOT_ID, BOT_NAME, Message};

/// A chat takes one write a second, after a burst of this many.
const BURST: u32 = 20;
const WRITES: [&str; 3] = ["sendMessage", "editMessageText", "editMessageReplyMarkup"];

/// What a call meets in place of its method.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    HangUp,
    /// The method is carried out, and its answer is lost.
    LoseAnswer,
    /// A proxy's page, which quotes the URL.
    BadGateway,
    /// An error of the API's own, which quotes the URL.
    Internal,
    Flood(u64),
    /// No answer until the fault is lifted.
    Stall,
}

/// A fault for the calls of a method, or of all with `*`, after `skip` of them and for `count`.
pub struct Planned {
    pub method: &'static str,
    pub skip: usize,
    pub count: usize,
    pub fault: Fault,
}

#[derive(Default)]
pub struct State {
    pub token: String,
    pub updates: VecDeque<Value>,
    pub last_id: i64,
    pub messages: Vec<Message>,
    /// The method of each call so far.
    pub calls: Vec<String>,
    /// The answer to each press, by its id.
    pub toasts: HashMap<String, String>,
    /// The users who have written to the bot, and have not blocked it.
    pub reachable: BTreeSet<i64>,
    pub faults: Vec<Planned>,
    pub has_webhook: bool,
    /// Another program polls, and evicts every poll that waits.
    pub has_rival: bool,
    /// What the client did that a sound one never does.
    pub offences: Vec<String>,
    polls: u64,
    paid_until: HashMap<i64, Instant>,
    barred_until: HashMap<i64, Instant>,
}

#[derive(Default)]
pub struct Server {
    state: Mutex<State>,
    pub changed: Condvar,
}

type Outcome = Result<Value, (u16, String)>;

fn error(code: u16, description: &str) -> (u16, String) {
    (code, description.to_owned())
}

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn answer(&self, path: &str, body: Value) -> Response {
        let (token, method) = path.strip_prefix("/bot")?.split_once('/')?;
        let mut state = self.state();
        state.calls.push(method.to_owned());
        self.changed.notify_all();
        let chat = body["chat_id"].as_i64().unwrap_or_default();
        let mut fault = state.next_fault(method);
        if WRITES.contains(&method) && state.is_flooding(chat) {
            fault = Some(Fault::Flood(1));
        }
        if fault == Some(Fault::Stall) {
            let is_stalled = |state: &mut State| {
                state.faults.iter().any(|planned| planned.fault == Fault::Stall)
            };
            state = self.changed.wait_while(state, is_stalled).unwrap();
        }
        let outcome = match fault {
            Some(Fault::HangUp) => return None,
            Some(Fault::BadGateway) => return Some((502, format!("<h1>No way to {path}</h1>"))),
            Some(Fault::Internal) => Err(error(500, &format!("Internal Server Error at {path}"))),
            Some(Fault::Flood(seconds)) => {
                state.barred_until.insert(chat, Instant::now() + Duration::from_secs(seconds));
                let body = json!({ "ok": false, "error_code": 429, "description": "Too Many Requests",
                                   "parameters": { "retry_after": seconds } });
                return Some((429, body.to_string()));
            }
            _ if token != state.token => Err(error(401, "Unauthorized")),
            _ if method == "getUpdates" => self.updates(state, &body),
            _ => state.call(method, &body),
        };
        self.changed.notify_all();
        match outcome {
            _ if fault == Some(Fault::LoseAnswer) => None,
            Ok(result) => Some((200, json!({ "ok": true, "result": result }).to_string())),
            Err((code, text)) => Some((
                code,
                json!({ "ok": false, "error_code": code, "description": text }).to_string(),
            )),
        }
    }

    fn updates(&self, mut state: MutexGuard<'_, State>, body: &Value) -> Outcome {
        if body["allowed_updates"] != json!(["message", "callback_query"]) {
            state
                .offences
                .push(format!("allowed_updates is remembered, so it must be sent: {body}"));
        }
        if let Some(offset) = body["offset"].as_i64() {
            state.updates.retain(|update| update["update_id"].as_i64() >= Some(offset));
        }
        state.polls += 1;
        self.changed.notify_all();
        let (poll, wait) = (state.polls, body["timeout"].as_u64().unwrap_or(0).min(50));
        let is_evicted = |state: &State| state.polls != poll || state.has_rival && wait > 0;
        let is_quiet = |state: &mut State| {
            state.updates.is_empty() && !is_evicted(state) && !state.has_webhook
        };
        let (state, _) =
            self.changed.wait_timeout_while(state, Duration::from_secs(wait), is_quiet).unwrap();
        if state.has_webhook {
            Err(error(409, "Conflict: can't use getUpdates method while webhook is active"))
        } else if is_evicted(&state) {
            Err(error(409, "Conflict: terminated by other getUpdates request"))
        } else {
            Ok(state.updates.iter().take(100).cloned().collect())
        }
    }
}

impl State {
    pub fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn next_fault(&mut self, method: &str) -> Option<Fault> {
        let applies = |plan: &&mut Planned| [method, "*"].contains(&plan.method) && plan.count > 0;
        let plan = self.faults.iter_mut().find(applies)?;
        if plan.skip > 0 {
            plan.skip -= 1;
            return None;
        }
        plan.count -= 1;
        Some(plan.fault.clone())
    }

    fn is_flooding(&mut self, chat: i64) -> bool {
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let paid_until = self.paid_until.entry(chat).or_insert(now);
        *paid_until = now.max(*paid_until) + second;
        let is_flooding = *paid_until > now + second * BURST
            || self.barred_until.get(&chat).is_some_and(|until| now < *until);
        if is_flooding {
            self.offences.push(format!("a write to {chat} came too soon"));
        }
        is_flooding
    }

    fn call(&mut self, method: &str, body: &Value) -> Outcome {
        let outcome = match method {
            "getMe" => Ok(json!({ "id": BOT_ID, "is_bot": true, "username": BOT_NAME })),
            "answerCallbackQuery" => {
                let text = body["text"].as_str().unwrap_or_default();
                self.toasts.insert(body["callback_query_id"].as_str().unwrap().into(), text.into());
                let fits = text.chars().count() <= 200;
                fits.then_some(json!(true))
                    .ok_or_else(|| error(400, "Bad Request: MESSAGE_TOO_LONG"))
            }
            _ if WRITES.contains(&method) => self.write(method, body),
            _ => Err(error(404, "Not Found")),
        };
        let is_fair = |text: &str| {
            ["not modified", "to edit", "blocked"].iter().any(|part| text.contains(part))
        };
        if let Some((_, text)) = outcome.as_ref().err().filter(|(_, text)| !is_fair(text)) {
            self.offences.push(format!("{text}: {method} {body}"));
        }
        outcome
    }

    fn write(&mut self, method: &str, body: &Value) -> Outcome {
        let chat = body["chat_id"].as_i64().unwrap();
        if !self.reachable.contains(&chat) {
            return Err(error(403, "Forbidden: bot was blocked by the user"));
        }
        let buttons = buttons(&body["reply_markup"])?;
        let parsed = body["text"].as_str().map(parse).transpose().map_err(|text| (400, text))?;
        if parsed.is_some()
            && (body["parse_mode"] != "HTML" || body["link_preview_options"]["is_disabled"] != true)
        {
            self.offences.push(format!("previews are on, or the text is not HTML: {body}"));
        }
        let id = if method == "sendMessage" {
            let (id, is_silent) = (self.next_id(), body["disable_notification"] == true);
            let (parsed, buttons) = (parsed.unwrap(), vec![(Instant::now(), buttons)]);
            self.messages.push(Message { id, chat, parsed, keyboards: buttons, is_silent });
            id
        } else {
            let found = self
                .messages
                .iter_mut()
                .find(|message| message.chat == chat && body["message_id"] == message.id);
            let message =
                found.ok_or_else(|| error(400, "Bad Request: message to edit not found"))?;
            let parsed = parsed.unwrap_or_else(|| message.parsed.clone());
            if parsed == message.parsed && buttons == *message.keyboard() {
                return Err(error(400, "Bad Request: message is not modified"));
            }
            message.parsed = parsed;
            message.keyboards.push((Instant::now(), buttons));
            message.id
        };
        Ok(json!({ "message_id": id, "chat": { "id": chat, "type": "private" } }))
    }
}

fn buttons(markup: &Value) -> Result<super::Keyboard, (u16, String)> {
    let button = |button: &Value| match (button["text"].as_str(), button["callback_data"].as_str())
    {
        (Some(text), Some(data)) if (1..=64).contains(&data.len()) => {
            Ok((text.into(), data.into()))
        }
        _ => Err(error(400, "Bad Request: BUTTON_DATA_INVALID")),
    };
    let rows = markup["inline_keyboard"].as_array().into_iter().flatten();
    rows.map(|row| row.as_array().unwrap().iter().map(button).collect()).collect()
}
