//! Decoding records, and replaying whatever decodes.
//!
//! No fuzzer guesses a hash, so an input is also read as bare records that are then sealed: each is
//! its two times and its event, and perhaps [`DETAILS`] and JSON, with [`NEXT`] between them.

use std::ops::ControlFlow;

use myclaw::approval::audit::Audit;
use myclaw::approval::{Boot, Card, Command, Details, Entry, Event, Machine, Millis, undo};
use myclaw::ledger::{Chain, Checkpoint, Position, Record, Tip, VERSION, VerifierKey, scan};

pub const NEXT: u8 = 0xf5;
pub const DETAILS: u8 = 0xf6;
/// A separator is its byte this many times.
pub const SEPARATOR_LEN: usize = 3;

fn split(bytes: &[u8], byte: u8) -> (&[u8], Option<&[u8]>) {
    match bytes.windows(SEPARATOR_LEN).position(|window| window == [byte; SEPARATOR_LEN]) {
        Some(at) => (&bytes[..at], Some(&bytes[at + SEPARATOR_LEN..])),
        None => (bytes, None),
    }
}

/// The frames of a chain that holds these bare records.
pub fn seal(input: &[u8]) -> Vec<u8> {
    let (mut frames, mut tip, mut rest) = (Vec::new(), Tip::default(), Some(input));
    while let Some((bare, next)) = rest.map(|rest| split(rest, NEXT)) {
        let (bare, json) = split(bare, DETAILS);
        let Some((times, event)) = bare.split_at_checked(16) else { break };
        let details = json.map(|json| [&[0; 16], json].concat());
        let digest = details.as_ref().map(|details| *blake3::hash(details).as_bytes());
        let (details, digest) = (details.unwrap_or_default(), digest.as_slice().concat());
        let start = [VERSION, if json.is_some() { 3 } else { 1 }];
        let record =
            [&start[..], &tip.records.to_le_bytes(), times, &tip.hash, &digest, event].concat();
        tip = Tip { records: tip.records + 1, hash: blake3::hash(&record).into() };
        let lengths = [record.len(), details.len()].map(|length| (length as u32).to_le_bytes());
        let head = [*b"\xf5rec", lengths[0], lengths[1]].concat();
        let check = crc32fast::hash(&head).to_le_bytes();
        let frame = [&head[..], &check, &record, &details, &tip.hash].concat();
        frames.extend([&frame[..], &(frame.len() as u32 + 4).to_le_bytes()].concat());
        rest = next;
    }
    frames
}

/// The entries in `frames`, up to the first that is damaged.
pub fn decode(frames: &[u8]) -> Vec<Entry> {
    let (mut entries, mut chain) = (Vec::new(), Chain::default());
    let each = |record: &Record<'_>| {
        let _ = chain.push(record);
        let Ok(entry) = record.entry() else { return ControlFlow::Break(None) };
        entries.push(entry);
        ControlFlow::Continue(())
    };
    scan(frames, Position::START, each).unwrap();
    entries
}

pub fn check(input: &[u8]) {
    decode(input);
    if let Ok(text) = str::from_utf8(input) {
        let _ = (Checkpoint::parse(text), text.parse::<VerifierKey>());
    }
    let entries = decode(&seal(input));
    let mut again = Vec::new();
    Tip::default().encode(&entries, &mut again).unwrap();
    let events =
        |entries: &[Entry]| Vec::from_iter(entries.iter().map(|it| (it.at, it.event.clone())));
    assert_eq!(events(&decode(&again)), events(&entries), "they change when they are stored again");

    let mut audit = Audit::default();
    for Entry { seq, at, event, details } in &entries {
        let _ = audit.check(VERSION, *seq, *at, event).map_err(|breach| breach.to_string());
        let _ = serde_json::to_string(event).unwrap();
        if let (Event::Pending(request), Some(Details::Request(details))) = (event, details) {
            let card = Card::new(request, details, &audit.state().settings, None, request.timeout);
            super::assert_visible(&serde_json::json!([card, details.headline(request)]));
        }
    }
    let state = audit.state();
    undo::targets(state).for_each(drop);
    let now =
        state.resume(state.latest.wall, Boot { boot_id: Default::default(), uptime: Millis(1) });
    state.tutor.counters(&state.settings, now);
    Machine::new(state.clone()).run(&Command::Tick, now).unwrap();
}
