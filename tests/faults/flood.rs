//! Agents go past every limit at once, and an approver still gets through.
//!
//! `MYCLAW_FLOOD` multiplies the number of costly messages and of readers that never read.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::{Connection, Daemon, Sandbox, assert_contains, request, with};
use crate::{limit, repeats};

const MIB: usize = 1 << 20;
/// An allocation past this fails. It counts the stacks of threads too, touched or not.
const DATA_BYTES_MAX: u64 = 1 << 30;
const RESIDENT_KIB_MAX: u64 = 256 << 10;

fn peak_kib(daemon: &Daemon) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// A line that asks for a request whose arguments hold this JSON text.
fn request_holding(json: &str) -> String {
    let changes = json!({ "sender": "cli:bulk", "args": { "data": "DATA" }, "notify": true });
    let params = with(request("bulk:work"), changes);
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "request", "params": params });
    format!("{call}\n").replace(r#""DATA""#, json)
}

/// JSON in the shapes that take the most memory once they are parsed: nearly 1 MiB of each, and
/// nearly the most values that a message can have.
fn costly_lines() -> Vec<String> {
    let nested = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let lists = |element: &str| {
        let values = 1 + element.matches(['[', '{']).count();
        [49_000 / values, (MIB - 1000) / (element.len() + 1)]
            .map(|count| request_holding(&format!("[{}]", vec![element; count].join(","))))
    };
    ["0", "[0]", r#"{"":0}"#, &nested].into_iter().flat_map(lists).collect()
}

fn first_message(connection: &mut Connection) -> Value {
    connection.receive(|_| true).expect("the daemon hung up")
}

/// Sends each line on a connection of its own, all at once, and gives the first message on each.
fn all_at_once(sandbox: &Sandbox, lines: &[String]) -> Vec<(Connection, Value)> {
    let connections: Vec<_> = lines.iter().map(|_| sandbox.agent()).collect();
    std::thread::scope(|scope| {
        let send = |(mut connection, line): (Connection, _)| {
            scope.spawn(move || {
                connection.send_raw(line);
                let message = first_message(&mut connection);
                (connection, message)
            })
        };
        let threads: Vec<_> = connections.into_iter().zip(lines).map(send).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Asks until no more can wait, and gives the connection that keeps them waiting.
fn fill_the_queue(sandbox: &Sandbox) -> Connection {
    let mut agent = sandbox.agent();
    let mut refusals = String::new();
    for sender in 0..11 {
        let changes = json!({ "sender": format!("cli:flood{sender}"), "notify": true });
        for _ in 0..110 {
            agent.send("request", with(request("flood:work"), changes.clone()));
        }
        for _ in 0..110 {
            let message = first_message(&mut agent);
            refusals.extend(message["error"]["message"].as_str());
        }
    }
    assert_contains(&refusals, "100 requests are already pending for this sender");
    assert_contains(&refusals, "1000 requests are already pending in all");
    agent
}

/// Connections on which `bytes` are sent for as long as the daemon takes them, and nothing is read.
fn stalled(sandbox: &Sandbox, count: usize, bytes: &[u8]) -> Vec<UnixStream> {
    let connect = |_| {
        let stream = UnixStream::connect(sandbox.state.join("agent.sock")).unwrap();
        stream.set_nonblocking(true).unwrap();
        (stream, 0)
    };
    let mut streams: Vec<_> = (0..count).map(connect).collect();
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (stream, sent) in streams.iter_mut().filter(|(_, sent)| *sent < bytes.len()) {
            match stream.write(&bytes[*sent..]) {
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
                Ok(length) => (*sent, has_moved) = (*sent + length, true),
            }
        }
        // Giving up early only makes the flood weaker.
        std::thread::sleep(Duration::from_millis(50));
    }
    streams.into_iter().map(|(stream, _)| stream).collect()
}

/// Connects until the daemon refuses, and gives the connections that it took.
fn use_up_connections(sandbox: &Sandbox) -> Vec<Connection> {
    let mut connections = Vec::new();
    for _ in 0..=1024 {
        let mut connection = sandbox.agent();
        connection.send("active_batches", json!({ "sender": "cli:flood" }));
        if let Some(refusal) = first_message(&mut connection)["error"]["message"].as_str() {
            assert_contains(refusal, "1024 connections are open");
            return connections;
        }
        connections.push(connection);
    }
    panic!("the daemon takes more than 1024 connections");
}

fn allow_many_files() {
    let (_, files_max) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, files_max, files_max).unwrap();
}

/// Each undo searches the whole history. An approver who had to wait for all these would give up.
#[test]
fn an_approver_does_not_wait_behind_the_undos_of_agents() {
    allow_many_files();
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    let overdue = with(request("old:work"), json!({ "timeout_at": "2000-01-01T00:00:00Z" }));
    for _ in 0..100 {
        let calls: Vec<_> = (0..60).map(|_| agent.send("request", overdue.clone())).collect();
        calls.into_iter().for_each(|call| drop(agent.reply(call).unwrap()));
    }
    let asked = agent.ask(request("honest:work"));
    let params = json!({ "sender": "cli:ada", "trace_id": "nothing" });
    let undo = json!({ "jsonrpc": "2.0", "id": 1, "method": "undo", "params": params });
    let _flood = stalled(&sandbox, 900, format!("{undo}\n").repeat(16).as_bytes());
    sandbox.approver().approve(&asked.id);
    assert_eq!(agent.verdict(&asked)["granted"], true);
}

#[test]
fn an_approver_gets_through_a_flood() {
    allow_many_files();
    let sandbox = Sandbox::quick("");
    let mut command = sandbox.myclaw(&["daemon"]);
    let daemon = Daemon::start(limit(&mut command, Resource::RLIMIT_DATA, DATA_BYTES_MAX));
    let mut honest = sandbox.agent();
    let asked = honest.ask(request("honest:work"));

    let scale = repeats("MYCLAW_FLOOD", 1) as usize;
    let costly: Vec<_> = (0..scale).flat_map(|_| costly_lines()).collect();
    let bulky = all_at_once(&sandbox, &costly);
    for (_, message) in &bulky {
        assert!(message["method"] == "waiting" || message["error"]["data"]["kind"] == "limit");
    }
    let queue = fill_the_queue(&sandbox);
    let too_large = request_holding(&json!("x".repeat(8 * MIB)).to_string());
    let too_deep = request_holding(&["[", "]"].map(|bracket| bracket.repeat(40_000)).concat());
    let refused = all_at_once(&sandbox, &[too_large, too_deep]);
    assert_contains(refused[0].1.to_string(), "past the limit of 1 MiB");
    assert_contains(refused[1].1.to_string(), "recursion limit");

    // Each of these is answered with an error that quotes it, as long escapes.
    let params = json!({ "\u{10ffff}".repeat(2000): 0 });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "active_batches", "params": params });
    let deaf = stalled(&sandbox, 4 * scale, format!("{call}\n").repeat(200).as_bytes());
    let costly_and_deaf = stalled(&sandbox, 4, costly[2].as_bytes());
    let half_sent = stalled(&sandbox, 600, &vec![b' '; MIB - 1]);
    let idle = use_up_connections(&sandbox);

    let mut approver = sandbox.approver();
    let pending = approver.pending_ids();
    assert_eq!((pending.len(), &pending[0]), (1000, &asked.id));
    assert_eq!(approver.deny(&pending[1])["granted"], false);
    assert_eq!(approver.approve(&asked.id)["granted"], true);
    assert_eq!(honest.verdict(&asked)["granted"], true);

    drop((bulky, queue, refused, deaf, costly_and_deaf, half_sent, idle));
    let peak_kib = peak_kib(&daemon);
    println!("the daemon's resident memory peaked at {} MiB", peak_kib >> 10);
    assert!(peak_kib <= RESIDENT_KIB_MAX, "{peak_kib} KiB");
    daemon.stop();
    sandbox.run_ledger(&["verify"]).success();
}
