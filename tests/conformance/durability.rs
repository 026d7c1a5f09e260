//! What can be seen from outside when the daemon is killed or its disk fails.

use std::collections::HashMap;
use std::fs;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::live::{CLASS, Live, plain, text};
use crate::support::{Connection, DEADLINE, Daemon, Sandbox, assert_contains, request};

/// Sends requests, several at a time, and reports each verdict until the daemon goes away.
fn hammer(mut agent: Connection, verdicts: &mpsc::Sender<Value>) {
    loop {
        for class in [CLASS, "never:this"].repeat(4) {
            agent.send("request", request(class));
        }
        for _ in 0..8 {
            let Some(mut reply) = agent.receive(|_| true) else { return };
            if reply["result"].is_object() {
                verdicts.send(reply["result"].take()).unwrap();
            }
        }
    }
}

#[track_caller]
fn assert_all_logged(sandbox: &Sandbox, verdicts: &[Value]) {
    let events = sandbox.events();
    assert!(events.iter().zip(0..).all(|(event, seq)| event["seq"] == seq));
    let endings = events.iter().filter(|event| {
        ["granted", "denied", "batch_auto_granted"].contains(&text(&event["kind"]))
    });
    let logged: HashMap<_, _> = endings.map(|event| (text(&event["request_id"]), event)).collect();
    for verdict in verdicts {
        let event =
            logged.get(text(&verdict["request_id"])).unwrap_or_else(|| panic!("{verdict} is lost"));
        assert_eq!(event["at"], verdict["granted_at"]);
        assert_eq!(event["kind"] != "denied", verdict["granted"]);
    }
}

fn with_batch() -> Live {
    let mut live = Live::on(Sandbox::quick("[policy]\nnever = [\"never:*\"]"));
    live.settle(request(CLASS), "batch");
    live
}

#[test]
fn every_verdict_that_a_client_received_is_in_the_log_across_kill_9_under_load() {
    let mut live = with_batch();
    let mut received = Vec::new();
    for before_the_kill in [1, 150, 37, 300] {
        let (sender, verdicts) = mpsc::channel();
        std::thread::scope(|scope| {
            // It is killed on the way out of a failure too, or the clients would never end.
            let daemon = live.daemon.take();
            for agent in (0..4).map(|_| live.sandbox.agent()) {
                scope.spawn(|| hammer(agent, &sender));
            }
            received.extend((0..before_the_kill).map(|_| verdicts.recv_timeout(DEADLINE).unwrap()));
            drop(daemon);
        });
        received.extend(verdicts.try_iter());
        live.restart();
    }
    assert_all_logged(&live.sandbox, &received);
    live.sandbox.run_ledger(&["verify"]).success();
}

#[test]
fn no_verdict_leaves_the_daemon_before_its_event_is_on_disk() {
    let mut live = with_batch();
    live.daemon.take().unwrap().stop();
    // Past this size a write fails, as it does on a full disk.
    let mut limited = live.sandbox.program("sh");
    limited.args(["-c", "ulimit -f 2048 && exec myclaw daemon"]);
    let daemon = Daemon::start(&mut limited);
    let (sender, verdicts) = mpsc::channel();
    hammer(live.sandbox.agent(), &sender);
    crate::support::eventually("the daemon to give up", || {
        live.sandbox.daemon_pid().is_none().then_some(())
    });
    crate::support::eventually("its cause", || daemon.log().contains("too large").then_some(()));
    drop(daemon);
    let received: Vec<_> = verdicts.try_iter().collect();
    assert!(!received.is_empty());
    live.restart();
    assert_all_logged(&live.sandbox, &received);
}

fn projections(live: &mut Live) -> [Value; 5] {
    ["pending", "active_batches", "tutor_list", "autonomy", "undo_targets"]
        .map(|method| live.approver.call(method, json!({})).unwrap())
}

/// A daemon with something in every projection.
fn eventful() -> Live {
    let mut live = Live::on(Sandbox::quick("[tutor]\nafter = 2"));
    live.sandbox.write("file", "text");
    live.settle(request(CLASS), "batch");
    live.at_once(request(CLASS));
    for choice in ["approve", "approve", "deny", "approve", "approve", "routine", "approve"] {
        live.settle(live.write("fs_write:~/project/*", "file"), choice);
    }
    live.approver.call("autonomy", json!({ "level": "read-only", "sender": "cli:bob" })).unwrap();
    live.pend(live.write("fs_delete:~/project/*", "file"));
    live.pend(plain(json!({ "sender": "telegram:@ada", "channel": "telegram" })));
    live
}

#[test]
fn the_projections_after_a_restart_equal_those_before_it() {
    let mut live = eventful();
    let before = projections(&mut live);
    assert!(before.iter().all(|projection| *projection != json!([])), "{before:#?}");
    live.restart();
    assert_eq!(projections(&mut live), before);
}

#[test]
fn a_flipped_byte_in_the_newest_data_of_sled_loses_nothing() {
    let mut live = eventful();
    let (before, events) = (projections(&mut live), live.sandbox.events());
    let path = live.sandbox.state.join("ledger/db");
    crate::support::eventually("sled to have the newest record", || {
        memchr::memmem::find(&fs::read(&path).unwrap(), b"telegram:@ada")
    });
    live.daemon = None;
    let mut bytes = fs::read(&path).unwrap();
    let newest = memchr::memmem::rfind(&bytes, b"telegram:@ada").unwrap();
    bytes[newest] ^= 1;
    fs::write(path, bytes).unwrap();

    live.restart();
    assert_eq!(projections(&mut live), before);
    assert_eq!(live.sandbox.events()[..events.len()], events);
    live.daemon.take().unwrap().stop();
    assert_contains(live.sandbox.run_ledger(&["verify"]).success(), "sled holds the same records");
}

#[test]
fn the_log_has_one_event_a_line_with_seq_kind_at_and_request_id() {
    let mut live = Live::new();
    let approval = live.settle(request(CLASS), "deny");
    let events = live.sandbox.events();
    let (first, last) = (&events[0], events.last().unwrap());
    assert_eq!((&first["seq"], first.get("request_id")), (&json!(0), None));
    let expected = [
        json!(events.len() - 1),
        json!("denied"),
        approval["granted_at"].clone(),
        approval["request_id"].clone(),
    ];
    assert_eq!(["seq", "kind", "at", "request_id"].map(|key| last[key].clone()), expected);
}
