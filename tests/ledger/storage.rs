//! Opening and writing the two copies, with each kind of damage that sled and the mirror meet.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use myclaw::approval::upkeep::{Replica, UpkeepEvent};
use myclaw::approval::{Entry, Event, Machine, State};
use myclaw::home::Home;
use myclaw::ledger::{
    Checkpoint, Ledger, LedgerError, Opened, Position, Record, Signer, Store, files,
    latest_checkpoint,
};
use tempfile::TempDir;

use crate::sample::{Sample, Work};
use crate::support::assert_contains;
use crate::{forge, sample};

/// A home that is written through the real ledger, one commit at a time.
struct Written {
    home: Home,
    sample: Sample,
    folder: TempDir,
}

impl Written {
    fn new(steps: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let home = Home::at(folder.path().join("home"));
        home.create().unwrap();
        let Opened { mut ledger, upkeep, .. } = Ledger::open(&home).unwrap();
        let Event::Upkeep(UpkeepEvent::LedgerCreated(identity)) = &upkeep[0].event else {
            panic!()
        };
        let mut sample = Sample::new(identity, 5, sample::START);
        (0..steps).for_each(|_| sample.step());
        sample.commits.drain(..).for_each(|entries| ledger.commit(&entries).unwrap());
        ledger.close().unwrap();
        Self { home, sample, folder }
    }

    /// Adds to it, and leaves the ledger open.
    fn extend(&mut self, script: impl FnOnce(&mut Sample)) -> Ledger {
        let mut ledger = Ledger::open(&self.home).unwrap().ledger;
        script(&mut self.sample);
        self.sample.commits.drain(..).for_each(|entries| ledger.commit(&entries).unwrap());
        ledger
    }

    fn records(&self) -> Vec<Record<'static>> {
        forge::records(&self.home.mirror())
    }

    /// Opens it, checks that nothing was lost, and gives what that took.
    #[track_caller]
    fn recovers(&self, records: &[Record<'_>]) -> Vec<Event> {
        let Opened { ledger, state, upkeep, .. } = Ledger::open(&self.home).unwrap();
        assert!(state == *self.sample.machine.state());
        assert_eq!(self.records(), records);
        for record in records {
            assert_eq!(ledger.reader().entry(record.seq()).unwrap(), record.entry().unwrap());
        }
        drop(ledger);
        assert_eq!(Ledger::open(&self.home).unwrap().upkeep, []);
        upkeep.into_iter().map(|draft| draft.event).collect()
    }

    /// Checks that it does not open, and that trying leaves the mirror and the checkpoint alone.
    #[track_caller]
    fn refuses(&self, cause: &str) {
        let kept = || [self.home.mirror(), self.home.checkpoint()].map(|path| fs::read(path).ok());
        let before = kept();
        for _ in 0..2 {
            let message = Ledger::open(&self.home).err().expect("it opened").to_string();
            assert_contains(&message, cause);
            assert_contains(&message, "myclaw-ledger repair");
        }
        assert!(kept() == before);
    }
}

fn completed(copy: Replica, records: usize, torn_bytes: u64) -> Vec<Event> {
    vec![Event::Upkeep(UpkeepEvent::CopyCompleted { copy, records: records as u64, torn_bytes })]
}

fn signed(home: &Home) -> u64 {
    Checkpoint::parse(&latest_checkpoint(home).unwrap().unwrap()).unwrap().size
}

#[test]
fn a_ledger_opens_to_the_state_that_wrote_it_and_is_private() {
    let written = Written::new(40);
    let records = written.records();
    assert_eq!(written.recovers(&records), []);
    assert_eq!(signed(&written.home), records.len() as u64);
    let home = &written.home;
    for path in [home.mirror(), home.ledger(), home.checkpoint(), Signer::key_path(home)] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_first_start_that_recorded_nothing_can_be_repeated() {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path());
    for _ in 0..2 {
        let Opened { state, upkeep, .. } = Ledger::open(&home).unwrap();
        assert!(state == State::default());
        assert_eq!(upkeep[0].event.kind(), "ledger_created");
    }
}

#[test]
fn large_details_are_split_so_that_sled_keeps_no_blobs() {
    let mut written = Written::new(0);
    let ledger = written.extend(|sample| {
        for size in [4000, 25_000, 25_000, 25_000, 200_000, 2_000_000] {
            let (request, mut details) = sample.request(Work::Edit);
            details.summary = "x".repeat(size);
            sample.submit((request, details));
        }
    });
    ledger.close().unwrap();
    assert_eq!(fs::read_dir(written.home.ledger().join("blobs")).unwrap().count(), 0);
    assert_eq!(written.recovers(&written.records()), []);
}

#[test]
fn records_that_share_a_value_in_sled_are_read_from_any_one_on() {
    let (mut written, mut random) = (Written::new(0), fastrand::Rng::with_seed(3));
    let ledger = written.extend(|sample| {
        for _ in 0..12 {
            let first = sample.commits.len();
            for _ in 0..random.usize(1..6) {
                let (request, mut details) = sample.request(Work::Edit);
                details.summary = "x".repeat(random.usize(..100).pow(2));
                sample.submit((request, details));
            }
            let as_one = sample.commits.split_off(first).concat();
            sample.commits.push(as_one);
        }
    });
    ledger.close().unwrap();
    let (records, mirror) = (written.records(), fs::read(written.home.mirror()).unwrap());
    assert_eq!(written.recovers(&records), []);
    let store = Store::open(&written.home.ledger()).unwrap();
    for record in &records {
        let mut rest = Vec::new();
        store.bytes_from(record.seq()).read_to_end(&mut rest).unwrap();
        assert!(rest == mirror[record.offset() as usize..], "from record {}", record.seq());
    }
}

#[test]
fn chores_are_owed_only_after_a_write_and_in_time() {
    let mut written = Written::new(1);
    let before = signed(&written.home);
    assert_eq!(written.extend(|_| {}).next_chore(), None);
    let mut ledger = written.extend(Sample::step);
    assert_eq!(signed(&written.home), before);
    let mut waits = Vec::new();
    while let Some(due) = ledger.next_chore() {
        let wait = due.saturating_duration_since(std::time::Instant::now());
        std::thread::sleep(wait);
        ledger.do_chores().unwrap();
        waits.push(wait.as_secs_f64());
    }
    assert!(waits[0] < 1.0 && waits.iter().sum::<f64>() < 10.0, "{waits:?}");
    assert_eq!(signed(&written.home), written.records().len() as u64);
}

#[test]
fn after_an_error_nothing_more_is_written_signed_or_read() {
    let mut written = Written::new(1);
    let before = signed(&written.home);
    let mut ledger = written.extend(Sample::step);
    let mut machine = Machine::new(written.sample.machine.state().clone());
    machine.record(Event::SettingsChanged(Box::default()), written.sample.now);
    let good = machine.take();
    let skipping = Entry { seq: good[0].seq + 2, ..good[0].clone() };
    assert!(matches!(
        ledger.commit(&[good[0].clone(), skipping]),
        Err(LedgerError::Unstorable(..))
    ));
    assert!(matches!(ledger.commit(&good), Err(LedgerError::Failed)));
    assert!(matches!(ledger.reader().entry(good[0].seq), Err(LedgerError::NoRecord(_))));
    assert!(ledger.close().is_err());
    assert_eq!(signed(&written.home), before);
    assert_eq!(written.recovers(&written.records()), []);
}

#[test]
fn a_mirror_that_is_short_or_missing_is_completed() {
    let written = Written::new(20);
    let (records, path) = (written.records(), written.home.mirror());
    let kept = forge::commit_boundary(&records, 30);
    fs::write(&path, forge::assemble(&records[..kept])).unwrap();
    assert_eq!(written.recovers(&records), completed(Replica::Mirror, records.len() - kept, 0));
    fs::write(&path, "myclaw-led").unwrap();
    assert_eq!(written.recovers(&records), completed(Replica::Mirror, records.len(), 0));
    fs::remove_file(&path).unwrap();
    assert_eq!(written.recovers(&records), completed(Replica::Mirror, records.len(), 0));
}

#[test]
fn a_torn_end_of_the_mirror_is_set_aside() {
    let written = Written::new(20);
    let (records, path) = (written.records(), written.home.mirror());
    let first = (20..).find(|seq| !records[*seq].ends_commit()).unwrap();
    let first = forge::commit_boundary(&records, first);
    let (whole, frame) = (forge::assemble(&records[..first]), records[first].frame());
    let holed = [&frame[..40], &[0; 4096]].concat();
    for tail in [&frame[..3], &frame[..60], frame, &[0; 5000], &holed] {
        fs::write(&path, [&whole, tail].concat()).unwrap();
        let upkeep = completed(Replica::Mirror, records.len() - first, tail.len() as u64);
        assert_eq!(written.recovers(&records), upkeep);
        let aside = forge::contents(&files::set_aside_dir(&written.home));
        assert!(aside.values().any(|bytes| bytes == tail));
    }
}

#[test]
fn a_commit_that_is_torn_anywhere_while_sled_is_behind_is_set_aside() {
    let mut written = Written::new(5);
    let (home, before) = (written.home.clone(), written.folder.path().join("before"));
    let in_sled = written.records().len();
    forge::copy_folder(home.state_dir(), &before);
    written.extend(Sample::step).close().unwrap();
    let records = written.records();
    let (whole, mut tip) =
        (forge::assemble(&records), Position::after(records.last().unwrap()).tip);

    let mut machine = Machine::new(written.sample.machine.state().clone());
    (0..3).for_each(|_| machine.record(Event::SettingsChanged(Box::default()), written.sample.now));
    let mut commit = Vec::new();
    tip.encode(&machine.take(), &mut commit).unwrap();
    let frame_len = commit.len() / 3;
    for length in
        [0, 1, 2].into_iter().flat_map(|n| [3, 60, frame_len].map(|it| n * frame_len + it))
    {
        // A kill leaves the file short. A power cut can leave zeros for the rest.
        for zeros in [0, commit.len() - length].into_iter().filter(|_| length < commit.len()) {
            let tail = [&commit[..length], &vec![0; zeros]].concat();
            forge::copy_folder(&before, home.state_dir());
            fs::write(home.mirror(), [&whole[..], &tail].concat()).unwrap();
            let upkeep = [
                completed(Replica::Mirror, 0, tail.len() as u64),
                completed(Replica::Sled, records.len() - in_sled, 0),
            ];
            assert_eq!(written.recovers(&records), upkeep.concat(), "{length} and {zeros} zeros");
        }
    }
}

#[test]
fn a_first_start_whose_commit_is_torn_can_be_repeated() {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path());
    drop(Ledger::open(&home).unwrap());
    let empty = fs::read(home.mirror()).unwrap();
    forge::edit(&home.mirror(), |bytes| bytes.extend([0; 300]));
    let upkeep = Ledger::open(&home).unwrap().upkeep;
    assert_eq!(upkeep.iter().map(|it| it.event.kind()).collect::<Vec<_>>(), ["ledger_created"]);
    assert_eq!(fs::read(home.mirror()).unwrap(), empty);

    // Without the key of a first start, those bytes may be what is left of a whole ledger.
    forge::edit(&home.mirror(), |bytes| bytes.extend([0; 300]));
    fs::remove_dir_all(home.keys()).unwrap();
    let message = Ledger::open(&home).err().expect("it opened").to_string();
    assert_contains(&message, "neither sled nor the mirror");
}

#[test]
fn a_flipped_byte_in_the_newest_data_of_sled_loses_nothing() {
    let written = Written::new(20);
    let records = written.records();
    forge::flip_in_sled(&written.home.ledger(), records.last().unwrap());
    let upkeep = written.recovers(&records);
    let [Event::Upkeep(UpkeepEvent::CopyCompleted { copy: Replica::Sled, .. })] = upkeep[..] else {
        panic!("{upkeep:?}")
    };
}

#[test]
fn sled_that_is_missing_or_emptied_is_filled_from_the_mirror() {
    let written = Written::new(20);
    let records = written.records();
    fs::remove_dir_all(written.home.ledger()).unwrap();
    assert_eq!(written.recovers(&records), completed(Replica::Sled, records.len(), 0));
    fs::write(written.home.ledger().join("db"), "").unwrap();
    for name in forge::contents(&written.home.ledger())
        .keys()
        .filter(|it| it.to_str().unwrap().starts_with("snap"))
    {
        fs::remove_file(written.home.ledger().join(name)).unwrap();
    }
    assert_eq!(written.recovers(&records), completed(Replica::Sled, records.len(), 0));
}

#[test]
fn no_damage_to_sled_loses_a_record_or_panics() {
    let mut written = Written::new(15);
    written.extend(|sample| (0..15).for_each(|_| sample.step())).close().unwrap();
    let records = written.records();
    let (sled, good) = (written.home.ledger(), written.folder.path().join("good"));
    forge::copy_folder(&sled, &good);
    let mut random = fastrand::Rng::with_seed(11);
    let rounds = std::env::var("MYCLAW_FUZZ_ROUNDS").map_or(16, |it| it.parse().unwrap());
    for round in 0..rounds {
        forge::copy_folder(&good, &sled);
        forge::edit(&sled.join("db"), |bytes| {
            let mut places = std::iter::repeat_with(|| random.usize(..bytes.len()));
            let place = places.find(|place| bytes[*place] != 0).unwrap();
            if round % 4 == 0 { bytes.truncate(place) } else { bytes[place] ^= 1 << (round % 8) }
        });
        match Ledger::open(&written.home) {
            Ok(opened) => {
                assert!(opened.state == *written.sample.machine.state());
                drop(opened);
                assert_eq!(written.recovers(&records), [], "round {round}");
            }
            Err(error) => assert!(matches!(error, LedgerError::Damaged(_)), "{error}"),
        }
        assert_eq!(written.records(), records);
    }
}

#[test]
fn snapshots_that_are_unfinished_or_damaged_do_not_block_a_start() {
    let written = Written::new(5);
    let records = written.records();
    for name in ["snap.00000000FFFFFFFF.generating", "snap.00000000FFFFFFFF"] {
        fs::write(written.home.ledger().join(name), "half a snapshot, and no more").unwrap();
        assert_eq!(written.recovers(&records), []);
    }
}

#[test]
fn a_sled_folder_without_the_format_marker_is_not_opened() {
    let written = Written::new(1);
    fs::write(written.home.ledger().join("format"), "myclaw-ledger 1 sled 1.0\n").unwrap();
    written.refuses("format");
}

#[test]
fn damage_inside_the_mirror_is_refused() {
    let written = Written::new(20);
    forge::flip(&written.home.mirror(), written.records()[12].offset() + 30);
    written.refuses("in the mirror, record 12");
}

#[test]
fn copies_that_fork_are_refused() {
    let written = Written::new(20);
    let records = written.records();
    let mut entries = forge::entries(&written.home.mirror());
    entries[2].at.wall.0 += 1;
    fs::write(written.home.mirror(), forge::rehash(entries)).unwrap();
    written.refuses("differ at record 2");

    let mut bytes = forge::assemble(&records[..3]);
    records[3].write_erased(&mut bytes);
    records[4..].iter().for_each(|record| bytes.extend(record.frame()));
    fs::write(written.home.mirror(), bytes).unwrap();
    written.refuses("differ at record 3");
    fs::remove_dir_all(written.home.ledger()).unwrap();
    written.refuses("record 3 has lost its details");
}

#[test]
fn an_old_backup_that_is_put_back_gets_no_fork_signed() {
    let mut written = Written::new(5);
    let (home, old) = (written.home.clone(), written.folder.path().join("old"));
    forge::copy_folder(home.state_dir(), &old);
    written.extend(Sample::step).close().unwrap();
    forge::copy_folder(&old.join("ledger"), &home.ledger());
    fs::copy(old.join("ledger.mirror"), home.mirror()).unwrap();
    written.refuses("its end is lost or cut off");
    fs::copy(old.join("checkpoint"), home.checkpoint()).unwrap();
    written.refuses("its end is lost or cut off");
    Signer::checkpoint_paths(&home).iter().for_each(|path| fs::remove_file(path).unwrap());
    written.refuses("its checkpoint is gone");
}

#[test]
fn a_rewritten_history_or_a_lost_key_is_refused() {
    let written = Written::new(5);
    let (home, good) = (&written.home, fs::read(written.home.mirror()).unwrap());
    let forged = forge::rehash(forge::entries(&home.mirror()));
    fs::remove_dir_all(home.ledger()).unwrap();
    fs::write(home.mirror(), forged).unwrap();
    written.refuses("history was rewritten");
    fs::write(home.mirror(), good).unwrap();
    fs::remove_file(Signer::key_path(home)).unwrap();
    written.refuses("is not its key");
}

#[test]
fn an_empty_ledger_is_never_begun_over_a_lost_one() {
    let written = Written::new(5);
    let home = &written.home;
    fs::remove_dir_all(home.ledger()).unwrap();
    fs::remove_file(home.mirror()).unwrap();
    written.refuses("neither sled nor the mirror");
    fs::remove_file(home.checkpoint()).unwrap();
    fs::remove_dir_all(home.keys()).unwrap();
    written.refuses("neither sled nor the mirror");
}

#[test]
fn a_record_is_read_back_before_and_after_sled_has_it() {
    let mut written = Written::new(3);
    let ledger = written.extend(|sample| (0..5).for_each(|_| sample.step()));
    let (reader, records) = (ledger.reader(), written.records());
    let check = || {
        for record in &records {
            assert_eq!(reader.entry(record.seq()).unwrap(), record.entry().unwrap());
        }
    };
    check();
    ledger.close().unwrap();
    check();
}

#[test]
fn a_writer_whose_home_was_deleted_writes_nothing_into_the_next() {
    for keeps_the_folder in [false, true] {
        for goes_on in [false, true] {
            let mut written = Written::new(1);
            let mut ledger = written.extend(Sample::step);
            let folder = written.home.state_dir();
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
            }
            if !keeps_the_folder {
                fs::remove_dir(folder).unwrap();
            }
            sample::write_home(&written.home, 20, 8);
            let before = forge::contents(folder);
            written.sample.step();
            let result = match goes_on {
                true => ledger
                    .commit_decisions(&written.sample.commits[0], |_| true)
                    .map(|()| drop(ledger)),
                false => ledger.close(),
            };
            assert!(matches!(result, Err(LedgerError::Gone(_))), "{result:?}");
            assert!(forge::contents(folder) == before);
        }
    }
}
