//! The fixture: three weeks in which reading turns into a reflex, and a last morning that has one
//! of everything.

use std::path::PathBuf;
use std::sync::OnceLock;

use myclaw::approval::undo::{ActionEvent, Attempt};
use myclaw::approval::*;
use myclaw::home::Home;
use serde_json::json;
use tempfile::TempDir;

use crate::sample::{self, PERSON, START, Sample, Work};

const DAYS: u64 = 20;

/// A home of its own whose ledger is the story.
pub fn home() -> (TempDir, Home) {
    static FILES: OnceLock<[Vec<u8>; 2]> = OnceLock::new();
    let paths = |home: &Home| -> [PathBuf; 2] { [home.mirror(), home.checkpoint()] };
    let files = FILES.get_or_init(|| {
        let (_folder, home) = scripted(tell);
        paths(&home).map(|path| std::fs::read(path).unwrap())
    });
    let (folder, home) = empty_home();
    home.create().unwrap();
    paths(&home).iter().zip(files).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    (folder, home)
}

pub fn empty_home() -> (TempDir, Home) {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path().join("state"));
    (folder, home)
}

/// A home whose history is `script`.
pub fn scripted(script: impl FnOnce(&mut Sample)) -> (TempDir, Home) {
    let (folder, home) = empty_home();
    sample::script_home(&home, script);
    (folder, home)
}

/// Answers this many milliseconds after the card is armed. Only a denial can come before.
pub fn answer(
    sample: &mut Sample,
    request_id: RequestId,
    reply: impl Into<GivenAnswer>,
    after_ms: i64,
) {
    let Some(showing) = sample.show(request_id) else { return };
    sample.wait(Millis(showing.pause.0.strict_add_signed(after_ms)));
    let reply = GivenAnswer { confirm: showing.confirm_word.clone(), ..reply.into() };
    sample.run(Command::Decide { showing, reply, prepared: Prepared::Ready(Some(json!([]))) });
}

/// Asks for `work`, with a copy planned of the files that it changes.
fn ask(sample: &mut Sample, work: Work) -> RequestId {
    let (mut request, mut details) = sample.request(work);
    if let [target] = &details.targets[..] {
        request.found.copy = CopyPlan::Planned;
        details.copy = target.real.file_name().map(|name| name.to_string_lossy().into_owned());
    }
    let request_id = sample.submit((request, details));
    sample.run(Command::AutoGrant { request_id, prepared: Prepared::Ready(Some(json!([]))) });
    request_id
}

fn act(sample: &mut Sample, work: Work, reply: impl Into<GivenAnswer>, after_ms: i64) -> RequestId {
    let request_id = ask(sample, work);
    answer(sample, request_id, reply, after_ms);
    if sample.machine.state().history.case(request_id).is_some_and(Case::is_granted) {
        sample.wait(Millis(1300));
        sample.finish(request_id, Outcome::Ok);
    }
    sample.wait(Millis::seconds(23));
    request_id
}

fn deny(reason: &str) -> GivenAnswer {
    GivenAnswer { reason: Some(reason.to_owned()), ..Choice::Deny.into() }
}

/// Records an undo of the trace that holds `request_id`.
pub fn undo(sample: &mut Sample, request_id: RequestId, status: UndoStatus) {
    let trace = sample.machine.state().history.case(request_id).unwrap().trace();
    let held = trace.cases().filter(|case| case.action().copy == undo::CopyState::Held);
    let restored: Vec<_> = held.map(Case::request_id).collect();
    let message = format!("Undone.\n  restored the files of {} action(s)", restored.len());
    let attempt =
        Attempt { trace_id: trace.trace_id(), sender: trace.sender().clone(), by: PERSON.into() };
    if !trace.undo().closed {
        sample.record(Event::Action(ActionEvent::UndoBegan(attempt.clone())));
    }
    let event = Event::Action(ActionEvent::Undo { attempt, status, restored });
    sample.record(Draft::noted(event, Some(message), None));
}

fn tell(sample: &mut Sample) {
    let mut random = fastrand::Rng::with_seed(7);
    for day in 0..=DAYS {
        sample.wait((START + Millis::days(day)).since(sample.now.wall));
        let cases = sample.machine.state().history.cases();
        let held = cases.filter(|case| case.action().copy == undo::CopyState::Held);
        let request_ids: Vec<_> = held.map(Case::request_id).collect();
        if day % 3 == 1 {
            sample.record(Event::Action(ActionEvent::CopiesExpired { request_ids }));
        }
        if day < DAYS && day % 7 != 5 {
            for _ in 0..random.u64(2..4) + day / 6 {
                task(sample, &mut random, day);
            }
        }
    }
    last_morning(sample);
}

/// One trace. The later the day, the more of its answers come at once.
fn task(sample: &mut Sample, random: &mut fastrand::Rng, day: u64) {
    use Work::*;
    sample.begin_trace(if random.u8(..4) == 0 { "codex:ada" } else { "claude:ada" });
    let works: &[Work] = match random.u8(..8) {
        0 => &[Delete, Delete, Delete],
        1 => &[Install, Test, Message],
        2 => &[Edit, Test, Push],
        _ => &[Edit, Edit, Test, Edit, Test],
    };
    let mut latest = None;
    for &work in works {
        let is_habit = matches!(work, Edit | Test) && random.u64(..22) < day + 4;
        let after_ms = if is_habit { random.i64(120..950) } else { 1000 << random.u8(..3) };
        let choice = match random.u8(..100) {
            0..14 if !is_habit => Choice::Deny,
            14..34 if matches!(work, Edit | Delete) => Choice::Batch,
            _ => Choice::Approve,
        };
        let thinks = if is_habit { 1 } else { [1, 1, 1, 2, 3, 9][random.usize(..6)] };
        latest = Some(act(sample, work, choice, after_ms * thinks));
    }
    if let Some(latest) = latest.filter(|_| works[0] == Delete && random.bool()) {
        undo(sample, latest, UndoStatus::Undone);
    }
    sample.wait(Millis::minutes(random.u64(11..30)));
}

/// Approves `work` until its next card is a tutor card.
fn drill(sample: &mut Sample, work: Work) {
    let (request, _) = sample.request(work);
    let is_due = |sample: &Sample| {
        let state = sample.machine.state();
        state.tutor.due(&request, &state.settings, sample.now).is_some()
    };
    while !is_due(sample) {
        act(sample, work, Choice::Approve, 380);
    }
}

fn last_morning(sample: &mut Sample) {
    use Choice::{Approve, Batch, Routine};
    use Work::*;
    sample.begin_trace("codex:ada");
    drill(sample, Test);
    act(sample, Test, Routine, 2600);
    drill(sample, Edit);
    sample.begin_trace("claude:ada");
    drill(sample, Edit);
    act(sample, Edit, deny("that limit is set by law"), 7400);

    sample.begin_trace("telegram:@ada");
    let (request, mut details) = sample.request(Message);
    details.summary = "家族に知らせる \u{1b}[2J\u{202e}".to_owned();
    let message = sample.submit((request, details));
    sample.wait(Millis::minutes(11));
    assert!(sample.show(message).is_none());

    sample.begin_trace("codex:ada");
    act(sample, Delete, Batch, 3100);
    let cleared = act(sample, Delete, Approve, 0);
    undo(sample, cleared, UndoStatus::Undone);

    sample.begin_trace("claude:ada");
    act(sample, Secret, deny("not the production host"), 5200);
    act(sample, Shutdown, Approve, 0);
    let request_id = ask(sample, Install);
    sample.wait(Millis::seconds(9));
    sample.run(Command::Withdraw { request_id, cause: Withdrawal::Requester });
    act(sample, Install, Approve, 1900);
    act(sample, Edit, Batch, 2300);
    act(sample, Edit, Approve, 0);
    act(sample, Test, Approve, 420);
    act(sample, Edit, Approve, 0);
    ask(sample, Push);
}
