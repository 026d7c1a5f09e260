//! Answering in a real terminal, at `myclaw run` and in `myclaw watch`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::live::{CLASS, Live, between, plain};
use crate::support::{Pty, Sandbox, assert_contains, eventually, own_sender, request};

const ARMED: &str = "[y/N]";
const TOUCH: [&str; 4] = ["run", "--", "touch", "hello.txt"];

fn paused(pause: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("[pause]\nnormal = \"{pause}\""));
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) -> Pty {
    let mut command = sandbox.program("sh");
    command.args(["-c", script]);
    Pty::spawn(command, 80, 50)
}

/// How long the card of the latest grant had been shown, by the daemon's clock.
fn served_ms(sandbox: &Sandbox) -> u64 {
    let granted = sandbox.events().into_iter().rfind(|event| event["kind"] == "granted").unwrap();
    granted["event"]["answer"]["served"].as_u64().unwrap()
}

#[test]
fn run_starts_the_daemon_holds_the_prompt_for_3_s_and_runs_the_command_only_on_y() {
    let sandbox = Sandbox::new();
    let mut terminal = sandbox.pty(&TOUCH);
    terminal.send("y\r");
    let screen = terminal.wait_for_prompt(ARMED);
    for part in ["Action", "Target", "Effect", "Reversibility", "$ touch hello.txt", &own_sender()]
    {
        assert_contains(&screen, part);
    }
    assert_eq!(sandbox.read("hello.txt"), None);
    let id = sandbox.wait_for_pending(1).remove(0);
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert!(terminal.is_restored() && sandbox.read("hello.txt").is_some());
    assert!(served_ms(&sandbox) >= 3000);
    let kinds = sandbox.kinds_of(&id);
    assert_eq!([&kinds[0], &kinds[1], kinds.last().unwrap()], ["pending", "granted", "finished"]);
    sandbox.run_ledger(&["verify"]).success();
}

#[test]
fn the_countdown_is_dim_and_a_key_is_told_not_yet() {
    let sandbox = paused("4m");
    let terminal = sandbox.pty(&TOUCH);
    terminal.wait_for_prompt("Read the card");
    assert!(terminal.inspect(|screen| screen.cell(screen.cursor_position().0, 22).unwrap().dim()));
    terminal.send("y\r");
    terminal.wait_for_prompt("not yet");
    sandbox.wait_for_pending(1);
}

#[test]
fn ctrl_c_always_works_and_withdraws_the_request() {
    for (sandbox, prompt) in [(paused("4m"), "Read the card"), (paused("0s"), ARMED)] {
        let mut terminal = sandbox.pty(&TOUCH);
        terminal.wait_for_prompt(prompt);
        let id = sandbox.wait_for_pending(1).remove(0);
        terminal.send("\x03");
        assert_eq!((terminal.wait(), terminal.is_restored()), (130, true));
        assert_eq!(sandbox.kinds_of(&id), ["pending", "withdrawn"]);
    }
}

#[test]
fn ctrl_c_works_even_when_the_daemon_hangs() {
    let sandbox = Sandbox::quick("");
    let mut terminal = sandbox.pty(&TOUCH);
    terminal.wait_for_prompt(ARMED);
    crate::support::send_signal(sandbox.daemon_pid().unwrap(), Signal::SIGSTOP);
    terminal.send("\x03");
    assert_eq!((terminal.wait(), terminal.is_restored()), (130, true));
}

#[test]
fn run_exits_with_the_commands_status_or_77_if_denied() {
    let sandbox = Sandbox::quick("");
    for (answer, code) in [("y", 9), ("", 77), ("n not on a Friday", 77)] {
        let mut terminal = sandbox.pty(&["run", "--", "sh", "-c", "exit 9"]);
        terminal.answer(answer);
        assert_eq!(terminal.wait(), code);
        assert_contains(terminal.screen(), answer.get(2..).unwrap_or_default());
    }
}

#[test]
fn run_exits_with_75_on_a_timeout() {
    let sandbox = Sandbox::quick("[timeout]\ncli = \"500ms\"");
    let mut terminal = sandbox.pty(&TOUCH);
    assert_eq!(
        (terminal.wait(), terminal.is_restored(), sandbox.read("hello.txt")),
        (75, true, None)
    );
    assert_contains(terminal.screen(), "timed out");
}

#[test]
fn standard_input_and_output_stay_the_commands() {
    let sandbox = Sandbox::quick("");
    let mut terminal = shell(&sandbox, "printf 'n\\ny\\n' | myclaw run -- cat > out");
    terminal.answer("y");
    assert_eq!((terminal.wait(), sandbox.read("out").as_deref()), (0, Some("n\ny\n")));
}

#[test]
fn with_no_terminal_run_says_how_to_answer_and_an_open_watch_gets_the_card() {
    let sandbox = Sandbox::quick("");
    let mut run = sandbox.spawn(&TOUCH);
    run.write("y\n");
    run.wait_for_stderr("run `myclaw watch`");
    let watch = sandbox.pty(&["watch"]);
    watch.wait_for("$ touch hello.txt");
    assert_eq!(sandbox.read("hello.txt"), None);
    watch.answer("y");
    assert_eq!(
        (run.finish().success(), sandbox.read("hello.txt")),
        (String::new(), Some(String::new()))
    );
}

#[test]
fn the_prompt_of_run_decides_only_its_own_request() {
    let mut live = Live::new();
    let other = live.pend(request(CLASS));
    let mut terminal = live.sandbox.pty(&TOUCH);
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    assert!(!terminal.transcript().contains(CLASS));
    assert_eq!(live.approver.pending_ids(), [other.id]);
}

#[test]
fn two_prompts_on_one_terminal_take_turns() {
    let sandbox = Sandbox::quick("");
    let mut terminal = shell(&sandbox, "myclaw run -- touch a | myclaw run -- touch b");
    sandbox.wait_for_pending(2);
    let screen = terminal.wait_for_prompt(ARMED);
    let (first, second) = if screen.contains("$ touch a") { ("a", "b") } else { ("b", "a") };
    assert_eq!(screen.matches("Approval needed").count(), 1);
    terminal.send("y\r");
    terminal.wait_for(&format!("$ touch {second}"));
    terminal.answer("n");
    terminal.wait();
    assert!(
        sandbox.read(first).is_some() && sandbox.read(second).is_none() && terminal.is_restored()
    );
}

#[test]
fn an_answer_from_elsewhere_ends_the_prompt_and_a_half_typed_line_goes_nowhere() {
    let mut live = Live::new();
    let mut terminal =
        shell(&live.sandbox, "myclaw run -- true; echo ready; read line; echo \"<$line>\"");
    terminal.wait_for_prompt(ARMED);
    terminal.send("n half");
    terminal.wait_for_prompt("n half");
    let id = live.approver.next_pending();
    live.approver.approve(&id);
    assert_contains(terminal.wait_for("ready"), &format!("approved by {}", own_sender()));
    terminal.send("next\r");
    terminal.wait();
    assert_contains(terminal.screen(), "<next>");
}

#[test]
fn after_the_daemon_is_killed_the_card_works_again_with_the_same_id_and_deadline() {
    let mut live = Live::new();
    let mut terminal = live.sandbox.pty(&TOUCH);
    terminal.wait_for_prompt(ARMED);
    let before = live.approver.call("pending", json!({})).unwrap();
    live.daemon = None;
    // The waiting client starts the next daemon itself.
    terminal
        .wait_until("a second card", |screen| screen.contents().matches("$ touch").count() == 2);
    assert_eq!(live.sandbox.approver().call("pending", json!({})).unwrap(), before);
    assert_eq!(between(&before[0]["requested_at"], &before[0]["timeout_at"]), 300_000);
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
}

#[test]
fn closing_the_terminal_withdraws_the_request() {
    let sandbox = Sandbox::quick("");
    let mut terminal = sandbox.pty(&TOUCH);
    terminal.wait_for_prompt(ARMED);
    let id = sandbox.wait_for_pending(1).remove(0);
    terminal.hang_up();
    assert_eq!(terminal.wait(), 129);
    assert_eq!(sandbox.kinds_of(&id), ["pending", "withdrawn"]);
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_fg_shows_the_card_afresh() {
    let sandbox = Sandbox::quick("");
    let mut terminal =
        shell(&sandbox, "set -m; myclaw run -- touch hello.txt; echo away; read line; fg");
    terminal.wait_for_prompt(ARMED);
    terminal.send("y");
    terminal.wait_for_prompt("[y/N] y");
    terminal.send("\x1a");
    terminal.wait_for("away");
    assert!(terminal.is_restored());
    terminal.send("\r");
    terminal
        .wait_until("a second card", |screen| screen.contents().matches("$ touch").count() == 2);
    terminal.answer("");
    assert_eq!((terminal.wait(), sandbox.read("hello.txt")), (77, None));
}

#[test]
fn a_job_in_the_background_leaves_the_terminal_alone_until_it_is_brought_forward() {
    let sandbox = Sandbox::quick("");
    let mut terminal = shell(&sandbox, "set -m; myclaw run -- touch hello.txt & read line; fg");
    assert!(!terminal.wait_for("waits for approval").contains("Approval needed"));
    assert!(terminal.is_restored());
    terminal.send("y\r");
    terminal.answer("n");
    assert_eq!(terminal.wait(), 77);
}

#[test]
fn a_pasted_y_is_no_answer() {
    let sandbox = Sandbox::quick("");
    let mut terminal = sandbox.pty(&TOUCH);
    terminal.wait_for_prompt(ARMED);
    assert!(terminal.inspect(vt100::Screen::bracketed_paste));
    terminal.send("\x1b[200~y\r\x1b[201~");
    eventually("the paste to be refused", || {
        terminal.transcript().contains("not yet").then_some(())
    });
    terminal.answer("n");
    assert_eq!(terminal.wait(), 77);
}

#[test]
fn watch_shows_one_card_at_a_time_and_each_gets_its_own_full_pause() {
    let mut live = Live::on(paused("1500ms"));
    let watch = live.sandbox.pty(&["watch"]);
    watch.wait_for("Watching");
    let first = live.pend(request("deploy:first"));
    watch.wait_for_prompt(ARMED);
    let second = live.pend(request("deploy:second"));
    assert!(!watch.wait_for_prompt("1 more waiting").contains("deploy:second"));
    assert_eq!(watch.transcript().matches('\x07').count(), 2);
    watch.send("y\ry\r");
    let granted = live.agent.verdict(&first);
    watch.wait_for("deploy:second");
    watch.wait_for_prompt(ARMED);
    assert_eq!(live.approver.pending_ids(), [second.id.as_str()]);
    watch.send("y\r");
    assert!(between(&granted["granted_at"], &live.agent.verdict(&second)["granted_at"]) >= 1500);
}

#[test]
fn watch_prints_a_line_for_each_auto_grant() {
    let mut live = Live::new();
    let watch = live.sandbox.pty(&["watch"]);
    let first = live.pend(request(CLASS));
    watch.answer("b 30");
    let approval = live.agent.verdict(&first);
    assert_eq!(between(&approval["granted_at"], &approval["batch_window_expires_at"]), 1_800_000);
    (0..3).for_each(|_| drop(live.at_once(request(CLASS))));
    watch
        .wait_until("three lines", |screen| screen.contents().matches("auto-granted").count() == 3);
}

#[test]
fn other_verdicts_wait_until_the_card_in_watch_has_gone() {
    let mut live = Live::new();
    live.settle(request(CLASS), "batch");
    let watch = live.sandbox.pty(&["watch"]);
    let waiting = live.pend(request("other:thing"));
    watch.wait_for_prompt(ARMED);
    live.at_once(request(CLASS));
    assert!(!watch.wait_for_prompt("1 auto-granted").contains(CLASS));
    live.approver.deny(&waiting.id);
    assert_contains(watch.wait_for(CLASS), &format!("denied by {}", own_sender()));
}

#[test]
fn a_tutor_card_in_watch_takes_r_and_then_the_word() {
    let mut live = Live::on(Sandbox::quick("[tutor]\nafter = 1"));
    live.settle(request(CLASS), "approve");
    let asked = live.pend(plain(json!({})));
    let watch = live.sandbox.pty(&["watch"]);
    watch.answer("r");
    watch.wait_for_prompt("Type staging to approve");
    watch.send("staging\r");
    assert_eq!(live.agent.verdict(&asked)["granted"], true);
    assert_eq!(live.sandbox.kinds_of(&asked.id), ["pending", "granted", "tutor_muted"]);
}

#[test]
fn watch_outlives_the_daemon_and_leaves_a_stopped_one_stopped() {
    let sandbox = Sandbox::quick("");
    let watch = sandbox.pty(&["watch"]);
    watch.wait_for("Watching");
    sandbox.run(&["daemon", "stop"]).success();
    watch.wait_for_prompt("Waiting for the daemon");
    let mut live = Live::on(sandbox);
    let asked = live.pend(request(CLASS));
    watch.answer("y");
    assert_eq!(live.agent.verdict(&asked)["granted"], true);
}

#[test]
fn watch_restores_the_terminal_on_any_exit_and_decides_nothing() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        let mut watch = live.sandbox.pty(&["watch"]);
        watch.wait_for_prompt(ARMED);
        assert!(!watch.is_restored());
        watch.signal(signal);
        assert_eq!((watch.wait(), watch.is_restored()), (128 + signal as i32, true));
    }
    assert_eq!(live.approver.pending_ids(), [asked.id]);
}

#[test]
fn watch_takes_no_answers_from_a_pipe() {
    let sandbox = Sandbox::quick("");
    let finished = crate::support::run_with_input(&mut sandbox.myclaw(&["watch"]), "y\n");
    assert_contains(finished.failure(), "needs a terminal");
}
