//! The hosts fail open, so whatever goes wrong has to block.

use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::host::{Host, answer, assert_denied};
use crate::support::{Finished, assert_contains, run_with_input, with};

#[track_caller]
fn assert_blocked(finished: Finished, reason: &str) {
    assert_eq!((finished.code, finished.stdout.as_str()), (2, ""));
    assert_contains(finished.stderr, reason);
}

#[test]
fn input_that_is_no_event_blocks() {
    let host = Host::new("claude");
    let deep = format!(r#"{{"hook_event_name":"PreToolUse","tool_input":{}"#, "[".repeat(9999));
    for input in [
        &b""[..],
        b"{",
        b"[]",
        b"\xff",
        br#"{"hook_event_name":"New","tool_name":"Bash"}"#,
        deep.as_bytes(),
    ] {
        assert_blocked(
            run_with_input(&mut host.sandbox.myclaw(&["hook", "claude"]), input),
            "Not run",
        );
    }
    assert!(host.send(&json!({ "hook_event_name": "Stop" })).is_null());
    let event = host.command("1", "ls");
    assert_denied(&host.send(&with(event.clone(), json!({ "cwd": "here" }))), "cwd");
    assert_denied(&host.send(&with(event, json!({ "tool_name": "" }))), "no tool");
    let long = host.command("1", &format!("touch {}", "a".repeat(2 << 20)));
    assert_denied(&host.send(&long), "1 MiB");
}

#[test]
fn a_broken_configuration_blocks() {
    let host = Host::new("codex");
    host.sandbox.config("[puase]");
    assert_denied(&host.send(&host.command("1", "ls")), "puase");
}

#[test]
fn the_never_list_blocks_with_or_without_a_daemon() {
    let host = Host::new("gemini");
    host.sandbox.config("[policy]\nnever = [\"shell_run:git_push\"]");
    assert_denied(&host.send(&host.command("1", "git push")), "never list (shell_run:git_push)");

    host.sandbox.end_daemon(Signal::SIGKILL);
    let _repair = myclaw::home::Home::at(&host.sandbox.state).lock(myclaw::home::Holder::Repair);
    assert_denied(&host.send(&host.command("2", "git push")), "never list");
    assert_denied(&host.send(&host.command("3", "touch a")), "cannot start");
}

#[test]
fn a_call_blocks_when_nobody_answers_or_nobody_could() {
    let host = Host::new("claude");
    let _daemon = host.sandbox.daemon();
    let mut late = host.start(&host.command("1", "touch a"), &["--deadline", "1s"]);
    assert_denied(&answer(&mut late), "timed out");
    let mut alone = host.start(&host.command("2", "touch a"), &["--patience", "100ms"]);
    assert_denied(&answer(&mut alone), "myclaw watch");
}

#[test]
fn a_daemon_that_never_answers_is_outlasted() {
    let host = Host::new("claude");
    let _silent = UnixListener::bind(host.sandbox.state.join("agent.sock")).unwrap();
    let mut hook = host.start(&host.command("1", "touch a"), &["--deadline", "0s"]);
    assert_blocked(hook.finish(), "no verdict in time");
}

#[test]
fn a_signal_blocks_and_the_card_goes() {
    let host = Host::new("claude");
    for (signal, reason) in [(Signal::SIGTERM, "interrupted"), (Signal::SIGSEGV, "failed")] {
        let mut asked = host.ask(&host.command(reason, "touch a"));
        asked.hook.signal(signal);
        assert_blocked(asked.hook.finish(), reason);
        if signal == Signal::SIGTERM {
            host.sandbox.wait_for_pending(0);
        }
    }
}
