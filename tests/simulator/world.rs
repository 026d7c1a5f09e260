//! Agents, people and clocks, all drawn from one seed.
//!
//! The world looks at the rules' state only to aim: at a request that waits, or at the very
//! millisecond of a deadline. What should come of an input is for the checker to say.

use std::collections::VecDeque;

use fastrand::Rng;
use myclaw::approval::{
    BatchId, Boot, Channel, Choice, Level, Millis, RequestId, Sender, Settings, TraceId,
};
use uuid::Uuid;

use crate::catalogue::{Action, FORBIDDEN, NEVER};
use crate::step::{Answer, Ask, Input, Time};
use crate::subject::Subject;

const SENDERS: [&str; 3] = ["cli:ada", "telegram:@ada", "box:cli:ada"];
const APPROVERS: [&str; 2] = ["cli:ada", "telegram:@ada"];
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 24 * 60 * MINUTE;

type Move = fn(&mut World, &Subject) -> Option<Input>;

/// What can happen next, and how often in an average world.
const MOVES: [(u32, Move); 19] = [
    (120, World::ask),
    (25, World::ask_again),
    (90, World::read_a_card),
    (15, World::show),
    (20, World::answer_an_old_card),
    (45, World::prepare),
    (20, World::wait),
    (10, World::wait_for_a_deadline),
    (8, World::set_the_clock),
    (5, |world, _| Some(Input::Withdraw(world.recent()?.request_id))),
    (6, World::finish),
    (6, World::revoke),
    (5, World::set_autonomy),
    (4, |world, _| Some(Input::Configure(world.settings()))),
    (2, |_, _| Some(Input::Unmute)),
    (6, |world, _| Some(Input::Undo { by: world.sender(), is_person: world.rng.bool() })),
    (1, |_, _| Some(Input::Distrust)),
    (7, World::restart),
    (15, World::outwork_a_batch),
];

pub struct World {
    rng: Rng,
    pub time: Time,
    pub boot: Boot,
    /// When the ledger got its latest record.
    pub last_record: Time,
    /// What has become of the clocks, for the count of what the runs reach.
    pub happenings: Vec<&'static str>,
    /// Each world has habits of its own, so that rare things come together in some.
    weights: Vec<u32>,
    actions: Vec<&'static Action>,
    senders: usize,
    asked: Vec<Ask>,
    planned: VecDeque<Move>,
}

impl World {
    pub fn new(seed: u64, families: &'static [Vec<Action>]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let chosen = [&families[seed as usize % families.len()], rng.choice(families).unwrap()];
        let time = Time { elapsed: 0, wall: 1_800_000_000 * SECOND };
        Self {
            time,
            boot: Boot { boot_id: Uuid::from_u128(rng.u128(..)), uptime: Millis::minutes(1) },
            last_record: time,
            happenings: Vec::new(),
            weights: MOVES.iter().map(|(weight, _)| weight * rng.u32(1..=4)).collect(),
            actions: chosen[..rng.usize(1..=2)].iter().copied().flatten().collect(),
            senders: rng.usize(1..=SENDERS.len()),
            asked: Vec::new(),
            planned: VecDeque::from([Self::start as Move]),
            rng,
        }
    }

    pub fn next(&mut self, subject: &Subject) -> Input {
        loop {
            let chosen = self.planned.pop_front().unwrap_or_else(|| {
                let mut left = self.rng.u32(..self.weights.iter().sum::<u32>());
                let is_hit = |weight: &u32| left.checked_sub(*weight).map(|it| left = it).is_none();
                MOVES[self.weights.iter().position(is_hit).unwrap()].1
            });
            if let Some(input) = chosen(self, subject) {
                return input;
            }
        }
    }

    /// Goes past every deadline, and starts the daemon once more.
    pub fn end(&mut self) -> Input {
        self.pass(100 * DAY);
        Input::Start(self.boot, Settings::default())
    }

    fn pass(&mut self, span: i64) {
        self.time.elapsed += span;
        self.time.wall += span;
        self.boot.uptime.0 += span as u64;
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.rng.u128(..))
    }

    fn sender(&mut self) -> Sender {
        self.pick(&SENDERS[..self.senders]).into()
    }

    fn recent(&mut self) -> Option<Ask> {
        self.rng.choice(&self.asked[self.asked.len().saturating_sub(8)..]).cloned()
    }

    fn span(&mut self) -> i64 {
        let scale = self.pick(&[SECOND, 5 * SECOND, 20 * SECOND, MINUTE, 3 * MINUTE, 20 * MINUTE]);
        self.rng.i64(..).rem_euclid(scale)
    }

    fn settings(&mut self) -> Settings {
        let is_strict = self.rng.bool();
        let listed = |entry: &str| Vec::from_iter(is_strict.then(|| entry.to_owned()));
        Settings {
            pause: Millis(self.pick(&[3000, 3000, 500, 8000])),
            tutor_pause: Millis(self.pick(&[10_000, 10_000, 15_000])),
            batch_window: Millis::minutes(self.pick(&[10, 10, 1])),
            batch_longest: Millis::minutes(self.pick(&[60, 15])),
            allowance: self.pick(&[Millis::days(30), Millis::minutes(20)]),
            tutor_after: self.pick(&[10, 3, 2, 1]),
            tutor_mute: self.pick(&[Millis::days(30), Millis::minutes(5)]),
            timeout_cli: Millis::minutes(self.pick(&[5, 5, 2])),
            forbidden_paths: listed(FORBIDDEN),
            never: listed(NEVER),
            ..Settings::default()
        }
    }

    fn ask(&mut self, _: &Subject) -> Option<Input> {
        let earlier = self.recent().filter(|_| self.one_in(3));
        let ask = Ask {
            request_id: RequestId(self.uuid()),
            trace_id: earlier.map_or_else(|| TraceId(self.uuid()), |ask| ask.trace_id),
            sender: self.sender(),
            channel: self.pick(Channel::ALL),
            action: self.rng.choice(&self.actions)?,
            timeout_ms: if self.one_in(6) { self.pick(&[0, 3000, 30_000]) } else { DAY as u64 },
        };
        self.asked.push(ask.clone());
        Some(Input::Ask(ask))
    }

    /// An agent asks for the same again once its batch has run out, beside another that is in use.
    fn outwork_a_batch(&mut self, subject: &Subject) -> Option<Input> {
        let batches = || subject.state().batches.iter();
        let used = batches().find(|batch| batch.uses > 0)?;
        let other =
            batches().find(|batch| batch.terms.sender == used.terms.sender && *batch != used)?;
        let source =
            self.asked.iter().find(|ask| ask.request_id == other.terms.source_request_id)?;
        let source = source.clone();
        self.pass_to(other.deadline().wall.0);
        let ask = Ask { request_id: RequestId(self.uuid()), ..source };
        self.asked.push(ask.clone());
        self.planned.extend([Self::read_a_card as Move; 2]);
        Some(Input::Ask(ask))
    }

    fn ask_again(&mut self, subject: &Subject) -> Option<Input> {
        let mut ask = self.recent()?;
        let ending = subject.state().history.case(ask.request_id)?.ending();
        match self.rng.u32(..10) {
            0 => ask.action = self.rng.choice(&self.actions)?,
            1 => ask.sender = self.sender(),
            2 => self.pass_to(ending?.at.wall.0 + MINUTE),
            _ => {}
        }
        Some(Input::Ask(ask))
    }

    fn show(&mut self, subject: &Subject) -> Option<Input> {
        let request_id = match self.rng.u32(..20) {
            0 => RequestId(self.uuid()),
            1 => self.recent()?.request_id,
            _ => *self.rng.choice(subject.state().pending.keys())?,
        };
        Some(Input::Show { request_id, approver: self.pick(&APPROVERS).into() })
    }

    fn read_a_card(&mut self, subject: &Subject) -> Option<Input> {
        let show = self.show(subject)?;
        if self.one_in(10) {
            let interruptions = [Self::set_the_clock as Move, Self::ask, Self::set_autonomy];
            let interruption = self.pick(&interruptions);
            self.planned.push_back(interruption);
        }
        self.planned.push_back(|world, subject| {
            let pause = subject.cards().last()?.pause.0 as i64;
            let reading = world.pick(&[0, pause - 1, pause, pause, pause, pause + 1, 2 * pause]);
            world.pass(reading);
            Some(world.answer(subject.cards().len() - 1))
        });
        Some(show)
    }

    fn answer_an_old_card(&mut self, subject: &Subject) -> Option<Input> {
        let count = subject.cards().len();
        let card = self.rng.choice(count.saturating_sub(6)..count)?;
        Some(self.answer(card))
    }

    fn answer(&mut self, card: usize) -> Input {
        use Choice::{Allow, Approve, Batch, Deny, Routine, Unconfined};
        Input::Answer(Answer {
            card,
            choice: self.pick(&[
                Approve, Approve, Approve, Batch, Batch, Batch, Allow, Allow, Routine, Unconfined,
                Deny,
            ]),
            minutes: self.one_in(4).then(|| self.pick(&[0, 1, 15, 30, 60, 61])),
            types_word: !self.one_in(6),
            has_moved: self.one_in(25),
        })
    }

    fn prepare(&mut self, subject: &Subject) -> Option<Input> {
        let waiting = subject.state().pending.values();
        let unprepared: Vec<_> = waiting.filter(|it| it.request.needs_preparing()).collect();
        let request_id = self.rng.choice(unprepared)?.request.request_id;
        Some(Input::Prepare { request_id, has_moved: self.one_in(15) })
    }

    /// Time passes, perhaps in suspend. The daemon need not wake before the next input.
    fn wait(&mut self, _: &Subject) -> Option<Input> {
        let span = if self.one_in(40) { self.rng.i64(DAY..40 * DAY) } else { self.span() };
        self.pass(span);
        self.rng.bool().then_some(Input::Tick)
    }

    fn wait_for_a_deadline(&mut self, subject: &Subject) -> Option<Input> {
        let deadlines: Vec<_> = subject.state().deadlines().collect();
        self.rng.choice(deadlines).map(|deadline| self.pass_to(deadline.wall.0))?;
        self.rng.bool().then_some(Input::Tick)
    }

    /// Waits until the wall clock shows `wall`, or one millisecond less.
    fn pass_to(&mut self, wall: i64) {
        let short = self.rng.i64(0..=1);
        self.pass((wall - short - self.time.wall).max(0));
    }

    fn set_the_clock(&mut self, _: &Subject) -> Option<Input> {
        let step = if self.one_in(8) { 400 * DAY } else { self.span() };
        let is_back = !self.one_in(3);
        self.time.wall += if is_back { -step } else { step };
        self.happenings.push(if is_back { "clock set back" } else { "clock set forward" });
        self.rng.bool().then_some(Input::Tick)
    }

    fn finish(&mut self, subject: &Subject) -> Option<Input> {
        let case = subject.state().history.case(self.recent()?.request_id)?;
        (case.is_granted() && !case.action().is_over()).then(|| Input::Finish(case.request_id()))
    }

    fn revoke(&mut self, subject: &Subject) -> Option<Input> {
        let active = self.rng.choice(subject.state().batches.iter());
        let batch_id = active.map_or_else(|| BatchId(self.uuid()), |batch| batch.terms.batch_id);
        Some(Input::Revoke { batch_id, sender: self.rng.bool().then(|| self.sender()) })
    }

    fn set_autonomy(&mut self, subject: &Subject) -> Option<Input> {
        let autonomy = &subject.state().autonomy;
        let stopped = autonomy.senders.keys().next().cloned();
        Some(if (autonomy.level == Level::ReadOnly || stopped.is_some()) && !self.one_in(4) {
            Input::Autonomy {
                level: Level::Supervised,
                sender: stopped.filter(|_| autonomy.level != Level::ReadOnly),
            }
        } else {
            let level = self.pick(&[Level::Supervised, Level::Supervised, Level::ReadOnly]);
            Input::Autonomy { level, sender: self.rng.bool().then(|| self.sender()) }
        })
    }

    fn start(&mut self, _: &Subject) -> Option<Input> {
        Some(Input::Start(self.boot, self.settings()))
    }

    fn restart(&mut self, subject: &Subject) -> Option<Input> {
        let down = self.span();
        self.pass(down);
        if self.one_in(3) {
            self.set_the_clock(subject);
        }
        if self.rng.bool() {
            self.reboot();
        } else {
            self.happenings.push("restart in the same boot");
        }
        if self.one_in(4) {
            return self.start(subject);
        }
        Some(Input::Start(self.boot, subject.state().settings.clone()))
    }

    /// Across a reboot only the wall clock can tell how long it has been since the last record.
    /// If it shows less than the machine has been up, it was set back, and every deadline is over.
    fn reboot(&mut self) {
        let uptime = self.rng.i64(SECOND..20 * SECOND);
        self.pass(uptime);
        self.boot = Boot { boot_id: self.uuid(), uptime: Millis(uptime as u64) };
        let by_wall = self.time.wall - self.last_record.wall;
        let is_credible = by_wall >= uptime;
        self.time.elapsed =
            self.last_record.elapsed + if is_credible { by_wall } else { 100 * DAY };
        self.happenings.push(if is_credible { "reboot" } else { "reboot with the clock set back" });
    }
}
