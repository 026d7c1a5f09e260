//! The rules on virtual time.

use std::sync::Arc;

use myclaw::approval::*;
use myclaw::protocol::Shown;
use uuid::Uuid;

use crate::driver::Driver;

pub const ADA: &str = "cli:ada";
pub const OWNER: &str = "cli:owner";
pub const CLASS: &str = "deploy:staging";

/// The rules, with two clocks that move only when they are told to.
pub struct Rules {
    driver: Driver,
    boot: Boot,
    requests: u128,
}

impl std::ops::Deref for Rules {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl std::ops::DerefMut for Rules {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.driver
    }
}

impl Rules {
    pub fn new() -> Self {
        let mut rules = Self {
            driver: Driver::at(Timestamp(1_800_000_000_000)),
            boot: Boot { boot_id: Uuid::from_u128(1), uptime: Millis::minutes(1) },
            requests: 0,
        };
        rules.restart();
        rules
    }

    /// Moves both clocks, with no timer firing.
    pub fn skip(&mut self, span: Millis) {
        self.now = self.now + span;
        self.boot.uptime.0 += span.0;
    }

    /// Moves both clocks, and ends what is due.
    pub fn pass(&mut self, span: Millis) {
        self.skip(span);
        self.run(Command::Tick).unwrap();
    }

    /// Sets the wall clock forward or back.
    pub fn set_wall(&mut self, minutes: i64) {
        self.now.wall.0 += minutes * 60_000;
    }

    /// Starts again from nothing but the chain.
    pub fn restart(&mut self) {
        let mut state = State::default();
        for entry in self.commits.iter().flatten() {
            state.apply(entry.seq, entry.at, &entry.event);
        }
        assert_eq!(&state, self.state());
        self.driver.start(state, self.now.wall, self.boot);
        self.run(Command::Tick).unwrap();
    }

    /// Like [`restart`](Self::restart), on a machine that has only just booted.
    pub fn reboot(&mut self) {
        let boot_id = Uuid::from_u128(self.boot.boot_id.as_u128() + 1);
        self.boot = Boot { boot_id, uptime: Millis::seconds(5) };
        self.restart();
    }

    /// An ordinary request from Ada that can be batched. It is not sent yet.
    pub fn request(&mut self, class: &str) -> Request {
        self.requests += 1;
        let id = Uuid::from_u128(self.requests << 96);
        Request {
            request_id: RequestId(id),
            trace_id: TraceId(id),
            sender: ADA.into(),
            channel: Channel::Cli,
            tool_name: "tool".into(),
            effect_class: class.into(),
            extra_classes: Vec::new(),
            reversibility: Reversibility::Reversible,
            risk: Risk::Medium,
            timeout: Millis(u64::MAX),
            fingerprint: Fingerprint(id),
            found: Findings::default(),
        }
    }

    pub fn send(&mut self, request: &Request) -> Result<RequestId, Refusal> {
        let command =
            Command::Request { request: Arc::new(request.clone()), details: Arc::default() };
        self.run(command).map(|()| request.request_id)
    }

    pub fn ask(&mut self, class: &str) -> RequestId {
        self.ask_with(class, |_| {})
    }

    pub fn ask_with(&mut self, class: &str, change: impl FnOnce(&mut Request)) -> RequestId {
        let mut request = self.request(class);
        change(&mut request);
        self.send(&request).unwrap()
    }

    pub fn show(&self, id: RequestId) -> Showing {
        self.state().show(id, &RequestDetails::default(), OWNER.into(), self.now).unwrap()
    }

    /// The card as a channel gets it.
    pub fn shown(&self, id: RequestId) -> Shown {
        let (showing, state) = (self.show(id), self.state());
        let pending = &state.pending[&id];
        let left = self.now.until(pending.deadline());
        let details = RequestDetails::default();
        Shown {
            ticket: "ticket".to_owned(),
            pause_ms: showing.pause,
            choices: showing.choices,
            tutor: showing.tutor.is_some(),
            confirm_word: showing.confirm_word,
            unconfined_word: showing.unconfined_word,
            card: Card::new(&pending.request, &details, &state.settings, showing.tutor, left),
        }
    }

    pub fn decide(
        &mut self,
        showing: &Showing,
        reply: impl Into<GivenAnswer>,
    ) -> Result<(), Refusal> {
        let (showing, reply) = (showing.clone(), reply.into());
        self.run(Command::Decide { showing, reply, prepared: Prepared::Ready(None) })
    }

    /// Shows a card, sits out its pause, and answers with its word.
    pub fn try_answer(
        &mut self,
        id: RequestId,
        reply: impl Into<GivenAnswer>,
    ) -> Result<(), Refusal> {
        let showing = self.show(id);
        self.pass(showing.pause);
        self.decide(&showing, GivenAnswer { confirm: showing.confirm_word.clone(), ..reply.into() })
    }

    pub fn answer(&mut self, id: RequestId, reply: impl Into<GivenAnswer>) {
        self.try_answer(id, reply).unwrap();
    }

    /// Asks for `class`, and answers with `choice`.
    pub fn settle(&mut self, class: &str, choice: Choice) -> RequestId {
        let id = self.ask(class);
        self.answer(id, choice);
        id
    }

    pub fn set_autonomy(&mut self, level: Level, sender: Option<&str>) {
        let sender = sender.map(Into::into);
        self.run(Command::SetAutonomy { level, sender, by: OWNER.into() }).unwrap();
    }

    pub fn revoke(&mut self, prefix: &str) -> Result<(), Refusal> {
        self.run(Command::Revoke { prefix: prefix.to_owned(), sender: None, by: OWNER.into() })
    }

    pub fn approval(&self, id: RequestId) -> Approval {
        self.state().history.case(id).unwrap().approval(None).expect("it has no verdict")
    }

    pub fn batches(&self) -> Vec<BatchGrant> {
        self.state().batches.iter().map(ActiveBatch::grant).collect()
    }

    /// The kinds of the events about one request, in order.
    pub fn kinds(&self, id: RequestId) -> Vec<&'static str> {
        let events = self.commits.iter().flatten().map(|entry| &entry.event);
        events.filter(|event| event.request_id() == Some(id)).map(Event::kind).collect()
    }

    /// The kind of a request's verdict, or `pending`.
    pub fn fate(&self, id: RequestId) -> &'static str {
        let mut events = self.commits.iter().flatten().map(|entry| &entry.event);
        events.find(|event| event.settles() == Some(id)).map_or("pending", Event::kind)
    }

    /// What becomes of a new request, with nobody answering.
    pub fn fate_of(&mut self, class: &str, change: impl FnOnce(&mut Request)) -> &'static str {
        let id = self.ask_with(class, change);
        self.fate(id)
    }

    /// The kinds of the events in the latest commit.
    pub fn last_commit(&self) -> Vec<&'static str> {
        self.commits.last().unwrap().iter().map(|entry| entry.event.kind()).collect()
    }
}
