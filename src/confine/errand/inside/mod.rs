//! The shims: what a confined git starts in place of ssh, its HTTP helper and its signers.
//!
//! Each turns git's arguments into an errand. Where the server, repository or key is the command's
//! own, as a test's is, it runs the real program here instead. So it does with arguments that are
//! not git's.

mod signer;
mod transport;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;

use super::answer::{self, pump};
use super::{Errand, Format, links};

const NO_ANSWER: &str = "the command's supervisor gave no answer";

/// Runs the shim that has this name, if one has.
pub(super) fn run(name: &str) -> Option<anyhow::Result<ExitCode>> {
    let args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    let args: Vec<_> = args.collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    Some(match name {
        "ssh" => transport::ssh(&args),
        "git-remote-http" | "git-remote-https" => transport::web(name, &args),
        "git-receive-pack" => transport::local_push(name, &args),
        links::PROXY => transport::daemon(&args),
        _ => signer::run(Format::ALL.into_iter().find(|format| format.program() == name)?, &args),
    })
}

impl Errand {
    /// Sends the errand with `input`, and gives the exit code of its answer.
    fn run_with(
        &self,
        input: impl io::Read + Send + 'static,
        output: &mut impl Write,
    ) -> anyhow::Result<u8> {
        let stream = self.send().context(NO_ANSWER)?;
        let mut sending = stream.try_clone()?;
        std::thread::Builder::new().spawn(move || {
            let _ = pump(input, |bytes| sending.write_all(bytes));
            let _ = sending.shutdown(Shutdown::Write);
        })?;
        answer::receive(&stream, output).context(NO_ANSWER)
    }

    /// Has the errand stand in for this process, on its standard streams.
    fn run(&self) -> anyhow::Result<ExitCode> {
        Ok(self.run_with(io::stdin(), &mut io::stdout())?.into())
    }

    fn is_answered_yes(&self) -> bool {
        self.run_with(io::empty(), &mut io::sink()).is_ok_and(|code| code == 0)
    }
}

fn is_own_path(path: &Path) -> bool {
    std::path::absolute(path).is_ok_and(|path| Errand::IsOwnPath(path).is_answered_yes())
}

/// Becomes `program`, still confined, with this shim's arguments.
fn run_here(program: impl AsRef<OsStr>) -> anyhow::Result<ExitCode> {
    become_program(Command::new(program).args(std::env::args_os().skip(1)))
}

fn become_program(command: &mut Command) -> anyhow::Result<ExitCode> {
    let error = command.exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
