//! Syncs that fail.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::load::Load;
use crate::support::{Daemon, Running, Sandbox, assert_contains, request, run, with};

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults/sync_shim.rs");
    let options = ["--edition=2024", "--crate-type=cdylib", "--out-dir"];
    run(Command::new("rustc").args(options).arg(folder.path()).arg(source)).success();
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libsync_shim.so");
    std::fs::rename(folder.path().join("libsync_shim.so"), &library).unwrap();
    library
});

/// A daemon whose syncs obey [`order`].
pub fn obedient_daemon(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.myclaw(&["daemon"]);
    command.env("LD_PRELOAD", &*SHIM).env("SYNC_ORDER", sandbox.path("~/order"));
    command
}

/// Has the syncs of the paths that hold `part` skipped or failed from now on.
pub fn order(sandbox: &Sandbox, verb: &str, part: &str) {
    let draft = sandbox.write("~/order.draft", format!("{verb} {part}"));
    std::fs::rename(draft, sandbox.path("~/order")).unwrap();
}

fn is_fatal(verb: &str, part: &str, dooms_at_once: bool) {
    let sandbox = Sandbox::new();
    let load = Load::new(&sandbox, 1);
    let mut daemon = Running::spawn(&mut obedient_daemon(&sandbox));
    daemon.wait_for_stdout("ready");
    let ended = load.during(|| {
        load.wait_for_more(40);
        order(&sandbox, verb, part);
        if dooms_at_once {
            load.doom();
        }
        daemon.finish()
    });
    assert_contains(ended.failure(), "Input/output error");
    let _daemon = sandbox.daemon();
    load.assert_recovered();
}

#[test]
fn no_verdict_is_given_once_syncs_fail() {
    is_fatal("fail", "ledger.mirror", true);
}

/// The kernel reports a lost write once, and the sync after that succeeds without it.
#[test]
fn a_sync_that_failed_once_is_not_tried_again() {
    is_fatal("fail-once", "ledger.mirror", true);
}

#[test]
fn a_sled_that_cannot_be_synced_ends_the_daemon() {
    is_fatal("fail-once", "ledger/db", false);
}

#[test]
fn a_write_whose_copy_cannot_be_synced_is_not_granted() {
    let sandbox = Sandbox::quick("");
    let _daemon = Daemon::start(&mut obedient_daemon(&sandbox));
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    let args = json!({ "args": { "path": sandbox.write("~/out/notes", "precious") } });
    let asked = agent.ask(with(request("fs_write:~/out/*"), args));
    order(&sandbox, "fail", "state/undo");
    approver.approve(&asked.id);
    let verdict = agent.verdict(&asked);
    assert_eq!((&verdict["granted"], &verdict["via"]), (&json!(false), &json!("withdrawn")));
    assert_contains(verdict["reason"].as_str().unwrap(), "the copy for undo could not be made");
}
