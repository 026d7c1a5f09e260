//! A proxy in front of an MCP server on stdio. It holds each `tools/call` for approval.
//!
//! It relays lines and takes no part in the protocol, so it suits every revision. One thread reads
//! the client, one reads the server, and each call that needs asking has a thread of its own.

mod environment;
mod fields;
mod hold;
mod judge;
mod message;
mod name;
mod relay;

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub(crate) use name::{check_name, server_name};

use crate::approval::Millis;
use crate::gateway::call::failure;
use crate::home::Home;
use judge::Judge;
use message::{Fault, Message};
use relay::Relay;

const LINE_BYTES_MAX: u64 = 256 << 20;
/// How long the last withdrawals and reports can keep the proxy from exiting.
const PARTING_MAX: Duration = Duration::from_secs(3);

/// How a server is gated.
#[derive(Debug, Clone)]
pub(crate) struct Options {
    /// What the server is called in senders, classes and policy rules.
    pub name: String,
    /// Whether to believe what the server says about its own tools.
    pub trusts_annotations: bool,
    /// How long a call waits for its verdict, if not the default.
    pub timeout: Option<Millis>,
    /// How long it waits while no approver is reachable.
    pub patience: Millis,
}

/// Runs `program` behind the proxy, and gives its exit status.
pub(crate) fn run(
    program: &str,
    arguments: &[String],
    options: Options,
) -> anyhow::Result<ExitCode> {
    environment::restore()?;
    let judge = Arc::new(Judge::new(Home::from_env()?, std::env::current_dir()?, options));
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let mut server = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| {
            format!("cannot start the server {program}; check the command after --")
        })?;
    let relay = Arc::new(Relay::new(server.stdin.take().context("the server has no input")?));
    let output = server.stdout.take().context("the server has no output")?;
    let pid = server.id();

    let (signalled, reading, listener) = (relay.clone(), relay.clone(), signals.handle());
    thread::spawn(move || {
        for signal in &mut signals {
            signalled.give_up_held();
            let _ = signal.try_into().map(|signal| crate::platform::signals::send(pid, signal));
        }
    });
    let client_judge = judge.clone();
    thread::spawn(move || {
        // Whatever ends this thread, a panic too, has to end the server's input.
        let _ = std::panic::catch_unwind(|| read_client(&reading, &client_judge));
        reading.give_up_held();
        reading.close_server();
    });

    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        judge.learn(&line);
        relay.pass_to_client(line);
    }
    relay.part(PARTING_MAX);
    relay.close_server();
    let status = server.wait()?;
    listener.close();
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn read_client(relay: &Arc<Relay>, judge: &Judge) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        match input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? as u64 {
            0 => return Ok(()),
            LINE_BYTES_MAX if !line.ends_with(b"\n") => {
                relay.tell_client(&Fault::invalid(None, "it is larger than 256 MiB").response());
                input.skip_until(b'\n')?;
            }
            _ => {
                message::read(&line).into_iter().for_each(|message| dispatch(relay, judge, message))
            }
        }
    }
}

fn dispatch(relay: &Arc<Relay>, judge: &Judge, message: Result<Message, Fault>) {
    match message {
        Err(fault) => relay.tell_client(&fault.response()),
        Ok(Message::Other(line)) => relay.tell_server(&line),
        Ok(Message::List { id, line }) => {
            judge.expect_list(id);
            relay.tell_server(&line);
        }
        Ok(Message::Cancel { id, line }) => relay.cancel(&id, &line),
        Ok(Message::Call(mut call)) => match judge.judge(&mut call) {
            Ok(None) => relay.tell_server(&call.line),
            Ok(Some(requests)) => hold::start(relay, judge.home(), *call, requests),
            Err(error) => relay.tell_client(&call.refusal(&failure(&error))),
        },
    }
}
