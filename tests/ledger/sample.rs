//! Realistic histories of any size, made by the real rules. A seed gives the same events each time.

#![allow(dead_code, reason = "tests and benchmarks each use a part of this")]

#[path = "../support/driver.rs"]
mod driver;

use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use driver::Driver;
use myclaw::approval::undo::ActionEvent;
use myclaw::approval::upkeep::{Identity, UpkeepEvent};
use myclaw::approval::*;
use myclaw::home::Home;
use myclaw::ledger::{Header, Ledger, Signer, Tip, files};
use serde_json::{Value, json};
use uuid::Uuid;

/// When a sample begins unless it is told otherwise: 2026-03-02T09:00:00Z.
pub const START: Timestamp = Timestamp(1_772_442_000_000);
pub const PERSON: &str = "cli:ada";
const PROJECT: &str = "/home/ada/work/shop";
const SENDERS: [&str; 4] = ["claude:ada", "codex:ada", "cli:ada", "telegram:@ada"];
const FILES: [&str; 6] = ["cart.rs", "orders.rs", "tax.rs", "login.rs", "città.rs", "mod.rs"];

/// What an agent asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Edit,
    Test,
    Delete,
    Install,
    Message,
    /// Irreversible and of high risk.
    Push,
    /// An edit of a forbidden path.
    Secret,
    /// On the never list.
    Shutdown,
}

/// A history in the making. Script it with `ask`, `answer` and `wait`, or let `step` choose.
pub struct Sample {
    driver: Driver,
    random: fastrand::Rng,
    trace: (TraceId, &'static str, Work),
}

impl Deref for Sample {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl DerefMut for Sample {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.driver
    }
}

impl Sample {
    /// A ledger that was just created, with a daemon started on it.
    pub fn new(identity: &Identity, seed: u64, start: Timestamp) -> Self {
        let mut sample = Self {
            driver: Driver::at(start),
            random: fastrand::Rng::with_seed(seed),
            trace: (TraceId(Uuid::nil()), SENDERS[0], Work::Edit),
        };
        sample.record(Event::Upkeep(UpkeepEvent::LedgerCreated(identity.clone())));
        let boot = Boot { boot_id: sample.uuid(), uptime: Millis::minutes(5) };
        sample.record(Event::DaemonStarted(boot));
        let never = vec!["shell_run:shutdown".to_owned()];
        sample.run(Command::Configure(Settings { never, ..Settings::default() }));
        sample.begin_trace(SENDERS[0]);
        sample
    }

    pub fn uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_le_bytes()).into_uuid()
    }

    /// Later requests come from `sender`, in a new trace.
    pub fn begin_trace(&mut self, sender: &'static str) -> TraceId {
        self.trace = (TraceId(self.uuid()), sender, self.trace.2);
        self.trace.0
    }

    /// Carries out a command as one commit. One that the rules refuse changes nothing.
    pub fn run(&mut self, command: Command) {
        let _ = self.driver.run(command);
    }

    /// Lets time pass, and ends whatever falls due on the way.
    pub fn wait(&mut self, span: Millis) {
        let until = self.now + span;
        while let Some(due) = self.machine.state().deadlines().map(|at| self.now.until(at)).min()
            && due <= until.since(self.now)
        {
            self.now = self.now + due;
            self.run(Command::Tick);
        }
        self.now = until;
    }

    /// A request for `work` in the current trace. It is not asked yet.
    pub fn request(&mut self, work: Work) -> (Request, RequestDetails) {
        let (trace_id, sender, _) = self.trace;
        let (tool, class, details) = self.describe(work);
        let resolved =
            class.contains('~').then(|| EffectClass::new(class.replace('~', "/home/ada")));
        let is_file = !details.targets.is_empty();
        let request = Request {
            request_id: RequestId(self.uuid()),
            trace_id,
            sender: sender.into(),
            channel: if sender.starts_with("telegram") { Channel::Telegram } else { Channel::Cli },
            tool_name: tool.into(),
            effect_class: Class { name: class.into(), resolved },
            extra_classes: Vec::new(),
            reversibility: match work {
                Work::Push | Work::Shutdown | Work::Message => Reversibility::Irreversible,
                Work::Test | Work::Install => Reversibility::ReversibleWithCost,
                Work::Edit | Work::Delete | Work::Secret => Reversibility::Reversible,
            },
            risk: if matches!(work, Work::Push | Work::Secret) { Risk::High } else { Risk::Medium },
            timeout: Millis::minutes(10),
            fingerprint: Fingerprint(self.uuid()),
            found: Findings {
                never: work == Work::Shutdown,
                no_batch: (work == Work::Secret).then_some(NoBatch::Forbidden),
                files_only: is_file,
                ..Findings::default()
            },
        };
        (request, details)
    }

    fn describe(&mut self, work: Work) -> (&'static str, &'static str, RequestDetails) {
        let (name, number) = (FILES[self.random.usize(..FILES.len())], self.random.u32(1..10_000));
        let details = |summary: String, args: Value| RequestDetails {
            summary,
            args: serde_json::from_value(args).unwrap(),
            cwd: Some(PROJECT.into()),
            ..RequestDetails::default()
        };
        let shell = |summary: &str, command: String| {
            details(summary.to_owned(), json!({ "command": command }))
        };
        let file = |summary: String, path: String, change| {
            let given = PathBuf::from(format!("{PROJECT}/{path}"));
            let (location, real) = (given.clone(), given.clone());
            let args = json!({ "file_path": given });
            let targets = vec![TargetPath { given, location, real, change, verb: None }];
            RequestDetails { targets, ..details(summary, args) }
        };
        match work {
            Work::Edit => {
                let edit = file(
                    format!("Raise the limit in {name}"),
                    format!("src/{name}"),
                    Change::Write,
                );
                let line = |sign, value| format!("{sign}const LIMIT: u32 = {value};");
                let diff = vec!["@@ -7 +7 @@".to_owned(), line('-', number), line('+', number * 2)];
                ("Edit", "fs_write:~/work/shop/src/*", RequestDetails { diff, ..edit })
            }
            Work::Delete => {
                let log =
                    file("Remove an old log".into(), format!("logs/{number}.log"), Change::Remove);
                ("delete_file", "fs_delete:~/work/shop/logs/*", log)
            }
            Work::Secret => {
                let edit = file("Change the database host".into(), ".env".into(), Change::Write);
                let no_batch = Some(format!("{PROJECT}/.env"));
                ("Edit", "fs_write:~/work/shop/*", RequestDetails { no_batch, ..edit })
            }
            Work::Test => {
                let command = format!("cargo test case_{number} 2>&1 | tail -20");
                ("Bash", "shell_run:cargo_test", shell("Run the tests", command))
            }
            Work::Install => {
                let command = format!("npm install left-pad@1.{}", number % 4);
                ("Bash", "shell_run:npm_install", shell("Add a dependency", command))
            }
            Work::Push => {
                let command = format!("git push --force origin fix-{number}");
                ("Bash", "shell_run:git_push", shell("Publish the fix", command))
            }
            Work::Shutdown => {
                let restart = shell("Restart the machine", "shutdown -r now".to_owned());
                let never = Some("shell_run:shutdown".to_owned());
                ("Bash", "shell_run:shutdown", RequestDetails { never, ..restart })
            }
            Work::Message => {
                let args =
                    json!({ "to": "@family", "text": format!("Order {number} has shipped") });
                ("send_message", "telegram_send:@family", details("Tell the family".into(), args))
            }
        }
    }

    /// Makes a request.
    pub fn submit(&mut self, (request, details): (Request, RequestDetails)) -> RequestId {
        let request_id = request.request_id;
        self.run(Command::Request { request: Arc::new(request), details: Arc::new(details) });
        request_id
    }

    /// Asks for `work`.
    pub fn ask(&mut self, work: Work) -> RequestId {
        let request = self.request(work);
        self.submit(request)
    }

    /// The terms of the request's card, if it is waiting.
    pub fn show(&self, request_id: RequestId) -> Option<Showing> {
        let details = RequestDetails::default();
        self.machine.state().show(request_id, &details, PERSON.into(), self.now).ok()
    }

    /// The person reads the card for a while, and answers.
    pub fn answer(&mut self, request_id: RequestId, reply: impl Into<GivenAnswer>) {
        let Some(showing) = self.show(request_id) else { return };
        let reading = Millis(showing.pause.0 + self.random.u64(50..1500) * self.random.u64(1..8));
        self.wait(reading);
        let reply = GivenAnswer { confirm: showing.confirm_word.clone(), ..reply.into() };
        self.run(Command::Decide { showing, reply, prepared: Prepared::Ready(None) });
    }

    /// One request from its arrival to its end, and now and then something rarer.
    pub fn step(&mut self) {
        use Work::*;
        const MIX: [Work; 12] =
            [Edit, Edit, Edit, Edit, Test, Test, Test, Delete, Install, Message, Push, Secret];
        if self.random.u8(..6) == 0 {
            let sender = SENDERS[self.random.usize(..4).min(self.random.usize(..4))];
            self.begin_trace(sender);
        }
        if self.random.u8(..3) == 0 {
            self.trace.2 = MIX[self.random.usize(..MIX.len())];
        }
        let idle = Millis(self.random.u64(200..30_000));
        self.wait(idle);
        let work = if self.random.u8(..100) == 0 { Shutdown } else { self.trace.2 };
        let request_id = self.ask(work);
        if let Some(showing) = self.show(request_id) {
            self.react(&showing);
        }
        if self.machine.state().history.case(request_id).is_some_and(Case::is_granted) {
            let (running, has_failed) = (self.random.u64(5..4000), self.random.u8(..10) == 0);
            self.wait(Millis(running));
            self.finish(request_id, if has_failed { Outcome::Failed } else { Outcome::Ok });
        }
        if self.random.u8(..60) == 0 {
            self.intervene();
        }
    }

    /// The executor reports the end of an action.
    pub fn finish(&mut self, request_id: RequestId, outcome: Outcome) {
        self.record(Event::Action(ActionEvent::Finished { request_id, outcome }));
    }

    fn react(&mut self, showing: &Showing) {
        let request_id = showing.request_id;
        let offered =
            |choice| if showing.choices.contains(&choice) { choice } else { Choice::Approve };
        match self.random.u8(..100) {
            0..2 => {}
            2..4 => self.run(Command::Withdraw { request_id, cause: Withdrawal::Requester }),
            4..7 => self.answer(request_id, Choice::Deny),
            7..10 => {
                let reason = Some("not on this branch".to_owned());
                self.answer(request_id, GivenAnswer { reason, ..Choice::Deny.into() });
            }
            10..20 => self.answer(request_id, offered(Choice::Routine)),
            20..50 => self.answer(request_id, offered(Choice::Batch)),
            _ => self.answer(request_id, Choice::Approve),
        }
    }

    fn intervene(&mut self) {
        let by = Sender::from(PERSON);
        let batch = self.machine.state().batches.iter().next().map(|batch| batch.terms.batch_id);
        match (self.random.u8(..4), batch) {
            (0, Some(batch_id)) => {
                self.run(Command::Revoke { prefix: batch_id.to_string(), sender: None, by });
            }
            (1, _) => {
                for level in [Level::ReadOnly, Level::Supervised] {
                    let sender = Some(self.trace.1.into());
                    self.run(Command::SetAutonomy { level, sender, by: by.clone() });
                    self.ask(Work::Test);
                }
            }
            (2, _) => self.run(Command::Unmute { sender: None, class: None, by }),
            _ => self.wait(Millis::minutes(45)),
        }
    }
}

/// Writes a mirror into an empty home. `script` is called until it returns `false`. The home gets
/// its sled copy and its checkpoint when it is first opened.
pub fn write_mirror_with(
    home: &Home,
    seed: u64,
    start: Timestamp,
    mut script: impl FnMut(&mut Sample) -> bool,
) -> State {
    home.create().unwrap();
    let mut sample = Sample::new(Signer::stage(home).unwrap().identity(), seed, start);
    let mut file = files::create(&home.mirror()).unwrap();
    let (mut tip, mut bytes) = (Tip::default(), Header::default().encode());
    loop {
        let goes_on = script(&mut sample);
        sample.commits.drain(..).for_each(|entries| tip.encode(&entries, &mut bytes).unwrap());
        if bytes.len() > 1 << 20 || !goes_on {
            file.write_all(&bytes).unwrap();
            bytes.clear();
        }
        if !goes_on {
            return sample.machine.state().clone();
        }
    }
}

/// Writes a mirror of a little over `events` events into an empty home.
pub fn write_mirror(home: &Home, events: u64, seed: u64) -> State {
    write_mirror_with(home, seed, START, |sample| {
        sample.step();
        sample.machine.state().next_seq < events
    })
}

/// Gives a home that has only a sample's mirror its sled copy, its checkpoint and, if it is long,
/// its snapshot.
pub fn complete(home: &Home) {
    let opened = Ledger::open(home).unwrap();
    opened.ledger.close_with(&opened.state).unwrap();
}

/// Makes a whole home of a little over `events` events.
pub fn write_home(home: &Home, events: u64, seed: u64) -> State {
    let state = write_mirror(home, events, seed);
    complete(home);
    state
}

/// Makes a whole home whose history is `script`, and passes on what that returns.
pub fn script_home<T>(home: &Home, script: impl FnOnce(&mut Sample) -> T) -> T {
    let (mut script, mut result) = (Some(script), None);
    write_mirror_with(home, 1, START, |sample| {
        result = script.take().map(|script| script(sample));
        false
    });
    complete(home);
    result.unwrap()
}
