//! The ledger as the real daemon leaves it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use myclaw::home::Home;
use myclaw::ledger::{Checkpoint, Ledger, latest_checkpoint};
use serde_json::{Value, json};

use crate::forge;
use crate::support::{Sandbox, assert_contains, eventually, request};

const CLASS: &str = "deploy:staging";

fn open_batch(sandbox: &Sandbox) {
    let mut agent = sandbox.agent();
    let asked = agent.ask(request(CLASS));
    sandbox.approver().batch(&asked.id);
}

/// Asks until the daemon is gone, and sends on the id of each grant.
fn ask_on(mut stream: UnixStream, granted: mpsc::Sender<String>) {
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "request", "params": request(CLASS) });
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
    while stream.write_all(format!("{call}\n").as_bytes()).is_ok()
        && let Some(Ok(line)) = lines.next()
        && let Ok(reply) = serde_json::from_str::<Value>(&line)
    {
        granted.send(reply["result"]["request_id"].as_str().unwrap().to_owned()).unwrap();
    }
}

#[test]
fn every_verdict_that_a_client_got_is_in_both_copies_across_kills_under_load() {
    let sandbox = Sandbox::quick("");
    let home = Home::at(&sandbox.state);
    let mut received = Vec::new();
    for round in 0..4 {
        let daemon = sandbox.daemon();
        if round == 0 {
            open_batch(&sandbox);
        }
        let (sender, granted) = mpsc::channel();
        for _ in 0..8 {
            let stream = UnixStream::connect(home.agent_socket()).unwrap();
            let sender = sender.clone();
            std::thread::spawn(move || ask_on(stream, sender));
        }
        drop(sender);
        received.extend(granted.iter().take(40 + 13 * round));
        daemon.kill();
        received.extend(granted);

        let events = sandbox.events();
        let grants = events.iter().filter(|event| event["kind"] == "batch_auto_granted");
        let recorded: HashSet<_> = grants.map(|it| it["request_id"].as_str().unwrap()).collect();
        assert!(received.iter().all(|id| recorded.contains(id.as_str())));
        sandbox.run_ledger(&["verify"]).success();
    }
    // A start gives sled what only the mirror had.
    sandbox.daemon().kill();
    std::fs::remove_file(home.mirror()).unwrap();
    let state = Ledger::open(&home).unwrap().state;
    assert!(received.len() >= 160);
    assert!(
        received.iter().all(|id| state.history.case(id.parse().unwrap()).unwrap().is_granted())
    );
}

#[test]
fn a_write_is_signed_while_the_daemon_runs() {
    let sandbox = Sandbox::quick("");
    let home = Home::at(&sandbox.state);
    let _daemon = sandbox.daemon();
    open_batch(&sandbox);
    let records = forge::records(&home.mirror()).len() as u64;
    eventually("a checkpoint over every record", || {
        Checkpoint::parse(&latest_checkpoint(&home).unwrap()?).filter(|it| it.size == records)
    });
}

#[test]
fn the_daemon_records_a_completed_copy_and_refuses_damage() {
    let sandbox = Sandbox::quick("");
    let home = Home::at(&sandbox.state);
    let daemon = sandbox.daemon();
    open_batch(&sandbox);
    daemon.stop();
    let records = forge::records(&home.mirror());
    forge::flip_in_sled(&home.ledger(), records.last().unwrap());
    let daemon = sandbox.daemon();
    assert_eq!(sandbox.agent().call("request", request(CLASS)).unwrap()["via"], "batch");
    daemon.stop();
    assert_eq!(sandbox.events()[records.len()]["kind"], "copy_completed");

    forge::flip(&home.mirror(), records[1].offset() + 20);
    assert_contains(sandbox.run(&["daemon"]).failure(), "myclaw-ledger repair");
}
