//! Runs the real rules through seeded histories, under a separate checker.
//!
//! `MYCLAW_SEEDS=N` runs that many seeds. `MYCLAW_SEED=N` runs that one, and prints every step.

mod catalogue;
mod checker;
#[path = "../support/driver.rs"]
mod driver;
mod faults;
mod step;
mod subject;
#[path = "../support/mod.rs"]
mod support;
mod world;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use myclaw::approval::{Choice, Denier, Event};

use catalogue::Action;
use checker::{Checked, Checker, Violation};
use faults::Fault;
use step::{Input, Seen, Told};
use subject::Subject;
use world::World;

const SEEDS: u64 = 270;
const STEPS: usize = 400;

/// What the runs have to reach, or they would prove nothing about it.
#[rustfmt::skip]
const OUTCOMES: &[&str] = &[
    "granted", "granted on a tutor card", "denied", "denied: never_list", "denied: read_only",
    "denied: trace_undone", "timeout", "batch_auto_granted", "granted by two batches",
    "granted while it waited", "withdrawn: requester", "withdrawn: changed", "withdrawn: undo",
    "withdrawn: rules_changed", "withdrawn: repair", "batch_opened", "batch_expired",
    "batch_revoked: revoked", "batch_revoked: autonomy", "batch_revoked: replaced",
    "batch_revoked: repair", "tutor_caught", "tutor_muted", "tutor_unmuted", "settings_changed",
    "finished", "undo", "grant handed out again", "refused: unknown", "refused: expired",
    "refused: decided", "refused: conflict", "refused: spent", "refused: too_early",
    "refused: card_changed", "refused: not_confirmed", "refused: no_batch", "refused: bad_window",
    "refused: not_tutor", "refused: unknown_batch", "a batch survives a restart",
    "a deadline passes while the daemon is down", "clock set back", "clock set forward",
    "restart in the same boot", "a batch is renewed with another", "granted unconfined",
    "refused: not_confined", "reboot", "reboot with the clock set back",
    "an allowance is opened", "granted by an allowance", "denied: away",
];
const REACHED_MIN: usize = 5;

static FAMILIES: LazyLock<Vec<Vec<Action>>> = LazyLock::new(catalogue::inspected);

type Tally = BTreeMap<String, usize>;

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

#[test]
fn every_seeded_history_keeps_the_rules() {
    let only = number("MYCLAW_SEED");
    let seeds = only.map_or(0..number("MYCLAW_SEEDS").unwrap_or(SEEDS), |seed| seed..seed + 1);
    let mut tally = Tally::new();
    for seed in seeds.clone() {
        if let Err(Violation(rule, what)) = run(seed, None, only.is_some(), &mut tally) {
            panic!(
                "seed {seed} breaks the rule {rule:?}: {what}\n\
                 See its steps with: MYCLAW_SEED={seed} cargo test --test simulator"
            );
        }
    }
    println!("{tally:#?}");
    if seeds.end - seeds.start >= SEEDS {
        let is_rare =
            |outcome: &&&str| tally.get(**outcome).is_none_or(|count| *count < REACHED_MIN);
        let rare: Vec<_> = OUTCOMES.iter().filter(is_rare).collect();
        assert!(rare.is_empty(), "the runs hardly reach {rare:?}");
    }
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let history = |seed| {
        let (mut world, mut subject) = (World::new(seed, &FAMILIES), Subject::default());
        for _ in 0..STEPS {
            let input = world.next(&subject);
            subject.take(&input, world.time.wall, world.boot.uptime).unwrap();
        }
        subject.state().clone()
    };
    assert!(history(1) == history(1));
    assert!(history(1) != history(2));
}

fn run(seed: u64, fault: Option<Fault>, is_traced: bool, tally: &mut Tally) -> Checked {
    let mut world = World::new(seed, &FAMILIES);
    let (mut subject, mut checker) = (Subject::with(fault), Checker::default());
    for index in 0..=STEPS {
        let input = if index < STEPS { world.next(&subject) } else { world.end() };
        let seen = subject.take(&input, world.time.wall, world.boot.uptime)?;
        if !seen.events.is_empty() {
            world.last_record = world.time;
        }
        if is_traced {
            let events: Vec<_> = seen.events.iter().map(name).collect();
            println!("{index} {:?} {input:?}\n    {events:?} {:?}", world.time, seen.told);
        }
        checker.step(world.time, &input, &seen)?;
        for outcome in
            outcomes(&input, &seen, &subject).chain(world.happenings.drain(..).map(Into::into))
        {
            *tally.entry(outcome).or_default() += 1;
        }
    }
    checker.finish()?;
    subject.audit()
}

fn name(event: &Event) -> String {
    match event {
        Event::Denied { by: Denier::Rule(rule), .. } => format!("denied: {rule}"),
        Event::Withdrawn { cause, .. } => format!("withdrawn: {cause}"),
        Event::BatchRevoked { cause, .. } => format!("batch_revoked: {cause}"),
        Event::Granted { choice: Choice::Unconfined, .. } => "granted unconfined".into(),
        Event::BatchOpened(batch) if batch.project.is_some() => "an allowance is opened".into(),
        Event::Granted { answer, .. } if answer.tutor.is_some() => "granted on a tutor card".into(),
        Event::BatchAutoGranted { batch_ids, .. } if batch_ids.len() > 1 => {
            "granted by two batches".into()
        }
        _ => event.kind().into(),
    }
}

fn outcomes(input: &Input, seen: &Seen, subject: &Subject) -> impl Iterator<Item = String> + use<> {
    let has = |kind| seen.events.iter().any(|event| event.kind() == kind);
    let notable = match (input, &seen.told) {
        (_, Told::Refused(refusal)) => Some(format!("refused: {}", refusal_kind(refusal))),
        (Input::Ask(_), Told::Verdict(verdict)) if verdict.granted && !has("pending") => {
            Some("grant handed out again".into())
        }
        (_, Told::Verdict(verdict)) if verdict.describe().contains("by an allowance") => {
            Some("granted by an allowance".into())
        }
        (Input::Answer(answer), _)
            if has("batch_opened") && !subject.cards()[answer.card].renews.is_empty() =>
        {
            Some("a batch is renewed with another".into())
        }
        (Input::Answer(_), _) if has("batch_auto_granted") => {
            Some("granted while it waited".into())
        }
        (Input::Start(..), _) if !seen.batches.is_empty() => {
            Some("a batch survives a restart".into())
        }
        (Input::Start(..), _) if has("timeout") => {
            Some("a deadline passes while the daemon is down".into())
        }
        _ => None,
    };
    seen.events.iter().map(name).chain(notable).collect::<Vec<_>>().into_iter()
}

/// The name that the protocol gives a refusal.
fn refusal_kind(refusal: &myclaw::approval::Refusal) -> String {
    myclaw::protocol::RpcError::from(refusal.clone()).data["kind"].as_str().unwrap().to_owned()
}
