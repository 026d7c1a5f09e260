//! Runs the real programs through seeded turns and undos, under an oracle with copies of its own.
//!
//! `MYCLAW_SEEDS=N` runs that many seeds, from `MYCLAW_FIRST_SEED` on. `MYCLAW_SEED=N` runs that
//! one, and prints every step.

mod agent;
mod database;
mod git;
mod history;
mod layout;
mod oracle;
mod picture;
mod scene;
mod shell;
#[path = "../support/mod.rs"]
mod support;
mod tally;
mod turns;
mod undos;
mod work;
mod workshop;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fastrand::Rng;

use layout::{Layout, Places};
use oracle::{Checked, Violation};
use scene::{Scene, Stage};
use tally::Tally;
use turns::Turns;
use undos::Undos;
use workshop::{Site, Workshop};

const SEEDS: u64 = 60;
/// After so many seeds a thread takes a new daemon, so that a seed runs much as it does alone.
const SEEDS_PER_DAEMON: usize = 100;
const THREADS_MAX: usize = 8;
/// From so many seeds on, a run has to reach everything that can be drawn.
const SEEDS_FOR_ALL_KINDS: u64 = 1000;

const SELECTIONS: [&str; 6] = ["a turn", "--force", "--last", "--only", "--step", "--redo"];
#[rustfmt::skip]
const SITUATIONS: [&str; 14] = [
    "a turn through Hook", "a turn through Run", "a file tool", "a command that is Named",
    "a command that is Confined", "a command that is Unconfined", "commands that overlap",
    "a command that leaves a process behind", "undo stops a command", "an open database",
    "the person adds a row", "the person works beside a command", "work through a server",
    "an undo within a turn",
];

/// What came of some seeds.
#[derive(Default)]
struct Results {
    tally: Tally,
    failures: Vec<(u64, Violation)>,
}

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

#[test]
fn undone_is_true_and_undo_does_no_damage() {
    if !crate::support::can_confine() {
        return;
    }
    let only = number("MYCLAW_SEED");
    let first = only.or(number("MYCLAW_FIRST_SEED")).unwrap_or(0);
    let count = if only.is_some() { 1 } else { number("MYCLAW_SEEDS").unwrap_or(SEEDS) };
    let site = Site::new();
    let layouts = Layout::all(&site);

    let (seeds, results) = (Mutex::new(first..first + count), Mutex::new(Results::default()));
    // A seed spends part of its time waiting for the disk.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get() + 1);
    std::thread::scope(|scope| {
        for _ in 0..threads.min(THREADS_MAX) {
            scope.spawn(|| {
                let own = run_seeds(&site, &layouts, &seeds, only.is_some());
                let mut all = results.lock().unwrap();
                all.tally.add(own.tally);
                all.failures.extend(own.failures);
            });
        }
    });

    let Results { tally, mut failures } = results.into_inner().unwrap();
    if only.is_none() {
        println!("{tally}");
    }
    failures.sort_by_key(|(seed, Violation(rule, _))| (*rule, *seed));
    for (seed, Violation(rule, what)) in &failures {
        println!("seed {seed} breaks the rule {rule:?}: {}", what.trim_end());
    }
    assert!(
        failures.is_empty(),
        "{} of {count} seeds fail. See the steps of one with: \
         MYCLAW_SEED={} cargo test --test undo_oracle -- --nocapture",
        failures.len(),
        failures[0].0,
    );
    assert_reach(&tally, &layouts, count);
}

/// Takes seeds until none is left.
fn run_seeds(
    site: &Site,
    layouts: &[Layout],
    seeds: &Mutex<Range<u64>>,
    is_traced: bool,
) -> Results {
    let (mut results, mut git) = (Results::default(), git::Reader::default());
    let mut seeds = std::iter::from_fn(|| seeds.lock().unwrap().next()).peekable();
    while seeds.peek().is_some() {
        let workshop = &Workshop::new(site);
        for seed in seeds.by_ref().take(SEEDS_PER_DAEMON) {
            let mut rng = Rng::with_seed(seed);
            let layout = &layouts[seed as usize % layouts.len()];
            let places = &Places::new(workshop, layout, seed, &mut rng);
            let (git, tally) = (&mut git, &mut results.tally);
            let stage = Stage { workshop, layout, places, git, tally, is_traced };
            match catch_unwind(AssertUnwindSafe(|| play(Scene::new(stage, rng)))) {
                Ok(checked) => results.failures.extend(checked.err().map(|broken| (seed, broken))),
                Err(_) => {
                    let broken = Violation("a seed runs to its end", "see its panic".into());
                    results.failures.push((seed, broken));
                    break;
                }
            }
        }
    }
    results
}

fn play(mut scene: Scene) -> Checked {
    let checked = Turns::play(&mut scene).and_then(|()| Undos::after_turns(&mut scene));
    for script in scene.running {
        script.process.finish();
    }
    checked
}

/// An undo that always said `partial` would keep most rules, so the runs have to reach `undone`.
fn assert_reach(tally: &Tally, layouts: &[Layout], seeds: u64) {
    if seeds >= SEEDS {
        let (undone, partial) = (tally.get("status", "undone"), tally.get("status", "partial"));
        assert!(undone > partial, "only {undone} undos end as undone, and {partial} as partial");
    }
    if seeds >= SEEDS_FOR_ALL_KINDS {
        let kinds = work::AGENT.iter().chain(work::PERSON).map(|(name, ..)| *name);
        let drawn = kinds.chain(SITUATIONS).map(|name| ("drawn", name));
        let undone = layouts.iter().map(|layout| layout.name).chain(SELECTIONS);
        let is_rare =
            |(heading, name): &(&str, &str)| (tally.get(heading, name) as u64) < seeds / 500;
        let rare: Vec<_> =
            drawn.chain(undone.map(|name| ("undone", name))).filter(is_rare).collect();
        assert!(rare.is_empty(), "the runs hardly reach {rare:?}");
    }
}
