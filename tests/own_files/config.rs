//! An editor's save of `config.toml` changes nothing that the edit did not.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use crate::support::{NO_PAUSE, Sandbox, assert_contains, request, run_with_input};

const NEVER: &str =
    "[policy]\nnever = [\"deploy:*\", \"shell_run:cat\"]\nforbidden_paths = [\"~/vault\"]\n";
const GAP: Duration = Duration::from_millis(5);

fn by_truncating(path: &Path, text: &str) {
    fs::write(path, "").unwrap();
    std::thread::sleep(GAP);
    fs::write(path, text).unwrap();
}

fn by_renaming_away(path: &Path, text: &str) {
    fs::rename(path, path.with_extension("toml~")).unwrap();
    std::thread::sleep(GAP);
    fs::write(path, text).unwrap();
}

/// Runs `check` again and again while `save` keeps writing the configuration that is there.
fn while_saving(sandbox: &Sandbox, save: fn(&Path, &str), rounds: usize, mut check: impl FnMut()) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (path, is_done) = (sandbox.state.join("config.toml").canonicalize().unwrap(), false.into());
    let text = fs::read_to_string(&path).unwrap();
    std::thread::scope(|scope| {
        let _done = Done(&is_done);
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                save(&path, &text);
                std::thread::sleep(GAP);
            }
        });
        (0..rounds).for_each(|_| check());
    });
}

/// What the hook says about a command that passes, unless it is on the never list.
fn hook_on_cat(sandbox: &Sandbox) -> String {
    let event = json!({
        "hook_event_name": "PreToolUse",
        "session_id": "s",
        "tool_use_id": uuid::Uuid::new_v4(),
        "cwd": sandbox.project,
        "tool_name": "Bash",
        "tool_input": { "command": "cat notes" },
    });
    let finished = run_with_input(&mut sandbox.myclaw(&["hook", "claude"]), event.to_string());
    finished.stdout + &finished.stderr
}

#[test]
fn the_never_list_holds_and_cards_stay_while_the_file_is_saved() {
    let sandbox = Sandbox::quick(NEVER);
    let _daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    let waiting = agent.ask(request("mail_send:@ada"));
    for save in [by_truncating, by_renaming_away] {
        while_saving(&sandbox, save, 60, || {
            let asked = agent.ask(request("deploy:staging"));
            assert!(!asked.is_waiting);
            assert_eq!(agent.verdict(&asked)["via"], "never_list");
        });
    }
    assert_eq!(approver.pending_ids(), [waiting.id]);
    let changes = sandbox.events().into_iter().filter(|event| event["kind"] == "settings_changed");
    assert_eq!(changes.count(), 1);
}

#[test]
fn the_hook_keeps_to_the_never_list_while_the_file_is_saved() {
    let sandbox = Sandbox::quick(NEVER);
    assert_contains(hook_on_cat(&sandbox), "never list");
    for save in [by_truncating, by_renaming_away] {
        while_saving(&sandbox, save, 12, || assert_contains(hook_on_cat(&sandbox), "never list"));
    }
}

#[test]
fn a_file_behind_a_link_is_saved_as_safely() {
    let sandbox = Sandbox::new();
    let target = sandbox.write("~/dotfiles/myclaw.toml", NEVER);
    std::os::unix::fs::symlink(target, sandbox.state.join("config.toml")).unwrap();
    let _daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    while_saving(&sandbox, by_renaming_away, 40, || {
        assert_eq!(agent.call("request", request("deploy:staging")).unwrap()["via"], "never_list");
    });
}

#[test]
fn a_file_that_stays_empty_or_gone_is_a_change() {
    let empty: fn(&Path) = |path| fs::write(path, "").unwrap();
    for clear in [empty, |path| fs::remove_file(path).unwrap()] {
        let sandbox = Sandbox::quick(NEVER);
        let _daemon = sandbox.daemon();
        clear(&sandbox.state.join("config.toml"));
        assert_eq!(hook_on_cat(&sandbox), "");
        assert!(sandbox.agent().ask(request("deploy:staging")).is_waiting);
    }
}

#[test]
fn a_change_counts_from_the_next_call() {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    by_truncating(&sandbox.state.join("config.toml"), &format!("{NO_PAUSE}{NEVER}"));
    let verdict = sandbox.agent().call("request", request("deploy:staging")).unwrap();
    assert_eq!(verdict["via"], "never_list");
}
