//! Joining a command's connection to a service: through ssh, `git://`, or on this machine.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, bail};

use super::terms::exit_code;
use super::{Outside, Terms};
use crate::confine::errand::Service;
use crate::confine::errand::answer::{Answer, Piece, pump};
use crate::policy::{GitAddress, Remote};

/// A shared connection that ssh leaves behind may keep its standard error open for good.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(200);

/// What is wanted at an address.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request {
    pub service: Service,
    pub speaks_version_2: bool,
}

impl Outside {
    pub(super) fn connect(
        &self,
        terms: &Terms,
        address: &str,
        request: Request,
        stream: &TcpStream,
        answer: &Arc<Answer>,
    ) -> anyhow::Result<u8> {
        let address = GitAddress::parse(address).context("this is no address of git's")?;
        let mut command = match (&address, request.service) {
            (GitAddress::Ssh { user, at }, _) => ssh(terms, user.as_deref(), at, request)?,
            (GitAddress::Local(folder), Service::Push) => {
                let mut git = terms.command("git");
                git.current_dir(folder).args(["receive-pack", "."]);
                git
            }
            (GitAddress::Daemon(at), Service::Fetch | Service::Push) => {
                let server = address.server().context("it names no server")?;
                return daemon(server, at, request, stream, answer);
            }
            _ => bail!("{address} has no {}", request.service.program()),
        };
        // Every service speaks first, so the login is over with its first byte.
        let mut loan = self.borrow_terminal()?;
        let mut child = command.spawn().with_context(|| format!("cannot reach {address}"))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut input), Some(output), Some(errors)) = pipes else { bail!("it has no pipes") };
        let (from_command, for_errors) = (stream.try_clone()?, answer.clone());
        let (is_open, closed) = mpsc::channel::<()>();
        std::thread::Builder::new()
            .spawn(move || pump(from_command, |bytes| input.write_all(bytes)))?;
        std::thread::Builder::new().spawn(move || {
            let _ = pump(errors, |bytes| for_errors.send(Piece::Errors, bytes));
            drop(is_open);
        })?;
        let relayed = pump(output, |bytes| {
            drop(loan.take());
            answer.send(Piece::Output, bytes)
        });
        if relayed.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        let _ = closed.recv_timeout(LAST_WORDS_WAIT);
        Ok(exit_code(status))
    }
}

/// The ssh that the person's own git would start for this.
fn ssh(
    terms: &Terms,
    user: Option<&str>,
    at: &Remote,
    request: Request,
) -> anyhow::Result<Command> {
    let settings = terms.settings(&["--get-regexp", r"^core\.sshcommand$"])?;
    let own = std::env::var("GIT_SSH_COMMAND").ok();
    let mut ssh = match own.as_deref().or(settings.last(&["core.sshcommand"])) {
        Some(text) => {
            let mut shell = terms.command("/bin/sh");
            shell.args(["-c", &format!("{text} \"$@\""), "ssh"]);
            shell
        }
        None => terms.command(std::env::var_os("GIT_SSH").unwrap_or_else(|| "ssh".into())),
    };
    if request.speaks_version_2 {
        ssh.args(["-o", "SendEnv=GIT_PROTOCOL"]).env("GIT_PROTOCOL", "version=2");
    }
    if let Some(port) = at.port {
        ssh.args(["-p", &port.to_string()]);
    }
    let host = at.host.trim_matches(['[', ']']);
    ssh.arg(user.map_or_else(|| host.to_owned(), |user| format!("{user}@{host}")));
    // Servers that have no shell accept only git's own way of quoting. Fish, though, reads a
    // backslash inside quotes too.
    anyhow::ensure!(!at.path.contains('\\'), "a repository's path cannot have a backslash");
    let path = at.path.replace('\'', r"'\''").replace('!', r"'\!'");
    let operation = request.service.operation().map(|word| format!(" {word}")).unwrap_or_default();
    ssh.arg(format!("{} '{path}'{operation}", request.service.program()));
    Ok(ssh)
}

fn daemon(
    (host, port): (&str, u16),
    at: &Remote,
    request: Request,
    stream: &TcpStream,
    answer: &Answer,
) -> anyhow::Result<u8> {
    let mut server = TcpStream::connect((host.trim_matches(['[', ']']), port))
        .with_context(|| format!("cannot connect to {host}:{port}"))?;
    let port = at.port.map(|port| format!(":{port}")).unwrap_or_default();
    let version = if request.speaks_version_2 { "\0version=2\0" } else { "" };
    let packet = format!("{} {}\0host={host}{port}\0{version}", request.service.program(), at.path);
    write!(server, "{:04x}{packet}", packet.len() + 4)?;
    let (from_command, mut to_server) = (stream.try_clone()?, server.try_clone()?);
    std::thread::Builder::new().spawn(move || {
        let _ = pump(from_command, |bytes| to_server.write_all(bytes));
        to_server.shutdown(Shutdown::Write)
    })?;
    pump(server, |bytes| answer.send(Piece::Output, bytes))?;
    Ok(0)
}
