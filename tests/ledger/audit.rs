//! The audit passes what the rules produce, and names each way of breaking them.

use std::sync::Arc;

use myclaw::approval::audit::{Audit, Breach};
use myclaw::approval::upkeep::Identity;
use myclaw::approval::*;

use crate::sample::{PERSON, START, Sample, Work};

fn begin(seed: u64) -> Sample {
    Sample::new(&Identity { origin: "o".into(), key: "k".into() }, seed, START)
}

fn breaches(entries: &[Entry]) -> Vec<Breach> {
    let mut audit = Audit::default();
    let mut found: Vec<_> = entries
        .iter()
        .filter_map(|it| audit.check(myclaw::ledger::VERSION, it.seq, it.at, &it.event).err())
        .collect();
    found.extend(audit.finish().err());
    found
}

/// Checks that `script` breaks no rule, and that it breaks `breach` once `change` has forged it.
#[track_caller]
fn forged(script: impl FnOnce(&mut Sample), change: impl FnOnce(&mut Vec<Entry>), breach: Breach) {
    let mut sample = begin(1);
    script(&mut sample);
    let mut entries = sample.commits.concat();
    assert_eq!(breaches(&entries), []);
    change(&mut entries);
    assert_eq!(breaches(&entries).first(), Some(&breach));
}

fn last<'a>(entries: &'a mut [Entry], kind: &str) -> &'a mut Entry {
    entries.iter_mut().rfind(|entry| entry.event.kind() == kind).unwrap()
}

fn last_request(entries: &mut [Entry]) -> &mut Request {
    let Event::Pending(request) = &mut last(entries, "pending").event else { unreachable!() };
    Arc::make_mut(request)
}

fn last_answer(entries: &mut [Entry]) -> &mut Answer {
    let Event::Granted { answer, .. } = &mut last(entries, "granted").event else { unreachable!() };
    answer
}

fn last_batch(entries: &mut [Entry]) -> &mut Batch {
    let Event::BatchOpened(batch) = &mut last(entries, "batch_opened").event else {
        unreachable!()
    };
    batch
}

fn without(kind: &'static str) -> impl FnOnce(&mut Vec<Entry>) {
    move |entries| entries.retain(|entry| entry.event.kind() != kind)
}

fn answered(work: Work, choice: Choice) -> impl Fn(&mut Sample) {
    move |sample| {
        let request_id = sample.ask(work);
        sample.answer(request_id, choice);
    }
}

fn auto_granted(sample: &mut Sample) {
    answered(Work::Edit, Choice::Batch)(sample);
    sample.wait(Millis::minutes(9));
    sample.ask(Work::Edit);
}

fn tutored(choice: Choice) -> impl Fn(&mut Sample) {
    move |sample| {
        (0..10).for_each(|_| answered(Work::Test, Choice::Approve)(sample));
        answered(Work::Test, choice)(sample);
    }
}

#[test]
fn whatever_the_rules_produce_passes() {
    for seed in 0..12 {
        let mut sample = begin(seed);
        (0..600).for_each(|_| sample.step());
        assert_eq!(breaches(&sample.commits.concat()), [], "seed {seed}");
    }
}

#[test]
fn a_grant_before_its_pause_is_found_whatever_the_answer_claims() {
    let approved = || answered(Work::Edit, Choice::Approve);
    let early = |served| Breach::BeforePause { served: Millis(served), pause: Millis(3000) };
    forged(approved(), |it| last_answer(it).served = Millis(2999), early(2999));
    let shortened = |it: &mut Vec<Entry>| {
        (last_answer(it).served, last_answer(it).pause) = (Millis(5), Millis(5))
    };
    forged(approved(), shortened, early(5));
    forged(approved(), |it| last(it, "granted").at = last(it, "pending").at + Millis(7), early(7));
}

#[test]
fn a_grant_is_judged_by_the_settings_of_its_time() {
    let script = |sample: &mut Sample| {
        sample.run(Command::Configure(Settings { pause: Millis(0), ..Settings::default() }));
        answered(Work::Edit, Choice::Approve)(sample);
        last_answer(sample.commits.last_mut().unwrap()).served = Millis(1);
        sample.run(Command::Configure(Settings::default()));
    };
    let breach = Breach::BeforePause { served: Millis(1), pause: Millis(3000) };
    forged(script, |entries| drop(entries.remove(3)), breach);
}

#[test]
fn an_auto_grant_needs_a_live_batch_that_covers_it() {
    let changes: [fn(&mut Vec<Entry>); 6] = [
        |it| without("batch_opened")(it),
        |it| last_batch(it).window = Millis::minutes(9),
        |it| last_request(it).sender = "cli:eve".into(),
        |it| last_request(it).risk = Risk::High,
        |it| last_request(it).effect_class = "fs_write:/home/ada/work/shop/src-old/*".into(),
        |it| last_request(it).extra_classes.push("net_fetch:example.com".into()),
    ];
    changes.into_iter().for_each(|change| forged(auto_granted, change, Breach::NoLiveBatch));
}

#[test]
fn what_cannot_be_batched_is_found_in_an_auto_grant_and_in_a_choice() {
    let changes: [(fn(&mut Request), _); 3] = [
        (|it| it.reversibility = Reversibility::Irreversible, NoBatch::Irreversible),
        (|it| it.found.no_batch = Some(NoBatch::Forbidden), NoBatch::Forbidden),
        (|it| it.effect_class = "fs_write:*".into(), NoBatch::TooWide),
    ];
    for (change, why) in changes {
        forged(auto_granted, |it| change(last_request(it)), Breach::Unbatchable(why));
        let chosen = answered(Work::Edit, Choice::Batch);
        forged(chosen, |it| change(last_request(it)), Breach::Unbatchable(why));
    }
}

#[test]
fn a_batch_has_to_be_the_one_that_was_chosen() {
    let chosen = || answered(Work::Edit, Choice::Batch);
    let changes: [fn(&mut Batch); 4] = [
        |it| it.effect_class = "fs_write:/home/ada/*".into(),
        |it| it.window = Millis::minutes(11),
        |it| it.sender = "cli:eve".into(),
        |it| it.risk = Risk::High,
    ];
    for change in changes {
        forged(chosen(), |it| change(last_batch(it)), Breach::UnchosenBatch);
    }
    forged(chosen(), without("granted"), Breach::UnchosenBatch);
    let lengthen = |entries: &mut Vec<Entry>| {
        let Event::Granted { window, .. } = &mut last(entries, "granted").event else { panic!() };
        *window = Some(Millis::minutes(61));
    };
    forged(chosen(), lengthen, Breach::LongWindow);
}

#[test]
fn a_request_is_made_once_and_ends_once_and_in_time() {
    let approved = || answered(Work::Edit, Choice::Approve);
    let repeat = |kind| {
        move |it: &mut Vec<Entry>| {
            let at = it.last().unwrap().at;
            let again = Entry { at, ..last(it, kind).clone() };
            it.push(again);
        }
    };
    forged(approved(), repeat("granted"), Breach::SecondVerdict);
    forged(approved(), repeat("pending"), Breach::ReusedId);
    forged(approved(), without("pending"), Breach::UnknownRequest);
    forged(approved(), |it| last_request(it).timeout = Millis(3000), Breach::Late);
    forged(approved(), |it| last_request(it).timeout = Millis::minutes(6), Breach::LongTimeout);
    let ignored = |sample: &mut Sample| {
        sample.ask(Work::Edit);
        sample.wait(Millis::minutes(6));
    };
    forged(ignored, |it| last(it, "timeout").at = last(it, "pending").at, Breach::Premature);
    forged(auto_granted, |it| last(it, "pending").at.steady = Millis(0), Breach::ClockBack);
}

#[test]
fn the_tutor_cannot_be_skipped_or_muted_on_the_quiet() {
    forged(tutored(Choice::Approve), |it| last_answer(it).tutor = None, Breach::SkippedTutor);
    forged(tutored(Choice::Approve), |it| last_answer(it).confirmed = false, Breach::Unconfirmed);
    forged(tutored(Choice::Deny), without("tutor_caught"), Breach::MissingCatch);
    forged(tutored(Choice::Deny), without("denied"), Breach::FalseCatch);
    let plain = |entries: &mut Vec<Entry>| {
        let Event::Granted { choice, .. } = &mut last(entries, "granted").event else { panic!() };
        *choice = Choice::Approve;
    };
    forged(tutored(Choice::Routine), plain, Breach::UnchosenMute);
    let pushed = answered(Work::Push, Choice::Approve);
    forged(pushed, |it| last_answer(it).confirmed = false, Breach::Unconfirmed);
}

#[test]
fn what_had_to_be_refused_saved_or_ended_is_found() {
    let never = |it: &mut Vec<Entry>| last_request(it).found.never = true;
    forged(auto_granted, never, Breach::Refusable(DenialRule::NeverList));
    forged(auto_granted, |it| last_request(it).found.copy = CopyPlan::Planned, Breach::NoCopy);
    let refused = |sample: &mut Sample| {
        sample.ask(Work::Shutdown);
    };
    let wrong = Breach::WrongRule(DenialRule::NeverList);
    forged(refused, |it| last_request(it).found.never = false, wrong);
    let restrained = |sample: &mut Sample| {
        auto_granted(sample);
        sample.run(Command::SetAutonomy {
            level: Level::ReadOnly,
            sender: None,
            by: PERSON.into(),
        });
    };
    forged(restrained, without("batch_revoked"), Breach::SurvivingBatch);
    let finished = |sample: &mut Sample| {
        let request_id = sample.ask(Work::Edit);
        sample.answer(request_id, Choice::Approve);
        sample.finish(request_id, Outcome::Ok);
    };
    forged(finished, without("granted"), Breach::Ungranted);
}

/// A request to read `class` in the project, on which there may be an allowance.
fn reading(sample: &mut Sample, class: &str) -> RequestId {
    let (mut request, details) = sample.request(Work::Test);
    request.effect_class = class.into();
    request.found.allowable = vec![Allowable { class: class.into(), is_exclusive: false }];
    request.found.project = Some("/shop".into());
    sample.submit((request, details))
}

fn allowed(sample: &mut Sample) {
    let request_id = reading(sample, "fs_read:/lib/*");
    sample.answer(request_id, Choice::Allow);
}

#[test]
fn an_allowance_has_the_terms_that_its_card_could_offer() {
    forged(allowed, |it| last_request(it).found.allowable.clear(), Breach::Unallowable);
    forged(allowed, |it| last_request(it).found.guest = true, Breach::Unallowable);
    let on_a_command = |it: &mut Vec<Entry>| {
        let request = last_request(it);
        request.effect_class = "shell_run:make".into();
        request.found.allowable[0].class = "shell_run:make".into();
    };
    forged(allowed, on_a_command, Breach::Unallowable);
    forged(allowed, |it| last_batch(it).project = Some("/".into()), Breach::UnchosenBatch);
    forged(allowed, |it| last_batch(it).kind = BatchKind::Batch, Breach::UnchosenBatch);
    forged(allowed, |it| last_batch(it).window = Millis::days(31), Breach::UnchosenBatch);
    let lengthened = |it: &mut Vec<Entry>| {
        let Event::Granted { window, .. } = &mut last(it, "granted").event else { unreachable!() };
        *window = Some(Millis::days(31));
    };
    forged(allowed, lengthened, Breach::LongWindow);
    let batched = answered(Work::Edit, Choice::Batch);
    forged(batched, |it| last_batch(it).kind = BatchKind::Away, Breach::UnchosenBatch);
}

#[test]
fn an_allowance_grants_only_what_it_may_cover_in_its_own_project() {
    let used = |sample: &mut Sample| {
        allowed(sample);
        reading(sample, "fs_read:/lib/a");
    };
    let changes: [fn(&mut Request); 5] = [
        |request| request.found.project = Some("/shop-old".into()),
        |request| request.found.allowable.clear(),
        |request| request.found.allowable[0].is_exclusive = true,
        |request| request.found.no_batch = Some(NoBatch::Forbidden),
        |request| request.extra_classes.push("shell_run:make".into()),
    ];
    for change in changes {
        forged(used, |it| change(last_request(it)), Breach::NoLiveBatch);
    }
}

#[test]
fn a_held_effect_names_its_commands_programs_in_format_2_and_none_after_that() {
    let mut sample = begin(1);
    let (mut command, details) = sample.request(Work::Test);
    command.found.reach = Some(Reach::Project);
    let program = command.effect_class.clone();
    let command = sample.submit((command, details));
    sample.answer(command, Choice::Approve);
    let (mut effect, details) = sample.request(Work::Message);
    effect.found.held_by = Some(command);
    sample.submit((effect, details));
    let mut entries = sample.commits.concat();
    let in_formats_2_and_3 = |entries: &[Entry]| {
        [2, 3].map(|format| {
            let mut audit = Audit::default();
            entries.iter().find_map(|it| audit.check(format, it.seq, it.at, &it.event).err())
        })
    };
    assert_eq!(in_formats_2_and_3(&entries), [Some(Breach::Untied), None]);
    let effect = last_request(&mut entries);
    effect.found.batch_classes = vec![effect.effect_class.clone(), program];
    assert_eq!(in_formats_2_and_3(&entries), [None, Some(Breach::Untied)]);
}
