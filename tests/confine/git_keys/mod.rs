//! A confined git fetches, pushes and signs with the person's keys, and never sees them.

mod signing;
mod transport;
mod web;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::scene::{Ran, Scene};
use crate::support::Running;

/// A project with one commit, and two empty repositories in `~/server`.
fn repository(config: &str) -> Scene {
    let scene = Scene::with(config);
    let settings = "[user]\nname = Ada\nemail = ada@example.org\n[init]\ndefaultBranch = main\n";
    scene.sandbox.write("~/.gitconfig", settings);
    scene.plain(
        "git init -q; echo one > a; git add a; git commit -qm one
         git init -q --bare ~/server/a.git; git init -q --bare ~/server/b.git",
    );
    scene
}

impl Scene {
    fn write_script(&self, path: &str, text: &str) {
        let file = self.sandbox.write(path, format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Runs a command that the policy can read. Gives its own request, and denies all that is held.
    fn with_one_card(&mut self, words: &[&str]) -> (Value, Ran) {
        let running =
            Running::spawn(&mut self.command(&[&["myclaw", "run", "--"], words].concat(), ""));
        let request_id = self.approver.next_pending();
        let request = self.pending().remove(0);
        self.approver.answer(&request_id, json!({ "choice": "approve" }));
        let ran = self.attend(running, "deny");
        assert!(ran.code == 0 && ran.held.is_empty(), "{ran:#?}");
        (request, ran)
    }

    /// The subjects of the commits in one of the server's repositories.
    fn served(&self, name: &str) -> String {
        self.plain(&format!("git -C ~/server/{name} log --all --format=%s | xargs")).trim().into()
    }
}

/// The classes of a request that are about git's use of keys.
fn uses(request: &Value) -> Vec<&str> {
    let extra = request["extra_classes"].as_array().into_iter().flatten();
    let classes = [&request["effect_class"]].into_iter().chain(extra).filter_map(Value::as_str);
    classes.filter(|class| class.starts_with("git_")).collect()
}
