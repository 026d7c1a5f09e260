//! A daemon whose Telegram is the fake, with an agent to ask through.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, Message, User, token};
use crate::support::{Asked, Connection, Daemon, NO_PAUSE, Sandbox, eventually, request, with};

pub const ADA: User = User(5_550_001_234, Some("ada"));
pub const BOB: User = User(5_550_002_345, Some("bob"));
pub const EVE: User = User(5_550_006_666, Some("eve"));

/// An ordinary request from Ada on Telegram, with the fields of `changes` put in.
pub fn asking(changes: Value) -> Value {
    let own = json!({ "sender": "telegram:@ada", "channel": "telegram" });
    with(with(request("deploy:staging"), own), changes)
}

/// A request of `sender` to write `content` to a file in `~/out`.
pub fn writing(sender: &str, name: &str, content: &str) -> Value {
    asking(json!({
        "sender": sender,
        "tool_name": "write_file",
        "effect_class": "fs_write:~/out/*",
        "args": { "path": format!("~/out/{name}"), "content": content },
        "reversibility": "reversible",
    }))
}

pub struct World {
    pub agent: Connection,
    pub daemon: Option<Daemon>,
    pub sandbox: Sandbox,
    pub fake: Fake,
}

impl World {
    /// With no token. `config` follows `api_url`, so it can begin with more keys of `[telegram]`.
    pub fn bare(config: &str) -> Self {
        let (sandbox, fake) = (Sandbox::new(), Fake::start());
        sandbox.config(&format!("[telegram]\napi_url = {:?}\n{config}", fake.url));
        let daemon = Some(sandbox.daemon());
        Self { agent: sandbox.agent(), daemon, sandbox, fake }
    }

    /// With Ada as the owner.
    pub fn new(config: &str) -> Self {
        let world = Self::bare(config);
        world.write_token(&token());
        world.pair(ADA);
        world
    }

    /// Like [`new`](Self::new), with no reading pause.
    pub fn quick(config: &str) -> Self {
        Self::new(&format!("{config}\n{NO_PAUSE}"))
    }

    pub fn write_token(&self, text: &str) {
        fs::write(self.sandbox.state.join("keys/telegram-token"), text).unwrap();
    }

    /// What the app sends when the link of `myclaw telegram pair` is opened.
    pub fn start_command(&self, options: &[&str]) -> String {
        let invitation =
            self.sandbox.run(&[&["telegram", "pair", "--json"], options].concat()).json();
        format!("/start {}", invitation["link"].as_str().unwrap().split_once("?start=").unwrap().1)
    }

    pub fn pair(&self, user: User) -> Message {
        self.fake.command(user, &self.start_command(&[]), "You are paired as")
    }

    /// Kills the daemon, has `meanwhile` happen, and starts another.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&Self)) {
        self.daemon = None;
        meanwhile(self);
        self.daemon = Some(self.sandbox.daemon());
        self.agent = self.sandbox.agent();
    }

    pub fn ask(&mut self, changes: Value) -> Asked {
        self.agent.ask(asking(changes))
    }

    /// Waits for a request's card to have a button whose label begins with `label`.
    #[track_caller]
    pub fn card(&self, user: User, asked: &Asked, label: &str) -> Message {
        let what = format!("{label} on the card of {}", asked.id);
        self.fake.find(user, &what, |message| is_of(message, asked) && message.has_button(label))
    }

    #[track_caller]
    pub fn armed(&self, user: User, asked: &Asked) -> Message {
        self.card(user, asked, "Approve")
    }

    /// Waits for a card to lose its buttons.
    #[track_caller]
    pub fn closed(&self, card: &Message) -> Message {
        let is_closed = |message: &Message| message.id == card.id && message.keyboard().is_empty();
        self.fake.find(User(card.chat, None), "the card to close", is_closed)
    }

    pub fn cards(&self, user: User, asked: &Asked) -> Vec<Message> {
        self.fake.chat(user).into_iter().filter(|message| is_of(message, asked)).collect()
    }

    /// The pending requests' ids. Asking for them makes the connection a watcher, so it is closed.
    pub fn pending(&self) -> Vec<String> {
        self.sandbox.approver().pending_ids()
    }

    /// Waits for the channel's status to be `wanted`.
    #[track_caller]
    pub fn status(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut approver = self.sandbox.approver();
        eventually("a status", || {
            Some(approver.call("status", json!({})).unwrap()["channels"]["telegram"].take())
                .filter(&wanted)
        })
    }

    #[track_caller]
    pub fn state(&self, state: &str) -> Value {
        self.status(|status| status["state"] == state)
    }

    pub fn count(&self, kind: &str) -> usize {
        self.sandbox.events().iter().filter(|event| event["kind"] == kind).count()
    }
}

fn is_of(message: &Message, asked: &Asked) -> bool {
    message.text().lines().next().is_some_and(|heading| heading.ends_with(&asked.id[..8]))
}
