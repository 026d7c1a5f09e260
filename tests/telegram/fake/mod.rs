//! A Bot API on the loopback interface, and the people who use Telegram through it.
//!
//! A test fails if the client ever sends bad markup, leaves previews on, or writes too fast.

mod html;
mod http;
pub mod proxy;
mod server;
pub mod tls;

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

pub use server::Fault;
use server::{Planned, Server, State};

use crate::support::{DEADLINE, with};

pub const BOT_ID: i64 = 424_242;
pub const BOT_NAME: &str = "gate_bot";
/// The secret half of the token.
pub const SECRET: &str = "not-a-real_secret";

pub fn token() -> String {
    format!("{BOT_ID}:{SECRET}")
}

#[derive(Debug, Clone, Copy)]
pub struct User(pub i64, pub Option<&'static str>);

impl User {
    fn json(self) -> Value {
        let name = self.1.map_or(json!({}), |name| json!({ "username": name }));
        with(json!({ "id": self.0, "is_bot": false, "first_name": "A" }), name)
    }

    fn chat(self) -> Value {
        json!({ "id": self.0, "type": "private" })
    }
}

/// Rows of labels, each with its data.
pub type Keyboard = Vec<Vec<(String, String)>>;

/// A message from the bot, as it was when it was looked at.
#[derive(Debug, Clone)]
pub struct Message {
    pub id: i64,
    pub chat: i64,
    pub parsed: html::Parsed,
    /// Its buttons after the send and after each edit, with the time of that.
    pub keyboards: Vec<(Instant, Keyboard)>,
    pub is_silent: bool,
}

impl Message {
    pub fn text(&self) -> &str {
        &self.parsed.text
    }

    pub fn keyboard(&self) -> &Keyboard {
        &self.keyboards.last().unwrap().1
    }

    pub fn labels(&self) -> Vec<Vec<&str>> {
        self.keyboard().iter().map(|row| row.iter().map(|(label, _)| &**label).collect()).collect()
    }

    pub fn has_button(&self, start: &str) -> bool {
        self.keyboard().iter().flatten().any(|(label, _)| label.starts_with(start))
    }

    #[track_caller]
    pub fn data(&self, label: &str) -> &str {
        let found = self.keyboard().iter().flatten().find(|button| button.0 == label);
        &found.unwrap_or_else(|| panic!("no button {label:?} on {self:#?}")).1
    }
}

pub struct Fake {
    pub url: String,
    server: Arc<Server>,
}

impl Fake {
    pub fn start() -> Self {
        Self::serving(None)
    }

    pub fn serving(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let server = Arc::new(Server::default());
        server.state().token = token();
        let own = server.clone();
        Self { url: http::serve(tls, move |path, body| own.answer(path, body)), server }
    }

    /// Looks at or changes the server's state.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.server.state());
        self.server.changed.notify_all();
        result
    }

    #[track_caller]
    pub fn wait<T>(&self, what: &str, probe: impl Fn(&State) -> Option<T>) -> T {
        let is_missing = |state: &mut State| probe(state).is_none();
        let (state, _) = self
            .server
            .changed
            .wait_timeout_while(self.server.state(), DEADLINE, is_missing)
            .unwrap();
        let (found, messages) = (probe(&state), state.messages.clone());
        drop(state);
        found.unwrap_or_else(|| panic!("gave up waiting for {what}; the chats hold {messages:#?}"))
    }

    /// Has `count` calls of `method` meet a fault, after `skip` that do not.
    pub fn plan(&self, method: &'static str, skip: usize, count: usize, fault: Fault) {
        self.with(|state| state.faults.push(Planned { method, skip, count, fault }));
    }

    pub fn mend(&self) {
        self.with(|state| state.faults.clear());
    }

    pub fn calls(&self, method: &str) -> usize {
        self.with(|state| state.calls.iter().filter(|call| *call == method).count())
    }

    #[track_caller]
    pub fn wait_for_calls(&self, method: &str, count: usize) {
        let calls = |state: &State| state.calls.iter().filter(|call| *call == method).count();
        self.wait(method, |state| (calls(state) >= count).then_some(()));
    }

    /// Queues an update, and gives it with its id.
    pub fn push(&self, update: Value) -> Value {
        self.with(|state| {
            let update = with(update, json!({ "update_id": state.next_id() }));
            state.updates.push_back(update.clone());
            update
        })
    }

    /// Waits until every update has been acknowledged.
    #[track_caller]
    pub fn drained(&self) {
        self.wait("the updates to be acknowledged", |state| state.updates.is_empty().then_some(()));
    }

    pub fn say(&self, user: User, text: &str) -> Value {
        self.say_with(user, text, json!({}))
    }

    /// Sends a message from `user`, with the fields of `changes` put in.
    pub fn say_with(&self, user: User, text: &str, changes: Value) -> Value {
        let id = self.with(|state| {
            state.reachable.insert(user.0);
            state.next_id()
        });
        let message = json!({ "message_id": id, "from": user.json(), "chat": user.chat(),
                              "date": chrono::Utc::now().timestamp(), "text": text });
        self.push(json!({ "message": with(message, changes) }))
    }

    pub fn reply(&self, user: User, to: &Message, text: &str) {
        let quoted = json!({ "message_id": to.id, "chat": user.chat(), "text": to.text() });
        self.say_with(user, text, json!({ "reply_to_message": quoted }));
    }

    /// Presses without waiting, with the fields of `changes` put in. Gives the press's id.
    pub fn send_press(&self, user: User, on: &Message, data: &str, changes: Value) -> String {
        let id = format!("press{}", self.with(State::next_id));
        let message = json!({ "message_id": on.id, "date": 1, "chat": { "id": on.chat } });
        let press = json!({ "id": id, "from": user.json(), "chat_instance": "1", "message": message, "data": data });
        self.push(json!({ "callback_query": with(press, changes) }));
        id
    }

    #[track_caller]
    pub fn toast(&self, press: &str) -> String {
        self.wait("the answer to a press", |state| state.toasts.get(press).cloned())
    }

    /// Presses a button, and gives the bot's answer.
    #[track_caller]
    pub fn press(&self, user: User, on: &Message, label: &str) -> String {
        self.toast(&self.send_press(user, on, on.data(label), json!({})))
    }

    /// The messages in a chat, but for the daily checkpoint, which comes when it will.
    pub fn chat(&self, user: User) -> Vec<Message> {
        let is_daily = |message: &Message| {
            message.is_silent && message.text().starts_with("Ledger checkpoint")
        };
        self.with(|state| {
            state
                .messages
                .iter()
                .filter(|message| message.chat == user.0 && !is_daily(message))
                .cloned()
                .collect()
        })
    }

    /// Waits for a message in a chat that is `wanted`, and gives the latest such.
    #[track_caller]
    pub fn find(&self, user: User, what: &str, wanted: impl Fn(&Message) -> bool) -> Message {
        self.wait(what, |state| {
            state
                .messages
                .iter()
                .rfind(|message| message.chat == user.0 && wanted(message))
                .cloned()
        })
    }

    /// Sends a message, and waits for a later one from the bot that holds `part`.
    #[track_caller]
    pub fn command(&self, user: User, text: &str, part: &str) -> Message {
        let id = self.say(user, text)["update_id"].as_i64().unwrap();
        self.find(user, part, |message| message.id > id && message.text().contains(part))
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        let offences = self.with(|state| std::mem::take(&mut state.offences));
        assert!(offences.is_empty() || std::thread::panicking(), "{offences:#?}");
    }
}
