//! Agents and an approver who keep a daemon busy, and remember all that it told them.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use myclaw::approval::{Approval, BatchId, Event, RequestId, State, Via};
use myclaw::ledger::Mirror;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Connection, NO_PAUSE, Sandbox, eventually, request, with};

const AGENTS: usize = 8;

/// All that clients have been told.
#[derive(Default)]
struct Told {
    verdicts: Vec<Approval>,
    revoked: Vec<BatchId>,
    /// Grants of writes whose files have since been overwritten.
    overwritten: Vec<RequestId>,
}

/// An agent outlives the daemon, and asks the next one what the last left unanswered.
struct Agent {
    rng: Rng,
    unanswered: Option<Value>,
}

pub struct Load<'a> {
    sandbox: &'a Sandbox,
    agents: Vec<Mutex<Agent>>,
    told: Mutex<Told>,
    /// Nothing can be made durable any more, so a request that is sent now must get no verdict.
    is_doomed: AtomicBool,
}

/// The reply to a call, or `None` if the daemon has gone or is going.
fn call(connection: &mut Connection, method: &str, params: Value) -> Option<Result<Value, Value>> {
    let id = connection.send(method, params);
    let mut reply = connection.receive(|message| message["id"] == id)?;
    match reply["error"]["data"]["kind"].as_str() {
        None => Some(Ok(reply["result"].take())),
        Some("stopping" | "ledger") => None,
        Some(_) => Some(Err(reply["error"].take())),
    }
}

impl<'a> Load<'a> {
    pub fn new(sandbox: &'a Sandbox, seed: u64) -> Self {
        let config = format!("{NO_PAUSE}[policy]\nnever = [\"deploy:production\"]");
        std::fs::write(sandbox.state.join("config.toml"), config).unwrap();
        let mut rng = Rng::with_seed(seed);
        let agent = |_| Mutex::new(Agent { rng: rng.fork(), unanswered: None });
        let agents = (0..AGENTS).map(agent).collect();
        Self { sandbox, agents, told: Mutex::default(), is_doomed: false.into() }
    }

    /// Keeps the daemon busy while `fault` runs, and kills whatever is left of it then.
    pub fn during<T>(&self, fault: impl FnOnce() -> T) -> T {
        struct Killer<'a>(&'a Sandbox);
        impl Drop for Killer<'_> {
            fn drop(&mut self) {
                self.0.end_daemon(Signal::SIGKILL);
            }
        }
        self.is_doomed.store(false, Ordering::SeqCst);
        std::thread::scope(|scope| {
            let _killer = Killer(self.sandbox);
            scope.spawn(|| self.approve());
            for agent in &self.agents {
                scope.spawn(|| self.ask(&mut agent.lock().unwrap()));
            }
            fault()
        })
    }

    /// How many verdicts clients have received.
    pub fn verdicts(&self) -> usize {
        self.told.lock().unwrap().verdicts.len()
    }

    pub fn wait_for_more(&self, count: usize) {
        let goal = self.verdicts() + count;
        eventually("more verdicts", || (self.verdicts() >= goal).then_some(()));
    }

    /// From now on, a verdict on a new request fails the test.
    pub fn doom(&self) {
        self.is_doomed.store(true, Ordering::SeqCst);
    }

    fn fresh_request(&self, rng: &mut Rng) -> Value {
        let id = uuid::Uuid::from_u128(rng.u128(..)).to_string();
        let params = match rng.u32(..12) {
            0 => request("deploy:production"),
            1 => with(request("late:work"), json!({ "timeout_at": "2000-01-01T00:00:00Z" })),
            2 => request("approve:work"),
            3 => request("deny:work"),
            4 => with(request("revoke:work"), json!({ "sender": "cli:bob" })),
            5 | 6 => {
                let path = self.sandbox.write(format!("~/out/{id}"), &id);
                with(request("fs_write:~/out/*"), json!({ "args": { "path": path } }))
            }
            // Large enough to be split across sled's values, and to be torn in the mirror.
            7 => {
                with(request("batch:work"), json!({ "summary": "text ".repeat(rng.usize(..6000)) }))
            }
            _ => request("batch:work"),
        };
        with(params, json!({ "request_id": id }))
    }

    fn ask(&self, agent: &mut Agent) -> Option<()> {
        let mut connection = Connection::try_open(self.sandbox.state.join("agent.sock")).ok()?;
        loop {
            let is_retry = agent.unanswered.is_some();
            let params = agent.unanswered.get_or_insert_with(|| self.fresh_request(&mut agent.rng));
            let is_doomed = self.is_doomed.load(Ordering::SeqCst) && !is_retry;
            let reply = call(&mut connection, "request", params.clone())?;
            let params = agent.unanswered.take()?;
            let verdict: Approval = match reply {
                Err(error) if is_retry && error["data"]["kind"] == "spent" => continue,
                reply => serde_json::from_value(reply.unwrap()).unwrap(),
            };
            assert!(!is_doomed, "a verdict was given that cannot be on disk: {verdict:?}");
            let mut told = self.told.lock().unwrap();
            if let Some(path) = params["args"]["path"].as_str().filter(|_| verdict.granted) {
                self.sandbox.write(path, "overwritten");
                told.overwritten.push(verdict.request_id);
            }
            told.verdicts.push(verdict);
        }
    }

    fn approve(&self) -> Option<()> {
        let mut connection = Connection::try_open(self.sandbox.state.join("approver.sock")).ok()?;
        call(&mut connection, "watch", json!({}))?.unwrap();
        let pending = call(&mut connection, "pending", json!({ "brief": true }))?.unwrap();
        for request in pending.as_array().unwrap() {
            self.answer(&mut connection, &request["request_id"])?;
        }
        loop {
            let notice = connection.receive(|_| true)?["params"].take();
            if notice["kind"] == "pending" {
                self.answer(&mut connection, &notice["request_id"])?;
            }
        }
    }

    /// Answers as the verb of the request's class says. A batch may have got there first.
    fn answer(&self, connection: &mut Connection, request_id: &Value) -> Option<()> {
        let shown = call(connection, "show", json!({ "request_id": request_id }))?;
        let Ok(shown) = shown else { return Some(()) };
        let (verb, _) = shown["card"]["effect"]["classes"][0].as_str()?.split_once(':')?;
        let choice = match verb {
            "approve" | "deny" => verb,
            _ if shown["card"]["batch"].is_null() => "deny",
            _ => "batch",
        };
        let params = json!({ "ticket": shown["ticket"], "choice": choice, "confirm": shown["confirm_word"] });
        if let Ok(verdict) = call(connection, "decide", params)? {
            self.told.lock().unwrap().verdicts.push(serde_json::from_value(verdict).unwrap());
        }
        let batches = call(connection, "active_batches", json!({ "sender": "cli:bob" }))?.unwrap();
        for batch in batches.as_array().unwrap() {
            let id = &batch["batch_id"];
            call(connection, "revoke_batch", json!({ "batch_id": id }))?.unwrap();
            self.told.lock().unwrap().revoked.push(serde_json::from_value(id.clone()).unwrap());
        }
        Some(())
    }

    /// What clients were told and the mirror does not say.
    pub fn losses(&self) -> Vec<String> {
        let (mut state, mut ends, mut revoked) = (State::default(), HashMap::new(), HashSet::new());
        let mirror = Mirror::open(&self.sandbox.state.join("ledger.mirror")).unwrap();
        let scan = mirror.scan(mirror.start(), |record| {
            let event = record.event().unwrap();
            state.apply(record.seq(), record.at(), &event);
            if let Some(id) = event.settles() {
                assert_eq!(ends.insert(id, event.kind()), None, "request {id} has two verdicts");
            } else if let Event::BatchRevoked { batch_id, .. } = event {
                revoked.insert(batch_id);
            }
            ControlFlow::Continue(())
        });
        scan.unwrap();
        let is_recorded = |verdict: &&Approval| {
            let case = state.history.case(verdict.request_id);
            let is_grant = ends.get(&verdict.request_id).is_some_and(|it| it.ends_with("granted"));
            is_grant == verdict.granted
                && case.and_then(|case| case.approval(verdict.reason.clone())).as_ref()
                    == Some(verdict)
        };
        let told = self.told.lock().unwrap();
        let verdicts =
            told.verdicts.iter().filter(|it| !is_recorded(it)).map(|it| format!("{it:?}"));
        let revocations = told.revoked.iter().filter(|batch_id| !revoked.contains(batch_id));
        verdicts
            .chain(revocations.map(|batch_id| format!("the revocation of {batch_id}")))
            .collect()
    }

    /// With a daemon serving again: nothing that a client was told is lost, the latest writes can
    /// be undone, and the ledger verifies.
    #[track_caller]
    pub fn assert_recovered(&self) {
        assert_eq!(self.losses(), [""; 0], "these are lost");
        let overwritten = std::mem::take(&mut self.told.lock().unwrap().overwritten);
        let mut approver = self.sandbox.approver();
        for id in overwritten.iter().rev().take(2).map(RequestId::to_string) {
            let result =
                approver.call("undo", json!({ "trace_id": id, "confirm": "yes" })).unwrap();
            assert_eq!(self.sandbox.read(format!("~/out/{id}")), Some(id), "{result:#}");
        }
        self.sandbox.run_ledger(&["verify"]).success();
    }

    /// The load is worth something only if it has met every kind of verdict.
    #[track_caller]
    pub fn assert_varied(&self) {
        let told = self.told.lock().unwrap();
        let kinds: HashSet<_> = told.verdicts.iter().map(|it| (it.via, it.granted)).collect();
        let grants = [Via::Explicit, Via::Batch].map(|via| (via, true));
        let refusals = [Via::Explicit, Via::NeverList, Via::TimeoutDeny].map(|via| (via, false));
        assert!(grants.iter().chain(&refusals).all(|kind| kinds.contains(kind)), "{kinds:?}");
        assert!(!told.revoked.is_empty());
    }
}
