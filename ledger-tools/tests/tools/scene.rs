//! A sandbox with a ledger in it.

use std::ops::Deref;

use myclaw::home::Home;
use myclaw::ledger::{Ledger, Record};
use serde_json::Value;

use crate::sample::{self, Sample};
use crate::support::{Sandbox, assert_contains};

pub struct Scene {
    pub sandbox: Sandbox,
    pub files: Home,
}

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Scene {
    /// With no ledger yet, and no reading pause.
    pub fn empty() -> Self {
        let sandbox = Sandbox::quick("");
        Self { files: Home::at(&sandbox.state), sandbox }
    }

    /// With a little over `events` events.
    pub fn sample(events: u64) -> Self {
        let scene = Self::empty();
        sample::write_home(&scene.files, events, 2);
        scene
    }

    /// With the history that `script` makes, and what that returns.
    pub fn scripted<T>(script: impl FnOnce(&mut Sample) -> T) -> (Self, T) {
        let scene = Self::empty();
        let result = sample::script_home(&scene.files, script);
        (scene, result)
    }

    pub fn records(&self) -> Vec<Record<'static>> {
        crate::forge::records(&self.files.mirror())
    }

    /// The output of a command that has to succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run_ledger(args).success()
    }

    /// Checks that a command exits with `code` and says `text`.
    #[track_caller]
    pub fn fails(&self, args: &[&str], code: i32, text: &str) {
        let finished = self.run_ledger(args);
        let output = finished.stdout + &finished.stderr;
        assert_eq!(finished.code, code, "{output}");
        assert_contains(output, text);
    }

    /// The lines of a command's output, as JSON.
    #[track_caller]
    pub fn json_lines(&self, args: &[&str]) -> Vec<Value> {
        self.ok(args).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Keeps the key and the checkpoint outside the home, as `key` and `kept` in the project.
    pub fn keep_proofs(&self) {
        self.write("key", self.ok(&["key"]));
        self.write("kept", self.ok(&["checkpoint"]));
    }

    /// Checks that it verifies, and that a daemon would find nothing to do.
    #[track_caller]
    pub fn assert_healthy(&self) {
        assert_contains(self.ok(&["verify"]), "ok    checkpoint");
        assert_contains(self.ok(&["repair"]), "Nothing to repair");
        assert_eq!(Ledger::open(&self.files).unwrap().upkeep, []);
    }
}
