//! Making a sender's scratch space, and pointing a command's tools at it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags, mkdirat, open, openat, renameat, symlinkat};

use crate::platform::files::{birth, file_clock, open_regular};
use crate::policy::{Policy, Project, Scratch};

/// How long after its grant a host's tool may make the file that it was granted.
const TOOL_TIME_MAX: Duration = Duration::from_secs(60);

/// The folders of tools that keep a cache elsewhere than in `XDG_CACHE_HOME`: the variable that
/// moves each, and its usual place.
const MOVED_CACHES: [(&str, &str); 10] = [
    ("XDG_CACHE_HOME", "~/.cache"),
    ("npm_config_cache", "~/.npm"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("IPYTHONDIR", "~/.ipython"),
    ("JUPYTER_RUNTIME_DIR", "~/.local/share/jupyter/runtime"),
    ("GEM_SPEC_CACHE", "~/.gem/specs"),
    ("CCACHE_DIR", "~/.ccache"),
    ("CHROME_CONFIG_HOME", "~/.config/chromium"),
    ("VIRTUALENV_OVERRIDE_APP_DATA", "~/.local/share/virtualenv"),
    // tox hands on pip's variables, and not `XDG_CACHE_HOME`.
    ("PIP_CACHE_DIR", "~/.cache/pip"),
];

const GRADLE_CACHES: &str = "~/.gradle/caches";

/// Settings that have to be found in a folder that is moved.
const LINKED_SETTINGS: [&str; 3] =
    ["~/.gradle/gradle.properties", "~/.gradle/init.gradle", "~/.gradle/init.d"];

/// Variables that name a cache or shared build output, and do not have `CACHE` in their name.
const OTHER_CACHES: [&str; 4] = ["CARGO_TARGET_DIR", "PRE_COMMIT_HOME", "DENO_DIR", "GOTMPDIR"];

/// A sender's scratch space, for as long as a command uses it.
pub(super) struct Prepared {
    /// The variables that name its folders.
    pub variables: Vec<(OsString, OsString)>,
    /// Its shared lock keeps the daemon from cleaning up.
    pub in_use: Option<File>,
}

/// Makes what is missing of the sender's scratch space.
pub(super) fn prepare(policy: &Policy, project: &Project) -> io::Result<Prepared> {
    let Some(scratch) = policy.scratch() else {
        return Ok(Prepared { variables: Vec::new(), in_use: None });
    };
    make_folder(&scratch.records)?;
    let in_use = File::open(&scratch.records)?;
    in_use.lock_shared()?;
    in_use.set_modified(SystemTime::now())?;
    let (temporary, runtime) = (scratch.temporary.join("tmp"), scratch.temporary.join("run"));
    for (folder, name) in [(&scratch.temporary, "temporary"), (&scratch.cache, "cache")] {
        if make_own_folder(folder)? || scratch.records.join(name).symlink_metadata().is_err() {
            replace_link(folder, &scratch.records.join(name))?;
        }
    }
    for folder in [&temporary, &runtime, &scratch.cache.join("xdg_cache_home")] {
        make_own_folder(folder)
            .or_else(|_| fs::remove_file(folder).and(make_own_folder(folder)))?;
    }
    link_stores(policy, scratch);
    // Without it, pre-commit fetches and builds each hook again.
    let _ = copy_list_of_hooks(policy, scratch);

    let is_outside = |path: &Path| !project.contains(path) && !policy.is_in_store(path);
    let moved = MOVED_CACHES.map(|(name, _)| name).into_iter();
    let moved = moved.filter(|name| policy.variable(name).is_none_or(|it| !project.contains(it)));
    let is_cache =
        |name: &str| name.to_uppercase().contains("CACHE") || OTHER_CACHES.contains(&name);
    let others = policy.variables().filter(|(name, path)| {
        is_cache(name) && is_outside(path) && !path.is_file() && !policy.holds_store(path)
    });
    let caches = moved.chain(others.map(|(name, _)| name));
    let caches = caches.map(|name| (name, scratch.cache.join(name.to_lowercase())));
    let folders = [("TMPDIR", &temporary), ("TMP", &temporary), ("TEMP", &temporary)];
    let folders = folders.into_iter().chain([("XDG_RUNTIME_DIR", &runtime)]);
    let variables = folders.map(|(name, folder)| (name, folder.clone())).chain(caches);
    let variables = variables.chain(places_of_stores(policy));
    let variables = variables.map(|(name, folder)| (name.into(), folder.into())).collect();
    Ok(Prepared { variables, in_use: Some(in_use) })
}

/// The variables that lead tools to shared stores, where a link will not do.
fn places_of_stores(policy: &Policy) -> impl Iterator<Item = (&str, PathBuf)> {
    // An environment's scripts name its path, which has to last.
    let of_poetry = policy.poetrys_usual_place().map(|place| ("POETRY_VIRTUALENVS_PATH", place));
    // The person's Gradle daemon keeps the lock of its store, but lets others read without it.
    let of_gradle = Some(policy.place(GRADLE_CACHES)).filter(|it| it.join("modules-2").is_dir());
    of_poetry.into_iter().chain(of_gradle.map(|place| ("GRADLE_RO_DEP_CACHE", place)))
}

/// Lets tools find the shared stores, and their settings, in the caches that were moved. A tool
/// that finds none fetches what it needs again.
fn link_stores(policy: &Policy, scratch: &Scratch) {
    let stores = policy.stores().iter().filter(|store| !store.usual.starts_with(GRADLE_CACHES));
    let stores = stores.map(|store| (store.usual, store.folder.clone()));
    for (usual, real) in stores.chain(LINKED_SETTINGS.map(|it| (it, policy.place(it)))) {
        let link = MOVED_CACHES.iter().find_map(|(name, moved)| {
            let inner = Path::new(usual).strip_prefix(moved).ok()?;
            Some(Path::new(&name.to_lowercase()).join(inner))
        });
        if let Some(link) = link.filter(|_| real.exists()) {
            let _ = link_below(&scratch.cache, &link, &real);
        }
    }
}

/// Makes a link at `inner` below `top`, by way of no other link: a command may have made one.
fn link_below(top: &Path, inner: &Path, target: &Path) -> io::Result<()> {
    if top.join(inner).symlink_metadata().is_ok() {
        return Ok(());
    }
    Ok(symlinkat(target, folder_of(top, inner)?, inner.file_name().unwrap_or_default())?)
}

/// Gives the sender's pre-commit the person's list of installed hooks, whenever that has changed.
/// It is a copy, since a command could otherwise have the person's pre-commit run its own code.
fn copy_list_of_hooks(policy: &Policy, scratch: &Scratch) -> io::Result<()> {
    let mut list = open_regular(&policy.pre_commit_home().join("db.db"))?;
    let inner = Path::new(match policy.variable("PRE_COMMIT_HOME") {
        Some(_) => "pre_commit_home/db.db",
        None => "xdg_cache_home/pre-commit/db.db",
    });
    let copied_at = scratch.cache.join(inner).symlink_metadata().and_then(|copy| copy.modified());
    if copied_at.ok() >= Some(list.metadata()?.modified()?) {
        return Ok(());
    }
    let (folder, draft) = (folder_of(&scratch.cache, inner)?, uuid::Uuid::new_v4().to_string());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    io::copy(&mut list, &mut File::from(openat(&folder, &draft, flags, Mode::RUSR | Mode::WUSR)?))?;
    Ok(renameat(&folder, &draft, &folder, "db.db")?)
}

/// Makes and opens the folder that is to hold `inner` below `top`, by way of no link.
fn folder_of(top: &Path, inner: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = open(top, flags, Mode::empty())?;
    for name in inner.parent().into_iter().flatten() {
        let _ = mkdirat(&folder, name, Mode::RWXU);
        folder = openat(&folder, name, flags, Mode::empty())?;
    }
    Ok(folder)
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Says whether it had to be made. Another user can have taken its name.
fn make_own_folder(folder: &Path) -> io::Result<bool> {
    let is_new = folder.symlink_metadata().is_err();
    let found = make_folder(folder).and_then(|()| folder.symlink_metadata());
    match found {
        Ok(found) if found.is_dir() && found.uid() == crate::platform::own_uid() => Ok(is_new),
        _ => Err(io::Error::other(format!(
            "its scratch folder {} cannot be made, or is not yours: remove that, or point TMPDIR \
             at a folder of your own",
            folder.display()
        ))),
    }
}

pub(super) fn replace_link(target: impl AsRef<Path>, link: &Path) -> io::Result<()> {
    let _ = fs::remove_file(link);
    match symlink(target, link) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// Records that the sender has just made what is at `path`, or has taken it away. Without the
/// record, the sender's next use of it gets a card.
pub(super) fn record(policy: &Policy, path: &Path) {
    if let Some(scratch) = policy.scratch().filter(|_| policy.can_be_claimed(path)) {
        let _ = match birth(path) {
            Some(born) => replace_link(Scratch::claim_text(born, born), &scratch.claim_on(path)),
            None => fs::remove_file(scratch.claim_on(path)),
        };
    }
}

/// Records that a host's tool, or an unconfined command, is about to make or replace these paths.
pub(crate) fn claim_targets(policy: &Policy, root: &Path, targets: impl Iterator<Item = PathBuf>) {
    let Some(scratch) = policy.scratch() else { return };
    for target in targets.filter_map(|path| Some(policy.resolve(&path, root).ok()?.location)) {
        let Some(entry) = policy.temporary_entry(&target) else { continue };
        if policy.is_scratch(&target, &policy.project(root)) && !entry.is_dir() {
            let now = file_clock();
            let claim = Scratch::claim_text(birth(entry).unwrap_or(now), now + TOOL_TIME_MAX);
            let _ = make_folder(&scratch.records)
                .and_then(|()| replace_link(claim, &scratch.claim_on(entry)));
        }
    }
}
