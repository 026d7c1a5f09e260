//! Settings of the agent hosts under which myclaw's hook is off, or cannot confine a command.

use std::process::Command;

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::{Running, assert_contains, run, with};

/// Whether a batch is offered for `make test`, as it is only where something holds the command.
fn counts_as_held(scene: &mut Scene, host: &str, event: Value) -> bool {
    let mut hook = scene.sandbox.myclaw(&["hook", host, "--patience", "5m"]);
    let mut hook = Running::spawn(with_helpers(scene, &mut hook));
    let common = json!({
        "session_id": "s", "cwd": scene.sandbox.project, "hook_event_name": "PreToolUse",
        "tool_name": "Bash", "tool_input": { "command": "make test" },
    });
    hook.write(with(common, event).to_string());
    hook.close_input();
    let request_id = scene.approver.next_pending();
    let card = scene.approver.show(&request_id)["card"].take();
    scene.approver.deny(&request_id);
    hook.finish();
    !card["batch"].is_null()
}

/// Claude Code has no sandbox unless these two programs are there.
fn with_helpers<'a>(scene: &Scene, command: &'a mut Command) -> &'a mut Command {
    scene.plain("mkdir -p ~/helpers; cd ~/helpers; touch bwrap socat; chmod +x bwrap socat");
    command.env("PATH", format!("{}:/usr/bin:/bin", scene.sandbox.path("~/helpers").display()))
}

fn doctor(scene: &Scene) -> String {
    words(run(with_helpers(scene, &mut scene.sandbox.myclaw(&["doctor"]))).stdout)
}

fn words(text: String) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn other_hook(event: &str, matcher: &str) -> String {
    let hooks = json!([{ "type": "command", "command": "shorten" }]);
    json!({ "hooks": { event: [{ "matcher": matcher, "hooks": hooks }] } }).to_string()
}

#[test]
fn under_gemini_a_command_is_confined_only_if_no_hook_for_it_comes_after_myclaws() {
    let mut scene = Scene::new();
    let event = json!({ "hook_event_name": "BeforeTool", "tool_name": "run_shell_command" });
    scene.sandbox.write("~/.gemini/settings.json", other_hook("BeforeTool", "run_shell_command"));
    scene.sandbox.run(&["hook", "install", "gemini"]).success();
    scene.sandbox.write(".gemini/settings.json", other_hook("BeforeTool", "write_file|mcp_.*"));
    assert!(counts_as_held(&mut scene, "gemini", event.clone()));
    for file in [".gemini/settings.json", "~/.gemini/extensions/short/hooks/hooks.json"] {
        let path = scene.sandbox.write(file, other_hook("BeforeTool", "run_.*"));
        assert!(!counts_as_held(&mut scene, "gemini", event.clone()), "{file}");
        assert_contains(doctor(&scene), "could rewrite a command");
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn under_codex_a_command_is_confined_only_if_it_has_no_other_hook() {
    let mut scene = Scene::new();
    scene.sandbox.run(&["hook", "install", "codex"]).success();
    let policy = json!({ "turn_id": "t", "sandbox_policy": { "type": "danger-full-access" } });
    let turn = json!({ "type": "turn_context", "payload": policy });
    let transcript = scene.sandbox.write("~/transcript.jsonl", format!("{turn}\n"));
    let event = json!({ "turn_id": "t", "transcript_path": transcript });
    assert!(counts_as_held(&mut scene, "codex", event.clone()));
    let hook = "[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ncommand = 'shorten'\n";
    scene.sandbox.write(".codex/config.toml", hook);
    assert!(!counts_as_held(&mut scene, "codex", event));
    assert_contains(doctor(&scene), "could rewrite a command");
}

#[test]
fn a_sandbox_of_claude_codes_that_leaves_the_files_open_holds_no_command() {
    let mut scene = Scene::new();
    scene.sandbox.run(&["hook", "install", "claude"]).success();
    for (files, fault) in [
        (json!({ "allowWrite": ["~/.cache"] }), None),
        (json!({ "disabled": true }), Some("sandbox.filesystem.disabled")),
        (json!({ "allowWrite": ["~/"] }), Some("sandbox.filesystem.allowWrite")),
    ] {
        let settings = json!({ "sandbox": { "enabled": true, "filesystem": files } });
        scene.sandbox.write(".claude/settings.local.json", settings.to_string());
        assert_eq!(counts_as_held(&mut scene, "claude", json!({})), fault.is_none());
        assert_contains(doctor(&scene), fault.unwrap_or("stands back"));
    }
}

#[test]
fn doctor_reads_each_part_of_the_administrators_settings() {
    let scene = Scene::new();
    scene.sandbox.run(&["hook", "install", "claude"]).success();
    scene.plain("mkdir -p ~/etc/claude-code/managed-settings.d");
    // The test's folder takes the place of /etc in a mount namespace of its own.
    let script = "mount --bind ~/etc /etc && myclaw doctor";
    let doctor =
        || words(run(&mut scene.command(&["unshare", "-rm", "sh", "-c", script], "")).stdout);
    let manage = |name: &str, settings: Value| {
        scene.sandbox.write(format!("~/etc/claude-code/{name}"), settings.to_string());
    };
    manage("managed-settings.d/10-hooks.json", json!({ "allowManagedHooksOnly": true }));
    assert_contains(doctor(), "`allowManagedHooksOnly` in /etc/claude-code/managed-settings.d/10");
    manage("managed-settings.d/20-more.json", json!({ "allowManagedHooksOnly": false }));
    manage("managed-settings.json", json!({ "disableAllHooks": true }));
    let said = doctor();
    assert!(said.contains("disableAllHooks") && !said.contains("allowManagedHooksOnly"), "{said}");
}
