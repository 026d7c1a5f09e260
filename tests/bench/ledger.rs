//! A ledger of realistic calls: its size, starting a daemon on it, and verifying it.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use myclaw::home::Home;
use myclaw::ledger::{Mirror, Record, Snapshot};

use crate::daemon::AutoGrants;
use crate::report::{Report, Target, median, medians, peak_megabytes, time};
use crate::support::{Connection, Daemon, Sandbox, request};

#[path = "../ledger/sample.rs"]
pub mod sample;

#[path = "calls.rs"]
pub mod calls;

use calls::{Kind, MIX};
use walkdir::os::unix::MetadataExt;

pub const CALLS: usize = 250_000;
const NEVER: &str = "[policy]\nnever = [\"deploy:production\"]";

pub fn run(report: &mut Report) {
    sizes(report);
    let large = Sandbox::quick(NEVER);
    let home = Home::at(&large.state);
    calls::write_mirror(&home, &MIX, CALLS);
    sample::complete(&home);
    let [mirror, sled, _] = bytes_on_disk(&home).map(|bytes| bytes / 1_000_000);
    report.note(format_args!(
        "250,000 mixed calls take {mirror} MB in the mirror and {sled} MB in sled"
    ));
    start(report, &large, &home);
    verify(report, &large);
}

fn bytes_on_disk(home: &Home) -> [u64; 3] {
    [home.mirror(), home.ledger(), Snapshot::path(home)].map(|path| {
        let files = walkdir::WalkDir::new(path).into_iter().flatten();
        files.map(|entry| entry.metadata().unwrap().blocks() * 512).sum()
    })
}

fn sizes(report: &mut Report) {
    // Enough for sled's first megabyte, which it takes whatever it holds, not to count.
    const EACH: usize = 20_000;
    for kind in [Kind::Write, Kind::Edit, Kind::Command] {
        let sandbox = Sandbox::new();
        let home = Home::at(&sandbox.state);
        calls::write_mirror(&home, &[kind], EACH);
        sample::complete(&home);
        let [mirror, sled, snapshot] = bytes_on_disk(&home).map(|bytes| bytes / EACH as u64);
        let what = format!("an auto-granted {kind:?} on disk, both copies");
        report.figure(&what, (mirror + sled) as f64 / 1e3, "kB", Target::AtMost(5.0));
        report.note(format_args!(
            "{mirror} bytes in the mirror and {sled} in sled; {snapshot} more in the snapshot"
        ));
    }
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
    calls::write_mirror(&Home::at(&small.state), &MIX, CALLS / 10);
    sample::complete(&Home::at(&small.state));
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
        5,
        1,
        [
            &mut || assert!(on_large.status().unwrap().success()),
            &mut || assert!(on_small.status().unwrap().success()),
            &mut || hash_each(&frames),
            &mut || hash_each(&chained),
        ],
    );
    let baseline = ("blake3 of each record as stored, on one core", hashed);
    report.times("verify --file, 250,000 calls", verified, baseline, Target::AtMost(6.0));
    report.note(format_args!(
        "{:.2} x blake3 of only their chained part, without frames and details; {} bytes an event",
        verified.div_duration_f64(hashed_bare),
        frames.iter().map(Vec::len).sum::<usize>() / frames.len(),
    ));
    report.times("verify, ten times the calls", verified, ("25,000", tenth), Target::AtMost(15.0));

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
    report.figure("verify's memory, 250,000 calls", peak, "MB", Target::AtMost(200.0));
}

fn bare_open(folder: &Path) -> Duration {
    let config = sled::Config::new().path(folder).cache_capacity(1 << 20).flush_every_ms(None);
    let mut db = None;
    time(|| db = Some(config.open().unwrap()))
}

/// The wait for `ready` is too coarse to time, so a client knocks beside it.
fn first_verdict(sandbox: &Sandbox) -> (Duration, Daemon) {
    let knock = || {
        let pause = |_: &_| std::thread::sleep(Duration::from_micros(200));
        let connect =
            |_| Connection::try_open(sandbox.state.join("agent.sock")).inspect_err(pause).ok();
        let mut agent = (0..200_000).find_map(connect).expect("the daemon did not start");
        agent.call("request", request("deploy:production")).unwrap()
    };
    std::thread::scope(|scope| {
        let client = scope.spawn(|| time(|| assert_eq!(knock()["via"], "never_list")));
        let daemon = sandbox.daemon();
        (client.join().unwrap(), daemon)
    })
}

fn is_checking(daemon: &Daemon) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
    let mut names = threads.filter_map(|thread| std::fs::read(thread.path().join("comm")).ok());
    names.any(|name| name.starts_with(b"ledger-check"))
}

fn start(report: &mut Report, large: &Sandbox, home: &Home) {
    let empty = Sandbox::quick(NEVER);
    // sled reads its whole log once after it was filled, and the last copies expire.
    for sandbox in [large, &empty] {
        first_verdict(sandbox).1.stop();
    }
    let (mut starts, mut empty_starts, mut opens) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..7 {
        opens.push(bare_open(&home.ledger()));
        for (sandbox, times) in [(large, &mut starts), (&empty, &mut empty_starts)] {
            let (took, daemon) = first_verdict(sandbox);
            times.push(took);
            daemon.stop();
        }
    }
    let (on_empty, open) = (median(empty_starts), median(opens));
    let baseline =
        format!("3 x an empty ledger's {on_empty:.2?}, plus a bare sled open, {open:.2?}");
    let what = "start to first verdict, 250,000 calls";
    report.times(what, median(starts), (&baseline, on_empty * 3 + open), Target::AtMost(2.0));

    let daemons = [large, &empty].map(|sandbox| first_verdict(sandbox).1);
    let serving = peak_megabytes(daemons[0].pid());
    let checked = time(|| {
        while is_checking(&daemons[0]) {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let peak = peak_megabytes(daemons[0].pid());
    report.figure(
        "the daemon's memory after a start, 250,000 calls",
        peak,
        "MB",
        Target::AtMost(200.0),
    );
    report.note(format_args!(
        "{serving:.0} MB at the first verdict; old records were checked {checked:.1?} later"
    ));

    let [mut on_large, mut on_empty] = [large, &empty].map(AutoGrants::open);
    let [loaded, fresh] = medians(20, 200, [&mut || on_large.one(), &mut || on_empty.one()]);
    let baseline = ("an empty ledger", fresh);
    report.times("an auto-grant, p50, at 250,000 calls", loaded, baseline, Target::AtMost(1.5));
}
