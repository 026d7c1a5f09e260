//! Child processes that cannot hang a test or outlive it.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use myclaw::platform::Process;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::eventually;

/// One of the workspace's programs, from `MYCLAW_BIN_DIR` or else the folder above the test
/// executable's.
pub fn binary(name: &str) -> PathBuf {
    let built = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let path = std::env::var_os("MYCLAW_BIN_DIR").map_or_else(built, PathBuf::from).join(name);
    assert!(path.is_file(), "{} is not built: run `cargo build --workspace`", path.display());
    path
}

/// Whether a process with this pid runs. One that only waits to be reaped does not.
pub fn is_alive(pid: u32) -> bool {
    Process::of(pid).is_ok_and(|process| !process.is_zombie)
}

/// Sends a signal to a process that may have ended already.
pub fn send_signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.try_into().unwrap()), signal);
}

/// The status as a shell reports it: 128 and the number for a signal.
pub(super) fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

/// Runs a command to its end, with nothing on its standard input.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Running::spawn(command).finish()
}

/// Runs a command to its end, with `input` on its standard input.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut running = Running::spawn(command);
    running.write(input);
    running.finish()
}

/// What a command left behind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its output, once it is known to have exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Its error output, once it is known to have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, 0, "{self:#?}");
        self.stderr
    }

    /// Its output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }
}

/// A pipe that is read as fast as it is written.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                shared.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> bool {
        eventually(text, || {
            let is_closed = self.reader.is_finished();
            let is_found = self.text().contains(text);
            (is_found || is_closed).then_some(is_found)
        })
    }
}

/// A command on three pipes. It is killed when this is dropped.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self {
            stdin: child.stdin.take(),
            stdout: Capture::start(child.stdout.take().unwrap()),
            stderr: Capture::start(child.stderr.take().unwrap()),
            child,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input. A command is free not to read it all.
    pub fn write(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.stdin.as_mut().expect("its input is closed").write_all(input.as_ref());
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.pid(), signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its error output so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) {
        assert!(
            self.stdout.wait_for(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout(),
            self.stderr()
        );
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        assert!(
            self.stderr.wait_for(text),
            "no {text:?} in:\n{}\n{}",
            self.stderr(),
            self.stdout()
        );
    }

    /// Closes its input, and waits until it has ended and its output is closed.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        self.close_input();
        let status = eventually("a command to end", || self.child.try_wait().unwrap());
        eventually("a command's output to be closed", || {
            (self.stdout.reader.is_finished() && self.stderr.reader.is_finished()).then_some(())
        });
        Finished { code: shell_code(status), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() && !self.stderr().is_empty() {
            eprintln!("--- error output of process {}:\n{}", self.pid(), self.stderr());
        }
    }
}
