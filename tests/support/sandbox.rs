//! One installation of myclaw in a temporary folder.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Connection, Finished, Pty, Running, binary, eventually, is_alive, run, send_signal};

/// A configuration under which a card can be approved at once.
pub const NO_PAUSE: &str = "[pause]\nnormal = \"0s\"\ntutor = \"0s\"\n";

/// The name under which this user asks and approves, such as `cli:ada`.
pub fn own_sender() -> String {
    myclaw::home::own_sender().to_string()
}

/// A temporary `HOME`, a project in it, and a `MYCLAW_HOME` beside it. Dropping it stops whichever
/// daemon holds that home, so declare it before the processes that could start another.
pub struct Sandbox {
    /// The folder that holds the others, with symlinks resolved.
    pub root: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// `~/project`, where commands run.
    pub project: PathBuf,
    /// `MYCLAW_HOME`.
    pub state: PathBuf,
    _folder: TempDir,
}

impl Sandbox {
    /// With no configuration file, so with the real pauses.
    pub fn new() -> Self {
        // As a background job or under nohup, the tests and their children would ignore these.
        for signal in [nix::libc::SIGHUP, nix::libc::SIGINT, nix::libc::SIGQUIT] {
            // SAFETY: this installs no handler.
            unsafe { nix::libc::signal(signal, nix::libc::SIG_DFL) };
        }
        let folder = tempfile::Builder::new().prefix("myclaw").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, state) = (root.join("home"), root.join("state"));
        let project = home.join("project");
        fs::create_dir_all(&project).unwrap();
        fs::create_dir(&state).unwrap();
        fs::create_dir(root.join("tmp")).unwrap();
        Self { root, home, project, state, _folder: folder }
    }

    /// With no reading pause, and then `more` in its configuration.
    pub fn quick(more: &str) -> Self {
        let sandbox = Self::new();
        sandbox.config(&format!("{NO_PAUSE}{more}"));
        sandbox
    }

    /// Replaces `config.toml` in one step, so that a daemon never reads half of it.
    pub fn config(&self, text: &str) {
        let draft = self.root.join("config.draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.state.join("config.toml")).unwrap();
    }

    /// `~/x` is in the home, and any other relative path is in the project.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("~").map_or_else(|_| self.project.join(path), |rest| self.home.join(rest))
    }

    /// Writes a file at [`path`](Self::path), making the folders above it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The text of the file at [`path`](Self::path), if there is one.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// Any program, in the project, with a clean environment that has both binaries on its `PATH`.
    /// It gets a session of its own, so it cannot prompt on the terminal that runs the tests.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.in_environment(program);
        // SAFETY: `setsid` is async-signal-safe and touches no memory.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        command
    }

    fn in_environment(&self, program: impl AsRef<OsStr>) -> Command {
        let programs = binary("myclaw").with_file_name("");
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("MYCLAW_HOME", &self.state)
            .env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", programs.display()))
            .env("TMPDIR", self.root.join("tmp"))
            .env("LANG", "C.UTF-8")
            .env("TERM", "xterm-256color")
            .env("TZ", "UTC")
            .current_dir(&self.project);
        command
    }

    /// `myclaw` with these arguments, not started yet.
    pub fn myclaw(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary("myclaw"));
        command.args(args);
        command
    }

    /// `myclaw-ledger` with these arguments, not started yet.
    pub fn myclaw_ledger(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary("myclaw-ledger"));
        command.args(args);
        command
    }

    /// Runs `myclaw` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        run(&mut self.myclaw(args))
    }

    /// Runs `myclaw-ledger` to its end.
    #[track_caller]
    pub fn run_ledger(&self, args: &[&str]) -> Finished {
        run(&mut self.myclaw_ledger(args))
    }

    /// Starts `myclaw` on pipes, with no terminal.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::spawn(&mut self.myclaw(args))
    }

    /// Starts `myclaw` on a terminal of 80 columns and 50 rows.
    pub fn pty(&self, args: &[&str]) -> Pty {
        Pty::spawn(self.myclaw(args), 80, 50)
    }

    /// Starts a daemon in the foreground, and waits until it serves.
    #[track_caller]
    pub fn daemon(&self) -> Daemon {
        Daemon::start(self.in_environment(binary("myclaw")).arg("daemon"))
    }

    /// The pid of the daemon that holds this home, whoever started it.
    pub fn daemon_pid(&self) -> Option<u32> {
        let text = fs::read_to_string(self.state.join("lock")).ok()?;
        let pid = text.lines().next()?.strip_prefix("daemon ")?.parse().ok()?;
        // The file outlives its writer, whose pid may since have gone to a stranger.
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let is_ours = String::from_utf8_lossy(&environment).contains(self.root.to_str()?);
        (is_ours && is_alive(pid)).then_some(pid)
    }

    /// Sends a signal to the daemon, if one runs, and waits until it has let go of the home.
    pub fn end_daemon(&self, signal: Signal) {
        if let Some(pid) = self.daemon_pid() {
            send_signal(pid, signal);
            // Its first thread can be gone while the others still hold its files.
            let threads = || fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
            eventually("the daemon to end", || (!is_alive(pid) && threads() <= 1).then_some(()));
        }
    }

    /// A connection to `agent.sock`.
    #[track_caller]
    pub fn agent(&self) -> Connection {
        Connection::open(self.state.join("agent.sock"))
    }

    /// A connection to `approver.sock`.
    #[track_caller]
    pub fn approver(&self) -> Connection {
        Connection::open(self.state.join("approver.sock"))
    }

    /// Waits until a daemon serves and `count` requests are pending, and gives their ids.
    #[track_caller]
    pub fn wait_for_pending(&self, count: usize) -> Vec<String> {
        let socket = self.state.join("approver.sock");
        let mut approver = eventually("a daemon", || Connection::try_open(&socket).ok());
        eventually(&format!("{count} pending requests"), || {
            Some(approver.pending_ids()).filter(|ids| ids.len() == count)
        })
    }

    /// The ledger, as `myclaw-ledger log --json` prints it.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let log = self.run_ledger(&["log", "--json"]).success();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The kinds of the events about one request, in order.
    #[track_caller]
    pub fn kinds_of(&self, request_id: &str) -> Vec<String> {
        let events = self.events().into_iter().filter(|event| event["request_id"] == request_id);
        events.map(|event| event["kind"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.end_daemon(Signal::SIGKILL);
    }
}

/// A daemon in the foreground. It is killed when this is dropped.
#[must_use]
pub struct Daemon(Running);

impl Daemon {
    /// Starts a command that runs a daemon, and waits until it serves.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let running = Running::spawn(command);
        running.wait_for_stdout("ready");
        Self(running)
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        self.0.stderr()
    }

    /// Ends it with SIGTERM, and gives its log once it is known to have exited with 0.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.0.signal(Signal::SIGTERM);
        let finished = self.0.finish();
        assert_eq!(finished.code, 0, "{}", finished.stderr);
        finished.stderr
    }

    /// Ends it with SIGKILL.
    pub fn kill(self) {}
}
