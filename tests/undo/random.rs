//! Random trees and random actions, by seed. `UNDO_SEEDS=5000` runs more of them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use fastrand::Rng;
use myclaw::approval::{Change, RequestDetails, TargetPath};

use crate::rig::{Picture, Rig, chmod, noise, picture};

const NAMES: [&[u8]; 7] = [b"a", b"b", b"a.b", b"a b\n", b"caf\xc3\xa9", b"\xff\xfe", b"-"];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("UNDO_SEEDS").map_or(60, |count| count.parse().unwrap())
}

enum Operation {
    Write(PathBuf, Vec<u8>),
    MakeFolder(PathBuf),
    Link(PathBuf, PathBuf),
    Chmod(PathBuf, u32),
    Move(PathBuf, PathBuf),
    Delete(PathBuf),
}

impl Operation {
    fn pick(rng: &mut Rng, rig: &Rig) -> Self {
        let all: Vec<_> = picture(&rig.work).into_keys().map(|path| rig.path(path)).collect();
        let folders: Vec<_> =
            all.iter().filter(|path| !path.is_symlink() && path.is_dir()).collect();
        let place =
            rng.choice(&folders).unwrap().join(OsStr::from_bytes(rng.choice(NAMES).unwrap()));
        let existing = rng.choice(&all[1..]).cloned().unwrap_or(place.clone());
        match rng.u8(..12) {
            0..4 => {
                let size = if rng.u8(..25) == 0 {
                    300_000
                } else {
                    rng.choice([0, 1, 90, 5000, 40_000]).unwrap()
                };
                // Few contents, so that paths often have the same, and return to earlier ones.
                Self::Write(place, noise(rng.u64(..3), size))
            }
            4..6 => Self::MakeFolder(place),
            6 => Self::Link(
                place,
                rng.choice([existing, rig.root.join("outside"), "nowhere".into()]).unwrap(),
            ),
            7 => Self::Chmod(existing, rng.choice([0o700, 0o755, 0o2775, 0o4711, 0o1777]).unwrap()),
            8..10 => Self::Move(existing, place),
            _ => Self::Delete(existing),
        }
    }

    fn targets(&self) -> Vec<TargetPath> {
        let paths = match self {
            Self::Write(path, _) | Self::Link(path, _) | Self::Chmod(path, _) => {
                vec![(path, Change::Write)]
            }
            Self::MakeFolder(path) => vec![(path, Change::Create)],
            Self::Move(from, to) => vec![(from, Change::Move), (to, Change::Write)],
            Self::Delete(path) => vec![(path, Change::Remove)],
        };
        let target = |(path, change): (&PathBuf, _)| TargetPath {
            given: path.clone(),
            location: path.clone(),
            real: path.clone(),
            change,
            verb: None,
        };
        paths.into_iter().map(target).collect()
    }

    /// Some fail, as real actions do. None goes through a link.
    fn apply(&self) {
        let _ = match self {
            Self::Write(path, _) | Self::Chmod(path, _) if path.is_symlink() => Ok(()),
            Self::Write(path, content) => fs::write(path, content),
            Self::MakeFolder(path) => fs::create_dir(path),
            Self::Link(path, target) => symlink(target, path),
            Self::Chmod(path, mode) => path.metadata().map(|_| chmod(path, *mode)),
            Self::Move(from, to) => fs::rename(from, to),
            Self::Delete(path) => fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)),
        };
    }
}

/// A random tree, and then a random trace in it. It gives the tree as it was before the trace.
fn trace(rng: &mut Rng, rig: &mut Rig, finishes: impl Fn(&mut Rng) -> bool) -> Picture {
    fs::create_dir(rig.root.join("outside")).unwrap();
    (0..30).for_each(|_| Operation::pick(rng, rig).apply());
    let before = picture(&rig.work);
    for _ in 0..rng.u8(1..10) {
        if rng.bool() {
            rig.protect(".");
            (0..rng.u8(1..8)).for_each(|_| Operation::pick(rng, rig).apply());
        } else {
            let operation = Operation::pick(rng, rig);
            rig.save_details(&RequestDetails {
                targets: operation.targets(),
                ..RequestDetails::default()
            });
            operation.apply();
        }
        if finishes(rng) {
            rig.finish();
        }
    }
    before
}

#[track_caller]
fn assert_same(rig: &Rig, expected: &Picture, what: String) {
    let found = picture(&rig.work);
    let differing: Vec<_> = found
        .keys()
        .chain(expected.keys())
        .filter(|path| found.get(*path) != expected.get(*path))
        .collect();
    assert!(differing.is_empty(), "{what}: {differing:?}");
    assert_eq!(picture(&rig.root.join("outside")).len(), 1, "{what}");
}

#[test]
fn random_edits_moves_and_deletes_come_back_byte_for_byte_and_mode_for_mode() {
    for seed in seeds() {
        let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new());
        let may_guess = seed % 3 == 0;
        let before = trace(&mut rng, &mut rig, |rng| !may_guess || rng.bool());
        let after = picture(&rig.work);
        for round in 0..2 {
            assert_eq!(rig.apply(rig.plan(may_guess)).remains, [], "seed {seed}");
            assert_same(&rig, &before, format!("seed {seed}, undo {round}"));
            assert_eq!(rig.plan(may_guess).account(), Default::default(), "seed {seed}");
            assert_eq!(rig.redo().remains, [], "seed {seed}");
            assert_same(&rig, &after, format!("seed {seed}, redo {round}"));
        }
        rig.store.verify().unwrap();
    }
}

#[test]
fn random_later_changes_survive_an_undo_and_a_redo_takes_all_of_it_back() {
    for seed in seeds() {
        let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new());
        trace(&mut rng, &mut rig, |_| true);
        for mark in 0..rng.u8(1..6) {
            match Operation::pick(&mut rng, &rig) {
                Operation::Write(path, _) => {
                    Operation::Write(path, format!("by hand {mark}").into()).apply()
                }
                operation => operation.apply(),
            }
        }
        let later = picture(&rig.work);
        let preview = rig.plan(true).account();
        let account = rig.undo();
        assert_eq!(
            (preview.changes.len(), &preview.remains),
            (account.changes.len(), &account.remains),
            "seed {seed}"
        );
        let undone = picture(&rig.work);
        for (path, state) in
            later.iter().filter(|(_, (_, content))| content.starts_with(b"by hand"))
        {
            assert_eq!(undone.get(path), Some(state), "seed {seed}: {path:?}");
        }
        assert_eq!(rig.redo().remains, [], "seed {seed}");
        assert_same(&rig, &later, format!("seed {seed}"));
    }
}
