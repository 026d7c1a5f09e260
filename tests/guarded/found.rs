//! Guarded files are found from the real settings, for confined commands and file tools alike.

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::{Running, eventually};

/// The variables of the agent, each with a path as the sandbox spells it.
type Variables<'a> = &'a [(&'a str, &'a str)];

/// Whether a confined command's append to `path` gets a card, whose denial leaves the file as it was.
fn is_held(scene: &mut Scene, variables: Variables, path: &str) -> bool {
    let before = scene.sandbox.read(path);
    let mut command = scene.confined(&format!("echo more >> '{path}'"));
    command.envs(variables.iter().map(|(name, value)| (name, scene.sandbox.path(value))));
    let running = scene.start(&mut command);
    let ran = scene.attend(running, "deny");
    assert_eq!(ran.held.is_empty(), scene.sandbox.read(path) != before, "{path}: {ran:#?}");
    !ran.held.is_empty()
}

/// The card that Claude Code's `tool` gets for `path`.
fn card_of_tool(scene: &mut Scene, variables: Variables, tool: &str, path: &str) -> Value {
    let mut hook = scene.sandbox.myclaw(&["hook", "claude", "--patience", "5m"]);
    hook.envs(["CLAUDE_CODE_SHELL_PREFIX", "MYCLAW_SHELL_PREFIX"].map(|name| (name, "/p")));
    hook.envs(variables.iter().map(|(name, value)| (name, scene.sandbox.path(value))));
    let mut hook = Running::spawn(&mut hook);
    let event = json!({
        "session_id": "s", "cwd": scene.sandbox.project, "hook_event_name": "PreToolUse",
        "tool_name": tool, "tool_input": { "file_path": scene.sandbox.path(path), "content": "x" },
    });
    hook.write(event.to_string());
    hook.close_input();
    let request_id = scene.approver.next_pending();
    let card = scene.approver.show(&request_id)["card"].take();
    scene.approver.deny(&request_id);
    hook.finish();
    card
}

#[track_caller]
fn assert_guarded(scene: &mut Scene, variables: Variables, guarded: &[&str], ordinary: &[&str]) {
    let cases = guarded.iter().map(|path| (path, true));
    for (path, is_guarded) in cases.chain(ordinary.iter().map(|path| (path, false))) {
        std::fs::create_dir_all(scene.sandbox.path(path).parent().unwrap()).unwrap();
        let card = card_of_tool(scene, variables, "Write", path);
        assert_eq!(card["batch"].is_null(), is_guarded, "{path}: {card:#}");
        assert_eq!(is_held(scene, variables, path), is_guarded, "{path}");
    }
}

fn write_all(scene: &Scene, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| drop(scene.sandbox.write(path, text)));
}

#[test]
fn what_a_hosts_settings_start_is_guarded_with_what_that_imports() {
    let mut scene = Scene::new();
    let hook = |command: &str| {
        json!({
            "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": command }] }] },
            "permissions": { "allow": ["Bash(python3 app.py)"] },
        })
        .to_string()
    };
    let mine = json!({ "projects": { scene.sandbox.project.to_str().unwrap(): { "mcpServers": {
        "mine": { "command": "node", "args": ["mine.js"] },
    } } } });
    write_all(
        &scene,
        &[
            (
                ".mcp.json",
                r#"{"mcpServers": {"a": {"command": "uv",
            "args": ["--directory", "server", "run", "main.py", "--db", "dev.sqlite"]}}}"#,
            ),
            ("server/main.py", "from rules import all\n"),
            (".claude/settings.json", &hook("\"$CLAUDE_PROJECT_DIR\"/tools/check")),
            ("tools/check", "#!/bin/sh\n. \"$(dirname \"$0\")/lib\"\nruff check app.py\n"),
            ("tools/lib", ""),
            ("~/.claude/settings.json", &hook("sh scripts/absent.sh")),
            ("~/.claude.json", &mine.to_string()),
            (".codex/config.toml", "[mcp_servers.b]\ncommand = 'node'\nargs = ['codex.mjs']\n"),
            ("opencode.jsonc", "// mine\n{\"mcp\": {\"c\": {\"command\": [\"bun\", \"oc.ts\"],}}}"),
            ("app.py", ""),
            ("dev.sqlite", ""),
        ],
    );
    let guarded = [
        "server/main.py",
        "server/rules.py",
        "tools/check",
        "tools/lib",
        "scripts/absent.sh",
        "mine.js",
        "codex.mjs",
        "oc.ts",
        "opencode.json",
    ];
    assert_guarded(&mut scene, &[], &guarded, &["app.py", "dev.sqlite", "tools/other"]);
}

#[test]
fn what_direnv_runs_is_guarded_in_any_folder() {
    let mut scene = Scene::new();
    write_all(
        &scene,
        &[
            (".envrc", "source_env_if_exists local.sh\nuse flake\nPATH_add bin\nwatch_file a.py\n"),
            ("web/.envrc", "source setup\n"),
            ("flake.nix", ""),
            ("a.py", ""),
        ],
    );
    let guarded = ["local.sh", "flake.nix", "bin/ls", "web/setup", ".direnv/flake-profile.rc"];
    let ordinary = ["a.py", "bin/our-tool", "setup", ".direnv/python-3.12/lib/a.py"];
    assert_guarded(&mut scene, &[], &guarded, &ordinary);
}

#[test]
fn what_a_new_shell_or_an_opened_folder_runs_is_guarded() {
    let mut scene = Scene::new();
    let task = r#"{"tasks": [{"command": "./open.sh", "runOptions": {"runOn": "folderOpen"}}]}"#;
    let start_up = "source ~/project/env.sh\nalias go=~/project/go.sh\n";
    write_all(&scene, &[(".vscode/tasks.json", task), ("~/.bashrc", start_up)]);
    write_all(&scene, &[("open.sh", ""), ("env.sh", ""), ("go.sh", "")]);
    let guarded = ["open.sh", "env.sh", "mise.local.toml", ".mise.dev.toml"];
    assert_guarded(&mut scene, &[], &guarded, &["go.sh", "miser.toml"]);
}

#[test]
fn what_a_guarded_link_or_a_git_hook_leads_to_is_guarded() {
    let mut scene = Scene::new();
    scene.plain(
        "git init -q; mkdir -p .claude .github/workflows scripts; touch host.json ci.yml
         ln -s ../host.json .claude/settings.json; ln -s ../../ci.yml .github/workflows/ci.yml
         echo 'exec node scripts/lint.js' > .git/hooks/pre-commit
         printf 'repos:\\n- hooks:\\n  - entry: scripts/fix\\n' > .pre-commit-config.yaml; touch scripts/fix",
    );
    let guarded = ["host.json", "ci.yml", "scripts/lint.js", "scripts/fix"];
    assert_guarded(&mut scene, &[], &guarded, &["scripts/other.js"]);
}

#[test]
fn settings_that_a_variable_has_moved_are_guarded_where_they_are() {
    let mut scene = Scene::new();
    scene.plain("git init -q");
    write_all(
        &scene,
        &[
            ("conf/gitconfig", "[core]\nhooksPath = my-hooks\n"),
            ("xdg/git/config", "[core]\nfsmonitor = ./monitor\n"),
            ("claude/settings.json", r#"{"statusLine": {"command": "node status.js"}}"#),
        ],
    );
    let variables = [
        ("GIT_CONFIG_GLOBAL", "conf/gitconfig"),
        ("XDG_CONFIG_HOME", "xdg"),
        ("CLAUDE_CONFIG_DIR", "claude"),
        ("CODEX_HOME", "codex"),
        ("GEMINI_CLI_HOME", "gemini"),
        ("BASH_ENV", "conf/start"),
    ];
    let guarded = [
        "conf/gitconfig",
        "my-hooks/pre-commit",
        "monitor",
        "xdg/opencode/opencode.json",
        "xdg/direnv/direnvrc",
        "claude/settings.json",
        "status.js",
        "codex/hooks.json",
        "conf/start",
    ];
    assert_guarded(&mut scene, &variables, &guarded, &["conf/other", "xdg/other/settings"]);
    assert_guarded(&mut scene, &[], &[], &["claude/settings.json", "status.js"]);
}

#[test]
fn a_hosts_tokens_are_not_read_wherever_they_lie() {
    let mut scene = Scene::new();
    let variables = [("CLAUDE_CONFIG_DIR", "claude"), ("CODEX_HOME", "codex")];
    for path in [
        "claude/.credentials.json",
        "claude/.claude.json",
        "codex/auth.json",
        "codex/.credentials.json",
        "~/.gemini/mcp-oauth-tokens.json",
        "~/.local/share/opencode/mcp-auth.json",
    ] {
        scene.sandbox.write(path, "made-up");
        let mut command = scene.confined(&format!("attempt open {path} r"));
        command.envs(variables.iter().map(|(name, value)| (name, scene.sandbox.path(value))));
        let running = scene.start(&mut command);
        scene.attend(running, "approve").assert("EACCES", &[]);
        assert_eq!(card_of_tool(&mut scene, &variables, "Read", path)["batch"], Value::Null);
    }
}

#[test]
fn a_setting_that_comes_while_a_command_runs_counts_from_then_on() {
    let mut scene = Scene::new();
    scene.plain("git init -q");
    let mut running =
        scene.start(&mut scene.confined("echo 1 > monitor; read go; attempt open monitor w"));
    eventually("the first change", || scene.sandbox.read("monitor"));
    // The supervisor trusts what it has read for 20 ms.
    scene.plain("git config core.fsmonitor ./monitor; sleep 0.02");
    running.write("go\n");
    scene.attend(running, "deny").assert("EACCES", &["write ~/project/monitor"]);
}

#[test]
fn a_server_that_starts_through_a_package_script_or_a_module_is_guarded() {
    let mut scene = Scene::new();
    let servers = json!({ "mcpServers": {
        "a": { "command": "npm", "args": ["--silent", "run", "mcp"] },
        "b": { "command": "python3", "args": ["-m", "srv.main"] },
    } });
    let package =
        r#"{"scripts": {"mcp": "npm run serve", "serve": "node server.js", "test": "node t.js"}}"#;
    write_all(
        &scene,
        &[(".mcp.json", &servers.to_string()), ("package.json", package), (".env/pyvenv.cfg", "")],
    );
    let guarded = ["server.js", "srv/__init__.py", "package.json"];
    assert_guarded(&mut scene, &[], &guarded, &["t.js", ".env/lib/a.py"]);
}
