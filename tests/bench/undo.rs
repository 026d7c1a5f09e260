//! What saving and restoring cost in time, memory and room.

use std::fs;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{Report, Target, median, peak_megabytes, time};
use crate::support::{self, Connection, Daemon, Sandbox, request, with};

const SMALL_FILES: usize = 10_000;
const ROUNDS: usize = 3;

pub fn run(report: &mut Report) {
    many_files(report);
    one_file(report);
    large_file(report);
    append(report);
    projects(report);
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

    fn finish(&mut self, request_id: Value) {
        self.connection
            .call("finish", json!({ "request_id": request_id, "outcome": "ok" }))
            .unwrap();
    }

    fn finish_and_undo(&mut self, request_id: Value) -> Duration {
        self.finish(request_id);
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
    let (mut saves, mut restores, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        // A store that has the content already would have little to do.
        shell("rm -r \"$MYCLAW_HOME/undo\" && sync -f .");
        copies.push(time(|| drop(shell(&format!("cp -a tree ~/copy-{round} && sync -f .")))));
        let (took, request_id) = agent.save("tree");
        saves.push(took);
        shell(&format!("mv tree ~/gone-{round} && sync -f ."));
        restores.push(agent.finish_and_undo(request_id));
    }
    let baseline = ("cp -a and sync", median(copies));
    report.times("saving 10,000 small files", median(saves), baseline, Target::AtMost(3.0));
    report.times("restoring 10,000 small files", median(restores), baseline, Target::AtMost(2.0));
}

fn append(report: &mut Report) {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let mut log = fs::File::create(sandbox.path("log")).unwrap();
    (0..200).for_each(|_| log.write_all(&noise(1 << 20)).unwrap());
    let mut agent = Agent::new(&sandbox);
    let mut append = || {
        let (_, request_id) = agent.save("log");
        writeln!(log, "one more line").unwrap();
        agent.finish(request_id);
        let stored = walkdir::WalkDir::new(sandbox.state.join("undo")).into_iter().flatten();
        stored.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum::<u64>()
    };
    let (first, second) = (append(), append());
    let added = (second - first) as f64 / f64::from(1 << 20);
    report.figure(
        "added to the store by a line on a 200 MiB file",
        added,
        "MiB",
        Target::AtMost(2.0),
    );
}

/// A git repository, and a daemon whose batch grants a command that may change anything in it.
struct Project {
    agent: Connection,
    _daemon: Daemon,
    sandbox: Sandbox,
}

impl Project {
    fn new(files: usize) -> Self {
        let sandbox = Sandbox::quick("[confine]\nenabled = false");
        for number in 0..files {
            sandbox
                .write(format!("src/{}/{number}", number / 50), noise(fastrand::usize(100..1500)));
        }
        // Packed, as the objects of a clone are.
        let setup = "rm -rf .git; git init -q; git -c core.bigFileThreshold=1 -c core.compression=0 add .
                     git -c user.name=bench -c user.email=bench@example.com commit -qm all; git repack -qd; sync -f .";
        support::run(sandbox.program("sh").args(["-ec", setup])).success();
        // Neither git nor myclaw trusts the times of a file that was written a moment ago.
        std::thread::sleep(Duration::from_secs(4));
        let mut project = Self { _daemon: sandbox.daemon(), agent: sandbox.agent(), sandbox };
        let asked = project.agent.ask(project.request());
        project.sandbox.approver().batch(&asked.id);
        project.agent.verdict(&asked);
        project.git_status();
        project
    }

    fn request(&self) -> Value {
        let fields = json!({
            "args": { "command": "cargo fmt" },
            "cwd": self.sandbox.project,
            "reversibility": "reversible_with_cost",
        });
        with(request("shell_run:cargo_fmt"), fields)
    }

    fn git_status(&self) -> Duration {
        time(|| drop(support::run(self.sandbox.program("git").arg("status")).success()))
    }

    /// All that protecting the project adds to a command that does `change`.
    fn protect(&mut self, change: impl FnOnce(&Sandbox)) -> Duration {
        let (request, mut approval) = (self.request(), Value::Null);
        let before = time(|| approval = self.agent.call("request", request).unwrap());
        assert_eq!(approval["via"], "batch");
        change(&self.sandbox);
        let end = json!({ "request_id": approval["request_id"], "outcome": "ok" });
        before + time(|| drop(self.agent.call("finish", end).unwrap()))
    }

    /// The medians of protecting it around a change to one file, and of `git status`.
    fn measure(&mut self) -> (Duration, Duration) {
        let edit = |sandbox: &Sandbox| drop(sandbox.write("src/0/0", noise(1000)));
        let (protects, statuses) = (0..11).map(|_| (self.protect(edit), self.git_status())).unzip();
        (median(protects), median(statuses))
    }

    fn undo(&self) -> Value {
        let params = json!({ "sender": "cli:ada", "confirm": "yes" });
        self.sandbox.approver().call("undo", params).unwrap()
    }
}

fn projects(report: &mut Report) {
    let mut project = Project::new(SMALL_FILES);
    let (small, status) = project.measure();
    assert!(project.undo()["changes"][0].as_str().unwrap().ends_with("src/0/0"));
    let what = "protecting a project of 10,000 files, before and after";
    report.times(what, small, ("git status", status), Target::AtMost(3.0));

    let mut project = Project::new(10 * SMALL_FILES);
    let (large, _) = project.measure();
    report.times("protecting 100,000 files", large, ("10,000", small), Target::AtMost(12.0));
    project.protect(|sandbox| fs::rename(sandbox.path("src"), sandbox.path("~/gone")).unwrap());
    assert_eq!(
        project.undo()["remains"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|line| line.to_string().contains("src"))
            .count(),
        0
    );
    assert!(project.sandbox.path("src/1999/99999").exists());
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
