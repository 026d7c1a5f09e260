//! A guest's paths are checked as text, shown as its claim, and never touched here.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Connection, Running, Sandbox, assert_contains, binary, request, with};
use crate::{Site, write};

#[test]
fn paths_are_checked_as_text() {
    let site = Site::new();
    site.invite(
        &["box"],
        "[policy]\nforbidden_paths = [\"~/out/private\"]\nnever = [\"fs_delete:~/keep/*\"]",
    );
    let _daemon = site.owner.daemon();
    let (mut guest, mut approver) = (site.guest("box"), site.owner.approver());
    approver.batch(&guest.ask(write("~/out", "~/out/a")).id);
    assert_eq!(guest.call("request", write("~/out", "~/out/sub/../b")).unwrap()["via"], "batch");
    for (folder, path, why) in [
        ("~/out", "~/out/../c", "outside the scope"),
        ("~/out", "~/out-old/c", "outside the scope"),
        ("~/out", "~/out/.env", "forbidden path"),
        ("~/out", "~/out/private/c", "forbidden path"),
        ("~/.ssh", "~/.ssh/config", "forbidden path"),
        ("/home/bot/out", "/home/bot/out/private/c", "forbidden path"),
        ("/home/bot/bin", "/home/bot/bin/ls", "forbidden path"),
        ("/etc/cron.d", "/etc/cron.d/job", "forbidden path"),
        ("/home/bot", "/home/bot/c", "too wide"),
        ("~", "~/c", "too wide"),
    ] {
        let asked = guest.ask(write(folder, path));
        assert!(asked.is_waiting, "{path}");
        let card = approver.show(&asked.id)["card"].take();
        assert_contains(format!("{path}: {}", card["no_batch"]), why);
        assert_contains(card["target"]["paths"][0].as_str().unwrap(), "the guest's own claim");
    }
    for folder in ["~/keep", "/home/bot/keep"] {
        let args = json!({ "args": { "path": format!("{folder}/c") } });
        let asked = guest.ask(with(request(&format!("fs_delete:{folder}/*")), args));
        assert!(!asked.is_waiting, "{folder}");
        assert_eq!(guest.verdict(&asked)["via"], "never_list");
    }
}

/// Puts a project in the owner's home, and gives requests that would make a daemon look at it.
fn requests_about(owner: &Sandbox, name: &str) -> Vec<Value> {
    let folder = owner.path(format!("~/{name}"));
    for file in ["notes", "s.sh", "sub/unlisted.log", "package.json", ".git/config"] {
        owner.write(folder.join(file), "the owner's words\n");
    }
    symlink("/elsewhere", folder.join("link")).unwrap();
    let folder = folder.to_str().unwrap();
    let notes = format!("{folder}/notes");
    let edit = json!({ "args": { "file_path": notes, "old_string": "the", "new_string": "a" } });
    let command = |text: &str| {
        with(request("shell_run:sh"), json!({ "cwd": folder, "args": { "command": text } }))
    };
    vec![
        write(folder, &notes),
        write(folder, &format!("{folder}/link")),
        write(&format!("~/{name}"), &format!("~/{name}/notes")),
        with(write(folder, &notes), edit),
        with(request(&format!("fs_delete:{folder}/*")), json!({ "deletes": [folder] })),
        with(request("build:all"), json!({ "protect": [folder], "targets": [notes] })),
        with(command("./s.sh"), json!({ "project": folder, "host": "claude" })),
        command("sh s.sh && npm test && make && git commit -am x"),
        command("rm -r sub/*.log s*; cp notes sub; mv link sub/; cd sub && echo hi > f"),
        command("grep -r word . ; cat link; find . -delete; tar xf notes; git checkout ."),
    ]
}

/// Takes each request through its card, a grant, its end and its undo. Gives all that was said.
fn see_through(agent: &mut Connection, approver: &mut Connection, requests: Vec<Value>) -> String {
    let mut said = String::new();
    for params in requests {
        let asked = agent.ask(params);
        said += &approver.show(&asked.id)["card"].to_string();
        approver.approve(&asked.id);
        assert_eq!(agent.verdict(&asked)["granted"], true, "{said}");
        agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
        let undo = json!({ "trace_id": asked.id, "confirm": "yes" });
        said += &approver.call("undo", undo).unwrap().to_string();
    }
    said
}

#[test]
fn nothing_of_the_owners_files_shows_on_a_card_or_in_the_ledger() {
    let site = Site::new();
    site.invite(&["box"], "[policy]\nnever = [\"fs_delete:**/*.keep\"]");
    let _daemon = site.owner.daemon();
    let mut approver = site.owner.approver();
    let mut learned = |mut agent: Connection, name| {
        let said = see_through(&mut agent, &mut approver, requests_about(&site.owner, name));
        let mirror = std::fs::read(site.owner.state.join("ledger.mirror")).unwrap();
        let all = said + &String::from_utf8_lossy(&mirror);
        ["the owner's words", "/elsewhere", "unlisted"].map(|secret| all.contains(secret))
    };
    assert_eq!(learned(site.guest("box"), "named-by-guest"), [false; 3]);
    assert_eq!(learned(site.owner.agent(), "named-by-owner"), [true; 3]);
}

#[test]
fn undoing_a_guests_write_leaves_the_owners_file_of_that_name_alone() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let (mut guest, mut approver) = (site.guest("box"), site.owner.approver());
    let notes = site.owner.write("~/out/notes", "before");
    let asked =
        guest.ask(write(site.owner.path("~/out").to_str().unwrap(), notes.to_str().unwrap()));
    assert_contains(approver.show(&asked.id)["card"].to_string(), "a guest's files are not saved");
    approver.approve(&asked.id);
    std::fs::write(&notes, "after").unwrap();
    guest.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    assert_eq!(
        guest.call("undo", json!({ "sender": "cli:ada" })).unwrap()["status"],
        "irreversible"
    );
    approver.call("undo", json!({ "trace_id": asked.id, "confirm": "yes" })).unwrap();
    assert_eq!(site.owner.read(notes).unwrap(), "after");
}

#[test]
#[ignore = "needs strace: tests/root/run"]
fn the_daemon_makes_no_system_call_on_a_path_that_a_guest_names() {
    let site = Site::new();
    site.invite(&["box"], "[policy]\nnever = [\"fs_delete:**/*.keep\"]");
    let trace = site.owner.root.join("trace");
    let mut strace = site.owner.program("strace");
    strace.args(["-f", "-e", "trace=%file", "-o"]).arg(&trace).arg(binary("myclaw")).arg("daemon");
    let mut daemon = Running::spawn(&mut strace);
    daemon.wait_for_stdout("ready");
    let mut approver = site.owner.approver();
    for (mut agent, name) in
        [(site.guest("box"), "named-by-guest"), (site.owner.agent(), "named-by-owner")]
    {
        see_through(&mut agent, &mut approver, requests_about(&site.owner, name));
    }
    site.owner.run(&["daemon", "stop"]).success();
    daemon.finish().success();

    let trace = std::fs::read_to_string(trace).unwrap();
    let calls_on = |name| trace.lines().filter(|line| line.contains(name)).collect::<Vec<_>>();
    assert_eq!(calls_on("named-by-guest"), [""; 0]);
    assert_eq!(calls_on("\"/~"), [""; 0]);
    let control = calls_on("named-by-owner").len();
    assert!(control > 100, "the trace misses calls: it has {control} for the owner's requests");
    println!("calls on a guest's paths: 0; for the same requests from the owner: {control}");
}
