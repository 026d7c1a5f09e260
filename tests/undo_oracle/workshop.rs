//! A temporary home with a daemon and a person who approves every card. Many seeds share one.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shell::{Process, WORK_PROGRAM, output};
use crate::support::{Connection, Daemon, NO_PAUSE, binary};

const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

const GIT_SETTINGS: &str = "\
[user]\nname = Ada\nemail = ada@example.org
[init]\ndefaultBranch = main\ntemplateDir =
[maintenance]\nauto = false
[gc]\nauto = 0
[pack]\nthreads = 1
[protocol \"file\"]\nallow = always
";

/// What all workshops of a run share: a folder that is no temporary folder, and two programs.
pub struct Site {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Site {
    /// myclaw treats the temporary folders differently, so a home in one of them would hide faults.
    pub fn new() -> Self {
        let places = [Some(env!("CARGO_TARGET_TMPDIR").into()), std::env::home_dir()];
        let is_temporary = |place: &PathBuf| {
            place.starts_with(std::env::temp_dir())
                || TEMPORARY_FOLDERS.iter().any(|folder| place.starts_with(folder))
        };
        let folder = (places.into_iter().flatten())
            .filter_map(|place| place.canonicalize().ok().filter(|place| !is_temporary(place)))
            .find_map(|place| tempfile::Builder::new().prefix("undo").tempdir_in(place).ok())
            .expect("set HOME to a folder outside /tmp that this user can write to");
        let root = folder.path().to_owned();
        fs::create_dir(root.join("bin")).unwrap();
        fs::write(root.join("bin/work"), WORK_PROGRAM).unwrap();
        fs::set_permissions(root.join("bin/work"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(root.join(".gitconfig"), GIT_SETTINGS).unwrap();
        let site = Self { root, _folder: folder };
        let mut compiler = Command::new("cc");
        compiler.args(["-x", "c", "-", "-o"]).arg(site.root.join("bin/serve"));
        let printed = output(compiler, include_str!("serve.c"));
        assert!(site.root.join("bin/serve").exists(), "cannot compile serve.c: {printed}");
        site
    }

    /// Any program, with a clean environment in which git cannot find a repository around the site.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.root)
            .env("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.root.display()))
            .env("SHELL", "/bin/bash")
            .env("GIT_CEILING_DIRECTORIES", &self.root)
            .env("GIT_AUTHOR_DATE", "2020-01-01T00:00:00Z")
            .env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
            .current_dir(&self.root);
        command
    }
}

/// A request that got a card.
#[derive(Debug, Clone)]
pub struct Card {
    pub request_id: String,
    pub trace_id: String,
    pub class: String,
}

pub struct Workshop<'a> {
    pub site: &'a Site,
    pub home: PathBuf,
    /// The test's own folder in `/tmp`. As `TMPDIR`, it is the temporary folder that programs share.
    pub tmp: PathBuf,
    /// Where the oracle looks at copies, and the agent's host keeps its own files.
    pub desk: PathBuf,
    state: PathBuf,
    cards: Receiver<Card>,
    daemon: Option<Daemon>,
    folders: [TempDir; 2],
}

impl<'a> Workshop<'a> {
    pub fn new(site: &'a Site) -> Self {
        let folders = [site.root.as_path(), Path::new("/tmp")]
            .map(|place| tempfile::Builder::new().prefix("w").tempdir_in(place).unwrap());
        let [own, temporary] =
            folders.each_ref().map(|folder| folder.path().canonicalize().unwrap());
        let (home, state) = (own.join("home"), own.join("state"));
        let (tmp, desk) = (temporary.join("tmp"), temporary.join("desk"));
        for folder in [&home, &state, &tmp, &desk] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(home.join(".gitconfig"), GIT_SETTINGS).unwrap();
        fs::write(state.join("config.toml"), format!("{NO_PAUSE}[tutor]\nafter = 100000\n"))
            .unwrap();

        let (sender, cards) = channel();
        let mut workshop = Self { site, home, tmp, desk, state, cards, daemon: None, folders };
        output(workshop.myclaw(&["hook", "install", "claude"], &workshop.home), "");
        workshop.daemon = Some(Daemon::start(&mut workshop.myclaw(&["daemon"], &workshop.home)));
        let mut approver = Connection::open(workshop.state.join("approver.sock"));
        approver.call("watch", json!({})).unwrap();
        std::thread::spawn(move || approve_all(approver, &sender));
        workshop
    }

    pub fn program(&self, program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = self.site.program(program);
        command.env("HOME", &self.home).env("MYCLAW_HOME", &self.state).current_dir(folder);
        command.env("TMPDIR", &self.tmp);
        command
    }

    pub fn myclaw(&self, arguments: &[&str], folder: &Path) -> Command {
        let mut command = self.program(binary("myclaw"), folder);
        command.args(arguments);
        command
    }

    /// A shell of the person's own, which myclaw knows nothing of.
    pub fn shell(&self, folder: &Path) -> Process {
        let mut shell = Process::start(self.program(self.site.root.join("bin/work"), folder));
        shell.wait_until_ready().unwrap();
        shell
    }

    /// The cards that were approved since the last call.
    pub fn take_cards(&self) -> Vec<Card> {
        self.cards.try_iter().collect()
    }
}

impl Drop for Workshop<'_> {
    fn drop(&mut self) {
        self.daemon = None;
        self.folders.iter().for_each(|folder| remove(folder.path()));
    }
}

/// Approves each card as it comes, until the daemon ends.
fn approve_all(mut approver: Connection, cards: &Sender<Card>) {
    while let Some(notice) = approver.receive(|message| message["method"] == "notice") {
        if notice["params"]["kind"] == "settled" {
            continue;
        }
        for request in approver.call("pending", json!({})).unwrap().as_array().unwrap() {
            let text = |field: &str| request[field].as_str().unwrap().to_owned();
            let (request_id, trace_id) = (text("request_id"), text("trace_id"));
            let params: Value = json!({ "request_id": request_id });
            let _ = cards.send(Card { request_id, trace_id, class: text("effect_class") });
            // The request may be withdrawn meanwhile, or its card may change.
            while let Ok(shown) = approver.call("show", params.clone()) {
                match approver.decide(&shown, json!({ "choice": "approve" })) {
                    Err(refusal) if refusal.kind == "card_changed" => {}
                    _ => break,
                }
            }
        }
    }
}

/// Removes a folder if it is there, also where parts of it are read-only.
pub fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() && folder.exists() {
        let _ = Command::new("chmod").args(["-R", "u+rwx"]).arg(folder).output();
        let _ = fs::remove_dir_all(folder);
    }
}
