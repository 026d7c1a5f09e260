//! How a host's commands come to run confined: the shell prefix, the marker and the rewrite.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::host::{Host, answer, behavior, decision, question};
use crate::support::{Finished, Running, assert_contains, can_confine, run};

const SCRIPT: &str = "~/.claude/myclaw-shell";

/// Claude Code with myclaw installed. `None` where this kernel cannot confine.
pub fn claude() -> Option<Host> {
    can_confine().then_some(())?;
    let host = Host { has_prefix: true, ..Host::new("claude") };
    host.sandbox.run(&["hook", "install", "claude"]).success();
    Some(host)
}

/// The prefix, started as Claude Code starts it for `command`.
pub fn prefix(host: &Host, command: &str) -> Command {
    let quoted = command.replace('\'', r#"'"'"'"#);
    let cwd_file = host.sandbox.root.join("cwd");
    let script = format!(
        "greet() {{ echo hello; }} && wc() {{ echo lost > a; }} && \
         eval '{quoted}' < /dev/null && pwd -P >| {}",
        cwd_file.display()
    );
    let mut prefix = host.sandbox.program(host.sandbox.path(SCRIPT));
    prefix.arg(script).env("SHELL", "/bin/bash").env("CLAUDE_CODE_SESSION_ID", "session");
    prefix
}

pub fn new_command(answer: &Value) -> &str {
    let output = &answer["hookSpecificOutput"];
    output["updatedInput"]["command"]
        .as_str()
        .or(output["tool_input"]["command"].as_str())
        .unwrap_or_else(|| panic!("no command in {answer}"))
}

#[track_caller]
pub fn assert_not_run(finished: Finished, reason: &str) {
    assert_eq!(finished.code, 126, "{finished:?}");
    assert_contains(finished.stderr, reason);
}

#[test]
fn a_token_runs_its_own_command_once() {
    let Some(host) = claude() else { return };
    let command = "echo x >> a; mkdir -p sub; cd sub; greet";
    let input = json!({ "command": command, "run_in_background": true, "description": "d" });
    let granted = host.ask(&host.before("1", "Bash", input)).choose("approve");
    let updated = &granted["hookSpecificOutput"]["updatedInput"];
    assert_eq!(
        [&updated["run_in_background"], &updated["description"]],
        [&json!(true), &json!("d")]
    );
    let marked = new_command(&granted);

    assert_not_run(run(&mut prefix(&host, &marked.replace("echo x", "echo y"))), "token");
    assert_eq!(host.sandbox.read("a"), None);
    let granted = host.ask(&host.command("2", command)).choose("approve");
    assert_eq!(run(&mut prefix(&host, new_command(&granted))).success(), "hello\n");
    assert!(host.sandbox.read(host.sandbox.root.join("cwd")).unwrap().ends_with("/sub\n"));
    assert_not_run(run(&mut prefix(&host, new_command(&granted))), "token");
    assert_eq!(host.sandbox.read("a").unwrap(), "x\n");
}

#[test]
fn a_pass_runs_read_only_with_its_own_status_and_no_daemon() {
    let Some(host) = claude() else { return };
    host.sandbox.write("a", "text\n");
    assert_eq!(host.send(&host.command("1", "grep other a")), Value::Null);
    assert_eq!(run(&mut prefix(&host, "grep other a")).code, 1);
    // The policy cannot know that this `wc` writes.
    assert_contains(run(&mut prefix(&host, "wc a")).stderr, "Permission denied");
    assert_eq!(host.sandbox.read("a").unwrap(), "text\n");
    assert!(!host.sandbox.state.join("lock").exists());
}

#[test]
fn a_command_that_no_hook_saw_gets_a_card() {
    let Some(host) = claude() else { return };
    host.sandbox.write("a", "kept");
    let _daemon = host.sandbox.daemon();
    let mut approver = host.sandbox.approver();
    approver.call("watch", json!({})).unwrap();
    let mut denied = Running::spawn(&mut prefix(&host, "rm a"));
    let request_id = approver.next_pending();
    approver.answer(&request_id, json!({ "choice": "deny", "reason": "not today" }));
    assert_not_run(denied.finish(), "not today");
    assert!(host.sandbox.read("a").is_some());

    let mut granted = Running::spawn(&mut prefix(&host, "rm a"));
    let request_id = approver.next_pending();
    approver.approve(&request_id);
    granted.finish().success();
    assert_eq!(host.sandbox.read("a"), None);
}

#[test]
fn a_script_of_another_form_is_refused_and_a_hook_is_let_through() {
    let Some(host) = claude() else { return };
    let start = |script| run(host.sandbox.program(host.sandbox.path(SCRIPT)).arg(script));
    assert_not_run(start("eval '# myclaw 0123456789abcdef\ntouch a'"), "does not know");
    assert_eq!(
        start("echo \"$MYCLAW_SHELL_PREFIX\"").success().trim(),
        host.sandbox.path(SCRIPT).to_str().unwrap()
    );
}

#[test]
fn without_the_prefix_no_batch_covers_the_projects_code() {
    let Some(with_prefix) = claude() else { return };
    with_prefix.ask(&with_prefix.command("1", "make test")).choose("batch");
    assert_contains(
        new_command(&with_prefix.send(&with_prefix.command("2", "make test"))),
        "# myclaw ",
    );

    let host = Host { has_prefix: false, ..with_prefix };
    let mut asked = host.ask(&host.command("3", "make test"));
    assert_eq!(asked.card()["batch"], Value::Null);
    assert_eq!(asked.choose("approve")["hookSpecificOutput"]["updatedInput"], Value::Null);
}

#[test]
fn with_confinement_off_a_granted_command_is_not_asked_about_again() {
    let host = Host { has_prefix: true, ..Host::new("claude") };
    host.sandbox.config("[pause]\nnormal = \"0s\"\n[confine]\nenabled = false");
    host.sandbox.run(&["hook", "install", "claude"]).success();
    let granted = host.ask(&host.command("1", "sh -c 'touch ~/a'")).choose("approve");
    run(&mut prefix(&host, new_command(&granted))).success();
    assert!(host.sandbox.read("~/a").is_some());
}

#[test]
fn the_users_own_prefix_still_runs_and_comes_back() {
    let host = Host::new("claude");
    let own =
        host.sandbox.write("~/my log", "#!/bin/sh\necho \"$1 $2\" >>~/log\nexec sh -c \"$2\"\n");
    std::fs::set_permissions(&own, PermissionsExt::from_mode(0o755)).unwrap();
    let settings =
        json!({ "env": { "CLAUDE_CODE_SHELL_PREFIX": format!("{} -v", own.display()) } });
    host.sandbox.write("~/.claude/settings.json", settings.to_string());
    for _ in 0..2 {
        host.sandbox.run(&["hook", "install", "claude"]).success();
    }
    assert_eq!(run(&mut prefix(&host, "echo 'a  b'")).success(), "a  b\n");
    run(host.sandbox.program(host.sandbox.path(SCRIPT)).arg("true a hook")).success();
    let log = host.sandbox.read("~/log").unwrap();
    assert!(
        log.starts_with("-v ") && log.contains("a  b") && log.ends_with("\n-v true a hook\n"),
        "{log}"
    );

    host.sandbox.run(&["hook", "uninstall", "claude"]).success();
    assert_eq!(host.sandbox.read("~/.claude/settings.json").unwrap(), settings.to_string());
    assert_eq!(host.sandbox.read(SCRIPT), None);
}

#[test]
fn myclaw_stands_back_from_the_hosts_sandbox_and_leaving_it_takes_a_person() {
    let host = Host { has_prefix: true, ..Host::new("claude") };
    for helper in ["~/bin/bwrap", "~/bin/socat"] {
        let helper = host.sandbox.write(helper, "");
        std::fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
    }
    host.sandbox.write(".claude/settings.local.json", r#"{"sandbox": {"enabled": true}}"#);
    let granted = host.ask(&host.command("1", "make test")).choose("batch");
    assert_eq!(granted["hookSpecificOutput"]["updatedInput"], Value::Null);
    assert_eq!(crate::host::decision(&host.send(&host.command("2", "make test"))).0, "allow");
    for command in ["make test", "ls"] {
        let input = json!({ "command": command, "dangerouslyDisableSandbox": true });
        let mut asked = host.ask(&host.before("3", "Bash", input));
        assert_eq!(asked.card()["batch"], Value::Null);
        asked.choose("deny");
    }
}

#[test]
fn a_rewritten_command_runs_once_and_still_shows_the_host_the_original() {
    if !can_confine() {
        return;
    }
    let host = Host::new("gemini");
    host.sandbox.write("sub/a", "");
    let command = "echo \"it's\" '$(no)' \\\n >> a\nexit 3";
    let input = json!({ "command": command, "dir_path": "sub" });
    let mut asked = host.ask(&host.before("1", "run_shell_command", input));
    let granted = asked.choose("approve");
    assert_eq!(granted["hookSpecificOutput"]["tool_input"]["dir_path"], "sub");
    assert_eq!(new_command(&granted).split_once('\n').unwrap().1, command);
    let shell = |answer: &Value| {
        let mut bash = host.sandbox.program("bash");
        run(bash.args(["-c", new_command(answer)]).current_dir(host.sandbox.path("sub")))
    };
    assert_eq!(shell(&granted).code, 3);
    assert_not_run(shell(&granted), "token");

    let passed = answer(&mut host.start(&host.command("2", "cat a"), &[]));
    assert_eq!(passed["decision"], Value::Null);
    assert_eq!(shell(&passed).success(), "it's $(no)\n");
    assert_eq!(host.undo(&asked.request), "undone");
    assert_eq!(host.sandbox.read("sub/a").unwrap(), "");
}

#[test]
fn once_another_hooks_rewrite_has_won_no_command_counts_as_confined() {
    if !can_confine() {
        return;
    }
    let host = Host::new("gemini");
    host.sandbox.run(&["hook", "install", "gemini"]).success();
    let granted = host.ask(&host.command("1", "make test")).choose("batch");
    host.end(&host.command("1", new_command(&granted)));
    assert_contains(new_command(&host.send(&host.command("2", "make test"))), " hook shell ");

    host.end(&host.command("2", "make -s test"));
    let mut asked = host.ask(&host.command("3", "make test"));
    assert_eq!(asked.card()["batch"], Value::Null);
    asked.choose("deny");
    assert_contains(host.sandbox.run(&["doctor"]).stdout, "another hook rewrote a command");

    host.sandbox.run(&["hook", "install", "gemini"]).success();
    assert_contains(new_command(&host.send(&host.command("4", "make test"))), " hook shell ");
}

#[test]
fn the_projects_batch_answers_a_question_that_only_the_host_would_ask() {
    let Some(host) = claude() else { return };
    let asking =
        |command: &str| question(&host.command("q", command), json!({ "command": command }));
    assert_eq!(behavior(&host.ask(&asking("ls a")).choose("batch")), "allow");
    assert_eq!(behavior(&host.send(&asking("ls b"))), "allow");
    host.send(&host.command("1", "touch a"));
    let input = json!({ "file_path": "/usr/bin/env" });
    let reading = question(&host.before("r", "Read", input.clone()), input);
    assert_eq!(behavior(&host.send(&reading)), "allow");

    host.sandbox.write(".claude/settings.local.json", r#"{"permissions":{"ask":["Bash(ls c)"]}}"#);
    let planning = crate::support::with(asking("ls d"), json!({ "permission_mode": "plan" }));
    for event in [asking("ls c"), planning] {
        let mut asked = host.ask(&event);
        assert_eq!(asked.card()["batch"], Value::Null);
        asked.choose("deny");
    }
}

#[test]
fn a_command_that_no_hook_saw_is_worded_as_the_persons() {
    let Some(host) = claude() else { return };
    let _daemon = host.sandbox.daemon();
    let _typed = Running::spawn(&mut prefix(&host, "touch a\ntouch b"));
    let mut approver = host.sandbox.approver();
    let request_id = approver.next_pending();
    let card: myclaw::approval::Card =
        serde_json::from_value(approver.show(&request_id)["card"].take()).unwrap();
    let text = Vec::from_iter(card.lines().into_iter().map(|line| line.text)).join("\n");
    assert!(text.contains("you typed after `!`") && !text.contains("requester says"), "{text}");
}

#[test]
fn reading_a_folder_or_an_env_file_takes_an_allowance_and_a_credential_store_never() {
    let Some(host) = claude() else { return };
    let reading = |id: &str, file: &str| {
        host.before(id, "Read", json!({ "file_path": host.sandbox.write(file, "KEY=made-up") }))
    };
    for (file, headline) in
        [("~/lib/a", "read the files in ~/lib."), (".env", "read ~/project/.env.")]
    {
        let mut asked = host.ask(&reading(file, file));
        let card: myclaw::approval::Card = serde_json::from_value(asked.card()).unwrap();
        let text = Vec::from_iter(card.lines().into_iter().map(|line| line.text)).join("\n");
        assert_contains(&text, headline);
        assert!(!text.contains("requester says"), "{text}");
        assert!(!text.contains(host.sandbox.home.to_str().unwrap()), "{text}");
        asked.choose("allow");
        assert_eq!(decision(&host.send(&reading(&format!("{file} again"), file))).0, "allow");
    }
    let granted = host.send(&host.command("cat", "cat ~/lib/a .env"));
    assert_eq!(run(&mut prefix(&host, new_command(&granted))).success(), "KEY=made-up".repeat(2));
    for file in ["~/.ssh/id_rsa", "~/.aws/.env"] {
        let mut asked = host.ask(&reading(file, file));
        assert_eq!([&asked.card()["allowance"], &asked.card()["batch"]], [&Value::Null; 2]);
        asked.choose("deny");
    }
}
