//! `[ledger] keep_details`.

use std::fs;

use myclaw::home::Home;
use myclaw::ledger::Ledger;
use serde_json::{Value, json};

use crate::support::{NO_PAUSE, Sandbox, assert_contains, eventually, request, with};
use crate::{forge, sample};

fn about(class: &str, summary: &str) -> Value {
    with(request(class), json!({ "summary": summary }))
}

fn is_in(sandbox: &Sandbox, name: &str, text: &str) -> bool {
    // sled's folder is away for a moment while the new one is put in place.
    fs::read(sandbox.state.join(name))
        .map_or(true, |bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

#[test]
fn old_details_are_erased_while_the_daemon_serves_but_for_those_of_a_card_or_an_undo() {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    approver.batch(&agent.ask(about("deploy:staging", "an old summary")).id);
    let waiting = agent.ask(about("deploy:canary", "a summary that waits"));
    let args = json!({ "args": { "path": sandbox.write("~/out/notes", "precious") } });
    let write = agent.ask(with(request("fs_write:~/out/*"), args));
    approver.approve(&write.id);
    sandbox.write("~/out/notes", "overwritten");
    agent.call("finish", json!({ "request_id": write.id, "outcome": "ok" })).unwrap();
    let checkpoint =
        eventually("a checkpoint", || Some(sandbox.run_ledger(&["checkpoint"]).success()));
    sandbox.write("kept", checkpoint);

    sandbox.config(&format!("{NO_PAUSE}[ledger]\nkeep_details = \"1s\""));
    let mut granted = Vec::new();
    eventually("the erasure", || {
        granted.push(agent.call("request", about("deploy:staging", "meanwhile")).unwrap());
        let is_left = ["ledger.mirror", "ledger/db"]
            .iter()
            .any(|name| is_in(&sandbox, name, "an old summary"));
        (!is_left).then_some(())
    });
    granted.push(agent.call("request", about("deploy:staging", "afterwards")).unwrap());
    assert_contains(approver.show(&waiting.id).to_string(), "a summary that waits");
    approver.call("undo", json!({ "trace_id": write.id, "confirm": "yes" })).unwrap();
    assert_eq!(sandbox.read("~/out/notes").unwrap(), "precious");
    daemon.stop();

    assert_eq!(forge::holders(&sandbox.state, "an old summary"), Vec::<std::path::PathBuf>::new());
    assert_contains(
        sandbox.run_ledger(&["verify", "--checkpoint", "kept"]).success(),
        "were redacted",
    );
    let opened = Ledger::open(&Home::at(&sandbox.state)).unwrap();
    assert_eq!(opened.upkeep, []);
    for verdict in granted {
        let id = verdict["request_id"].as_str().unwrap().parse().unwrap();
        assert!(opened.state.history.case(id).unwrap().is_granted());
    }
}

#[test]
fn a_crash_at_any_step_of_the_exchange_leaves_a_ledger_that_opens() {
    let sandbox = Sandbox::quick("");
    let home = Home::at(&sandbox.state);
    let state = sample::write_home(&home, 100, 1);
    let [new_sled, old_sled] =
        ["ledger.new", "ledger.discarded"].map(|name| sandbox.state.join(name));
    for is_sled_moved in [false, true] {
        forge::copy_folder(&home.ledger(), &new_sled);
        fs::copy(home.mirror(), sandbox.state.join("ledger.mirror.new")).unwrap();
        if is_sled_moved {
            fs::rename(home.ledger(), &old_sled).unwrap();
        }
        assert!(Ledger::open(&home).unwrap().state == state);
        assert!(!new_sled.exists() && !old_sled.exists());
        assert!(!sandbox.state.join("ledger.mirror.new").exists());
    }
}
