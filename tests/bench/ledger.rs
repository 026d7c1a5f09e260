//! A ledger of a million events: verifying it, and starting a daemon on it.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use myclaw::home::Home;
use myclaw::ledger::{Mirror, Record};

use crate::daemon::AutoGrants;
use crate::report::{Report, Target, median, medians, peak_megabytes, time};
use crate::support::Sandbox;

#[path = "../ledger/sample.rs"]
pub mod sample;

const MILLION: u64 = 1_000_000;

pub fn run(report: &mut Report) {
    let large = Sandbox::quick("");
    let home = Home::at(&large.state);
    sample::write_home(&home, MILLION, 1);
    verify(report, &large);
    start(report, &large, &home);
}

/// The bytes that `part` gives of each record, each on their own.
fn in_memory(path: &Path, part: fn(&Record<'_>) -> Vec<u8>) -> Vec<Vec<u8>> {
    let (mirror, mut all) = (Mirror::open(path).unwrap(), Vec::new());
    let keep = |record: &Record<'_>| {
        all.push(part(record));
        ControlFlow::Continue(())
    };
    mirror.scan(mirror.start(), keep).unwrap();
    all
}

fn hash_each(records: &[Vec<u8>]) {
    for record in records {
        black_box(blake3::hash(record));
    }
}

fn verify(report: &mut Report, large: &Sandbox) {
    let small = Sandbox::quick("");
    sample::write_home(&Home::at(&small.state), MILLION / 10, 1);
    let [mut on_large, mut on_small] = [large, &small].map(|sandbox| {
        sandbox.run_ledger(&["export", "export"]).success();
        let key = sandbox.run_ledger(&["key"]).success();
        let mut command =
            sandbox.myclaw_ledger(&["verify", "--file", "export", "--key", key.trim()]);
        command.stdout(Stdio::null());
        command
    });
    let frames = in_memory(&large.path("export"), |record| record.frame().to_vec());
    let chained = in_memory(&large.path("export"), |record| record.stored().to_vec());
    let [verified, tenth, hashed, hashed_bare] = medians(
        7,
        1,
        [
            &mut || assert!(on_large.status().unwrap().success()),
            &mut || assert!(on_small.status().unwrap().success()),
            &mut || hash_each(&frames),
            &mut || hash_each(&chained),
        ],
    );
    let baseline = ("blake3 of each record as stored, on one core", hashed);
    report.times("verify --file, 1M events", verified, baseline, Target::AtMost(4.0));
    report.note(format_args!(
        "{:.2} x blake3 of only their chained part, without frames and details; {} bytes an event",
        verified.div_duration_f64(hashed_bare),
        frames.iter().map(Vec::len).sum::<usize>() / frames.len(),
    ));
    report.times("verify, ten times the events", verified, ("100k", tenth), Target::AtMost(12.0));

    let mut child = on_large.spawn().unwrap();
    let mut peak: f64 = 0.0;
    while child.try_wait().unwrap().is_none() {
        // The figure is gone from the status once the process has ended.
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kilobytes = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
        peak = peak.max(kilobytes.unwrap_or(0.0) * 1024.0 / 1e6);
        std::thread::sleep(Duration::from_millis(2));
    }
    report.figure("verify's memory, 1M events", peak, "MB", Target::AtMost(200.0));
}

fn bare_scan(folder: &Path) {
    let config = sled::Config::new().path(folder).cache_capacity(32 << 20).flush_every_ms(None);
    let db = config.open().unwrap();
    let hashes = db.iter().values().map(|value| black_box(blake3::hash(&value.unwrap())));
    assert!(hashes.count() as u64 >= MILLION);
}

fn start(report: &mut Report, large: &Sandbox, home: &Home) {
    // The first opening after sled was filled has no snapshot to start from.
    large.daemon().stop();
    let (mut starts, mut scans, mut peak) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..5 {
        scans.push(time(|| bare_scan(&home.ledger())));
        let mut daemon = None;
        starts.push(time(|| {
            daemon = Some(large.daemon());
            large.approver().pending_ids();
        }));
        let daemon = daemon.unwrap();
        peak = peak.max(peak_megabytes(daemon.pid()));
        daemon.stop();
    }
    let baseline = ("a bare sled open and scan with blake3", median(scans));
    report.times("daemon start, 1M events", median(starts), baseline, Target::AtMost(2.0));
    report.figure("the daemon's memory, 1M events", peak, "MB", Target::AtMost(250.0));

    let empty = Sandbox::quick("");
    let _daemons = [large.daemon(), empty.daemon()];
    let [mut on_large, mut on_empty] = [large, &empty].map(AutoGrants::open);
    let [loaded, fresh] = medians(20, 200, [&mut || on_large.one(), &mut || on_empty.one()]);
    let baseline = ("an empty ledger", fresh);
    report.times("an auto-grant, p50, at 1M events", loaded, baseline, Target::AtMost(1.2));
}
