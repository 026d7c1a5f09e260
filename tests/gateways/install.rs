//! `myclaw hook install` and `uninstall`.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains, binary, run, run_with_input};

const HOSTS: [(&str, &str, &str); 3] = [
    ("claude", ".claude/settings.json", "PreToolUse"),
    ("codex", ".codex/hooks.json", "PreToolUse"),
    ("gemini", ".gemini/settings.json", "BeforeTool"),
];

fn settings(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&sandbox.read(file).unwrap()).unwrap()
}

#[test]
fn installing_is_idempotent_and_uninstalling_gives_the_file_back() {
    for (host, file, gate) in HOSTS {
        let sandbox = Sandbox::new();
        let own = format!(
            "\u{feff}{{\r\n    // mine\r\n    \"n\": 1.50,\r\n    \"hooks\": {{\"{gate}\": [\
             {{\"hooks\": [{{\"type\": \"command\", \"command\": \"echo myclaw hook {host}\"}}]}}]}}\r\n}}"
        );
        let file = format!("~/{file}");
        sandbox.write(&file, &own);
        let said = sandbox.run(&["hook", "install", host]).success();
        for part in ["Added", "myclaw watch", "lets past hooks"] {
            assert_contains(&said, part);
        }
        let installed = sandbox.read(&file).unwrap();
        assert_contains(&installed, &format!("{} hook {host}", binary("myclaw").display()));
        assert!(!installed.replace("\r\n", "").contains('\n'));
        assert_contains(sandbox.run(&["hook", "install", host]).success(), "already");
        assert_eq!(sandbox.read(&file).unwrap(), installed);
        assert_contains(sandbox.run(&["hook", "uninstall", host]).success(), "Removed");
        assert_eq!(sandbox.read(&file).unwrap(), own);
    }
}

#[test]
fn the_installed_command_blocks_once_the_program_is_gone() {
    for (host, file, gate) in HOSTS {
        let sandbox = Sandbox::new();
        let program = sandbox.write("~/it's here/myclaw", "");
        run(sandbox.program("install").arg(binary("myclaw")).arg(&program)).success();
        run(sandbox.program(&program).args(["hook", "install", host, "--project"])).success();
        let hook = settings(&sandbox, file)["hooks"][gate][0]["hooks"][0].take();
        let event = json!({ "hook_event_name": gate, "cwd": "/", "tool_name": "TodoWrite" });
        let call = || {
            let mut shell = sandbox.program("sh");
            run_with_input(shell.args(["-c", hook["command"].as_str().unwrap()]), event.to_string())
        };
        assert_eq!(call().success(), "");
        std::fs::remove_file(&program).unwrap();
        assert_eq!(call().code, 2);

        sandbox.run(&["hook", "install", host, "--project"]).success();
        assert_eq!(settings(&sandbox, file)["hooks"][gate].as_array().unwrap().len(), 1);
        assert!(!sandbox.read(file).unwrap().contains("here"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_left_alone() {
    let sandbox = Sandbox::new();
    for text in ["{\"a\": 1,", "[]", "{\"hooks\": []}", "{\"hooks\": {\"PreToolUse\": {}}}"] {
        sandbox.write("~/.claude/settings.json", text);
        assert_contains(sandbox.run(&["hook", "install", "claude"]).failure(), "left as it is");
        assert_eq!(sandbox.read("~/.claude/settings.json").unwrap(), text);
    }
    assert_contains(sandbox.run(&["hook", "uninstall", "codex"]).success(), "no myclaw hooks");
    assert!(!sandbox.path("~/.codex").exists());
}

#[test]
fn a_linked_file_in_a_moved_folder_keeps_its_link_and_mode() {
    let sandbox = Sandbox::new();
    let real = sandbox.write("~/dotfiles/claude.json", "{\"disableAllHooks\": true}");
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, sandbox.path("settings.json")).unwrap();
    let mut command = sandbox.myclaw(&["hook", "install", "Claude"]);
    let said = run(command.env("CLAUDE_CONFIG_DIR", &sandbox.project)).success();
    assert_contains(said, "- `disableAllHooks` in");
    assert!(sandbox.path("settings.json").is_symlink());
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
    assert!(settings(&sandbox, "~/dotfiles/claude.json")["hooks"].is_object());
}

#[test]
fn the_doctor_names_what_lets_calls_past_a_hook() {
    let sandbox = Sandbox::new();
    let hook = json!({ "type": "command", "command": "/gone/myclaw hook gemini", "timeout": 600 });
    let hooks = json!({ "BeforeTool": [{ "matcher": "write_file", "hooks": [hook] }] });
    sandbox.write("~/.gemini/settings.json", json!({ "hooks": hooks }).to_string());
    sandbox.run(&["hook", "install", "codex"]).success();
    let report = || Vec::from_iter(sandbox.run(&["doctor"]).stdout.split_whitespace()).join(" ");
    let before = report();
    for fault in ["matcher", "time the hook out", "cannot start", "AfterTool", "/gone/", "trust it"]
    {
        assert_contains(&before, fault);
    }

    sandbox.run(&["hook", "install", "gemini"]).success();
    let file = sandbox.path("~/.codex/hooks.json");
    let trust = format!("[hooks.state.'{}:pre_tool_use:0:0']\ntrusted_hash = 'x'", file.display());
    sandbox.write("~/.codex/config.toml", trust);
    let after = report();
    assert!(!after.contains("hook install gemini") && !after.contains("trust it"), "{after}");
}

#[test]
fn the_hooks_of_the_first_release_still_gate_and_installing_replaces_them() {
    for (host, file, gate) in HOSTS {
        let sandbox = Sandbox::quick("[policy]\nnever = [\"shell_run:git_push\"]");
        let command = format!(
            "{} hook {host} --deadline 59m || {{ echo 'The myclaw hook failed, so this call is \
             blocked.' >&2; exit 2; }}",
            binary("myclaw").display()
        );
        let hook = json!({ "type": "command", "command": command, "timeout": 3_600_000 });
        let file = format!("~/{file}");
        sandbox.write(
            &file,
            json!({ "hooks": { gate: [{ "matcher": "*", "hooks": [hook] }] } }).to_string(),
        );
        let tool = if host == "gemini" { "run_shell_command" } else { "Bash" };
        let event = json!({
            "hook_event_name": gate, "cwd": sandbox.project,
            "tool_name": tool, "tool_input": { "command": "git push" },
        });
        let said = run_with_input(sandbox.program("sh").args(["-c", &command]), event.to_string());
        assert_contains(said.success(), "never list");
        assert_contains(sandbox.run(&["doctor"]).stdout, &format!("myclaw hook install {host}"));
        sandbox.run(&["hook", "install", host]).success();
        assert_eq!(settings(&sandbox, &file)["hooks"][gate].as_array().unwrap().len(), 1);
    }
}

#[test]
fn uninstalling_says_what_still_runs_and_is_stored() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.daemon();
    for host in ["claude", "gemini"] {
        sandbox.run(&["hook", "install", host]).success();
    }
    let said = sandbox.run(&["hook", "uninstall", "claude"]).success();
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    for part in [
        ".gemini/settings.json",
        "myclaw daemon stop",
        &format!("rm -r {}", sandbox.state.display()),
    ] {
        assert_contains(&said, part);
    }
}

#[test]
fn the_doctor_notices_a_project_that_takes_the_shell_prefix_away() {
    let sandbox = Sandbox::new();
    sandbox.run(&["hook", "install", "claude"]).success();
    sandbox.write(".claude/settings.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}"#);
    assert_contains(sandbox.run(&["doctor"]).stdout, "so commands are not confined");
    sandbox.run(&["hook", "install", "claude", "--project"]).success();
    assert!(!sandbox.run(&["doctor"]).stdout.contains("not confined"));
}
