//! The store's limits, its sharing of content, and what damage to it does.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use myclaw::approval::{Change, CopyPlan, RequestDetails, RequestId};
use myclaw::undo::{Store, UndoConfig, erase};
use uuid::Uuid;

use crate::rig::{Rig, disk_use, noise, picture};
use crate::support::assert_contains;

const MIB: usize = 1 << 20;

fn capped(total_mib: u64, action_mib: u64) -> Rig {
    Rig::with(UndoConfig {
        max_total: total_mib << 20,
        max_action: action_mib << 20,
        ..UndoConfig::default()
    })
}

fn stored(rig: &Rig, folder: &str) -> Vec<PathBuf> {
    fs::read_dir(rig.home.undo().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn holds(rig: &Rig, text: &str) -> bool {
    picture(&rig.home.undo())
        .values()
        .any(|(_, bytes)| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

#[test]
fn the_store_stays_within_its_cap_and_the_oldest_copies_go_first() {
    let mut rig = capped(4, 2);
    let mut evicted = Vec::new();
    for round in 0..20 {
        rig.edit("big", noise(round, MIB + 1));
        assert!(disk_use(&rig.home.undo()) <= 4 << 20, "round {round}");
        evicted.extend(rig.store.take_evicted());
        rig.age();
    }
    let older: Vec<_> = rig.actions[..17].iter().map(|(request_id, _)| *request_id).collect();
    assert_eq!(evicted, older);
    assert_eq!(rig.plan(false).missing.len(), 17);
    rig.undo();
    assert!(fs::read(rig.path("big")).unwrap() == noise(16, MIB + 1));
    assert!(disk_use(&rig.home.undo()) <= 4 << 20);
    rig.redo();
    assert!(fs::read(rig.path("big")).unwrap() == noise(19, MIB + 1));
}

#[test]
fn a_recent_copy_makes_room_for_nothing_and_the_card_says_that_there_is_none() {
    let mut rig = capped(4, 2);
    (0..4).for_each(|number| rig.write(format!("{number}"), noise(number, MIB)));
    let before = picture(&rig.work);
    for name in ["0", "1", "2"] {
        rig.save(&[(name, Change::Remove)]);
        rig.sh(&format!("rm {name}"));
        rig.finish();
    }
    let targets = vec![rig.target("3", Change::Remove)];
    let why = "the undo store is full of copies from the last hour (undo.max_total in config.toml)";
    assert_eq!(rig.store.survey(&targets, &[]), (CopyPlan::Impossible, Some(why.to_owned())));
    let details = RequestDetails { targets: targets.clone(), ..RequestDetails::default() };
    assert_eq!(rig.store.save(RequestId(Uuid::new_v4()), &details).unwrap_err().to_string(), why);
    assert_eq!((rig.undo().remains, rig.store.take_evicted()), (vec![], vec![]));
    assert!(picture(&rig.work) == before);
    rig.age();
    assert_eq!(rig.store.survey(&targets, &[]).0, CopyPlan::Planned);
}

#[test]
fn the_copy_of_an_action_that_still_runs_is_kept_however_old_it_is() {
    let mut rig = capped(4, 3);
    rig.write("a", noise(1, 2 * MIB));
    rig.write("b", noise(2, 2 * MIB));
    rig.save(&[("a", Change::Remove)]);
    (0..13).for_each(|_| rig.age());
    let targets = [rig.target("b", Change::Remove)];
    assert_eq!(rig.store.survey(&targets, &[]).0, CopyPlan::Planned);
    rig.store.set_running(HashSet::from([rig.actions[0].0])).unwrap();
    assert_eq!(rig.store.survey(&targets, &[]).0, CopyPlan::Impossible);
    rig.store.trim(SystemTime::now() + Duration::from_secs(30 * 86_400)).unwrap();
    assert_eq!(rig.store.take_evicted(), []);
}

#[test]
fn the_cap_holds_while_many_save_at_once() {
    let rig = capped(6, 2);
    let save = |number: u64| {
        let name = format!("file-{number}");
        rig.write(&name, noise(number, MIB));
        let targets = vec![rig.target(name, Change::Write)];
        let details = RequestDetails { targets, ..RequestDetails::default() };
        let saved = rig.store.save(RequestId(Uuid::new_v4()), &details);
        // One listing is one moment, where a walk could count a file and its successor.
        assert!(stored(&rig, "objects").len() <= 5);
        saved.is_ok()
    };
    let saved: usize = std::thread::scope(|scope| {
        let threads = [0, 8, 16, 24].map(|first| {
            scope.spawn(move || (first..first + 8).filter(|number| save(*number)).count())
        });
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!((5 << 20..=6 << 20).contains(&disk_use(&rig.home.undo())));
    assert_eq!((saved, rig.store.verify().unwrap()), (5, 5));
}

#[test]
fn an_append_to_a_large_file_costs_about_one_chunk_and_evicts_nothing() {
    let mut rig = capped(60, 30);
    rig.write("thesis.md", "chapter one");
    rig.write("log", noise(1, 22 * MIB));
    let before = picture(&rig.work);
    rig.save(&[("thesis.md", Change::Remove)]);
    rig.sh("rm thesis.md");
    rig.finish();
    let mut sizes = Vec::new();
    for _ in 0..5 {
        assert_eq!(rig.store.survey(&[rig.target("log", Change::Write)], &[]).0, CopyPlan::Planned);
        rig.save(&[("log", Change::Write)]);
        rig.sh("echo a line >> log");
        rig.finish();
        sizes.push(disk_use(&rig.home.undo()));
    }
    assert!(sizes.windows(2).all(|pair| pair[1] - pair[0] <= (1 << 20) + 32_768), "{sizes:?}");
    assert_eq!(rig.undo().remains, []);
    assert!(picture(&rig.work) == before);
}

#[test]
fn a_sparse_file_is_sparse_in_the_store_and_after_undo() {
    for script in
        ["rm disk", "ln disk ../other-name; echo changed | dd of=disk bs=1M seek=7 conv=notrunc"]
    {
        let mut rig = Rig::new();
        rig.sh("truncate -s 200M disk; echo middle | dd of=disk bs=1M seek=100 conv=notrunc");
        let (link, change) = script.split_once("; ").unwrap_or(("", script));
        let before = rig.sh(&format!("{link}\ncksum disk"));
        rig.save(&[("disk", Change::Write)]);
        rig.sh(change);
        rig.finish();
        assert_eq!(rig.undo().remains, []);
        assert!(disk_use(&rig.home.undo()) < 1 << 20);
        assert!(rig.path("disk").metadata().unwrap().blocks() < 2048, "{script}");
        assert_eq!(rig.sh("cksum disk"), before);
    }
}

#[test]
fn an_action_past_its_limit_is_told_beforehand_or_fails_and_leaves_nothing() {
    let rig = capped(8, 1);
    rig.write("d/a", noise(1, MIB));
    let targets = vec![rig.target("d", Change::Remove)];
    assert_eq!(rig.store.survey(&targets, &[]).0, CopyPlan::Planned);
    rig.write("d/b", "one byte too many");
    let why = "the files come to more than 1.0 MiB (undo.max_action in config.toml)";
    assert_eq!(rig.store.survey(&targets, &[]), (CopyPlan::Impossible, Some(why.to_owned())));
    let details = RequestDetails { targets, ..RequestDetails::default() };
    assert_eq!(rig.store.save(RequestId(Uuid::new_v4()), &details).unwrap_err().to_string(), why);
    assert_eq!((stored(&rig, "objects"), stored(&rig, "snapshots")), (vec![], vec![]));
}

#[test]
fn what_undo_replaces_is_kept_even_past_the_cap() {
    let mut rig = capped(2, 1);
    rig.sh("echo old > small; echo old > grown");
    rig.round_trip("echo new > small; head -c 3000000 /dev/urandom > grown");
}

#[test]
fn content_is_stored_once_under_its_blake3_hash_and_privately() {
    let mut rig = Rig::new();
    let content = noise(1, MIB);
    rig.write("a", &content);
    rig.write("b", &content);
    rig.protect(".");
    rig.save(&[("a", Change::Remove)]);
    assert_eq!(
        stored(&rig, "objects"),
        [rig.home.undo().join("objects").join(blake3::hash(&content).to_hex())]
    );
    for entry in walkdir::WalkDir::new(rig.home.undo()) {
        assert_eq!(entry.unwrap().path().metadata().unwrap().mode() & 0o077, 0);
    }
}

#[test]
fn a_tree_of_small_files_that_is_saved_again_shares_most_of_its_room() {
    let mut rig = Rig::new();
    (0..400).for_each(|number| rig.write(format!("{number}"), noise(number, 40_000)));
    rig.protect(".");
    let first = disk_use(&rig.home.undo());
    rig.write("200", "changed");
    rig.protect(".");
    assert!(disk_use(&rig.home.undo()) < first + first / 3);
    assert!(stored(&rig, "objects").len() < 40);
}

#[test]
fn a_grant_record_holds_no_content_and_an_unused_copy_is_let_go() {
    let mut rig = Rig::new();
    rig.save(&[("new", Change::Write)]);
    rig.write(".env", "PIN=1234");
    rig.save(&[(".env", Change::Write)]);
    assert!(rig.actions[1].1["scan"].is_u64() && rig.actions[1].1.as_object().unwrap().len() == 1);
    rig.store.let_go(rig.actions[1].0, &rig.actions[1].1).unwrap();
    assert!(!holds(&rig, "PIN"));
}

#[test]
fn a_missing_or_damaged_copy_is_told_and_touches_nothing() {
    for (folder, is_removed) in
        [("objects", true), ("objects", false), ("snapshots", true), ("snapshots", false)]
    {
        let mut rig = Rig::new();
        rig.write("a", noise(1, 100_000));
        rig.act("mv a b");
        for path in stored(&rig, folder) {
            let mut bytes = fs::read(&path).unwrap();
            bytes[40] ^= 1;
            if is_removed { fs::remove_file(path) } else { fs::write(path, bytes) }.unwrap();
        }
        let (after, plan) = (picture(&rig.work), rig.plan(true));
        let is_told = plan.missing.len() == 1;
        let account = rig.apply(plan);
        assert!(
            is_told || rig.remains(&account)[0] == "a: the saved copy is missing or damaged",
            "{account:?}"
        );
        assert!(picture(&rig.work) == after && rig.store.verify().is_err());
    }
}

#[test]
fn a_new_copy_does_not_rest_on_a_damaged_object_or_a_removed_store() {
    for damage in
        ["for it in ../state/undo/objects/*; do echo junk > $it; done", "rm -r ../state/undo"]
    {
        let mut rig = Rig::new();
        rig.write("a", noise(1, MIB));
        rig.protect(".");
        rig.sh(damage);
        rig.actions.clear();
        rig.round_trip("rm a");
    }
}

#[test]
fn old_copies_expire_and_a_restart_clears_what_a_crash_left() {
    let mut rig = Rig::new();
    rig.write("a", noise(1, MIB));
    rig.act("rm a");
    let day = Duration::from_secs(86_400);
    rig.sh(&format!(
        "cd ../state/undo/objects; echo half > partial-x; echo orphan > {}",
        "0".repeat(64)
    ));
    let store = Store::open(&rig.home, UndoConfig::default()).unwrap();
    store.trim(SystemTime::now() + 6 * day).unwrap();
    assert_eq!((stored(&rig, "objects").len(), store.take_evicted()), (1, vec![]));
    store.trim(SystemTime::now() + 8 * day).unwrap();
    assert_eq!(store.take_evicted(), [rig.actions[0].0]);
    assert_eq!((stored(&rig, "objects"), stored(&rig, "snapshots")), (vec![], vec![]));
}

#[test]
fn erasing_a_request_leaves_none_of_its_text_and_spares_other_copies() {
    let mut rig = Rig::new();
    rig.write("kept", "other text");
    rig.edit("kept", "x");
    rig.write("secret-name", ["secret before".as_bytes(), &noise(1, MIB)].concat());
    rig.edit("secret-name", "secret after");
    rig.undo();
    let texts = ["secret-name", "secret before", "secret after"];
    assert_eq!(texts.map(|text| holds(&rig, text)), [true; 3]);
    erase(&rig.home.undo(), &HashSet::from([rig.actions[1].0])).unwrap();
    assert_eq!(texts.map(|text| holds(&rig, text)), [false; 3]);
    assert!(holds(&rig, "other text"));
    rig.reopen();
    assert_eq!(rig.store.verify().unwrap(), 3);
    // What undo replaced of the other request can still be put back.
    assert_eq!(rig.redo().remains, []);
    assert_eq!(rig.read("kept").unwrap(), "x");
    assert!(fs::read(rig.path("secret-name")).unwrap().starts_with(b"secret before"));
}

#[test]
fn a_store_of_another_format_is_refused() {
    let rig = Rig::new();
    fs::write(rig.home.undo().join("format"), "myclaw undo store 4\n").unwrap();
    assert_contains(
        Store::open(&rig.home, UndoConfig::default()).unwrap_err().to_string(),
        "does not read",
    );
}

#[test]
fn store_1_opens_whole_and_takes_new_copies() {
    let mut rig = Rig::new();
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1/home/undo");
    rig.sh(&format!("rm -r ../state/undo; cp -r '{frozen}' ../state; chmod -R u+w ../state"));
    rig.reopen();
    assert_eq!(rig.store.verify().unwrap(), 7);
    let request_id = RequestId("c4e9da60-c588-490d-87c6-7d40bdb468a4".parse().unwrap());
    let out = rig.root.join("out");
    let copy = (request_id, serde_json::json!({ "snapshot": 2_272_259_965_u32 }));
    let exported = rig.store.export(request_id, &[copy], &out).unwrap();
    assert_eq!((exported.changes.len(), exported.remains), (2, vec![]));
    rig.write("a", "old");
    rig.round_trip("echo new > a");
    assert_eq!(rig.sh("cat ../state/undo/format"), "myclaw undo store 3\n");
}

#[test]
fn store_2_opens_whole_and_its_open_journal_is_taken_in() {
    let mut rig = Rig::new();
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-2/home/undo");
    rig.sh(&format!("rm -r ../state/undo; cp -r '{frozen}' ../state; chmod -R u+w ../state"));
    rig.reopen();
    assert_eq!(rig.store.verify().unwrap(), 14);
    rig.store.trim(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    assert_eq!((rig.store.verify().unwrap(), stored(&rig, "journals")), (15, vec![]));
    for (request_id, files) in [
        ("2b79b06f-e7ef-46b7-b29b-76d461e36d4f", serde_json::json!({ "snapshot": 561_630_748 })),
        ("8efc7602-7d41-41ed-820b-9e0dd05feca3", serde_json::json!({ "project": 1 })),
        ("75ef0c28-0478-4745-9015-8cd3d720ac3a", serde_json::json!("journal")),
    ] {
        let (out, request_id) = (rig.root.join(request_id), RequestId(request_id.parse().unwrap()));
        rig.store.export(request_id, &[(request_id, files)], &out).unwrap();
        assert!(picture(&out).values().any(|(_, content)| !content.is_empty()), "{request_id}");
    }
    rig.write("a", "old");
    rig.round_trip("echo new > a");
}

#[test]
fn store_3_opens_whole_with_its_notes_and_its_open_journal_is_taken_in() {
    let mut rig = Rig::new();
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-3/home/undo");
    rig.sh(&format!("rm -r ../state/undo; cp -r '{frozen}' ../state; chmod -R u+w ../state"));
    rig.reopen();
    assert_eq!(rig.store.verify().unwrap(), 14);
    assert_eq!(rig.store.past_undos().unwrap().len(), 1);
    rig.store.trim(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    assert_eq!((rig.store.verify().unwrap(), stored(&rig, "journals")), (15, vec![]));
    let (mut saved, mut told) = (Vec::new(), Vec::new());
    for snapshot in stored(&rig, "snapshots") {
        let name = snapshot.file_name().unwrap().to_str().unwrap();
        let [id, number, "before"] = Vec::from_iter(name.split('.'))[..] else { continue };
        let files = match number.parse::<u32>().unwrap() {
            0 => serde_json::json!("journal"),
            number => serde_json::json!({ "scan": number }),
        };
        rig.actions = vec![(RequestId(id.parse().unwrap()), files)];
        let out = rig.root.join(id);
        assert!(rig.store.export(rig.actions[0].0, &rig.actions, &out).unwrap().remains.is_empty());
        saved.extend(picture(&out).into_values().map(|(_, content)| content));
        let account = rig.plan(false).account();
        told.extend([rig.remains(&account), account.generated].concat());
    }
    let copies = |text: String| saved.iter().filter(|it| **it == text.as_bytes()).count();
    let texts = ["as it was\n".repeat(4000), "large\n".repeat(12_000), "old".into()];
    assert_eq!(texts.map(copies), [7, 2, 2]);
    let notes = ["another name of the file", "__pycache__", "was cut off"];
    let lines = |words| told.iter().filter(|line| line.contains(words)).count();
    assert_eq!(notes.map(lines), [2, 2, 0], "{told:#?}");
    rig.actions.clear();
    rig.write("a", "old");
    rig.round_trip("echo new > a");
}
