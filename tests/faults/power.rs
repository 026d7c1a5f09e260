//! Power cuts. `MYCLAW_CUTS` says how many.
//!
//! The home is on an ext4 image. The daemon is killed, the image is copied while it is still
//! mounted, and the home goes on from the copy, which lacks whatever was only in the page cache.

use fastrand::Rng;

use crate::load::Load;
use crate::mounts::{Mount, format, snapshot};
use crate::repeats;
use crate::support::{Daemon, Sandbox, assert_contains};
use crate::syncs::{obedient_daemon, order};

struct Disk<'a> {
    sandbox: &'a Sandbox,
    mount: Mount,
}

impl<'a> Disk<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let image = sandbox.root.join("image");
        format(&image, 256);
        Self { sandbox, mount: Mount::image(&image, &sandbox.state) }
    }

    fn cut(self) -> Self {
        let Self { sandbox, mount } = self;
        let (image, copy) = (sandbox.root.join("image"), sandbox.root.join("copy"));
        snapshot(&image, &copy);
        drop(mount);
        std::fs::rename(copy, &image).unwrap();
        Self { sandbox, mount: Mount::image(&image, &sandbox.state) }
    }
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn no_power_cut_loses_a_verdict() {
    let (cuts, mut rng) = (repeats("MYCLAW_CUTS", 20), Rng::with_seed(0));
    let sandbox = Sandbox::new();
    let mut disk = Disk::new(&sandbox);
    let load = Load::new(&sandbox, 0);
    disk.mount.sync();
    let mut sled_was_behind = 0;
    let mut daemon = sandbox.daemon();
    for _ in 0..cuts {
        load.during(|| load.wait_for_more(rng.usize(1..150)));
        daemon.kill();
        disk = disk.cut();
        assert_eq!(load.losses(), [""; 0], "the mirror lacks these before any recovery");
        daemon = sandbox.daemon();
        load.assert_recovered();
        let events = sandbox.events();
        let started = events.iter().rposition(|event| event["kind"] == "daemon_started").unwrap();
        sled_was_behind += u64::from(events[started - 1]["event"]["copy"] == "sled");
    }
    load.assert_varied();
    assert!(sled_was_behind > 0, "no cut came while only the mirror had a verdict");
    println!(
        "{cuts} cuts, {} verdicts received, none lost; {sled_was_behind} left sled behind",
        load.verdicts()
    );
}

/// Shows that the test above can fail.
#[test]
#[ignore = "needs root: tests/root/run"]
fn a_power_cut_loses_verdicts_when_syncs_do_nothing() {
    let sandbox = Sandbox::new();
    let disk = Disk::new(&sandbox);
    let load = Load::new(&sandbox, 0);
    let daemon = Daemon::start(&mut obedient_daemon(&sandbox));
    disk.mount.sync();
    order(&sandbox, "skip", "/");
    load.during(|| load.wait_for_more(50));
    daemon.kill();
    let _disk = disk.cut();
    let _daemon = sandbox.daemon();
    let losses = load.losses();
    assert_contains(losses.concat(), "granted: true");
    println!("with no syncs, one cut loses {} answers", losses.len());
}
