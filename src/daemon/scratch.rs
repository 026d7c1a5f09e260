//! Keeps the senders' scratch space within bounds.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::policy::Scratch;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How often the daemon looks.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// The first commands should not have to share the disk.
const FIRST_DELAY: Duration = Duration::from_secs(60);

/// How much of a sender's scratch space stays.
#[derive(Debug, Clone, Copy)]
struct Limits {
    /// A sender that has run nothing for this long loses all of it.
    idle: Duration,
    /// A temporary file goes once nothing in it has changed for this long.
    temporary: Duration,
    /// Beyond this size, what was changed least lately goes.
    bytes: u64,
}

const LIMITS: Limits =
    Limits { idle: DAY.saturating_mul(14), temporary: DAY.saturating_mul(3), bytes: 10 << 30 };

/// Cleans up for as long as the daemon runs.
pub(super) async fn run(state: PathBuf) {
    tokio::time::sleep(FIRST_DELAY).await;
    loop {
        let state = state.clone();
        let _ = tokio::task::spawn_blocking(move || sweep(&state, LIMITS, SystemTime::now())).await;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// Cleans up after each sender that has no command running.
fn sweep(state: &Path, limits: Limits, now: SystemTime) {
    let age = |time: SystemTime| now.duration_since(time).unwrap_or_default();
    for records in entries(&state.join(Scratch::RECORDS)) {
        let Ok(unused) = File::open(&records) else { continue };
        let (Ok(()), Ok(used)) =
            (unused.try_lock(), records.metadata().and_then(|it| it.modified()))
        else {
            continue;
        };
        let [temporary, cache] = ["temporary", "cache"].map(|name| {
            let is_own = |it: fs::Metadata| it.is_dir() && it.uid() == crate::platform::own_uid();
            records.join(name).read_link().ok().filter(|it| it.symlink_metadata().is_ok_and(is_own))
        });
        if age(used) > limits.idle {
            temporary.iter().chain(&cache).chain([&records]).for_each(|folder| remove(folder));
            continue;
        }
        let parts = |top: Option<PathBuf>| top.into_iter().flat_map(|top| entries(&top));
        let measured = |(path, is_temporary): (PathBuf, bool)| (measure(&path), is_temporary, path);
        let temporaries = parts(temporary).flat_map(|part| entries(&part)).map(|it| (it, true));
        let mut all: Vec<_> =
            temporaries.chain(parts(cache).map(|it| (it, false))).map(measured).collect();
        all.sort();
        let mut total: u64 = all.iter().map(|((_, bytes), ..)| bytes).sum();
        for ((changed, bytes), is_temporary, path) in all {
            if total > limits.bytes || is_temporary && age(changed) > limits.temporary {
                remove(&path);
                total -= bytes;
            }
        }
    }
}

/// A link has none: a command may have put it in a folder's place.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink());
    listing.into_iter().flatten().flatten().map(|entry| entry.path())
}

fn walk(path: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    WalkDir::new(path).follow_root_links(false).into_iter().flatten()
}

/// When anything at or below `path` last changed, and the room that it all takes.
fn measure(path: &Path) -> (SystemTime, u64) {
    let files = walk(path).filter_map(|entry| entry.path().symlink_metadata().ok());
    files.fold((SystemTime::UNIX_EPOCH, 0), |(latest, bytes), file| {
        (file.modified().map_or(latest, |time| time.max(latest)), bytes + file.blocks() * 512)
    })
}

/// What cannot be removed now is tried again at the next sweep.
fn remove(path: &Path) {
    if fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_err() {
        // Go makes its modules' folders read-only.
        for folder in walk(path).filter(|entry| entry.file_type().is_dir()) {
            let _ = fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700));
        }
        let _ = fs::remove_dir_all(path);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn old_and_excess_files_go_and_nothing_of_a_running_command_or_behind_a_link() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        let now = SystemTime::now();
        for (file, days) in
            [("t/tmp/old", 4), ("t/tmp/new", 0), ("c/a", 9), ("c/b", 5), ("kept/a", 9)]
        {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), [1; 8192]).unwrap();
            File::open(at(file)).unwrap().set_modified(now - DAY * days).unwrap();
        }
        fs::create_dir_all(at("scratch/id")).unwrap();
        for (target, link) in
            [("t", "scratch/id/temporary"), ("c", "scratch/id/cache"), ("kept", "t/run")]
        {
            symlink(at(target), at(link)).unwrap();
        }
        let left = || ["t/tmp/old", "t/tmp/new", "c/a", "c/b", "kept/a"].map(|it| at(it).exists());

        let command = File::open(at("scratch/id")).unwrap();
        command.lock_shared().unwrap();
        sweep(root.path(), LIMITS, now + DAY * 100);
        assert_eq!(left(), [true; 5]);
        command.unlock().unwrap();
        sweep(root.path(), Limits { bytes: 3 * 8192, ..LIMITS }, now);
        assert_eq!(left(), [false, true, false, true, true]);
        sweep(root.path(), LIMITS, now + DAY * 15);
        assert_eq!(left(), [false, false, false, false, true]);
    }
}
