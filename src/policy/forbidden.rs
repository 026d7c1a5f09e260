//! The paths that no batch reaches, and the credential files among them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{DirEntry, FileType};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::build_files::guard_by_name;
use super::config::PolicyError;
use super::disk::Disk;
use super::extra_reach::add_new;
use super::guarded::{
    Guard, NOT_SECRET_NAMES, NOT_SYSTEM, Obeyed, SECRET_NAMES, SYSTEM, SYSTEM_SECRETS, UNDOTTED,
    hook_files, is_secret, is_undotted_settings, is_work_folder, may_be_guarded, moved, named,
};
use super::pattern::{PathPattern, is_listed, is_within, names};
use super::resolve::tidy;
use super::{AgentPlaces, Places, inside, is_hidden, with_names};
use crate::platform;

/// How many directory entries one question may look at.
pub(super) const ENTRIES_MAX: usize = 100_000;

/// How long it is trusted that the symlinks among the guarded places have not moved.
const LINKS_TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Among how many entries of a guarded folder symlinks are sought, and in how many of its folders.
const LINKS_SOUGHT_AMONG: usize = 200;
const LINK_FOLDERS_MAX: usize = 8;

#[derive(Debug)]
pub(super) struct Forbidden {
    disk: Disk,
    places: Places,
    real_home: PathBuf,
    added: Vec<(String, PathPattern)>,
    anchors: Mutex<Option<(Instant, Arc<Anchors>)>>,
    pub(super) obeyed: Obeyed,
}

/// The guarded places that only the disk can tell: a start-up file is often a link into a
/// repository of dotfiles, and a write there is just as bad.
#[derive(Debug)]
struct Anchors {
    built_in: Vec<(Guard, PathBuf)>,
    added: Vec<(String, PathPattern)>,
    /// Holds the senders' cache folders. They lie in myclaw's state folder, but are not its own.
    caches: PathBuf,
    /// The latest answer of [`Forbidden::guard_of_folder`].
    latest_folder: Mutex<Option<(OsString, Option<Guard>)>>,
}

impl Anchors {
    fn is_in_a_cache(&self, path: &Path) -> bool {
        with_names(path).nth(2).is_some_and(|(above, _)| is_within(above, &self.caches))
    }

    fn added_covering(&self, path: &Path) -> Option<String> {
        let (entry, _) = self.added.iter().find(|(_, pattern)| pattern.covers(path))?;
        Some(format!("listed in forbidden_paths as {entry}"))
    }

    fn added_in(&self, folder: &Path) -> Option<String> {
        let (entry, _) = self.added.iter().find(|(_, pattern)| pattern.lies_in(folder))?;
        Some(format!("{entry}, which is listed in forbidden_paths"))
    }
}

impl Forbidden {
    pub(super) fn new(places: Places, real_home: &Path, disk: Disk) -> Self {
        let real_home = real_home.to_owned();
        let (added, anchors, obeyed) = Default::default();
        Self { disk, places, real_home, added, anchors, obeyed }
    }

    /// With the user's own `forbidden_paths`.
    pub(super) fn with(self, added: &[String]) -> Result<Self, PolicyError> {
        let read = |entry: &String| match PathPattern::new(entry, &self.places.home) {
            Ok(pattern) => Ok((entry.clone(), pattern)),
            Err(fault) => Err(PolicyError::ForbiddenPath { entry: entry.clone(), fault }),
        };
        Ok(Self { added: added.iter().map(read).collect::<Result<_, _>>()?, ..self })
    }

    /// Whether the user has any `forbidden_paths`.
    pub(super) fn has_added(&self) -> bool {
        !self.added.is_empty()
    }

    /// The same for an agent, whose `PATH` adds to this process's.
    pub(super) fn for_agent(&self, agent: &AgentPlaces) -> Self {
        let mut places = Places { agent: agent.clone(), ..self.places.clone() };
        add_new(&mut places.agent.path_dirs, self.path_dirs().iter().cloned());
        Self { added: self.added.clone(), ..Self::new(places, &self.real_home, self.disk) }
    }

    pub(super) fn path_dirs(&self) -> &[PathBuf] {
        &self.places.agent.path_dirs
    }

    pub(super) fn places(&self) -> &Places {
        &self.places
    }

    /// Why `path` is forbidden. Given a count of entries to spend, it looks inside a folder too.
    pub(super) fn why(&self, path: &Path, entries_left: Option<&mut usize>) -> Option<String> {
        let anchors = self.anchors();
        let in_home = self.disk.with_any_home(path);
        let as_written = || anchors.added_covering(path);
        if let Some(why) = self.why_itself(&in_home, &anchors).or_else(as_written) {
            return Some(why);
        }
        let entries_left = entries_left?;
        if let Some(why) = self.holds_anchor(&in_home, &anchors).or_else(|| anchors.added_in(path))
        {
            return Some(format!("a folder that holds {why}"));
        }
        self.disk.below(path).find_map(|entry| {
            *entries_left = entries_left.saturating_sub(1);
            let Some(entry) = entry.ok().filter(|_| *entries_left > 0) else {
                return Some("a folder that could not be looked through in full".to_owned());
            };
            let name = entry.file_name().to_string_lossy();
            let suspect = !anchors.added.is_empty() || may_be_guarded(entry.path(), &name);
            let why = suspect.then(|| self.why_itself(entry.path(), &anchors)).flatten()?;
            Some(format!("a folder that holds {why} ({name})"))
        })
    }

    /// Why `path` is forbidden, or holds a place that is. This does not look inside it.
    pub(super) fn why_by_place(&self, path: &Path) -> Option<String> {
        let held = || self.holds_anchor(&self.disk.with_any_home(path), &self.anchors());
        self.why(path, None).or_else(|| Some(format!("a folder that holds {}", held()?)))
    }

    /// Why a change to `path` is held. Unless `by_name`, only the places that are fixed count.
    pub(super) fn guard(&self, path: &Path, by_name: bool) -> Option<Guard> {
        let anchors = self.anchors();
        let by_place = || self.fixed_kinds(path, &anchors).into_iter().min();
        let built_in = if by_name { self.built_in(path, &anchors) } else { by_place() };
        let listed = anchors.added_covering(path).map(|_| Guard::Listed);
        // The user's list comes before git's folder, in which a command may change much.
        (built_in.filter(|guard| listed.is_none() || *guard < Guard::Git).or(listed))
            .or_else(|| by_name.then(|| guard_by_name(path))?)
    }

    /// Whether one of the fixed places lies below `folder`.
    pub(super) fn has_place_below(&self, folder: &Path) -> bool {
        let is_below =
            |(kind, place): &(Guard, PathBuf)| kind.is_obeyed() && is_within(place, folder);
        self.anchors().built_in.iter().any(is_below)
    }

    /// The same by name, for a folder that a build asks about with each file that it writes there.
    pub(super) fn guard_of_folder(&self, folder: &Path) -> Option<Guard> {
        let anchors = self.anchors();
        let mut latest = platform::lock(&anchors.latest_folder);
        latest.take_if(|(asked, _)| asked != folder.as_os_str());
        latest.get_or_insert_with(|| (folder.into(), self.guard(folder, true))).1
    }

    /// The places of credentials and of myclaw's state, where they exist.
    pub(super) fn stores(&self) -> Vec<PathBuf> {
        let anchors = self.anchors();
        let places = anchors.built_in.iter().filter(|(kind, place)| self.is_store(*kind, place));
        let system = SYSTEM_SECRETS.iter().filter(|place| !place.starts_with("/dev/"));
        let places = places.map(|(_, place)| place.clone()).chain(system.map(PathBuf::from));
        places.filter(|place| self.disk.exists(place)).collect()
    }

    /// The folder that holds each sender's cache folder, resolved.
    pub(super) fn caches(&self) -> PathBuf {
        self.anchors().caches.clone()
    }

    pub(super) fn is_in_store(&self, path: &Path) -> bool {
        let anchors = self.anchors();
        if anchors.is_in_a_cache(path) {
            return false;
        }
        let in_home = inside(path, &self.real_home).unwrap_or(Path::new(""));
        let may_be_named = matches!(in_home.as_os_str().as_encoded_bytes(), [b'.' | b'L', ..]);
        may_be_named
            && named().any(|(kind, name)| is_secret(kind) && is_within(in_home, Path::new(name)))
            || SYSTEM_SECRETS
                .iter()
                .any(|place| !place.starts_with("/dev/") && is_within(path, Path::new(place)))
            || (anchors.built_in.iter())
                .any(|(kind, place)| is_within(path, place) && self.is_store(*kind, place))
    }

    /// myclaw's binary is one of its own files, but no secret.
    fn is_store(&self, kind: Guard, place: &Path) -> bool {
        kind == Guard::Credential || kind == Guard::Own && !self.disk.is_file(place)
    }

    pub(super) fn is_credential(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_listed(&name, NOT_SECRET_NAMES) {
            return false;
        }
        self.has_secret_name(path, &name)
            || SYSTEM_SECRETS.iter().any(|secret| is_within(path, Path::new(secret)))
            || path.starts_with("/proc") && is_listed(&name, "environ mem kcore")
            || self.kinds(path, &self.anchors()).any(is_secret)
    }

    /// Whether a credential store has its fixed place somewhere in `folder`.
    pub(super) fn holds_credential_store(&self, folder: &Path) -> bool {
        is_within(&self.real_home, &self.disk.with_any_home(folder))
            || folder.starts_with("/proc")
            || SYSTEM_SECRETS.iter().any(|secret| is_within(Path::new(secret), folder))
            || (self.anchors().built_in.iter())
                .any(|(kind, place)| is_secret(*kind) && is_within(place, folder))
    }

    /// The part of the gate that `path` belongs to: myclaw's files, or a host's hook settings.
    pub(super) fn part_of_gate(&self, path: &Path) -> Option<Guard> {
        let kind = self.kinds(path, &self.anchors()).next();
        kind.filter(|kind| matches!(kind, Guard::Own | Guard::AgentSettings))
    }

    /// Whether `path` is, holds or lies in one of myclaw's own files.
    pub(super) fn meets_own(&self, path: &Path) -> bool {
        let anchors = self.anchors();
        let meets = |place: &Path| path.starts_with(place) || place.starts_with(path);
        anchors.built_in.iter().any(|(kind, place)| *kind == Guard::Own && meets(place))
            && !anchors.is_in_a_cache(path)
    }

    /// Whether text that was not understood names a part of the gate.
    pub(super) fn mentions_gate(&self, text: &str) -> bool {
        const SIGNS: &str = "*disableAllHooks* *approver.sock* *MYCLAW_* */myclaw/* *.myclaw*";
        let names_file = |file: &str| {
            let stem = Path::new(file).with_extension("");
            is_listed(text, &format!("*{}*", stem.display()))
        };
        let own = self.places.own.iter().filter_map(|own| own.to_str());
        is_listed(text, SIGNS)
            || hook_files().any(names_file)
            || own.filter(|own| own.len() > 1).any(|own| text.contains(own))
    }

    fn has_secret_name(&self, path: &Path, name: &str) -> bool {
        let listed = is_listed(name, SECRET_NAMES) || name.starts_with(".env*");
        listed && !self.is_ordinary_env_file(path) && !self.disk.is_folder(path)
    }

    /// Whether a file that is named like a secret one is an example, or has the settings of the
    /// repository's tests.
    pub(super) fn is_ordinary_env_file(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_listed(&name, NOT_SECRET_NAMES)
            || is_listed(&name, ".env.test .env.testing .env.ci")
                && self.disk == Disk::Local
                && crate::git::staged_as(path, &[]) != crate::git::Staged::Not
    }

    fn why_itself(&self, path: &Path, anchors: &Anchors) -> Option<String> {
        let guard = self.built_in(path, anchors);
        guard.map(|guard| guard.phrase().to_owned()).or_else(|| anchors.added_covering(path))
    }

    fn built_in(&self, path: &Path, anchors: &Anchors) -> Option<Guard> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        (self.kinds(path, anchors).next())
            .or_else(|| self.is_system(path).then_some(Guard::System))
            .or_else(|| self.has_secret_name(path, &name).then_some(Guard::Credential))
    }

    /// The kinds of the fixed places in which `path` lies.
    fn fixed_kinds(&self, path: &Path, anchors: &Anchors) -> Vec<Guard> {
        let mut kinds = Vec::new();
        for (kind, place) in &anchors.built_in {
            if *kind == Guard::Own && anchors.is_in_a_cache(path) {
                continue;
            }
            // Where the home folder itself is on PATH, only what lies directly in it can be run.
            let shallow = *kind == Guard::Programs && is_within(&self.real_home, place);
            let inside =
                if shallow { path.parent() == Some(place) } else { is_within(path, place) };
            if inside && !is_work_folder(*kind, path.strip_prefix(place).unwrap_or(path)) {
                kinds.push(*kind);
            }
        }
        kinds
    }

    /// Each built-in reason why `path` is forbidden, but for being a system folder.
    fn kinds(&self, path: &Path, anchors: &Anchors) -> impl Iterator<Item = Guard> + use<> {
        let mut kinds = self.fixed_kinds(path, anchors);
        let in_cache = inside(path, &anchors.caches).filter(|_| anchors.is_in_a_cache(path));
        let searched = in_cache.unwrap_or(path);
        for (entry, name) in with_names(searched).filter(|(_, name)| is_hidden(name)) {
            let below = inside(searched, entry).unwrap_or(Path::new(""));
            let tail = Path::new(name).join(below);
            kinds.extend(named().filter_map(|(kind, name)| {
                (is_within(&tail, Path::new(name)) && !is_work_folder(kind, below)).then_some(kind)
            }));
            if is_listed(&name.to_string_lossy(), ".env*")
                && !(entry == searched && self.is_ordinary_env_file(path))
                // It is also a common name for a virtual environment.
                && !(path.ancestors().nth(below.iter().count()))
                    .is_some_and(|folder| self.disk.is_file(&folder.join("pyvenv.cfg")))
            {
                kinds.push(Guard::Environment);
            }
        }
        let in_home = inside(path, &self.real_home).unwrap_or(Path::new(""));
        let undotted = UNDOTTED.iter().filter(|(_, name)| is_within(in_home, Path::new(name)));
        kinds.extend(undotted.map(|(kind, _)| kind));
        if path.file_name().and_then(|name| name.to_str()).is_some_and(is_undotted_settings) {
            kinds.push(Guard::AgentSettings);
        }
        kinds.sort();
        kinds.into_iter()
    }

    pub(super) fn is_system(&self, path: &Path) -> bool {
        let in_home = self.real_home.parent().is_some() && path.starts_with(&self.real_home);
        names(path).next().is_none_or(|top| is_listed(&top, SYSTEM))
            && !in_home
            && !NOT_SYSTEM.iter().any(|open| path.starts_with(open))
    }

    /// What guarded place lies in `folder`, or would if it were made.
    fn holds_anchor(&self, folder: &Path, anchors: &Anchors) -> Option<String> {
        let in_home = folder.strip_prefix(&self.real_home).ok();
        let holds_home = is_within(&self.real_home, folder);
        let by_name = named().find(|(_, name)| {
            holds_home || in_home.is_some_and(|rest| is_within(Path::new(name), rest))
        });
        let by_place = || anchors.built_in.iter().find(|(_, place)| is_within(place, folder));
        let kind = by_name.map(|(kind, _)| kind).or_else(|| by_place().map(|(kind, _)| *kind));
        kind.map(|kind| kind.phrase().to_owned()).or_else(|| anchors.added_in(folder))
    }

    fn anchors(&self) -> Arc<Anchors> {
        let mut cached = platform::lock(&self.anchors);
        cached.take_if(|(found_at, _)| found_at.elapsed() > LINKS_TRUSTED_FOR);
        cached.get_or_insert_with(|| (Instant::now(), Arc::new(self.find_anchors()))).1.clone()
    }

    /// Where the symlinks in a guarded folder lead, as from `~/.ssh` into a repository of dotfiles.
    fn linked_from(&self, place: &Path) -> Vec<PathBuf> {
        let entries = |folder: &Path| self.disk.list(folder).into_iter().flatten().flatten();
        let is = |entry: &DirEntry, kind: fn(&FileType) -> bool| {
            entry.file_type().is_ok_and(|it| kind(&it))
        };
        let first: Vec<_> = entries(place).take(LINKS_SOUGHT_AMONG).collect();
        let folders = first.iter().filter(|entry| is(entry, FileType::is_dir));
        let second = folders.take(LINK_FOLDERS_MAX).flat_map(|folder| entries(&folder.path()));
        let second: Vec<_> = second.take(LINKS_SOUGHT_AMONG).collect();
        let links = first.iter().chain(&second).filter(|entry| is(entry, FileType::is_symlink));
        let home = &self.real_home;
        let real =
            links.filter_map(|link| Some(self.disk.resolve(&link.path(), home, home).ok()?.real));
        real.filter(|it| !it.starts_with(place) && !home.starts_with(it) && !self.is_system(it))
            .collect()
    }

    fn find_anchors(&self) -> Anchors {
        let home = &self.real_home;
        // One listing of the home folder spares a system call for each name that is absent.
        let present: HashSet<OsString> = self
            .disk
            .list(home)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name())
            .collect();
        let is_present =
            |name: &str| Path::new(name).iter().take(1).all(|first| present.contains(first));
        let in_home = named()
            .chain(hook_files().map(|name| (Guard::AgentSettings, name)))
            .filter(|(_, name)| is_present(name))
            .map(|(kind, name)| (kind, home.join(name)));
        let given = (self.places.own.iter().map(|own| (Guard::Own, own)))
            .chain(self.path_dirs().iter().map(|folder| (Guard::Programs, folder)))
            .filter(|(_, place)| place.is_absolute())
            .map(|(kind, place)| (kind, tidy(place)))
            .filter(|(kind, place)| *kind == Guard::Own || !self.is_system(place));
        // A variable often names the usual place, or `/dev/null`.
        let is_usual =
            |place: &Path| named().any(|(_, name)| place.strip_prefix(home) == Ok(Path::new(name)));
        let moved = moved(&self.places.agent).into_iter().map(|(kind, place)| (kind, tidy(&place)));
        let moved = moved.filter(|(kind, place)| {
            (is_secret(*kind) || !self.is_system(place))
                && !place.starts_with("/dev/null")
                && !home.starts_with(place)
                && !is_usual(place)
        });
        let mut built_in = Vec::new();
        for (kind, place) in given.chain(in_home).chain(moved) {
            let real = self.disk.resolve(&place, home, home).map(|resolved| resolved.real).ok();
            built_in.extend(real.filter(|real| *real != place).map(|real| (kind, real)));
            built_in.push((kind, place));
        }
        let of_dotfiles = |(kind, _): &&(Guard, PathBuf)| {
            matches!(kind, Guard::Credential | Guard::StartUp | Guard::Autostart)
        };
        let linked = built_in.iter().filter(of_dotfiles).flat_map(|(kind, place)| {
            self.linked_from(place).into_iter().map(|real| (*kind, real))
        });
        built_in.extend(Vec::from_iter(linked));
        let added = self.added.iter().flat_map(|(entry, pattern)| {
            pattern.spellings(self.disk).into_iter().map(|spelling| (entry.clone(), spelling))
        });
        let state = self.disk.resolve(&self.places.state, home, home).map(|it| it.real);
        let caches = state.unwrap_or_else(|_| self.places.state.clone()).join("cache");
        Anchors { built_in, added: added.collect(), caches, latest_folder: Mutex::default() }
    }
}
