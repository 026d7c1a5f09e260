//! pgbench through the database guard, against the same through `socat`, which reads nothing.

#[path = "../databases/servers.rs"]
#[allow(dead_code, reason = "Redis is not measured")]
mod servers;

use std::process::Command;

use serde_json::json;

use self::servers::{Postgres, free_port, postgres_programs};
use crate::report::{Report, Target, median};
use crate::support::{self, Running, Sandbox};

const ROUNDS: usize = 7;

pub fn run(report: &mut Report) {
    let (sandbox, server) = (Sandbox::quick("[tutor]\nafter = 100000\n"), Postgres::start());
    let _daemon = sandbox.daemon();
    let mut approver = sandbox.approver();
    let relay_port = free_port();
    let relay = Running::spawn(Command::new("socat").args([
        "-dd".to_owned(),
        format!("TCP-LISTEN:{relay_port},bind=127.0.0.1,fork,nodelay"),
        format!("TCP:127.0.0.1:{},nodelay", server.port),
    ]));
    relay.wait_for_stderr("listening on");

    let pgbench = |before: &[&str], port: u16, options: &str| {
        let line = format!("pgbench -h 127.0.0.1 -p {port} -U ada {options} postgres");
        let words = Vec::from_iter(before.iter().copied().chain(line.split(' ')));
        let mut command = sandbox.program(words[0]);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let path = format!("{}:{}", postgres_programs().display(), path.display());
        // The guard declines TLS, which would otherwise slow only the baseline.
        command.args(&words[1..]).env("PATH", path).env("PGSSLMODE", "disable");
        command
    };
    support::run(&mut pgbench(&[], server.port, "-iq -s 2")).success();

    for (what, options) in [
        ("reads", "-S"),
        ("reads and writes", "-N"),
        ("prepared reads and writes", "-N -M prepared"),
    ] {
        let options = format!("-n -c 2 -T 2 {options}");
        let (mut relayed, mut guarded) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            relayed.push(rate(&support::run(&mut pgbench(&[], relay_port, &options)).success()));
            let mut running =
                Running::spawn(&mut pgbench(&["myclaw", "run", "--"], server.port, &options));
            // One card is for the command, and one for its connections.
            for _ in 0..2 {
                let request_id = approver.next_pending();
                approver.answer(&request_id, json!({ "choice": "approve" }));
            }
            guarded.push(rate(&running.finish().success()));
        }
        let (what, baseline) = (format!("pgbench's {what}, through the guard"), median(relayed));
        report.rates(&what, median(guarded), ("socat", baseline), Target::AtLeast(1.0));
    }
}

/// Transactions a second, without the time to connect.
fn rate(output: &str) -> f64 {
    output.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}
