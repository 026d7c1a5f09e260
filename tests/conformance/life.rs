//! A request's life, on virtual time.

use myclaw::approval::*;

use crate::rules::{ADA, CLASS, OWNER, Rules};

#[test]
fn every_request_is_recorded_as_pending_and_ends_in_one_of_five_ways() {
    let mut rules = Rules::new();
    let granted = rules.settle(CLASS, Choice::Approve);
    let denied = rules.settle(CLASS, Choice::Deny);
    let withdrawn = rules.ask(CLASS);
    rules.run(Command::Withdraw { request_id: withdrawn, cause: Withdrawal::Requester }).unwrap();
    let ignored = rules.ask("other:thing");
    rules.settle(CLASS, Choice::Batch);
    let batched = rules.ask(CLASS);
    rules.pass(Millis::days(1));
    for (id, kind, via, is_granted, granter) in [
        (granted, "granted", Via::Explicit, true, Some(OWNER)),
        (denied, "denied", Via::Explicit, false, Some(OWNER)),
        (withdrawn, "withdrawn", Via::Withdrawn, false, None),
        (ignored, "timeout", Via::TimeoutDeny, false, None),
        (batched, "batch_auto_granted", Via::Batch, true, Some(OWNER)),
    ] {
        let approval = rules.approval(id);
        assert_eq!(rules.kinds(id), ["pending", kind]);
        assert_eq!((approval.via, approval.granted), (via, is_granted));
        assert_eq!(approval.granter, granter.map(Sender::from));
    }
}

#[test]
fn a_request_ends_exactly_once_whatever_is_done_in_whatever_order() {
    for seed in 0..40 {
        let (mut rules, mut random) = (Rules::new(), fastrand::Rng::with_seed(seed));
        let (mut asked, mut cards) = (Vec::new(), Vec::new());
        for _ in 0..150 {
            match (random.u8(..10), random.choice(&cards).cloned()) {
                (0..3, _) | (_, None) => {
                    let id = rules.ask(random.choice(["a:1", "a:2", "b:1"]).unwrap());
                    cards.extend((rules.fate(id) == "pending").then(|| rules.show(id)));
                    asked.push(id);
                }
                (3..6, Some(card)) => {
                    drop(rules.decide(&card, *random.choice(Choice::ALL).unwrap()));
                }
                (6, Some(Showing { request_id, .. })) => {
                    drop(rules.run(Command::Withdraw { request_id, cause: Withdrawal::Requester }));
                }
                (7, _) => rules.skip(Millis(random.u64(..200_000))),
                (8, _) => rules.restart(),
                _ => rules.set_autonomy(Level::ALL[usize::from(random.u8(..5) == 0)], None),
            }
        }
        rules.pass(Millis::minutes(5));
        for id in asked {
            let entries = rules.commits.iter().flatten();
            let verdicts = entries.filter(|entry| entry.event.settles() == Some(id)).count();
            assert_eq!((rules.kinds(id)[0], verdicts), ("pending", 1), "seed {seed}");
        }
    }
}

#[test]
fn each_channel_has_its_own_timeout() {
    for (channel, seconds) in [(Channel::Cli, 300), (Channel::Telegram, 600), (Channel::Voice, 60)]
    {
        let mut rules = Rules::new();
        let id = rules.ask_with(CLASS, |request| request.channel = channel);
        rules.pass(Millis(seconds * 1000 - 1));
        assert_eq!(rules.fate(id), "pending");
        rules.pass(Millis(1));
        assert_eq!(rules.fate(id), "timeout");
    }
}

#[test]
fn a_requester_can_shorten_the_timeout_and_never_lengthen_it() {
    let mut rules = Rules::new();
    let short = rules.ask_with(CLASS, |request| request.timeout = Millis::seconds(20));
    let long = rules.ask_with(CLASS, |request| request.timeout = Millis::days(1));
    rules.pass(Millis::seconds(20));
    assert_eq!((rules.fate(short), rules.fate(long)), ("timeout", "pending"));
    rules.pass(Millis::seconds(280));
    assert_eq!(rules.fate(long), "timeout");
}

#[test]
fn a_late_approval_finds_a_timeout_that_names_no_person_and_is_no_denial() {
    let mut rules = Rules::new();
    let denied = rules.settle(CLASS, Choice::Deny);
    let id = rules.ask(CLASS);
    let card = rules.show(id);
    rules.skip(Millis::minutes(5));
    assert_eq!(rules.decide(&card, Choice::Approve), Err(Refusal::Expired(id)));
    let approval = rules.approval(id);
    assert_eq!(
        (approval.granted, approval.via, &approval.granter),
        (false, Via::TimeoutDeny, &None)
    );
    assert!(approval.describe().starts_with("timed out"));
    assert!(rules.approval(denied).describe().starts_with("denied"));
}

#[test]
fn a_never_class_is_denied_at_once_even_under_a_batch() {
    let mut rules = Rules::new();
    rules.settle(CLASS, Choice::Batch);
    let id = rules.ask_with(CLASS, |request| request.found.never = true);
    assert_eq!(rules.last_commit(), ["pending", "denied"]);
    let approval = rules.approval(id);
    assert_eq!((approval.granted, approval.via, approval.granter), (false, Via::NeverList, None));
}

#[test]
fn everything_is_denied_while_autonomy_is_read_only() {
    let mut rules = Rules::new();
    let waiting = rules.ask(CLASS);
    rules.set_autonomy(Level::ReadOnly, None);
    let later = rules.ask_with("other:thing", |request| request.sender = "cli:bob".into());
    for id in [waiting, later] {
        assert_eq!((rules.fate(id), rules.approval(id).via), ("denied", Via::NeverList));
    }
    rules.set_autonomy(Level::Supervised, None);
    assert_eq!(rules.fate_of(CLASS, |_| {}), "pending");
}

#[test]
fn read_only_for_one_sender_leaves_the_others_supervised() {
    let mut rules = Rules::new();
    rules.set_autonomy(Level::ReadOnly, Some(ADA));
    assert_eq!(rules.fate_of(CLASS, |_| {}), "denied");
    assert_eq!(rules.fate_of(CLASS, |request| request.sender = "cli:bob".into()), "pending");
}

#[test]
fn the_same_id_and_content_records_nothing_more_and_keeps_its_deadline() {
    let mut rules = Rules::new();
    let request = rules.request(CLASS);
    let id = rules.send(&request).unwrap();
    rules.pass(Millis::minutes(4));
    assert_eq!(rules.send(&request), Ok(id));
    rules.pass(Millis::minutes(1));
    assert_eq!(rules.send(&request), Ok(id));
    assert_eq!(rules.kinds(id), ["pending", "timeout"]);
}

/// Whether a grant is still handed out again after `meanwhile`.
fn is_regranted(meanwhile: impl FnOnce(&mut Rules)) -> bool {
    let mut rules = Rules::new();
    let request = rules.request(CLASS);
    let id = rules.send(&request).unwrap();
    rules.answer(id, Choice::Batch);
    meanwhile(&mut rules);
    match rules.send(&request) {
        Ok(_) => rules.approval(id).granted,
        Err(Refusal::Spent { .. }) => false,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn asking_again_for_a_grant_after_60_s_is_an_error() {
    assert!(is_regranted(|rules| rules.pass(Millis(59_999))));
    assert!(!is_regranted(|rules| rules.pass(Millis(60_001))));
    assert!(!is_regranted(|rules| {
        rules.pass(Millis(60_001));
        rules.set_wall(-1);
        rules.reboot();
    }));
}

#[test]
fn asking_again_for_a_grant_after_a_revocation_is_an_error() {
    assert!(!is_regranted(|rules| rules.revoke(&rules.batches()[0].batch_id.short()).unwrap()));
}

#[test]
fn asking_again_for_a_grant_after_a_change_of_autonomy_is_an_error() {
    assert!(!is_regranted(|rules| rules.set_autonomy(Level::Supervised, None)));
    assert!(!is_regranted(|rules| rules.set_autonomy(Level::ReadOnly, Some(ADA))));
    assert!(is_regranted(|rules| rules.set_autonomy(Level::ReadOnly, Some("cli:bob"))));
}

#[test]
fn the_first_answer_wins_and_a_late_one_is_told_who_decided() {
    for (first, second) in [(Choice::Approve, Choice::Deny), (Choice::Deny, Choice::Approve)] {
        let mut rules = Rules::new();
        let id = rules.ask(CLASS);
        let terminal = rules.show(id);
        let phone = Showing { approver: "telegram:@ada".into(), ..terminal.clone() };
        rules.pass(Millis::seconds(3));
        rules.decide(&phone, first).unwrap();
        for (card, choice) in [(&terminal, second), (&phone, first)] {
            let late = rules.decide(card, choice).unwrap_err();
            assert!(late.to_string().contains("telegram:@ada"), "{late}");
        }
        assert_eq!(rules.kinds(id).len(), 2);
        assert_eq!(rules.approval(id).granted, first == Choice::Approve);
    }
}

#[test]
fn an_answer_decides_only_the_request_of_its_card() {
    let mut rules = Rules::new();
    let (first, second) = (rules.ask(CLASS), rules.ask(CLASS));
    rules.answer(second, Choice::Approve);
    assert_eq!((rules.fate(first), rules.fate(second)), ("pending", "granted"));
}

#[test]
fn a_deadline_ends_when_the_wall_clock_passes_it() {
    let mut rules = Rules::new();
    rules.settle("other:thing", Choice::Batch);
    let id = rules.ask(CLASS);
    rules.set_wall(10);
    rules.pass(Millis(0));
    assert_eq!((rules.fate(id), rules.batches().len()), ("timeout", 0));
}

#[test]
fn setting_the_clock_back_extends_nothing() {
    for restarts in [false, true] {
        let mut rules = Rules::new();
        rules.settle("other:thing", Choice::Batch);
        let id = rules.ask(CLASS);
        rules.skip(Millis::minutes(4));
        rules.set_wall(-60);
        if restarts {
            rules.restart();
        }
        rules.pass(Millis(59_999));
        assert_eq!(rules.fate(id), "pending");
        rules.pass(Millis(1));
        assert_eq!(rules.fate(id), "timeout");
        rules.pass(Millis::minutes(5));
        assert_eq!(rules.batches(), []);
    }
}

#[test]
fn setting_the_clock_back_revives_nothing_across_a_reboot() {
    let mut rules = Rules::new();
    rules.settle("other:thing", Choice::Batch);
    let id = rules.ask(CLASS);
    rules.skip(Millis::minutes(30));
    rules.set_wall(-31);
    rules.reboot();
    assert_eq!((rules.fate(id), rules.batches().len()), ("timeout", 0));
    rules.set_wall(-60);
    rules.restart();
    assert_eq!(rules.fate_of("other:thing", |_| {}), "pending");
}

#[test]
fn deadlines_batches_and_counters_survive_a_restart_and_a_reboot() {
    for start_again in [Rules::restart, Rules::reboot] {
        let mut rules = Rules::new();
        rules.settle("other:thing", Choice::Batch);
        rules.ask("other:thing");
        let id = rules.ask(CLASS);
        let (batches, tutor) = (rules.batches(), rules.state().tutor.clone());
        rules.skip(Millis::minutes(2));
        start_again(&mut rules);
        assert_eq!((rules.batches(), &rules.state().tutor), (batches, &tutor));
        rules.pass(Millis(179_999));
        assert_eq!(rules.fate(id), "pending");
        rules.pass(Millis(1));
        assert_eq!(rules.fate(id), "timeout");
    }
}

#[test]
fn at_most_100_requests_of_a_sender_and_1000_in_all_are_pending() {
    let mut rules = Rules::new();
    let mut ask = |sender: usize| {
        let request =
            Request { sender: Sender::new(format!("cli:{sender}")), ..rules.request(CLASS) };
        rules.send(&request).map(drop).map_err(|refusal| refusal.to_string())
    };
    for sender in 0..10 {
        (0..100).for_each(|_| ask(sender).unwrap());
        assert!(ask(sender).unwrap_err().starts_with("100 requests"));
    }
    assert!(ask(10).unwrap_err().starts_with("1000 requests"));
}
