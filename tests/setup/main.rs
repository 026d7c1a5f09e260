//! The commands for setting myclaw up: `doctor`, `completions`, `man` and `daemon unit`.

#[path = "../support/mod.rs"]
mod support;

mod managed;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use support::{Sandbox, assert_contains};

/// The exit status of `doctor`, and each finding that is broken as `check: message`.
fn broken(sandbox: &Sandbox) -> (i32, String) {
    let finished = sandbox.run(&["doctor", "--json"]);
    let findings = finished.json();
    let broken =
        findings.as_array().unwrap().iter().filter(|finding| finding["health"] == "broken");
    let text = |finding: &serde_json::Value| {
        format!(
            "{}: {}\n",
            finding["check"].as_str().unwrap(),
            finding["message"].as_str().unwrap()
        )
    };
    (finished.code, broken.map(text).collect())
}

fn used_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.daemon().stop();
    sandbox
}

#[test]
fn doctor_finds_nothing_in_a_new_home_and_makes_nothing() {
    let sandbox = Sandbox::new();
    fs::remove_dir(&sandbox.state).unwrap();
    assert_eq!(broken(&sandbox), (0, String::new()));
    assert!(!sandbox.state.exists());
}

#[test]
fn doctor_finds_nothing_in_a_home_that_works() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    sandbox.run(&["hook", "install", "claude"]).success();
    let report = sandbox.run(&["doctor"]).success();
    for part in
        [&format!("running (pid {})", daemon.pid()), "Sound", "Claude Code", "Nothing to mend."]
    {
        assert_contains(&report, part);
    }
}

#[test]
fn doctor_names_a_bad_key_in_the_configuration() {
    let sandbox = used_sandbox();
    sandbox.config("[pause]\nnromal = \"3s\"\n");
    let (code, found) = broken(&sandbox);
    assert_eq!(code, 1);
    assert_contains(&found, "nromal");
}

#[test]
fn doctor_gives_the_command_that_closes_an_open_folder() {
    let sandbox = used_sandbox();
    fs::set_permissions(sandbox.state.join("keys"), fs::Permissions::from_mode(0o755)).unwrap();
    let (code, found) = broken(&sandbox);
    assert_eq!(code, 1);
    let fix = found.split('`').nth(1).unwrap();
    support::run(sandbox.program("sh").args(["-c", fix])).success();
    assert_eq!(broken(&sandbox), (0, String::new()));
}

#[test]
fn doctor_finds_a_damaged_ledger() {
    let sandbox = used_sandbox();
    let mirror = sandbox.state.join("ledger.mirror");
    let mut bytes = fs::read(&mirror).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&mirror, bytes).unwrap();
    let (code, found) = broken(&sandbox);
    assert_eq!(code, 1);
    assert_contains(&found, "myclaw-ledger repair");
}

#[test]
fn doctor_finds_a_hook_whose_program_is_gone() {
    let sandbox = used_sandbox();
    sandbox.run(&["hook", "install", "codex"]).success();
    let program = support::binary("myclaw").display().to_string();
    let settings = sandbox.read("~/.codex/hooks.json").unwrap();
    sandbox.write("~/.codex/hooks.json", settings.replace(&program, "/gone/myclaw"));
    let (code, found) = broken(&sandbox);
    assert_eq!(code, 1);
    assert_contains(&found, "hooks: Codex");
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(sandbox.run(&["completions", shell]).success(), "approvals");
    }
    sandbox.run(&["man", "pages"]).success();
    assert_contains(sandbox.read("pages/myclaw-run.1").unwrap(), "protect");
}

#[test]
fn the_unit_quotes_what_systemd_would_expand() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.myclaw(&["daemon", "unit"]);
    let unit =
        support::run(command.env("MYCLAW_HOME", "/a b/100%\"").env("PATH", "/bin")).success();
    assert_contains(&unit, "\nEnvironment=\"MYCLAW_HOME=/a b/100%%\\\"\" \"PATH=/bin\"\n");
    assert_contains(&unit, "/myclaw\" daemon\n");
}

#[test]
fn setup_changes_only_the_hosts_that_it_is_told_to() {
    let sandbox = Sandbox::new();
    sandbox.write("~/.claude/settings.json", "{}\n");
    sandbox.write("~/.codex/config.toml", "");
    let setup = |answers| {
        support::run_with_input(sandbox.myclaw(&["setup"]).env("PATH", "/none"), answers).success()
    };
    let said = setup("");
    for part in ["Found Claude Code", "Found Codex", "Confinement: "] {
        assert_contains(&said, part);
    }
    assert!(!said.contains("Gemini"));
    assert_eq!(sandbox.read("~/.claude/settings.json").unwrap(), "{}\n");

    assert_contains(setup("d\r\nY\r\nn\n"), "CLAUDE_CODE_SHELL_PREFIX");
    assert_contains(sandbox.read("~/.claude/settings.json").unwrap(), "hook claude");
    assert_eq!(sandbox.read("~/.codex/hooks.json"), None);
    assert_contains(setup(""), "Claude Code is behind myclaw already");
}

#[test]
fn setup_in_a_terminal_ends_with_a_trial_card() {
    let sandbox = Sandbox::quick("");
    let mut terminal = sandbox.pty(&["setup", "--yes"]);
    terminal.wait_for("hello.txt");
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    assert!(sandbox.events().iter().any(|event| event["kind"] == "granted"));
}
