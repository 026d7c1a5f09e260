//! The ledger records decisions, not files.

use std::fs;

use serde_json::{Value, json};

use crate::forge;
use crate::support::{Sandbox, assert_contains, request, with};

const OLD: &str = "what the file held before";

fn write(sandbox: &Sandbox, name: &str, content: &str) -> Value {
    let path = sandbox.write(format!("~/out/{name}"), format!("{OLD}\n"));
    with(request("fs_write:~/out/*"), json!({ "args": { "path": path, "content": content } }))
}

/// The files of the home that hold `text`, the copies for undo aside.
fn holders(sandbox: &Sandbox, text: &str) -> Vec<String> {
    let all = forge::holders(&sandbox.state, text).into_iter();
    all.filter(|path| !path.starts_with("undo")).map(|path| path.display().to_string()).collect()
}

fn times_in_mirror(sandbox: &Sandbox, text: &str) -> usize {
    memchr::memmem::find_iter(&fs::read(sandbox.state.join("ledger.mirror")).unwrap(), text).count()
}

#[test]
fn a_request_that_nobody_saw_leaves_paths_sizes_and_a_salted_digest() {
    let sandbox = Sandbox::quick("[policy]\nnever = [\"fs_write:~/out/never/*\"]");
    let daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    let waited = agent.ask(write(&sandbox, "a", "unseen while it waited"));
    let withdrawn = agent.ask(write(&sandbox, "b", "unseen and taken back"));
    agent.call("withdraw", json!({ "request_id": withdrawn.id })).unwrap();
    approver.batch(&agent.ask(write(&sandbox, "c", "seen")).id);
    assert_eq!(agent.verdict(&waited)["via"], "batch");
    let refused = agent.call("request", write(&sandbox, "never/d", "unseen and refused")).unwrap();
    assert_eq!(refused["via"], "never_list");
    let edit = json!({ "path": sandbox.write("~/out/e", "unseen old"), "old_string": "unseen old", "new_string": "unseen new" });
    let other_tool = json!({ "path": sandbox.path("~/out/f"), "text": "unseen by another name" });
    for args in [edit, other_tool] {
        let params = with(request("fs_write:~/out/*"), json!({ "args": args }));
        assert_eq!(agent.call("request", params).unwrap()["via"], "batch");
    }
    let twins =
        ["g", "h"].map(|name| agent.call("request", write(&sandbox, name, "unseen twin")).unwrap());
    daemon.stop();

    assert_eq!(holders(&sandbox, "unseen"), [""; 0]);
    assert_eq!(holders(&sandbox, OLD), [""; 0]);
    let events = sandbox.events();
    let [first, second] = twins.map(|verdict| {
        let asked = events.iter().find(|event| event["request_id"] == verdict["request_id"]);
        asked.unwrap()["details"].clone()
    });
    assert_eq!(first["targets"][0]["real"], json!(sandbox.path("~/out/g")));
    assert_eq!(first["omitted"]["bytes"], json!({ "content": 11 }));
    let salt = hex::decode(first["omitted"]["salt"].as_str().unwrap()).unwrap();
    let digest = blake3::hash(&[&salt[..], b"unseen twin"].concat()).to_hex();
    assert_eq!(first["omitted"]["digest"], digest.as_str());
    assert_ne!(first["omitted"]["digest"], second["omitted"]["digest"]);
}

#[test]
fn a_card_that_was_seen_is_kept_once_without_what_the_file_held() {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    for (name, text) in [("a", "a line that was approved"), ("b", "a line that was denied")] {
        let asked = agent.ask(write(&sandbox, name, text));
        assert_contains(approver.show(&asked.id).to_string(), text);
        if name == "a" {
            approver.approve(&asked.id)
        } else {
            approver.deny(&asked.id)
        };
        assert_eq!(times_in_mirror(&sandbox, text), 1);
        assert_contains(sandbox.run_ledger(&["show", &asked.id]).success(), text);
    }
    daemon.stop();
    assert_eq!(holders(&sandbox, OLD), [""; 0]);
    assert_eq!(holders(&sandbox, "a line that was"), ["ledger/db", "ledger.mirror"]);
}

#[test]
fn a_card_outlasts_a_restart_and_so_does_the_fact_that_it_was_seen() {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    let [seen, unseen, spoiled] = ["seen", "unseen", "spoiled"]
        .map(|name| agent.ask(write(&sandbox, name, &format!("the {name} text"))).id);
    sandbox.approver().show(&seen);
    daemon.kill();
    fs::write(sandbox.state.join("waiting").join(&spoiled), r#"{"content":"something else"}"#)
        .unwrap();

    let daemon = sandbox.daemon();
    assert_eq!(sandbox.kinds_of(&spoiled), ["pending", "withdrawn"]);
    sandbox.agent().call("withdraw", json!({ "request_id": seen })).unwrap();
    assert_eq!(times_in_mirror(&sandbox, "the seen text"), 1);
    assert_eq!(times_in_mirror(&sandbox, "the unseen text"), 0);
    assert_contains(sandbox.approver().show(&unseen).to_string(), "the unseen text");
    assert_eq!(sandbox.approver().approve(&unseen)["granted"], true);
    daemon.stop();
    assert_eq!(fs::read_dir(sandbox.state.join("waiting")).unwrap().count(), 0);
}

#[test]
fn show_takes_the_diff_of_an_unseen_write_from_the_undo_store_for_as_long_as_that_has_it() {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    sandbox.approver().batch(&agent.ask(write(&sandbox, "a", "seen")).id);
    let id = agent.ask(write(&sandbox, "b", "a new line\n")).id;
    let show = || sandbox.run_ledger(&["show", &id]).success();
    assert_contains(show(), "the action's end was not reported");
    sandbox.write("~/out/b", "a new line\n");
    agent.call("finish", json!({ "request_id": id, "outcome": "ok" })).unwrap();
    for part in ["Not recorded   content (11 bytes)", &format!("-{OLD}"), "+a new line"] {
        assert_contains(show(), part);
    }
    daemon.stop();
    myclaw::undo::erase(&sandbox.state.join("undo"), &[id.parse().unwrap()].into()).unwrap();
    assert_contains(show(), "the copy for undo has expired");
    assert!(!show().contains("a new line"));
}
