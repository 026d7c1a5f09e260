//! Renewing batches that ran out, and opening one ahead of time.

use myclaw::approval::{Choice, GivenAnswer, Level, Millis, NoBatch, Refusal};

use crate::rules::{CLASS, Rules};

const USED: &str = "send:@team";
const IDLE: &str = "send:@family";

/// Three batches that have just run out. `CLASS` granted two requests, and `USED` one.
fn after_ten_minutes_of_work() -> Rules {
    let mut rules = Rules::new();
    for class in [CLASS, USED, IDLE] {
        rules.settle(class, Choice::Batch);
    }
    for class in [CLASS, CLASS, USED] {
        rules.ask(class);
    }
    rules.pass(Millis::minutes(10));
    rules
}

fn classes(rules: &Rules) -> Vec<String> {
    rules.batches().iter().map(|batch| batch.effect_class.to_string()).collect()
}

#[test]
fn a_card_says_what_the_batch_did_and_renews_those_that_were_in_use() {
    let mut rules = after_ten_minutes_of_work();
    rules.restart();
    let id = rules.ask(CLASS);
    let lapsed = rules.show(id).lapsed.unwrap();
    assert_eq!((lapsed.uses, lapsed.tools), (2, vec![("tool".into(), 2)]));
    rules.answer(id, Choice::Batch);
    assert_eq!(classes(&rules), [CLASS, USED]);
}

#[test]
fn nothing_is_renewed_by_a_plain_yes_by_another_class_or_for_another_sender() {
    let mut rules = after_ten_minutes_of_work();
    rules.settle(CLASS, Choice::Approve);
    rules.settle("send:@shop", Choice::Batch);
    let bobs = rules.ask_with(CLASS, |request| request.sender = "cli:bob".into());
    rules.answer(bobs, Choice::Batch);
    assert_eq!(classes(&rules), ["send:@shop", CLASS]);
}

#[test]
fn a_batch_is_not_renewed_an_hour_later_or_once_trust_was_cut() {
    let cuts: [fn(&mut Rules); 2] = [
        |rules| rules.pass(Millis::minutes(60)),
        |rules| rules.set_autonomy(Level::Supervised, None),
    ];
    for cut in cuts {
        let mut rules = after_ten_minutes_of_work();
        cut(&mut rules);
        rules.settle(CLASS, Choice::Batch);
        assert_eq!(classes(&rules), [CLASS]);
    }
}

#[test]
fn what_was_cut_off_while_the_card_was_up_stays_so() {
    let mut rules = after_ten_minutes_of_work();
    let id = rules.ask(CLASS);
    let showing = rules.show(id);
    assert_eq!(showing.renews.len(), 1);
    rules.set_autonomy(Level::Supervised, None);
    rules.pass(showing.pause);
    rules.decide(&showing, GivenAnswer::from(Choice::Batch)).unwrap();
    assert_eq!(classes(&rules), [CLASS]);
}

#[test]
fn a_batch_is_opened_ahead_of_time_only_through_its_own_card() {
    let mut rules = Rules::new();
    rules.settle(CLASS, Choice::Batch);
    let id = rules.ask_with(CLASS, |request| request.found.opens_batch = Some(Millis::minutes(45)));
    assert_eq!(rules.show(id).choices, [Choice::Batch, Choice::Deny]);
    rules.answer(id, Choice::Approve);
    let batch = rules.batches().pop().unwrap();
    assert_eq!(batch.expires_at.since(batch.created_at), Millis::minutes(45));

    for (class, minutes, refusal) in [
        (CLASS, 61, Refusal::BadWindow(Millis::minutes(60))),
        ("send:*", 10, Refusal::NoBatch(NoBatch::TooWide)),
    ] {
        let mut request = rules.request(class);
        request.found.opens_batch = Some(Millis::minutes(minutes));
        assert_eq!(rules.send(&request), Err(refusal));
    }
}
