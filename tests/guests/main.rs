//! An agent that reaches nothing but a guest socket.
//!
//! The ignored tests change their uid or trace the daemon. `tests/root/run` runs them.

mod claims;
mod gateways;
mod isolation;
mod limits;
mod other_user;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use serde_json::{Value, json};

use support::{Connection, NO_PAUSE, Sandbox, request, with};

/// An owner's installation with two guests, `box` and `box2`.
struct Site {
    owner: Sandbox,
}

impl Site {
    fn new() -> Self {
        let site = Self { owner: Sandbox::new() };
        site.invite(&["box", "box2"], "");
        site
    }

    fn invite(&self, names: &[&str], more: &str) {
        let mut config = format!("{NO_PAUSE}{more}\n");
        for name in names {
            let socket = self.socket(name);
            std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
            config += &format!("[[guest]]\nname = {name:?}\nsocket = {socket:?}\n");
        }
        self.owner.config(&config);
    }

    fn socket(&self, name: &str) -> PathBuf {
        self.owner.root.join(name).join("agent.sock")
    }

    fn guest(&self, name: &str) -> Connection {
        Connection::open(self.socket(name))
    }
}

/// A request to write `path`, under a class for `folder`.
fn write(folder: &str, path: &str) -> Value {
    let args = json!({ "path": path, "content": "new text\n" });
    with(request(&format!("fs_write:{folder}/*")), json!({ "args": args }))
}
