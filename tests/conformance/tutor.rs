//! The tutor, on virtual time.

use myclaw::approval::*;

use crate::rules::{CLASS, OWNER, Rules};

fn approve(rules: &mut Rules, times: usize) {
    for _ in 0..times {
        let id = rules.ask(CLASS);
        assert_eq!(rules.show(id).tutor, None);
        rules.answer(id, Choice::Approve);
    }
}

fn count(rules: &Rules) -> u32 {
    rules.state().tutor.counters(&rules.state().settings, rules.now)[0].count
}

/// A tutor card that waits.
fn tutored() -> (Rules, RequestId) {
    let mut rules = Rules::new();
    approve(&mut rules, 10);
    let id = rules.ask(CLASS);
    (rules, id)
}

fn is_tutor_next(rules: &mut Rules) -> bool {
    let id = rules.ask(CLASS);
    rules.shown(id).tutor
}

#[test]
fn after_10_approvals_in_a_row_the_next_card_is_a_tutor_card() {
    let (rules, id) = tutored();
    assert!(rules.shown(id).tutor);
}

#[test]
fn approvals_are_counted_per_sender_and_class() {
    let (mut rules, _) = tutored();
    let others = [
        rules.ask("deploy:production"),
        rules.ask_with(CLASS, |request| request.sender = "telegram:@ada".into()),
    ];
    assert_eq!(others.map(|id| rules.shown(id).tutor), [false, false]);
}

#[test]
fn a_batch_choice_counts_as_one_and_auto_grants_as_none() {
    let mut rules = Rules::new();
    approve(&mut rules, 2);
    rules.settle(CLASS, Choice::Batch);
    (0..20).for_each(|_| assert_eq!(rules.fate_of(CLASS, |_| {}), "batch_auto_granted"));
    assert_eq!(count(&rules), 3);
}

#[test]
fn a_timeout_leaves_the_count_alone() {
    let (mut rules, id) = tutored();
    rules.pass(Millis::minutes(5));
    assert_eq!((rules.fate(id), count(&rules)), ("timeout", 10));
    assert!(is_tutor_next(&mut rules));
}

#[test]
fn a_denial_resets_the_count() {
    let mut rules = Rules::new();
    approve(&mut rules, 9);
    let denied = rules.settle(CLASS, Choice::Deny);
    assert_eq!((rules.kinds(denied), count(&rules)), (vec!["pending", "denied"], 0));
}

#[test]
fn answering_a_tutor_card_resets_the_count() {
    for choice in [Choice::Approve, Choice::Deny] {
        let (mut rules, id) = tutored();
        rules.answer(id, choice);
        approve(&mut rules, 10);
        assert!(is_tutor_next(&mut rules));
    }
}

#[test]
fn the_pause_of_a_tutor_card_is_10_s() {
    let (mut rules, id) = tutored();
    let card = rules.show(id);
    let reply = GivenAnswer { confirm: card.confirm_word.clone(), ..Choice::Approve.into() };
    rules.pass(Millis(9999));
    assert_eq!(rules.decide(&card, reply.clone()), Err(Refusal::TooEarly(Millis(1))));
    rules.pass(Millis(1));
    assert_eq!(rules.decide(&card, reply), Ok(()));
}

#[test]
fn showing_cards_beforehand_does_not_get_round_the_tutor() {
    let mut rules = Rules::new();
    let early = rules.ask(CLASS);
    let card = rules.show(early);
    approve(&mut rules, 10);
    assert_eq!(rules.decide(&card, Choice::Approve), Err(Refusal::CardChanged));
}

#[test]
fn a_tutor_card_adds_history_and_spells_out_effect_and_reversibility() {
    let mut rules = Rules::new();
    approve(&mut rules, 5);
    rules.settle(CLASS, Choice::Deny);
    rules.pass(Millis::minutes(60 * 60));
    approve(&mut rules, 10);
    let id = rules.ask_with(CLASS, |request| request.reversibility = Reversibility::Irreversible);
    let lesson = rules.shown(id).card.tutor.unwrap();
    assert!(lesson.history.contains("approved 15 times in the last 3 days"), "{lesson:?}");
    assert!(lesson.explanation.contains("staging"), "{lesson:?}");
    assert!(lesson.explanation.contains("cannot be taken back"), "{lesson:?}");
}

#[test]
fn every_way_of_approving_a_tutor_card_takes_a_word_from_the_target() {
    for choice in [Choice::Approve, Choice::Batch, Choice::Routine] {
        let (mut rules, id) = tutored();
        let card = rules.show(id);
        let typing =
            |word: Option<&str>| GivenAnswer { confirm: word.map(Into::into), ..choice.into() };
        rules.pass(card.pause);
        for wrong in [None, Some(""), Some("y"), Some("stagin")] {
            let refusal = rules.decide(&card, typing(wrong));
            assert_eq!(refusal, Err(Refusal::NotConfirmed("staging".into())));
        }
        assert_eq!(rules.decide(&card, typing(Some(" Staging"))), Ok(()));
    }
}

#[test]
fn an_irreversible_high_risk_card_takes_the_word_too() {
    let mut rules = Rules::new();
    for (reversibility, risk, takes_word) in [
        (Reversibility::Irreversible, Risk::High, true),
        (Reversibility::Irreversible, Risk::Medium, false),
        (Reversibility::ReversibleWithCost, Risk::High, false),
    ] {
        let id = rules.ask_with(CLASS, |request| {
            (request.reversibility, request.risk) = (reversibility, risk)
        });
        let card = rules.show(id);
        rules.pass(card.pause);
        assert_eq!(rules.decide(&card, Choice::Approve).is_err(), takes_word);
    }
}

#[test]
fn only_a_tutor_card_offers_routine() {
    let (mut rules, id) = tutored();
    let choices = [Choice::Approve, Choice::Batch, Choice::Routine, Choice::Deny];
    assert_eq!(rules.show(id).choices, choices);
    let ordinary = rules.ask("other:thing");
    assert!(!rules.show(ordinary).choices.contains(&Choice::Routine));
    assert_eq!(rules.try_answer(ordinary, Choice::Routine), Err(Refusal::NotTutor));
}

#[test]
fn routine_grants_and_mutes_the_tutor_for_30_days() {
    let (mut rules, id) = tutored();
    rules.answer(id, Choice::Routine);
    assert_eq!((rules.last_commit(), rules.batches()), (vec!["granted", "tutor_muted"], vec![]));
    let end = rules.now + Millis::days(30);
    approve(&mut rules, 25);
    rules.restart();
    rules.pass(Millis(rules.now.until(end).0 - 1));
    assert!(!is_tutor_next(&mut rules));
    rules.pass(Millis(1));
    assert!(is_tutor_next(&mut rules));
}

#[test]
fn a_mute_holds_for_that_sender_and_class_alone_and_can_be_ended() {
    let (mut rules, id) = tutored();
    rules.answer(id, Choice::Routine);
    approve(&mut rules, 10);
    for _ in 0..10 {
        let bobs = rules.ask_with(CLASS, |request| request.sender = "cli:bob".into());
        rules.answer(bobs, Choice::Approve);
        rules.settle("other:thing", Choice::Approve);
    }
    let bobs = rules.ask_with(CLASS, |request| request.sender = "cli:bob".into());
    let other = rules.ask("other:thing");
    assert!(rules.shown(bobs).tutor && rules.shown(other).tutor && !is_tutor_next(&mut rules));
    rules
        .run(Command::Unmute { sender: None, class: Some(CLASS.into()), by: OWNER.into() })
        .unwrap();
    assert!(is_tutor_next(&mut rules));
}

#[test]
fn denying_a_tutor_card_records_denied_and_tutor_caught_in_one_commit() {
    let (mut rules, id) = tutored();
    rules.decide(&rules.show(id), Choice::Deny).unwrap();
    assert_eq!(rules.last_commit(), ["denied", "tutor_caught"]);
}
