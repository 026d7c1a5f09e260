//! Auto-grants over the socket, and what an idle daemon costs.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::report::{Report, Target, median, medians, peak_megabytes, status_number, time};
use crate::support::{Sandbox, request};

const CLASS: &str = "deploy:staging";
/// About what the two records of one auto-grant take.
const DECISION_BYTES: usize = 600;
const CLIENTS: usize = 64;

pub fn run(report: &mut Report) {
    idle(report);
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let mut client = AutoGrants::open(&sandbox);
    let mut file = File::create(sandbox.root.join("appended")).unwrap();
    let mut append =
        || file.write_all(&[7; DECISION_BYTES]).and_then(|()| file.sync_data()).unwrap();
    let [granted, appended] = medians(20, 200, [&mut || client.one(), &mut append]);
    report.times(
        "an auto-grant, p50, one client",
        granted,
        ("append + fdatasync", appended),
        Target::AtMost(4.0),
    );

    let rounds: Vec<_> =
        (0..5).map(|round| (many_clients(&sandbox), sqlite(&sandbox, round))).collect();
    let (ours, theirs) = rounds.into_iter().unzip();
    let baseline = ("SQLite (WAL, synchronous=FULL)", median(theirs));
    report.rates("auto-grants a second, 64 clients", median(ours), baseline, Target::AtLeast(2.0));
}

fn call_line() -> String {
    format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": 1, "method": "request", "params": request(CLASS) })
    )
}

/// One client of a daemon that has a batch open for it.
pub struct AutoGrants {
    stream: BufReader<UnixStream>,
    call: String,
}

impl AutoGrants {
    /// Opens the batch. The sandbox has a daemon, and no reading pause.
    pub fn open(sandbox: &Sandbox) -> Self {
        let mut agent = sandbox.agent();
        let asked = agent.ask(request(CLASS));
        sandbox.approver().batch(&asked.id);
        let stream = BufReader::new(UnixStream::connect(sandbox.state.join("agent.sock")).unwrap());
        Self { stream, call: call_line() }
    }

    /// One request, from sending it to its grant.
    pub fn one(&mut self) {
        let mut answer = String::new();
        self.stream.get_mut().write_all(self.call.as_bytes()).unwrap();
        self.stream.read_line(&mut answer).unwrap();
        assert!(answer.contains(r#""via":"batch""#), "{answer}");
    }
}

/// Each client has a connection, and waits for a grant before it asks again. They share one thread
/// so that the daemon has the other cores.
fn many_clients(sandbox: &Sandbox) -> f64 {
    const EACH: usize = 200;
    let client = |socket| async move {
        let mut stream =
            tokio::io::BufReader::new(tokio::net::UnixStream::connect(socket).await.unwrap());
        let call = call_line();
        for _ in 0..EACH {
            let mut answer = String::new();
            stream.write_all(call.as_bytes()).await.unwrap();
            stream.read_line(&mut answer).await.unwrap();
            assert!(answer.contains(r#""via":"batch""#), "{answer}");
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let all = async {
        let clients: tokio::task::JoinSet<_> =
            (0..CLIENTS).map(|_| client(sandbox.state.join("agent.sock"))).collect();
        clients.join_all().await;
    };
    (CLIENTS * EACH) as f64 / time(|| runtime.block_on(all)).as_secs_f64()
}

fn sqlite(sandbox: &Sandbox, round: usize) -> f64 {
    const DECISIONS: usize = 3000;
    let database =
        rusqlite::Connection::open(sandbox.root.join(format!("{round}.sqlite"))).unwrap();
    let schema = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (seq INTEGER PRIMARY KEY, record BLOB)";
    database.execute_batch(schema).unwrap();
    let mut insert = database.prepare("INSERT INTO log (record) VALUES (?1)").unwrap();
    let elapsed = time(|| {
        (0..DECISIONS).for_each(|_| assert_eq!(insert.execute([[7; DECISION_BYTES]]).unwrap(), 1))
    });
    DECISIONS as f64 / elapsed.as_secs_f64()
}

fn idle(report: &mut Report) {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let mut client = AutoGrants::open(&sandbox);
    (0..100).for_each(|_| client.one());
    // sled's threads wake once a second, which cannot be turned off.
    let wakeups = || -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
        let name = |thread: &std::fs::DirEntry| std::fs::read(thread.path().join("comm")).unwrap();
        let own = threads.filter(|thread| !name(thread).starts_with(b"sled"));
        own.map(|own| status_number(own.file_name().display(), "voluntary_ctxt_switches")).sum()
    };
    // By then the checkpoint is signed, and the pool's threads have ended.
    std::thread::sleep(Duration::from_secs(15));
    let before = wakeups();
    std::thread::sleep(Duration::from_secs(10));
    let woken = (wakeups() - before).abs();
    report.figure("an idle daemon's own threads wake in 10 s", woken, "times", Target::AtMost(0.0));
    report.figure(
        "an idle daemon's memory, small ledger",
        peak_megabytes(daemon.pid()),
        "MB",
        Target::AtMost(40.0),
    );
}
