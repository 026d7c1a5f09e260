//! Time travel shows what the rules knew at the time.

use myclaw::approval::{State, undo};
use myclaw::ledger::Mirror;
use myclaw::text::count;

use crate::sample;
use crate::story;
use crate::viewer::{ESC, Viewer};

/// The state after each record.
fn states(mirror: &Mirror) -> Vec<State> {
    let (mut state, mut states) = (State::default(), Vec::new());
    let end = mirror.scan(mirror.start(), |record| {
        state.apply(record.seq(), record.at(), &record.event().unwrap());
        states.push(state.clone());
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!(end.unwrap().damage, None);
    states
}

#[test]
fn the_views_agree_with_a_replay_wherever_they_are_sent() {
    let (_folder, home) = story::empty_home();
    sample::write_home(&home, 300, 5);
    let states = states(&Mirror::open(&home.mirror()).unwrap());
    let mut viewer = Viewer::of_copy(&home);
    viewer.resize(120, 40);
    let (mut random, mut batches_seen) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..25 {
        let seq = random.usize(30..states.len());
        let state = &states[seq];
        viewer.keys("2T").paste(&seq.to_string()).keys("\r").shows(&format!("record {seq}\n"));
        let screen = viewer.screen();
        let shown: Vec<_> = screen.lines().filter(|line| line.contains("━")).collect();
        let active =
            state.batches.iter().rev().filter(|batch| !state.latest.reached(batch.deadline()));
        assert_eq!(shown.len(), active.clone().count(), "{screen}");
        for (line, batch) in shown.iter().zip(active) {
            assert!(line.contains(&format!(" {}  {}", batch.uses, batch.terms.sender)), "{screen}");
            batches_seen += 1;
        }

        let screen = viewer.keys("3").screen();
        for counter in state.tutor.counters(&state.settings, state.latest) {
            let parts = [
                &format!(" {}/10 ", counter.count),
                counter.sender.as_str(),
                counter.effect_class.as_str(),
            ];
            assert!(
                screen.lines().any(|line| parts.iter().all(|part| line.contains(part))),
                "{screen}"
            );
        }
        match undo::targets(state).count() {
            0 => viewer.keys("4").shows("There is nothing to undo."),
            targets => viewer.keys("4").shows(&format!(" {},", count(targets, "target"))),
        };
        let answers = state.history.cases().filter_map(|case| case.approval(None));
        let answers =
            answers.filter(|approval| approval.via == myclaw::approval::Via::Explicit).count();
        viewer.keys("5").shows(&format!("of {answers} answered"));
    }
    assert!(batches_seen > 10);
}

#[test]
fn a_request_stands_for_the_point_after_all_that_its_verdict_brought_about() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("jjjjt").selects("◆").keys("2").shows("2 active").selects("10:00");
    viewer.keys("[").shows("1 active").keys("]]]]").shows("2 active").shows("1 request unseen");
    viewer.keys(ESC).hides("◆").shows("2 requests unseen");
}

#[test]
fn a_time_or_a_number_that_the_ledger_lacks_is_named() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("T").paste("99999").keys("\r").shows("there is no such record: the last is");
    viewer.keys("\x15").paste("2020-01-01").keys("\r").shows("the ledger begins later");
    viewer.keys("\x15").paste("2026-03-08T00:00Z").keys("\r").selects("Mar 06");
    viewer.keys("T0\r[").shows("past: record 0\n").keys("5").shows("There were no requests yet.");
}

#[test]
fn a_trace_in_the_past_knows_nothing_of_its_later_requests_and_undo() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    viewer.search("delete").keys("j").shows("2 requests").shows("[z] undone");
    viewer.keys("t4").selects("restorable").shows(", 1 request ").hides("[z]");
}
