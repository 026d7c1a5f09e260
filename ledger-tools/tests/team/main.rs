//! Shipping to a team's server and reading from it, against a real PostgreSQL.

#[path = "../../../tests/ledger/forge.rs"]
mod forge;
#[path = "../../../tests/ledger/sample.rs"]
mod sample;
#[path = "../../../tests/support/mod.rs"]
mod support;

mod access;
mod feed;
mod postgres;
mod reading;
mod shipping;

use std::ops::Deref;

use myclaw::home::Home;
use serde_json::Value;

use postgres::Postgres;
use support::{Finished, NO_PAUSE, Sandbox};

/// A server that is set up for these machines, and for the reader `auditor`.
fn team(machines: &[&str]) -> Postgres {
    let server = Postgres::start("fsync = off\nshared_buffers = 16MB");
    let options = machines.iter().flat_map(|name| ["--machine", name]);
    server.setup(&options.chain(["--reader", "auditor"]).collect::<Vec<_>>()).success();
    server
}

/// A home that is configured to ship as a role.
struct Machine {
    sandbox: Sandbox,
    files: Home,
    url: String,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Machine {
    /// With no ledger yet.
    fn new(server: &Postgres, role: &str) -> Self {
        let sandbox = Sandbox::new();
        server.enrol(&sandbox, role);
        let machine = Self { files: Home::at(&sandbox.state), sandbox, url: server.url(role) };
        machine.ship_details(false);
        machine
    }

    /// With a little over `events` events.
    fn sample(server: &Postgres, role: &str, events: u64, seed: u64) -> Self {
        let machine = Self::new(server, role);
        sample::write_home(&machine.files, events, seed);
        machine
    }

    fn ship_details(&self, details: bool) {
        self.config(&format!("{NO_PAUSE}[ship]\nurl = {:?}\ndetails = {details}\n", self.url));
    }

    fn ship(&self) -> Finished {
        self.run_ledger(&["ship"])
    }

    fn records(&self) -> usize {
        forge::records(&self.files.mirror()).len()
    }

    /// What `status --json` says about shipping.
    fn shipping(&self) -> Value {
        self.run(&["status", "--json"]).json()["shipping"].clone()
    }

    /// The health that `doctor` gives to shipping.
    fn health(&self) -> Value {
        let checks = self.run(&["doctor", "--json"]).json();
        let check = checks.as_array().unwrap().iter().find(|it| it["check"] == "shipping");
        check.map(|check| check["health"].clone()).unwrap_or_default()
    }
}

fn held(server: &Postgres, machine: &str) -> usize {
    let count = format!("select count(*) from myclaw.records where machine = '{machine}'");
    server.sql(&count).parse().unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that a command exited with `code` and said `text`.
#[track_caller]
fn assert_ends(finished: Finished, code: i32, text: &str) {
    let output = finished.stdout + &finished.stderr;
    assert_eq!(finished.code, code, "{output}");
    support::assert_contains(output, text);
}
