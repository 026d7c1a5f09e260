//! Makes a home with every kind of event and an undo store, to freeze a format with.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use myclaw::approval::telegram::{BotCommand, TelegramEvent};
use myclaw::approval::undo::{ActionEvent, Attempt, Processes};
use myclaw::approval::upkeep::{Identity, Replica, UpkeepEvent};
use myclaw::approval::*;
use myclaw::home::Home;
use myclaw::ledger::{Header, Mirror, Signer, Tip};
use myclaw::undo::{Reversal, Store, UndoConfig};

#[path = "../../tests/ledger/sample.rs"]
mod sample;

use sample::{PERSON, Sample, Work};

/// The first request, whose details the fixture has redacted.
const ERASED: Seq = 3;
const PROCESS: ProcessId = ProcessId { pid: 70_211, started: 5_000_000_000 };

fn main() -> anyhow::Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name a new folder")?);
    ensure!(!folder.exists(), "{} exists already", folder.display());
    let home = Home::at(folder);
    home.create()?;
    let stage = || Signer::stage(&home).map(|signer| signer.identity().clone());
    let (created, restored, repaired) = (stage()?, stage()?, stage()?);

    let mut sample = Sample::new(&created, 4, sample::START);
    (0..12).for_each(|_| sample.step());
    upkeep(&mut sample, restored, repaired);
    trust(&mut sample);
    telegram(&mut sample);
    let files = tempfile::Builder::new().prefix("shop").tempdir()?;
    actions(&mut sample, &home, files.path())?;
    open_ends(&mut sample);

    let (mut tip, mut bytes) = (Tip::default(), Header::default().encode());
    sample.commits.iter().try_for_each(|entries| tip.encode(entries, &mut bytes))?;
    fs::write(home.mirror(), bytes)?;
    let (mirror, mut bytes) = (Mirror::open(&home.mirror())?, Header::default().encode());
    mirror.scan(mirror.start(), |record| {
        match record.seq() {
            ERASED => record.write_erased(&mut bytes),
            _ => bytes.extend(record.frame()),
        }
        ControlFlow::Continue(())
    })?;
    fs::write(home.mirror(), bytes)?;
    // The second opening leaves a snapshot in sled's folder.
    (0..2).for_each(|_| sample::complete(&home));
    Ok(())
}

fn answer(sample: &mut Sample, work: Work, choice: Choice) {
    let request_id = sample.ask(work);
    sample.answer(request_id, Reply { process: Some(PROCESS), ..choice.into() });
}

fn upkeep(sample: &mut Sample, restored: Identity, repaired: Identity) {
    for event in [
        UpkeepEvent::Restored(restored),
        UpkeepEvent::Repaired { from: Some(Replica::Sled), lost: 300, identity: Some(repaired) },
        UpkeepEvent::CopyCompleted { copy: Replica::Mirror, records: 2, torn_bytes: 117 },
        UpkeepEvent::Redacted { records: vec![(ERASED, ERASED)] },
    ] {
        sample.record(Event::Upkeep(event));
        sample.run(Command::Distrust);
    }
}

/// The tutor, autonomy, and each way in which a request or a batch ends.
fn trust(sample: &mut Sample) {
    let (forbidden_paths, never) = (vec!["~/tax".into()], vec!["shell_run:shutdown".into()]);
    let settings = Settings { tutor_after: 2, forbidden_paths, never, ..Settings::default() };
    sample.run(Command::Configure(settings));
    sample.begin_trace("cli:grace");
    for on_tutor_card in [Choice::Deny, Choice::Routine] {
        for choice in [Choice::Approve, Choice::Approve, on_tutor_card] {
            answer(sample, Work::Push, choice);
        }
    }
    let by = Sender::from(PERSON);
    sample.run(Command::Unmute { sender: None, class: None, by: by.clone() });
    answer(sample, Work::Install, Choice::Batch);
    for level in [Level::ReadOnly, Level::Supervised] {
        sample.run(Command::SetAutonomy {
            level,
            sender: Some("cli:grace".into()),
            by: by.clone(),
        });
        sample.ask(Work::Secret);
    }
    sample.ask(Work::Shutdown);
    let request_id = sample.ask(Work::Message);
    sample.run(Command::Withdraw { request_id, cause: Withdrawal::ClientGone });
    answer(sample, Work::Test, Choice::Batch);
    sample.wait(Millis::minutes(11));
}

fn telegram(sample: &mut Sample) {
    let (user_id, bot_id, sent_at) = (7_000_000_001, 8_000_000_002, sample.now.wall);
    let (sender, by) = (Sender::from("telegram:@ada"), Sender::from(PERSON));
    sample.begin_trace("telegram:@ada");
    let paired =
        TelegramEvent::Paired { user_id, sender: sender.clone(), owner: true, by: by.clone() };
    sample.record(Event::Telegram(paired));
    let request_id = sample.ask(Work::Message);
    let message_ids = vec![41, 42];
    sample.record(Event::Telegram(TelegramEvent::CardSent {
        request_id,
        user_id,
        bot_id,
        message_ids,
    }));
    sample.answer(request_id, Reply { channel: Channel::Telegram, ..Choice::Approve.into() });
    let (command, size) = (BotCommand::Checkpoint, sample.machine.state().next_seq);
    for event in [
        TelegramEvent::CardClosed { request_id, user_id },
        TelegramEvent::CommandTaken { user_id, bot_id, message_id: 43, sent_at, command },
        TelegramEvent::CheckpointSent { user_id, size },
        TelegramEvent::Unpaired { user_id, sender, by },
    ] {
        sample.record(Event::Telegram(event));
    }
}

/// An edit of a real file, with its copy saved.
fn edit(
    sample: &mut Sample,
    store: &Store,
    file: &Path,
) -> anyhow::Result<(RequestId, serde_json::Value)> {
    // Too long to be kept inside its snapshot, so that the store has an object.
    fs::write(file, "as it was\n".repeat(4000))?;
    let (mut request, mut details) = sample.request(Work::Edit);
    (request.found.copy, request.found.host) = (CopyPlan::Planned, Some(PROCESS));
    let target = &mut details.targets[0];
    (target.location, target.real) = (file.to_owned(), file.to_owned());
    let files = store.save(request.request_id, &details)?;
    let request_id = sample.submit((request, details));
    let showing = sample.show(request_id).context("it has no card")?;
    sample.wait(showing.pause);
    let reply = Reply { confirm: showing.confirm_word.clone(), ..Choice::Approve.into() };
    sample.run(Command::Decide { showing, reply, prepared: Prepared::Ready(Some(files.clone())) });
    let processes = Processes { boot_id: sample.uuid(), supervisor: PROCESS, command: PROCESS };
    sample.record(Event::Action(ActionEvent::Started { request_id, processes }));
    fs::write(file, "as it became\n")?;
    store.note_after(request_id, &files)?;
    let (boot_id, processes) = (processes.boot_id, vec![PROCESS]);
    sample.record(Event::Action(ActionEvent::LeftBehind { request_id, boot_id, processes }));
    sample.finish(request_id, Outcome::Ok);
    Ok((request_id, files))
}

fn actions(sample: &mut Sample, home: &Home, folder: &Path) -> anyhow::Result<()> {
    let store = &Store::open(home, UndoConfig::default())?;
    for name in ["undone.rs", "redone.rs"] {
        let trace_id = sample.begin_trace("codex:grace");
        let attempt = Attempt { trace_id, sender: "codex:grace".into(), by: PERSON.into() };
        let (request_id, files) = edit(sample, store, &folder.join(name))?;
        sample.record(Event::Action(ActionEvent::UndoBegan(attempt.clone())));
        Reversal::undo(store, request_id, &[(request_id, files)], false)?.carry_out(store)?;
        let (status, restored) = (UndoStatus::Undone, vec![request_id]);
        let undo = ActionEvent::Undo { attempt: attempt.clone(), status, restored };
        sample.record(Draft::noted(Event::Action(undo), Some(format!("restored {name}")), None));
        if name == "redone.rs" {
            let redo = Reversal::redo(store, request_id, vec![request_id])?;
            redo.context("there is nothing to redo")?.carry_out(store)?;
            sample.record(Event::Action(ActionEvent::Redo { attempt, status }));
        }
    }
    sample.begin_trace("codex:grace");
    let (request_id, _) = edit(sample, store, &folder.join("expired.rs"))?;
    myclaw::undo::erase(&home.undo(), &[request_id].into())?;
    sample.record(Event::Action(ActionEvent::ExecutorReversed { request_id }));
    sample.record(Event::Action(ActionEvent::CopiesExpired { request_ids: vec![request_id] }));
    Ok(())
}

/// Leaves a used batch and a pending request whose details span several of sled's values.
fn open_ends(sample: &mut Sample) {
    sample.begin_trace("claude:grace");
    answer(sample, Work::Delete, Choice::Batch);
    for _ in 0..3 {
        sample.ask(Work::Delete);
    }
    let (mut request, mut details) = sample.request(Work::Edit);
    request.extra_classes.push("shell_run:cargo_fmt".into());
    details.diff.extend((0..300).map(|line| format!("+const LIMIT_{line}: u32 = {line};")));
    sample.submit((request, details));
}
