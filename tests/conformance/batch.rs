//! Batches, on virtual time.

use myclaw::approval::*;

use crate::rules::{ADA, CLASS, Rules};

const AUTO: &str = "batch_auto_granted";

fn with_batch(class: &str) -> Rules {
    let mut rules = Rules::new();
    rules.settle(class, Choice::Batch);
    rules
}

#[track_caller]
fn assert_no_batch(rules: &mut Rules, id: RequestId) {
    assert_eq!(rules.show(id).choices, [Choice::Approve, Choice::Deny]);
    assert!(matches!(rules.try_answer(id, Choice::Batch), Err(Refusal::NoBatch(_))));
    assert_eq!(rules.fate(id), "pending");
}

#[test]
fn choosing_batch_grants_the_request_and_opens_a_grant_for_10_minutes() {
    let mut rules = Rules::new();
    let id = rules.settle(CLASS, Choice::Batch);
    assert_eq!(rules.last_commit(), ["granted", "batch_opened"]);
    let (approval, batch) = (rules.approval(id), rules.batches().remove(0));
    let end = rules.now.wall + Millis::minutes(10);
    assert_eq!((approval.granted, approval.via), (true, Via::Explicit));
    assert_eq!(approval.batch_window_expires_at, Some(end));
    assert_eq!((batch.sender.as_str(), batch.effect_class.as_str()), (ADA, CLASS));
    assert_eq!((batch.created_at, batch.expires_at), (rules.now.wall, end));
    assert_eq!((batch.approval_counter, batch.source_request_id), (0, id));
}

#[test]
fn a_plain_approval_opens_no_batch() {
    let mut rules = Rules::new();
    let id = rules.settle(CLASS, Choice::Approve);
    assert_eq!(rules.approval(id).batch_window_expires_at, None);
    assert_eq!(rules.fate_of(CLASS, |_| {}), "pending");
}

#[test]
fn a_person_can_choose_another_window_up_to_the_longest() {
    let mut rules = Rules::new();
    let id = rules.ask(CLASS);
    let lasting = |minutes| GivenAnswer { minutes: Some(minutes), ..Choice::Batch.into() };
    for minutes in [0, 61, u64::MAX] {
        assert!(matches!(rules.try_answer(id, lasting(minutes)), Err(Refusal::BadWindow(_))));
    }
    rules.answer(id, lasting(60));
    assert_eq!(rules.batches()[0].expires_at, rules.now.wall + Millis::minutes(60));
}

#[test]
fn matching_requests_are_granted_unseen_recorded_and_counted() {
    let mut rules = with_batch(CLASS);
    for uses in 1..=3 {
        let id = rules.ask(CLASS);
        let batch = rules.batches().remove(0);
        assert_eq!((rules.kinds(id), batch.approval_counter), (vec!["pending", AUTO], uses));
        assert_eq!(rules.approval(id).batch_window_expires_at, Some(batch.expires_at));
    }
}

#[test]
fn a_batch_grants_the_requests_that_were_already_waiting() {
    let mut rules = Rules::new();
    let waiting = [rules.ask(CLASS), rules.ask("deploy:production"), rules.ask(CLASS)];
    rules.settle(CLASS, Choice::Batch);
    assert_eq!(waiting.map(|id| rules.fate(id)), [AUTO, "pending", AUTO]);
    assert_eq!(rules.batches()[0].approval_counter, 2);
}

#[test]
fn use_does_not_extend_the_window() {
    let mut rules = with_batch(CLASS);
    rules.pass(Millis(599_999));
    assert_eq!(rules.fate_of(CLASS, |_| {}), AUTO);
    rules.skip(Millis(1));
    assert_eq!(rules.fate_of(CLASS, |_| {}), "pending");
    assert_eq!(rules.last_commit(), ["batch_expired", "pending"]);
}

#[test]
fn a_class_binds_a_verb_to_a_scope() {
    let mut rules = with_batch("fs_write:/srv/out/*");
    rules.settle("telegram_send:@family", Choice::Batch);
    for (class, fate) in [
        ("fs_write:/srv/out/sub/*", AUTO),
        ("fs_write:/srv/*", "pending"),
        ("fs_write:/srv/out-old/*", "pending"),
        ("fs_delete:/srv/out/*", "pending"),
        ("telegram_send:@family", AUTO),
        ("telegram_send:@family2", "pending"),
    ] {
        assert_eq!(rules.fate_of(class, |_| {}), fate, "{class}");
    }
}

#[test]
fn an_action_with_extra_classes_needs_every_class_covered() {
    let mut rules = with_batch(CLASS);
    let id = rules.ask_with(CLASS, |request| request.extra_classes = vec!["mail:team".into()]);
    assert_eq!(rules.fate(id), "pending");
    rules.settle("mail:team", Choice::Batch);
    assert_eq!(rules.fate(id), AUTO);
}

#[test]
fn a_card_lists_each_batch_that_it_would_open() {
    let mut rules = Rules::new();
    let id = rules.ask_with(CLASS, |request| request.extra_classes = vec!["mail:team".into()]);
    assert_eq!(rules.shown(id).card.batch.unwrap().classes, [CLASS, "mail:team"]);
    rules.answer(id, Choice::Batch);
    let opened: Vec<_> = rules.batches().iter().map(|it| it.effect_class.to_string()).collect();
    assert_eq!(opened, [CLASS, "mail:team"]);
}

#[test]
fn a_batch_belongs_to_one_sender() {
    let mut rules = with_batch(CLASS);
    for sender in ["telegram:@ada", "cli:Ada", "cli:ada2", "cli:owner"] {
        assert_eq!(rules.fate_of(CLASS, |request| request.sender = sender.into()), "pending");
    }
}

#[test]
fn an_irreversible_action_is_never_batched() {
    let mut rules = with_batch(CLASS);
    let id = rules.ask_with(CLASS, |request| request.reversibility = Reversibility::Irreversible);
    assert_no_batch(&mut rules, id);
}

#[test]
fn a_batch_opened_on_medium_risk_does_not_cover_high() {
    let mut rules = with_batch(CLASS);
    let high = rules.ask_with(CLASS, |request| request.risk = Risk::High);
    assert_eq!(rules.fate(high), "pending");
    rules.answer(high, Choice::Batch);
    assert_eq!(rules.fate_of(CLASS, |request| request.risk = Risk::High), AUTO);
    assert_eq!(rules.fate_of(CLASS, |_| {}), AUTO);
}

#[test]
fn any_change_of_autonomy_ends_the_batches_that_it_concerns() {
    for level in [Level::Supervised, Level::ReadOnly] {
        let mut rules = with_batch(CLASS);
        let bobs = rules.ask_with(CLASS, |request| request.sender = "cli:bob".into());
        rules.answer(bobs, Choice::Batch);
        rules.set_autonomy(level, Some(ADA));
        assert_eq!(rules.last_commit(), ["autonomy_changed", "batch_revoked"]);
        assert_eq!(rules.batches()[0].sender.as_str(), "cli:bob");
        rules.set_autonomy(level, None);
        assert_eq!(rules.batches(), []);
    }
}

#[test]
fn a_batch_is_revoked_by_any_unique_prefix_of_its_id() {
    let mut rules = Rules::new();
    // Of seventeen ids, two begin with the same digit.
    (0..17).for_each(|index| _ = rules.settle(&format!("deploy:{index}"), Choice::Batch));
    let ids: Vec<_> = rules.batches().iter().map(|batch| batch.batch_id.to_string()).collect();
    let is_shared = |id: &&String| ids.iter().filter(|other| other[..1] == id[..1]).count() > 1;
    let shared = &ids.iter().find(is_shared).unwrap()[..1];
    assert!(matches!(rules.revoke(shared), Err(Refusal::AmbiguousBatch(_))));
    assert!(matches!(rules.revoke(""), Err(Refusal::UnknownBatch(_))));
    rules.revoke(&ids[3][..6].to_uppercase()).unwrap();
    assert_eq!(rules.fate_of("deploy:3", |_| {}), "pending");
    assert_eq!(rules.fate_of("deploy:4", |_| {}), AUTO);
}

#[test]
fn a_class_with_no_scope_or_one_that_stands_for_everything_is_never_batchable() {
    let mut rules = Rules::new();
    for class in ["deploy", "deploy:", "deploy:*", "fs_write:/", "fs_write:/*", "fs_write:~/*"] {
        let id = rules.ask(class);
        assert_no_batch(&mut rules, id);
        let id = rules.ask_with(CLASS, |request| request.extra_classes = vec![class.into()]);
        assert_no_batch(&mut rules, id);
    }
}
