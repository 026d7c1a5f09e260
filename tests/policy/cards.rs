//! How many cards a recorded stretch of an agent's work comes to, with its commands confined.
//!
//! ```sh
//! CALLS=calls.jsonl cargo test --test policy cards -- --ignored --nocapture
//! ```
//!
//! Each line of the file has `trace`, `at`, `cwd`, `tool_name` and `tool_input`.

use std::collections::HashMap;
use std::path::PathBuf;

use myclaw::approval::{Confinement, Timestamp};
use myclaw::policy::{Context, Places, Policy, PolicyConfig, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::person::{Fate, Person};

#[derive(Deserialize)]
struct Call {
    trace: String,
    at: Timestamp,
    cwd: PathBuf,
    tool_name: String,
    tool_input: Value,
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    calls: usize,
    changes: usize,
    cards: usize,
}

/// Each trace is a sitting of its own, which starts with no batch.
fn replay(lines: &str) -> Tally {
    let places = Places { home: "/home/user".into(), ..Places::default() };
    let policy = Policy::new(&PolicyConfig::default(), places).unwrap();
    let (mut sittings, mut tally) = (HashMap::new(), Tally::default());
    for line in lines.lines().filter(|line| !line.trim().is_empty()) {
        let call: Call = serde_json::from_str(line).unwrap();
        let start = || (Person::default(), Context::at(&call.cwd).project);
        let (person, project) = sittings.entry(call.trace).or_insert_with(start);
        let context = Context::new(call.cwd, &*project);
        let judgement = policy
            .analyse_tool(&call.tool_name, &call.tool_input, &context)
            .weigh(Confinement::Kernel);
        tally.calls += 1;
        tally.changes += usize::from(judgement.verdict != Verdict::Pass);
        if person.face(&judgement, call.at.0 as u64) == Fate::Card {
            tally.cards += 1;
            let offer = if judgement.batchable { "batch" } else { "once " };
            println!("{:4} {offer} {}", tally.calls, judgement.why());
        }
    }
    tally
}

#[test]
#[ignore = "a measurement: it needs a file of recorded calls, named by CALLS"]
fn cards_per_hundred_calls() {
    let path = std::env::var("CALLS").expect("set CALLS to a file of recorded calls");
    let Tally { calls, changes, cards } = replay(&std::fs::read_to_string(path).unwrap());
    let rate = |count: usize| count as f64 * 100.0 / calls as f64;
    println!(
        "{calls} calls; per 100, {:.1} ask and {:.1} get a card ({cards})",
        rate(changes),
        rate(cards)
    );
    assert!(rate(cards) <= 10.0);
}

#[test]
fn a_card_is_counted_for_each_new_class_and_each_lapsed_window() {
    let commands = [
        (0, "ls"),
        (1, "npm test"),
        (5, "npm test"),
        (6, "git push"),
        (7, "git push"),
        (12, "npm test"),
    ];
    let lines = commands.map(|(minute, command)| {
        let at = format!("2026-01-05T10:{minute:02}:00Z");
        let input = json!({ "command": command });
        json!({ "trace": "a", "at": at, "cwd": "/nonexistent/p", "tool_name": "Bash", "tool_input": input })
            .to_string()
    });
    assert_eq!(replay(&lines.join("\n")), Tally { calls: 6, changes: 5, cards: 4 });
}
