//! What a copy costs: time for many small files and for one, and memory for a large one.

use std::fs;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{Report, Target, median, peak_megabytes, time};
use crate::support::{self, Connection, Sandbox, request, with};

const SMALL_FILES: usize = 10_000;
const ROUNDS: usize = 3;

pub fn run(report: &mut Report) {
    many_files(report);
    one_file(report);
    large_file(report);
}

/// An agent whose writes in the project a batch grants.
struct Agent<'a> {
    sandbox: &'a Sandbox,
    connection: Connection,
}

impl<'a> Agent<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let mut agent = Self { sandbox, connection: sandbox.agent() };
        let asked = agent.connection.ask(agent.writing("first"));
        sandbox.approver().batch(&asked.id);
        agent.connection.verdict(&asked);
        agent
    }

    fn writing(&self, path: &str) -> Value {
        let fields =
            json!({ "args": { "path": self.sandbox.path(path) }, "reversibility": "reversible" });
        with(request("fs_write:~/project/*"), fields)
    }

    /// From the request to its grant, which includes the survey and the durable copy.
    fn save(&mut self, path: &str) -> (Duration, Value) {
        let (request, mut approval) = (self.writing(path), Value::Null);
        let took = time(|| approval = self.connection.call("request", request).unwrap());
        assert_eq!(approval["via"], "batch");
        (took, approval["request_id"].clone())
    }

    fn finish_and_undo(&mut self, request_id: Value) -> Duration {
        self.connection
            .call("finish", json!({ "request_id": request_id, "outcome": "ok" }))
            .unwrap();
        let mut undo = || self.connection.call("undo", json!({ "sender": "cli:ada" })).unwrap();
        time(|| assert_eq!(undo()["status"], "undone"))
    }
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes
}

fn many_files(report: &mut Report) {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    for number in 0..SMALL_FILES {
        sandbox.write(format!("tree/{}/{number}", number % 100), noise(fastrand::usize(100..8000)));
    }
    let shell = |script: &str| support::run(sandbox.program("sh").args(["-c", script])).success();
    let mut agent = Agent::new(&sandbox);
    let (mut saves, mut copies, mut latest) = (Vec::new(), Vec::new(), Value::Null);
    for round in 0..ROUNDS {
        // A store that has the content already would have little to do.
        shell("rm -r \"$MYCLAW_HOME/undo\" && sync -f .");
        copies.push(time(|| drop(shell(&format!("cp -a tree ~/copy-{round} && sync -f .")))));
        let (took, request_id) = agent.save("tree");
        saves.push(took);
        latest = request_id;
    }
    let baseline = ("cp -a and sync", median(copies));
    report.times("saving 10,000 small files", median(saves), baseline, Target::AtMost(3.0));
    fs::rename(sandbox.path("tree"), sandbox.path("~/gone")).unwrap();
    report.note(format_args!("restoring them takes {:.2?}", agent.finish_and_undo(latest)));
}

fn one_file(report: &Report) {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let mut agent = Agent::new(&sandbox);
    fs::File::open(sandbox.write("small", noise(8000))).unwrap().sync_all().unwrap();
    let pairs = (0..200).map(|_| (agent.save("absent").0, agent.save("small").0));
    let (absent, small): (Vec<_>, Vec<_>) = pairs.unzip();
    report.note(format_args!(
        "a grant takes {:.2?} for a new file, and {:.2?} with the copy of one of 8 kB",
        median(absent),
        median(small),
    ));
}

fn large_file(report: &mut Report) {
    let peak = |mebibytes| {
        let sandbox = Sandbox::quick("");
        let daemon = sandbox.daemon();
        let fill = || {
            let mut file = fs::File::create(sandbox.path("large")).unwrap();
            (0..mebibytes).for_each(|_| file.write_all(&noise(1 << 20)).unwrap());
        };
        fill();
        let mut agent = Agent::new(&sandbox);
        let (_, request_id) = agent.save("large");
        fill();
        agent.finish_and_undo(request_id);
        peak_megabytes(daemon.pid())
    };
    let (small, large) = (peak(1), peak(256));
    let what = "more memory to save and restore 256 MiB than 1 MiB";
    report.figure(what, large - small, "MB", Target::AtMost(4.0));
    report.note(format_args!("the daemon's peak is {large:.1} MB against {small:.1} MB"));
}
