//! What an administrator sets for every person on a machine. In each command here, a folder of the
//! test's takes the place of `/etc`, in a mount namespace of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Finished, Running, Sandbox, assert_contains, eventually, request, run, run_with_input,
};

const FLOORS: &str = "~/etc/myclaw/config.toml";
const MANAGED: &str = "~/etc/claude-code/managed-settings.json";

fn machine(floors: &str, own: &str) -> Sandbox {
    let sandbox = Sandbox::quick(own);
    sandbox.write(FLOORS, floors);
    sandbox
}

fn rule(program: &str, effect: &str, example: &str) -> String {
    format!(
        "[[policy.program]]\nmatch = ['{program}']\neffect = '{effect}'\n\
         examples.{example} = ['{program}']\n"
    )
}

fn command(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.program("unshare");
    command.args(["-rm", "sh", "-c", &format!("mount --bind ~/etc /etc && {script}")]);
    command
}

fn sh(sandbox: &Sandbox, script: &str) -> Finished {
    run(&mut command(sandbox, script))
}

/// The findings of `doctor` on one subject, each as `health: message`.
fn findings(sandbox: &Sandbox, check: &str) -> String {
    let all = sh(sandbox, "myclaw doctor --json").json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let found = all.as_array().unwrap().iter().filter(|finding| finding["check"] == check);
    found.map(|it| format!("{}: {}\n", text(&it["health"]), text(&it["message"]))).collect()
}

fn hook(sandbox: &Sandbox, variables: &str, text: &str) -> Finished {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": "1",
        "cwd": sandbox.project, "tool_name": "Bash", "tool_input": { "command": text },
    });
    let script = format!("{variables} myclaw hook claude --patience 1ms");
    run_with_input(&mut command(sandbox, &script), event.to_string())
}

#[track_caller]
fn denial(hook: Finished) -> String {
    let answer = &hook.json()["hookSpecificOutput"];
    assert_eq!(answer["permissionDecision"], "deny");
    answer["permissionDecisionReason"].as_str().unwrap().to_owned()
}

#[test]
fn the_never_list_holds_whatever_a_persons_rules_and_variables_say() {
    let own = &(rule("shipit", "none", "pass") + "class = 'other'\n");
    let sandbox = machine("policy.never = ['shell_run:shipit*']", own);
    for variables in ["", "XDG_CONFIG_HOME=~/a XDG_CONFIG_DIRS=~/a MYCLAW_HOME=~/b"] {
        let check = format!("{variables} myclaw policy check --json -- shipit now");
        assert_eq!(sh(&sandbox, &check).json()["verdict"], "never");
    }
    assert_contains(denial(hook(&sandbox, "", "shipit now")), "never list");
}

#[test]
fn a_running_daemon_takes_new_floors_in_and_grants_nothing_under_broken_ones() {
    let sandbox = machine("pause.normal = '1h'", "");
    let daemon = Running::spawn(&mut command(&sandbox, "exec myclaw daemon"));
    daemon.wait_for_stdout("ready");
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    let _asked = agent.ask(request("deploy:staging"));
    let request_id = approver.next_pending();
    assert_eq!(approver.show(&request_id)["pause_ms"], 3_600_000);

    sandbox.write(FLOORS, "policy.never = ['deploy:*']");
    assert_eq!(agent.call("request", request("deploy:a")).unwrap()["via"], "never_list");
    // As an editor leaves it in the middle of a save.
    sandbox.write(FLOORS, "");
    let asked = agent.send("request", request("deploy:b"));
    sandbox.write(FLOORS, "policy.never = ['deploy:b']");
    assert_eq!(agent.reply(asked).unwrap()["via"], "never_list");

    sandbox.write(FLOORS, "policy.never = [");
    let refusal = eventually("a refusal", || agent.call("request", request("deploy:b")).err());
    assert_contains(refusal.message, "/etc/myclaw/config.toml cannot be used");
}

#[test]
fn a_broken_file_blocks_even_a_call_that_would_pass_and_is_named_as_the_administrators() {
    for text in ["[pause", "[puase]", "policy.never = ['git push']"] {
        let sandbox = machine(text, "");
        assert_contains(denial(hook(&sandbox, "", "ls")), "/etc/myclaw/config.toml");
        assert_contains(findings(&sandbox, "config"), "Your administrator has to correct");
    }
    let sandbox = machine("", "");
    fs::remove_file(sandbox.path(FLOORS)).unwrap();
    std::os::unix::fs::symlink("gone", sandbox.path(FLOORS)).unwrap();
    assert_contains(denial(hook(&sandbox, "", "ls")), "/etc/myclaw/config.toml");
}

#[test]
fn required_confinement_is_turned_off_by_no_key_and_no_variable() {
    let sandbox = machine("confine.enabled = true", "[confine]\nenabled = false\n");
    assert!(!findings(&sandbox, "confinement").contains("off, so"));
    assert_contains(findings(&sandbox, "floors"), "overrules your confine.enabled");
    let blocked = hook(&sandbox, "MYCLAW_SOCKET=~/guest.sock", "ls");
    assert_contains(denial(blocked), "unset MYCLAW_SOCKET");
}

#[test]
fn a_person_edits_only_their_own_rules_and_adds_none_that_would_not_hold() {
    let own = rule("lint", "none", "pass") + &rule("shipit test", "none", "pass");
    let sandbox = machine(&rule("shipit", "destroy", "card"), &own);
    assert_eq!(sh(&sandbox, "myclaw policy check --json -- shipit test").json()["verdict"], "ask");
    assert_contains(sh(&sandbox, "myclaw policy list").success(), "shipit (your administrator's)");
    let refused = sh(&sandbox, "myclaw policy add 'shipit staging' --effect none");
    assert_contains(refused.stderr, "would overrule it");
    assert_contains(sh(&sandbox, "myclaw policy remove shipit").stderr, "you have no rule");
}

#[test]
fn managed_hooks_run_where_only_those_may_and_leave_the_other_settings_as_they_were() {
    let sandbox = Sandbox::new();
    let before = "{\n  \"allowManagedHooksOnly\": true\n}\n";
    sandbox.write(MANAGED, before);
    sandbox.write("~/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    sandbox.run(&["hook", "install", "claude"]).success();
    assert_contains(findings(&sandbox, "hooks"), "`sudo myclaw hook install claude --managed`");
    sandbox.run(&["hook", "uninstall", "claude"]).success();

    sh(&sandbox, "myclaw hook install claude --managed").success();
    let settings: Value = serde_json::from_str(&sandbox.read(MANAGED).unwrap()).unwrap();
    assert_eq!(settings["env"]["CLAUDE_CODE_SHELL_PREFIX"], "/etc/claude-code/myclaw-shell");
    assert!(findings(&sandbox, "hooks").starts_with("ok: Claude Code, in /etc/claude-code/"));
    let setup = "PATH=$(dirname $(command -v myclaw)) myclaw setup </dev/null";
    assert_contains(sh(&sandbox, setup).success(), "Claude Code is behind myclaw already");
    fs::remove_file(sandbox.path("~/etc/claude-code/myclaw-shell")).unwrap();
    assert_contains(findings(&sandbox, "hooks"), "--managed`");

    sh(&sandbox, "myclaw hook uninstall claude --managed").success();
    assert_eq!(sandbox.read(MANAGED).unwrap(), before);
    assert_contains(sh(&sandbox, "myclaw hook install codex --managed").stderr, "only for Claude");
}

#[test]
fn every_user_can_read_managed_hooks_and_is_warned_of_a_program_that_they_cannot_run() {
    let sandbox = machine("", "");
    let script = "mkdir -m 700 ~/bin && cp $(command -v myclaw) ~/bin && umask 077 && \
                  ~/bin/myclaw hook install claude --managed";
    let said = sh(&sandbox, script).success();
    assert_contains(Vec::from_iter(said.split_whitespace()).join(" "), "other users cannot run");
    let mode = |path| sandbox.path(path).metadata().unwrap().permissions().mode() & 0o777;
    let made = ["~/etc/claude-code", "~/etc/claude-code/myclaw-shell", MANAGED];
    assert_eq!(made.map(mode), [0o755, 0o755, 0o644]);
}
