//! Patterns of paths, as users write them in the config.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use wildmatch::WildMatch;

use super::disk::Disk;
use super::resolve::{absolute, tidy};

/// Names a path and everything below it, in any letter case. One that starts with neither `/` nor
/// `~` matches at any depth.
#[derive(Debug, Clone)]
pub(super) struct PathPattern {
    /// The part before the first wildcard, where the pattern is absolute.
    base: Option<PathBuf>,
    /// One for each further component. `None` is `**`.
    parts: Vec<Option<WildMatch>>,
}

impl PathPattern {
    /// Reads a pattern, or says what is wrong with it.
    pub(super) fn new(text: &str, home: &Path) -> Result<Self, &'static str> {
        let path = with_tilde(text.trim());
        if path.as_os_str().as_encoded_bytes().starts_with(b"$") {
            return Err("starts with a variable: write the path out, or start it with ~/");
        }
        let path = absolute(&path, Path::new(""), home);
        let mut names: Vec<_> = names(&path).collect();
        let base = if path.is_absolute() {
            let fixed = names.iter().take_while(|name| !name.contains(['*', '?'])).count();
            Some(names.drain(..fixed).fold(PathBuf::from("/"), |base, name| base.join(&*name)))
        } else if names.is_empty() || names.iter().any(|name| name == "..") {
            return Err("names no path: write a name, or a path that starts with / or ~/");
        } else {
            None
        };
        while names.last().is_some_and(|name| name.chars().all(|c| c == '*')) {
            names.pop();
        }
        let anywhere = base.is_none().then_some(None);
        let parts =
            names.iter().map(|name| (name != "**").then(|| WildMatch::new_case_insensitive(name)));
        Ok(Self { base, parts: anywhere.into_iter().chain(parts).collect() })
    }

    /// The pattern as written and, where symlinks make it differ, as it resolves now.
    pub(super) fn spellings(&self, disk: Disk) -> Vec<Self> {
        let Some(base) = &self.base else { return vec![self.clone()] };
        let mut bases = vec![tidy(base)];
        bases.extend(
            disk.resolve(base, base, base)
                .into_iter()
                .flat_map(|resolved| [resolved.location, resolved.real]),
        );
        bases.dedup();
        bases.into_iter().map(|base| Self { base: Some(base), parts: self.parts.clone() }).collect()
    }

    /// Whether `path` is, or lies below, something that the pattern names.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let mut names = names(path);
        let base = self.base.as_deref().unwrap_or(Path::new(""));
        if !self::names(base).all(|own| names.next().is_some_and(|name| same(&name, &own))) {
            return false;
        }
        // `reached[n]` says that the first `n` parts match the names so far.
        let mut reached = vec![false; self.parts.len() + 1];
        reached[0] = true;
        loop {
            for (index, part) in self.parts.iter().enumerate() {
                reached[index + 1] |= reached[index] && part.is_none();
            }
            if reached[self.parts.len()] {
                return true;
            }
            let Some(name) = names.next() else { return false };
            for (index, part) in self.parts.iter().enumerate().rev() {
                if let Some(part) = part {
                    reached[index + 1] |= reached[index] && part.matches(&name);
                    reached[index] = false;
                }
            }
        }
    }

    /// Whether the fixed part of the pattern lies in `folder`.
    pub(super) fn lies_in(&self, folder: &Path) -> bool {
        self.base.as_ref().is_some_and(|base| is_within(base, folder))
    }

    /// Whether only a look inside `folder` can tell that it holds no match.
    pub(super) fn may_match_below(&self, folder: &Path) -> bool {
        self.base.as_ref().is_none_or(|base| is_within(folder, base))
    }
}

/// Spells a leading `$HOME` as `~`.
pub(super) fn with_tilde(text: &str) -> PathBuf {
    let rest = ["$HOME", "${HOME}"].iter().find_map(|home| text.strip_prefix(home));
    match rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("~{rest}").into(),
        None => text.into(),
    }
}

/// The names and `..`s of a path, in order.
pub(super) fn names(path: &Path) -> impl Iterator<Item = Cow<'_, str>> {
    path.components()
        .filter(|component| matches!(component, Component::Normal(_) | Component::ParentDir))
        .map(|component| component.as_os_str().to_string_lossy())
}

/// Whether a tidy `path` is `folder` or below it. Some file systems ignore letter case, so this
/// does.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    let folder = folder.as_os_str().as_encoded_bytes();
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    path.split_at_checked(folder.len()).is_some_and(|(start, rest)| {
        matches!(rest.first(), None | Some(b'/')) && start.eq_ignore_ascii_case(folder)
    })
}

fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// Whether `name` is in a list of names parted by spaces, in any letter case. A listed name may
/// have one `*` in it, or one at each end.
pub(super) fn is_listed(name: &str, list: &str) -> bool {
    let name = name.as_bytes();
    list.as_bytes().split(|byte| *byte == b' ').any(|listed| match listed {
        [] => false,
        [b'*', inner @ .., b'*'] if !inner.is_empty() => {
            name.windows(inner.len()).any(|window| window.eq_ignore_ascii_case(inner))
        }
        [b'*', end @ ..] => {
            name.len() >= end.len() && name[name.len() - end.len()..].eq_ignore_ascii_case(end)
        }
        [start @ .., b'*'] => {
            name.len() >= start.len() && name[..start.len()].eq_ignore_ascii_case(start)
        }
        // Most names differ in their first letter.
        [first, ..] if !name.first().is_some_and(|it| it.eq_ignore_ascii_case(first)) => false,
        whole => match whole.iter().position(|byte| *byte == b'*') {
            Some(star) => {
                let (start, end) = (&whole[..star], &whole[star + 1..]);
                name.len() >= start.len() + end.len()
                    && name[..star].eq_ignore_ascii_case(start)
                    && name[name.len() - end.len()..].eq_ignore_ascii_case(end)
            }
            None => name.eq_ignore_ascii_case(whole),
        },
    })
}
