//! A speaker that writes down what it says, a microphone that is a named pipe, and a recogniser
//! that hears what it is told to.

use std::fs::{self, File};
use std::io::Write;

use nix::sys::stat::Mode;
use serde_json::Value;

use crate::support::{Asked, Connection, Daemon, NO_PAUSE, Running, Sandbox, eventually};

pub const CLASS: &str = "deploy:staging";
pub const QUESTION: &str = " to approve, or no to deny.";
const LISTENING: &str = "(listening)";

/// While the file `hold` is there, speech does not end.
pub const STAND_INS: &str = r#"
[voice]
speak = ["sh", "-c", "cat >> ~/sounds; while [ -e ~/hold ]; do sleep 0.02; done"]
record = ["sh", "-c", "echo '(listening)' >> ~/sounds; exec cat ~/microphone"]
recognise = ["sh", "-c", "head -c 4 $0 | grep -q RIFF && cat ~/words", "{file}"]
"#;

pub struct Room {
    pub voice: Running,
    pub agent: Connection,
    pub approver: Connection,
    pub daemon: Option<Daemon>,
    microphone: File,
    /// How much of what was said has been waited for.
    consumed: usize,
    pub sandbox: Sandbox,
}

impl Room {
    pub fn new() -> Self {
        Self::with(NO_PAUSE, "")
    }

    /// With `tables` in the configuration, and `keys` under `[voice]`.
    pub fn with(tables: &str, keys: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.config(&format!("{tables}{STAND_INS}{keys}"));
        let pipe = sandbox.path("~/microphone");
        nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
        let microphone = File::options().read(true).write(true).open(pipe).unwrap();
        rustix::io::ioctl_fionbio(&microphone, true).unwrap();
        let daemon = Some(sandbox.daemon());
        let (voice, agent, approver) =
            (sandbox.spawn(&["voice"]), sandbox.agent(), sandbox.approver());
        let mut room = Self { voice, agent, approver, daemon, microphone, consumed: 0, sandbox };
        room.hears_then_listens("");
        room
    }

    /// All that was said, with a mark wherever the microphone was opened.
    pub fn sounds(&self) -> String {
        self.sandbox.read("~/sounds").unwrap_or_default()
    }

    /// Waits until `text` is said, and gives all that was said since the last wait.
    #[track_caller]
    pub fn hears(&mut self, text: &str) -> String {
        let said = eventually(text, || {
            let said = self.sounds().split_off(self.consumed);
            assert!(self.voice.is_running(), "it ended after:\n{said}");
            said.find(text).map(|start| said[..start + text.len()].to_owned())
        });
        self.consumed += said.len();
        said
    }

    /// Like [`hears`](Self::hears), and then waits until the microphone is open.
    #[track_caller]
    pub fn hears_then_listens(&mut self, text: &str) -> String {
        self.hears(text) + &self.hears(LISTENING)
    }

    /// Sends a request, and waits until its card has been read out. Gives what was said too.
    #[track_caller]
    pub fn ask(&mut self, request: Value) -> (Asked, String) {
        let asked = self.agent.ask(request);
        (asked, self.hears_then_listens("Request from"))
    }

    /// What the latest question says will approve.
    pub fn passphrase(&self) -> String {
        let sounds = self.sounds();
        sounds.rsplit("Say ").next().unwrap().split(" to ").next().unwrap().to_owned()
    }

    pub fn approve(&mut self) {
        self.say(&self.passphrase());
    }

    /// Makes a sound, with silence on both sides, that is recognised as `words`.
    pub fn say(&mut self, words: &str) {
        self.say_after(600, words);
    }

    pub fn say_after(&mut self, silence_ms: usize, words: &str) {
        fs::write(self.sandbox.path("~/words"), format!("{words}\n")).unwrap();
        let silence = |ms: usize| vec![0; ms * 32];
        let tone = [8000i16, -8000].map(i16::to_le_bytes).concat().repeat(1600);
        let sound = [silence(silence_ms), tone, silence(1200)].concat();
        let mut rest = &sound[..];
        eventually("the microphone to take a sound", || {
            rest = &rest[self.microphone.write(rest).unwrap_or(0)..];
            rest.is_empty().then_some(())
        });
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.sandbox.path("~/hold"));
        if std::thread::panicking() {
            eprintln!("--- sounds:\n{}\n--- printed:\n{}", self.sounds(), self.voice.stdout());
        }
    }
}
