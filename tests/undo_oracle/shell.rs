//! Child processes that are waited for without sleeping, and never for longer than the deadline.

use std::io::{BufRead, BufReader, PipeReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::DEADLINE;

/// The line that a [`Process`] prints when it waits for more input.
pub const READY: &str = "ready";

/// The program `work`, which runs each line of its input. No policy can tell what it will do.
/// `in-background` leaves that loop behind, and `serve` a server, to which `call` sends a line.
pub const WORK_PROGRAM: &str = r#"#!/bin/bash
run_lines() {
    echo ready
    while IFS= read -r line; do
        eval "$line" </dev/null >/dev/null
        printf '\nready\n'
    done
}
case $1 in
'') run_lines ;;
in-background) run_lines <&0 & ;;
serve) serve <&0 & ;;
call) exec 3<> "/dev/tcp/127.0.0.1/$2" && printf '%s\n' "$3" >&3 && read -u 3 ;;
esac
"#;

/// A running program, with both of its outputs on one pipe. It is killed when this is dropped.
pub struct Process {
    child: Child,
    output: BufReader<PipeReader>,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        Self { child: command.spawn().unwrap(), output: BufReader::new(reader) }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a line, and gives what is printed before the next [`READY`], or nothing if it has ended.
    pub fn send(&mut self, line: &str) -> Option<String> {
        self.child.stdin.as_mut()?.write_all(format!("{line}\n").as_bytes()).ok()?;
        self.wait_until_ready().ok()
    }

    /// What it prints before the next [`READY`]. An error has what it printed before it ended.
    pub fn wait_until_ready(&mut self) -> Result<String, String> {
        let mut text = String::new();
        while let Some(line) = self.next_line() {
            if line.trim_end() == READY {
                return Ok(text);
            }
            text += &line;
        }
        Err(text)
    }

    /// Waits for the program itself, and leaves the pipes open for what it has started.
    pub fn wait_for_exit(&mut self) {
        let input = self.child.stdin.take();
        self.child.wait().unwrap();
        self.child.stdin = input;
    }

    /// Closes its input, and gives the rest of its output once it has ended.
    pub fn finish(mut self) -> String {
        self.child.stdin = None;
        let text = std::iter::from_fn(|| self.next_line()).collect();
        self.child.wait().unwrap();
        text
    }

    fn next_line(&mut self) -> Option<String> {
        if self.output.buffer().is_empty() {
            let mut pipes = [PollFd::new(self.output.get_ref(), PollFlags::IN)];
            let deadline = Timespec::try_from(DEADLINE).unwrap();
            let ready = rustix::io::retry_on_intr(|| poll(&mut pipes, Some(&deadline))).unwrap();
            assert!(ready > 0, "gave up waiting for process {}", self.child.id());
        }
        let mut line = Vec::new();
        self.output.read_until(b'\n', &mut line).unwrap();
        (!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command to its end, and gives all that it printed.
pub fn output(command: Command, input: &str) -> String {
    let mut process = Process::start(command);
    let _ = process.child.stdin.as_mut().unwrap().write_all(input.as_bytes());
    process.finish()
}

/// A path as one word of bash, in ASCII.
pub fn quote(path: impl AsRef<Path>) -> String {
    let bytes = path.as_ref().as_os_str().as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./".contains(byte);
    if bytes.iter().all(is_plain) {
        return String::from_utf8_lossy(bytes).into_owned();
    } else if bytes.iter().all(|byte| is_plain(byte) || *byte == b' ') {
        return format!("'{}'", String::from_utf8_lossy(bytes));
    }
    format!("$'{}'", bytes.escape_ascii())
}
