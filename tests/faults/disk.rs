//! A disk that is full, or that stops taking writes.

use nix::sys::resource::Resource;

use crate::limit;
use crate::load::Load;
use crate::mounts::{Mount, format, snapshot};
use crate::support::{Running, Sandbox, assert_contains};

/// Loads a daemon, brings about a fault, and gives the reason with which the daemon then ends.
fn last_words(sandbox: &Sandbox, load: &Load<'_>, fault: impl FnOnce()) -> String {
    let mut daemon = sandbox.spawn(&["daemon"]);
    daemon.wait_for_stdout("ready");
    let ended = load.during(|| {
        load.wait_for_more(100);
        fault();
        daemon.finish()
    });
    ended.failure()
}

#[test]
fn files_that_cannot_grow_end_the_daemon_and_lose_nothing() {
    // Each limit stops another write part of the way.
    for kilobytes in [150, 333, 600] {
        let sandbox = Sandbox::new();
        let load = Load::new(&sandbox, kilobytes);
        let mut command = sandbox.myclaw(&["daemon"]);
        let mut daemon =
            Running::spawn(limit(&mut command, Resource::RLIMIT_FSIZE, kilobytes << 10));
        daemon.wait_for_stdout("ready");
        assert_contains(load.during(|| daemon.finish()).failure(), "File too large");
        assert!(load.verdicts() > 0);
        let _daemon = sandbox.daemon();
        load.assert_recovered();
    }
}

fn fill_and_free(sandbox: &Sandbox, disk: &Mount) {
    let load = Load::new(sandbox, 1);
    for _ in 0..3 {
        let mut filler = None;
        let reason = last_words(sandbox, &load, || filler = Some(disk.fill()));
        assert_contains(reason, "No space left on device");
        // A batch covers this, so only the disk stands between it and a grant.
        let asked = sandbox.run(&[
            "request",
            "--sender=cli:ada",
            "--tool=tool",
            "--class=batch:work",
            "--reversibility=reversible",
            &format!("--summary={}", "text ".repeat(20_000)),
        ]);
        assert_eq!(asked.stdout, "");
        assert_contains(asked.failure(), "No space left on device");
        sandbox.end_daemon(nix::sys::signal::Signal::SIGKILL);

        std::fs::remove_file(filler.unwrap()).unwrap();
        let _daemon = sandbox.daemon();
        load.assert_recovered();
    }
    load.assert_varied();
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn a_full_tmpfs_grants_nothing_and_loses_nothing() {
    let sandbox = Sandbox::new();
    fill_and_free(&sandbox, &Mount::tmpfs(48, &sandbox.state));
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn a_full_ext4_grants_nothing_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let image = sandbox.root.join("image");
    format(&image, 64);
    fill_and_free(&sandbox, &Mount::image(&image, &sandbox.state));
}

/// The image is sparse and what it lies on fills up, so writes succeed and their syncs do not.
#[test]
#[ignore = "needs root: tests/root/run"]
fn a_device_that_fails_has_every_verdict_that_was_given() {
    let sandbox = Sandbox::new();
    let under = Mount::tmpfs(64, &sandbox.root.join("under"));
    let (image, copy) = (sandbox.root.join("under/image"), sandbox.root.join("copy"));
    format(&image, 256);
    let disk = Mount::image(&image, &sandbox.state);
    let load = Load::new(&sandbox, 1);
    disk.sync();
    let reason = last_words(&sandbox, &load, || drop(under.fill()));
    assert_contains(&reason, "os error");
    snapshot(&image, &copy);
    drop(disk);

    let _disk = Mount::image(&copy, &sandbox.state);
    let _daemon = sandbox.daemon();
    load.assert_recovered();
    println!(
        "{} verdicts received, none lost: {}",
        load.verdicts(),
        reason.lines().last().unwrap()
    );
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn a_dry_run_of_a_repair_reports_from_a_full_disk() {
    let sandbox = Sandbox::new();
    let disk = Mount::tmpfs(16, &sandbox.state);
    sandbox.daemon().stop();
    std::fs::write(sandbox.state.join("checkpoint"), "spoiled").unwrap();
    disk.fill();
    let mut command = sandbox.myclaw_ledger(&["repair", "--dry-run"]);
    let report = crate::support::run(command.env("TMPDIR", &sandbox.state)).success();
    assert_contains(report, "lose 0, under the same origin");
}
