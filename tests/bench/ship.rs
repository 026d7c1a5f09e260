//! Shipping to a PostgreSQL with default settings, over TLS: one large ledger, and many machines.
//!
//! `SHIP_CALLS` and `SHIP_MACHINES` give other sizes.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use myclaw::home::Home;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::ledger::{CALLS, calls, sample};
use crate::report::{Report, Target, median, peak_megabytes, time};
use crate::support::{Running, Sandbox, eventually};

#[path = "../../ledger-tools/tests/team/feed.rs"]
mod feed;
#[path = "../../ledger-tools/tests/team/postgres.rs"]
mod postgres;

use feed::Feed;
use postgres::Postgres;

/// How often a busy daemon signs.
const SIGNING_INTERVAL: Duration = Duration::from_millis(2400);

fn size(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

pub fn run(report: &mut Report) {
    let server = Postgres::start("");
    server.setup(&["--reader", "auditor"]).success();
    one_ledger(report, &server, size("SHIP_CALLS", CALLS));
    many_machines(report, &server, size("SHIP_MACHINES", 200));
}

fn signed_home(calls: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    calls::write_mirror(&Home::at(&sandbox.state), &calls::MIX, calls);
    Feed::new(&Home::at(&sandbox.state), 1).step();
    sandbox
}

fn clear(server: &Postgres) {
    let tables = "myclaw.records, myclaw.checkpoints";
    server.sql(&format!("set session_replication_role = replica; truncate {tables}"));
    server.sql("update myclaw.machines set origins = '{}', seen_at = null");
    server.sql("checkpoint");
}

/// Ships all of `machine` into empty tables, and gives the time and the peak of memory in MB.
fn ship(server: &Postgres, machine: &Sandbox) -> (Duration, f64) {
    clear(server);
    let start = Instant::now();
    // It stays alive after its first round, so that its memory can be read.
    let mut command = machine.myclaw_ledger(&["ship", "--follow", "--to", &server.url("large")]);
    let shipper = Running::spawn(&mut command);
    while shipper.stdout().is_empty() {
        assert_eq!(shipper.stderr(), "");
        std::thread::sleep(Duration::from_millis(2));
    }
    (start.elapsed(), peak_megabytes(shipper.pid()))
}

/// Copies the file `rows` into a table with the same columns, and no index, trigger or constraint.
fn plain_copy(server: &Postgres) -> Duration {
    server
        .sql_as(
            "owner",
            "drop table if exists plain; create table plain as table myclaw.records limit 0",
        )
        .success();
    server.sql("checkpoint");
    let mut psql = server.psql("owner");
    psql.args(["-d", &server.url("owner"), "-c", r"\copy plain from rows (format binary)"]);
    psql.env("PGPASSWORD", postgres::OWNER_PASSWORD);
    time(|| assert!(psql.status().unwrap().success()))
}

fn one_ledger(report: &mut Report, server: &Postgres, calls: usize) {
    server.setup(&["--machine", "large"]).success();
    let [large, small] = [calls, calls / 10].map(signed_home);
    for (details, name, rounds) in [(true, "with details", 1), (false, "without details", 3)] {
        for machine in [&large, &small] {
            server.enrol(machine, "large");
            machine.config(&format!("[ship]\ndetails = {details}\n"));
        }
        let (_, small_peak) = ship(server, &small);
        let (mut shipped, mut copied, mut peak) = (Vec::new(), Vec::new(), 0.0);
        for round in 0..rounds {
            let (took, megabytes) = ship(server, &large);
            peak = megabytes.max(peak);
            shipped.push(took);
            if round == 0 {
                server.sql(r"\copy myclaw.records to rows (format binary)");
            }
            copied.push(plain_copy(server));
        }
        let megabytes = server.office.path("rows").metadata().unwrap().len() / 1_000_000;
        let baseline = format!("a plain binary COPY of the same rows, {megabytes} MB, by psql");
        let what = format!("ship {calls} calls {name}");
        report.times(&what, median(shipped), (&baseline, median(copied)), Target::AtMost(3.0));
        report.figure("its memory against a tenth's", peak / small_peak, "x", Target::AtMost(1.5));
        report.note(format_args!("{peak:.0} MB against {small_peak:.0} MB"));
    }
    let stored = server.sql("select pg_total_relation_size('myclaw.records')");
    let each = stored.parse::<usize>().unwrap() / calls;
    let verified = time(|| drop(server.read(&["verify"]).success()));
    report.note(format_args!("{each} bytes a call on the server; verify --from: {verified:.1?}"));
}

/// Each machine is a real shipper, on a home that gains about three calls a second.
fn many_machines(report: &mut Report, server: &Postgres, count: usize) {
    const STEPS: u64 = 10;
    // Each machine takes five open files here.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    clear(server);
    let names: Vec<_> = (0..count).map(|number| format!("machine-{number}")).collect();
    server.setup(&names.iter().flat_map(|name| ["--machine", name]).collect::<Vec<_>>()).success();
    let machines = names.iter().zip(0..).map(|(name, seed)| {
        let sandbox = Sandbox::new();
        sample::write_mirror(&Home::at(&sandbox.state), 22 * STEPS, seed);
        server.enrol(&sandbox, name);
        (name, Feed::new(&Home::at(&sandbox.state), STEPS), sandbox)
    });
    let mut machines: Vec<_> = machines.collect();
    server.sql("checkpoint");

    let (start, mut signed, mut shippers) = (Instant::now(), Vec::new(), Vec::new());
    for turn in 0..STEPS as usize * count {
        let due = start + SIGNING_INTERVAL.mul_f64(turn as f64 / count as f64);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let (name, feed, sandbox) = &mut machines[turn % count];
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        signed.extend(feed.step().map(|size| (name.as_str(), size, now)));
        if turn < count {
            let args = ["ship", "--follow", "--to", &server.url(name)];
            shippers.push(Running::spawn(&mut sandbox.myclaw_ledger(&args)));
        }
    }
    let sql =
        "select machine, size, extract(epoch from received_at) from myclaw.checkpoints order by 2";
    let lags: Vec<f64> = eventually("every machine to catch up", || {
        std::thread::sleep(Duration::from_secs(1));
        let (text, mut received) = (server.sql(sql), HashMap::<_, Vec<(u64, f64)>>::new());
        for row in text.lines().map(|line| line.split('|').collect::<Vec<_>>()) {
            received
                .entry(row[0])
                .or_default()
                .push((row[1].parse().unwrap(), row[2].parse().unwrap()));
        }
        let lag = |(name, size, at): &(&str, u64, f64)| {
            Some(received.get(name)?.iter().find(|(covered, _)| covered >= size)?.1 - at)
        };
        signed.iter().map(lag).collect()
    });
    let failures = shippers.iter().filter(|shipper| !shipper.stderr().is_empty()).count();
    drop(shippers);
    let what = format!("{count} busy machines, the longest from signing to the server");
    report.figure(&what, lags.iter().copied().fold(0.0, f64::max), "s", Target::AtMost(10.0));
    let limit = server.sql("show max_connections");
    let usual = median(lags);
    report.note(format_args!(
        "median {usual:.1} s; {failures} met an error; max_connections {limit}"
    ));
    server.read(&["verify"]).success();
}
