//! Frames, and reading a mirror in either direction.

use std::fs;
use std::ops::ControlFlow;

use myclaw::approval::Entry;
use myclaw::home::Home;
use myclaw::ledger::{Chain, End, Fault, Header, Mirror, Position, Record, Tip, scan};
use tempfile::TempDir;

use crate::{forge, sample};

fn mirror_of(events: u64) -> (TempDir, Home, Vec<Record<'static>>) {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path());
    sample::write_mirror(&home, events, 7);
    let records = forge::records(&home.mirror());
    (folder, home, records)
}

fn scan_frames(mirror: &[u8]) -> End {
    let frames = &mirror[Header::LIVE_LEN as usize..];
    scan(frames, Position::START, |_| ControlFlow::Continue(())).unwrap()
}

#[test]
fn what_is_encoded_is_decoded_across_many_blocks() {
    let (_folder, home, records) = mirror_of(4000);
    assert!(fs::metadata(home.mirror()).unwrap().len() > 1 << 19);
    let created = records[0].event().unwrap();
    let myclaw::approval::Event::Upkeep(created) = created else { panic!("{created:?}") };
    let mut again = sample::Sample::new(created.identity().unwrap(), 7, sample::START);
    while again.machine.state().next_seq < 4000 {
        again.step();
    }
    assert_eq!(forge::entries(&home.mirror()), again.commits.concat());
}

#[test]
fn a_mirror_cut_anywhere_gives_only_its_whole_commits() {
    let (_folder, _, records) = mirror_of(14);
    assert!(records.iter().any(|record| !record.ends_commit()));
    let bytes = forge::assemble(&records);
    for length in Header::LIVE_LEN..=bytes.len() as u64 {
        let whole = records.iter().rfind(|it| it.ends_commit() && it.end() <= length);
        let expected = whole.map_or(Position::START, Position::after);
        let end = scan_frames(&bytes[..length as usize]);
        assert_eq!(end.position, expected, "cut at {length}");
        let fault = (expected.offset < length).then_some(Fault::Cut);
        assert_eq!(end.damage.map(|damage| damage.fault), fault, "cut at {length}");
    }
}

#[test]
fn a_flipped_byte_is_blamed_on_its_own_record_and_never_taken_for_a_cut() {
    let (_folder, _, records) = mirror_of(14);
    let mut bytes = forge::assemble(&records);
    for record in &records {
        for offset in record.offset() as usize..record.end() as usize {
            bytes[offset] ^= 1 << (offset % 8);
            let damage = scan_frames(&bytes).damage.unwrap();
            assert_eq!((damage.seq, damage.offset), (record.seq(), record.offset()));
            assert_ne!(damage.fault, Fault::Cut, "at {offset}");
            bytes[offset] ^= 1 << (offset % 8);
        }
    }
}

#[test]
fn well_hashed_garbage_in_an_event_is_refused_or_read_and_never_panics() {
    let (_folder, _, records) = mirror_of(60);
    let mut random = fastrand::Rng::with_seed(3);
    let rounds = std::env::var("MYCLAW_FUZZ_ROUNDS").map_or(20_000, |it| it.parse().unwrap());
    let (mut audit, mut refused) = (myclaw::approval::audit::Audit::default(), 0);
    for round in 0..rounds {
        let record = &records[random.usize(..records.len())];
        let mut frame = record.frame().to_vec();
        let stored = 16..16 + record.stored().len();
        for _ in 0..random.u8(1..4) {
            // These begin the longest integers, and so the largest lengths.
            let byte = if random.bool() { random.u8(251..) } else { random.u8(..) };
            frame[random.usize(stored.clone())] = byte;
        }
        let (hash, end) = (blake3::hash(&frame[stored]), frame.len());
        frame[end - 36..end - 4].copy_from_slice(hash.as_bytes());
        match Record::parse(&frame, 0).map(|record| record.entry()) {
            Ok(Ok(Entry { seq, at, event, .. })) => {
                drop(audit.check(myclaw::ledger::VERSION, seq, at, &event))
            }
            _ => refused += 1,
        }
        if round % 200 == 0 {
            audit = Default::default();
        }
    }
    assert!((1..rounds).contains(&refused));
}

#[test]
fn walking_backwards_meets_every_record_and_steps_over_damage() {
    let (_folder, home, records) = mirror_of(300);
    forge::flip(&home.mirror(), records[100].end() - 2);
    forge::edit(&home.mirror(), |bytes| bytes.extend_from_slice(&records[5].frame()[..70]));
    let mirror = Mirror::open(&home.mirror()).unwrap();
    assert_eq!(mirror.end().unwrap(), Position::after(records.last().unwrap()));
    let last = mirror.find_before(mirror.size().unwrap()).unwrap();
    let walked = std::iter::successors(last, |later| mirror.find_before(later.offset()).unwrap());
    assert!(walked.eq(records.into_iter().rev().filter(|record| record.seq() != 100)));
}

#[test]
fn a_scan_past_damage_reports_it_in_place_and_loses_nothing_else() {
    let (_folder, home, records) = mirror_of(300);
    let second = (100..).find(|seq| !records[seq - 1].ends_commit()).unwrap();
    forge::flip(&home.mirror(), records[second].offset() + 5);
    let mirror = Mirror::open(&home.mirror()).unwrap();
    let mut seen = Vec::new();
    let end = mirror.scan_past_damage(mirror.start(), |record| {
        seen.push(record.map(Record::seq).map_err(|damage| damage.seq));
        ControlFlow::Continue(())
    });
    assert_eq!(end.unwrap().damage, None);
    let expected =
        (0..records.len()).map(|it| if it == second { Err(it as u64) } else { Ok(it as u64) });
    assert_eq!(seen, expected.collect::<Vec<_>>());
}

#[test]
fn the_root_is_that_of_rfc_6962_at_every_size() {
    fn root(leaves: &[Record<'_>]) -> tlog_tiles::Hash {
        let [only] = leaves else {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            return tlog_tiles::node_hash(root(left), root(right));
        };
        tlog_tiles::record_hash(&only.hash())
    }
    let (_folder, _, records) = mirror_of(70);
    let mut chain = Chain::default();
    for (index, record) in records.iter().enumerate() {
        chain.push(record).unwrap();
        assert_eq!(chain.root(), root(&records[..=index]).0);
    }
}

#[test]
fn equal_details_have_different_digests() {
    let (_folder, _, records) = mirror_of(14);
    let entry = Entry { seq: 0, ..records[3].entry().unwrap() };
    let digest = || {
        let mut bytes = Vec::new();
        Tip::default().encode(std::slice::from_ref(&entry), &mut bytes).unwrap();
        Record::parse(&bytes, 0).unwrap().digest().unwrap()
    };
    assert_ne!(digest(), digest());
}
