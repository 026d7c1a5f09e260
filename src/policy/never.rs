//! The never list: classes and places that are refused without asking.

use std::path::Path;

use wildmatch::WildMatch;

use super::config::PolicyError;
use super::disk::Disk;
use super::forbidden::ENTRIES_MAX;
use super::pattern::PathPattern;
use crate::approval::{Class, EffectClass};

#[derive(Debug, Clone, Default)]
pub(super) struct NeverList(Vec<Entry>);

#[derive(Debug, Clone)]
struct Entry {
    written: String,
    verb: WildMatch,
    scope: WildMatch,
    /// The scope read as a place, which is how it applies to the `fs_*` verbs.
    place: Option<PathPattern>,
    /// If it refuses reading: the place as it is written, and as it resolved at the start.
    unread: Vec<PathPattern>,
}

impl NeverList {
    pub(super) fn new(patterns: &[String], home: &Path, disk: Disk) -> Result<Self, PolicyError> {
        patterns.iter().map(|text| Entry::new(text, home, disk)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The places that cannot be read.
    pub(super) fn reads(&self) -> impl Iterator<Item = &PathPattern> {
        self.0.iter().flat_map(|entry| &entry.unread)
    }

    /// The first pattern that refuses one of the classes or targets.
    pub(super) fn refusing(
        &self,
        disk: Disk,
        classes: &[Class],
        targets: &[(&str, &Path)],
    ) -> Option<&str> {
        self.0
            .iter()
            .find(|entry| entry.refuses(disk, classes, targets))
            .map(|entry| &*entry.written)
    }
}

impl Entry {
    fn new(written: &str, home: &Path, disk: Disk) -> Result<Self, PolicyError> {
        let (verb, scope) = written.split_once(':').unwrap_or((written, "*"));
        let (verb, scope) = (verb.trim(), scope.trim());
        if verb.is_empty() || verb.contains([' ', '/']) {
            return Err(PolicyError::Never(written.to_owned()));
        }
        let scope = match scope {
            "" => "*".to_owned(),
            _ if verb.eq_ignore_ascii_case("shell_run") && !scope.contains('/') => {
                scope.split_whitespace().collect::<Vec<_>>().join("_")
            }
            _ => scope.to_owned(),
        };
        let place = PathPattern::new(&scope, home).ok();
        if place.is_none() && verb.to_ascii_lowercase().starts_with("fs_") {
            return Err(PolicyError::Never(written.to_owned()));
        }
        let verb = WildMatch::new_case_insensitive(verb);
        let unread = place.iter().filter(|_| verb.matches("fs_read"));
        Ok(Self {
            written: written.to_owned(),
            unread: unread.flat_map(|place| place.spellings(disk)).collect(),
            verb,
            scope: WildMatch::new_case_insensitive(&scope),
            place,
        })
    }

    fn refuses(&self, disk: Disk, classes: &[Class], targets: &[(&str, &Path)]) -> bool {
        let spellings = || classes.iter().flat_map(|class| [&class.name, class.key()]);
        let has_verb = |class: &&EffectClass| self.verb.matches(class.verb().trim());
        if spellings().filter(has_verb).any(|class| self.scope.matches(class.scope().trim())) {
            return true;
        }
        let claimed: Vec<_> = spellings().filter(has_verb).filter_map(EffectClass::place).collect();
        let touched: Vec<_> = targets.iter().filter(|(verb, _)| self.verb.matches(verb)).collect();
        if claimed.is_empty() && touched.is_empty() {
            return false;
        }
        let mut entries_left = ENTRIES_MAX;
        self.place.iter().flat_map(|place| place.spellings(disk)).any(|place| {
            claimed.iter().any(|path| place.covers(path) || place.covers(&disk.with_any_home(path)))
                || touched.iter().any(|(_, path)| reaches(disk, &place, path, &mut entries_left))
        })
    }
}

/// Whether changing `path` changes something that `place` names. What cannot be ruled out counts.
fn reaches(disk: Disk, place: &PathPattern, path: &Path, entries_left: &mut usize) -> bool {
    if [path, &disk.with_any_home(path)]
        .iter()
        .any(|path| place.covers(path) || place.lies_in(path))
    {
        return true;
    }
    place.may_match_below(path)
        && disk.below(path).any(|entry| {
            *entries_left = entries_left.saturating_sub(1);
            *entries_left == 0 || entry.map_or(true, |entry| place.covers(entry.path()))
        })
}
