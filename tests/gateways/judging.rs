//! The daemon judges a raw call once, and the card, the grant and the executor keep to that.

use serde_json::{Value, json};

use crate::host::{Host, decision};
use crate::support::{Finished, assert_contains, can_confine, run};
use crate::wrapper::{assert_not_run, new_command};

/// Runs the command of a hook's answer in `folder`, as Gemini CLI would.
fn shell(host: &Host, answer: &Value, folder: &str) -> Finished {
    let mut bash = host.sandbox.program("bash");
    run(bash.args(["-c", new_command(answer)]).current_dir(host.sandbox.path(folder)))
}

#[test]
fn a_pattern_beside_a_script_that_writes_elsewhere_is_granted() {
    let host = Host::new("gemini");
    host.sandbox.write("dist/a.js", "");
    host.sandbox.write("package.json", r#"{"scripts": {"build": "cp .env.example .env"}}"#);
    let granted = host.ask(&host.command("1", "rm dist/*.js && npm run build")).choose("approve");
    assert_eq!(decision(&granted).0, "allow", "{granted}");

    let mut asked = host.ask(&host.command("2", "rm dist/*.js"));
    host.sandbox.write("dist/b.js", "");
    assert_contains(decision(&asked.choose("approve")).1, "would now also touch");
}

#[test]
fn a_token_works_only_in_the_folder_that_its_card_showed() {
    if !can_confine() {
        return;
    }
    let host = Host::new("gemini");
    let (shown, other, link) = ("shown", "other", host.sandbox.path("link"));
    [shown, other].iter().for_each(|folder| drop(host.sandbox.write(format!("{folder}/a"), "")));
    let point_at = |folder| {
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(folder, &link).unwrap();
    };
    // The first runs unconfined.
    for (id, command) in [("1", "touch ran; git push"), ("2", "touch ran")] {
        let grant = |id: String| {
            point_at(shown);
            let input = json!({ "command": command, "dir_path": "link" });
            host.ask(&host.before(&id, "run_shell_command", input)).choose("approve")
        };
        assert_not_run(
            shell(&host, &grant(format!("{id}a")), other),
            "was issued for the command in",
        );
        let granted = grant(format!("{id}b"));
        point_at(other);
        assert_not_run(shell(&host, &granted, "link"), "was issued for the command in");
        assert_eq!(host.sandbox.read("other/ran"), None);
        shell(&host, &grant(format!("{id}c")), "link");
        std::fs::remove_file(host.sandbox.path("shown/ran")).unwrap();
    }
}

#[test]
fn a_command_is_confined_whatever_class_it_has() {
    if !can_confine() {
        return;
    }
    let host = Host::new("gemini");
    let command = "apply_patch nonsense; grep Seccomp: /proc/self/status";
    let mut asked = host.ask(&host.command("1", command));
    assert_eq!(asked.request["effect_class"], "tool_call:apply_patch");
    assert_eq!(shell(&host, &asked.choose("approve"), ".").stdout, "Seccomp:\t2\n");
}

#[test]
fn a_call_is_judged_by_the_agents_path_and_not_by_the_daemons() {
    let host = Host::new("claude");
    let _daemon = host.sandbox.daemon();
    let folder = host.sandbox.path("~/tools/programs");
    let write = json!({ "file_path": folder.join("git"), "content": "x" });
    let mut hook = host.hook(&["--patience", "5m"]);
    hook.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    let mut asked = host.ask_with(hook, &host.before("1", "Write", write));
    assert_eq!(asked.request["risk"], "high");
    assert_eq!(asked.card()["batch"], Value::Null);
}

#[test]
fn a_card_keeps_its_facts_across_a_restart() {
    let host = Host::new("claude");
    let git =
        |arguments: &str| run(host.sandbox.program("git").args(arguments.split(' '))).success();
    git("init -q");
    host.sandbox.write("a", "one\n");
    git("add a");
    git("-c user.name=a -c user.email=a@example.com commit -qm one");
    host.sandbox.write("a", "two\n");
    let asked = host.ask(&host.command("1", "git reset --hard"));
    host.sandbox.run(&["daemon", "stop"]).success();
    let _daemon = host.sandbox.daemon();
    let card = host.sandbox.approver().show(&asked.id)["card"].to_string();
    assert_contains(card, "Discards uncommitted work in 1 file");
}

#[test]
fn the_end_of_a_call_that_passed_starts_no_daemon() {
    let host = Host::new("claude");
    let event = host.command("1", "ls");
    host.turn("UserPromptSubmit", "look");
    assert_eq!(host.send(&event), Value::Null);
    host.end(&event);
    host.turn("Stop", "");
    assert!(!host.sandbox.state.join("lock").exists());
}
