//! `myclaw policy check`, and the daemon's own check of what a request claims.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains, request, run_with_input, with};

#[test]
fn each_call_gets_a_line_and_no_daemon_is_needed() {
    let sandbox =
        Sandbox::quick("[confine]\nenabled = false\n[policy]\nnever = ['shell_run:git_push']");
    let call = |command: &str| json!({ "cwd": sandbox.project, "tool_name": "Bash", "tool_input": { "command": command } });
    let input =
        format!("\u{feff}{}\r\n\r\n{}\nnot json\n{}", call("ls"), call("rm a"), call("git push"));
    let finished = run_with_input(&mut sandbox.myclaw(&["policy", "check", "--json"]), input);
    let lines: Vec<Value> =
        finished.stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let verdicts: Vec<_> = lines.iter().map(|line| &line["verdict"]).collect();
    assert_eq!(verdicts, ["pass", "ask", "ask", "never"]);
    let project = sandbox.project.display();
    let expected = json!({
        "verdict": "ask",
        "classes": [format!("fs_delete:{project}/*")],
        "batch_classes": [format!("fs_delete:{project}/*")],
        "batchable": true,
        "reach": "unconfined",
        "reversibility": "reversible",
        "risk": "medium",
        "targets": [format!("{project}/a")],
        "why": format!("it deletes files in {project}"),
    });
    assert_eq!(lines[1], expected);
    assert_eq!(lines[2]["batchable"], false);
    assert_contains(finished.failure(), "line 4 is not a tool call");
    assert_eq!(sandbox.daemon_pid(), None);
}

#[test]
fn a_command_is_explained_and_not_run() {
    let sandbox = Sandbox::quick("[confine]\nenabled = false");
    let text = sandbox.run(&["policy", "check", "--", "npm test > 'log\x1b'"]).success();
    let expected = "\
verdict        ask: a batch can cover it
why            npm test runs the project's code
               it writes files in P
classes        shell_run:npm_test
               fs_write:P/*
targets        write  P/logESC
reversibility  reversible_with_cost
risk           medium
reach          unconfined
programs       shell_run:npm_test
               shell_run:npm
notes          It runs code in the project, which the agent can write.
";
    let expected = expected.replace("ESC", &myclaw::text::escape("\x1b"));
    assert_eq!(text.replace(sandbox.project.to_str().unwrap(), "P"), expected);
    assert_eq!(sandbox.read("log\x1b"), None);
    assert_contains(sandbox.run(&["policy", "check", "--", "echo", "> a"]).success(), "pass");
}

#[test]
fn a_move_is_never_taken_for_a_write() {
    let sandbox = Sandbox::quick("[policy]\nnever = ['fs_delete:keep']");
    let (_daemon, mut agent) = (sandbox.daemon(), sandbox.agent());
    let patch = "*** Begin Patch\n*** Update File: keep/a\n*** Move to: b\n*** End Patch";
    let change = |change: &str| json!([{ "path": "keep/a", "change": change }]);
    for claim in [
        json!({ "changes": change("move") }),
        json!({ "changes": change("write"), "args": { "patch": patch } }),
        json!({ "changes": change("write"), "args": { "source": "keep/a", "destination": "b" } }),
    ] {
        let class = format!("fs_write:{}/*", sandbox.project.display());
        let asked = with(with(request(&class), json!({ "cwd": sandbox.project })), claim.clone());
        assert_eq!(agent.call("request", asked).unwrap()["via"], "never_list", "{claim}");
    }
}
