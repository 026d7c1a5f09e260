//! The real program on a real terminal.

use myclaw_ledger::Screen;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Pty, Sandbox, assert_contains, request, with};

fn browse(sandbox: &Sandbox) -> Pty {
    let terminal = Pty::spawn(sandbox.myclaw_ledger(&["browse"]), 80, 24);
    terminal.wait_for("q quit");
    terminal
}

#[track_caller]
fn assert_restored(terminal: &Pty) {
    assert!(terminal.is_restored());
    assert_eq!(
        terminal.inspect(vt100::Screen::mouse_protocol_mode),
        vt100::MouseProtocolMode::None
    );
}

#[test]
fn a_new_request_appears_live_and_then_its_verdict() {
    let sandbox = Sandbox::quick("");
    let mut terminal = browse(&sandbox);
    terminal.wait_for("No requests yet.");
    let _daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    let asked =
        agent.ask(with(request("deploy:staging"), json!({ "summary": "Ship 日本 \x07it" })));
    terminal.wait_for("╭ Work");
    terminal.send("1");
    terminal.wait_for(r"Ship 日本 \x07it");
    terminal.wait_for("1 pending");
    sandbox.approver().deny(&asked.id);
    terminal.wait_for("✗ denied");
    terminal.wait_for("records verified");

    terminal.resize(160, 48);
    terminal.wait_until("the wide layout", |screen| screen.contents().contains("╮╭ ✗ denied"));
    terminal.send("q");
    assert_eq!(terminal.wait(), 0);
    assert_restored(&terminal);
    assert!(!terminal.transcript().contains('\x07'));
}

#[test]
fn a_revocation_starts_the_daemon_that_it_needs() {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let asked = sandbox.agent().ask(request("deploy:staging"));
    sandbox.approver().batch(&asked.id);
    daemon.stop();
    let terminal = browse(&sandbox);
    terminal.send("2");
    terminal.wait_for("x revoke");
    assert_eq!(sandbox.daemon_pid(), None);
    terminal.send("xy");
    terminal.wait_for("✗ revoked");
}

#[test]
fn a_signal_hands_the_terminal_back() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP] {
        let sandbox = Sandbox::new();
        let mut terminal = browse(&sandbox);
        assert!(!terminal.is_restored());
        terminal.signal(signal);
        assert_eq!(terminal.wait(), 128 + signal as i32);
        assert_restored(&terminal);
    }
}

#[test]
fn closing_the_terminal_ends_it() {
    let sandbox = Sandbox::new();
    let mut terminal = browse(&sandbox);
    terminal.hang_up();
    assert_ne!(terminal.wait(), 0);
}

/// The test starts itself again on a terminal, where it takes the screen and panics in a thread.
#[test]
fn a_panic_hands_the_terminal_back_with_its_message_in_sight() {
    if std::env::var_os("PANIC_ON_SCREEN").is_some() {
        let _screen = Screen::enter().unwrap();
        let _ = std::thread::spawn(|| panic!("a job went wrong")).join();
        unreachable!("the panic did not end the process");
    }
    let sandbox = Sandbox::new();
    let mut command = sandbox.program(std::env::current_exe().unwrap());
    command.args(["terminal::a_panic_hands", "--nocapture"]).env("PANIC_ON_SCREEN", "1");
    let mut terminal = Pty::spawn(command, 100, 24);
    assert_eq!(terminal.wait(), 101);
    assert_restored(&terminal);
    assert_contains(terminal.transcript(), "\x1b[?1049h");
    assert_contains(terminal.screen(), "a job went wrong");
}

#[test]
fn without_a_terminal_it_names_the_commands_that_need_none() {
    let finished = Sandbox::new().run_ledger(&["browse"]);
    assert_eq!((finished.code, finished.stdout.as_str()), (2, ""));
    assert_contains(finished.stderr, "myclaw-ledger log");
}
