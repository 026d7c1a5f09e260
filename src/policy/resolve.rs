//! Finds out where a path leads, whether or not it exists.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::disk::Disk;

/// The kernel's own limits.
const LINKS_MAX: usize = 40;
const PATH_BYTES_MAX: usize = 4096;

/// Where a path leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    /// With every component followed but the last: what `rm` and `mv` act on.
    pub location: PathBuf,
    /// Followed to the end: what a write acts on.
    pub real: PathBuf,
}

/// Resolves `~`, `..` and symlinks, dangling ones too, as the kernel would.
///
/// # Errors
/// The path is empty or too long, its links loop, a folder on the way cannot be searched, or it
/// goes through a link in `/proc` that means something else to each process.
pub fn resolve(path: &Path, cwd: &Path, home: &Path) -> io::Result<Resolved> {
    Disk::Local.resolve(path, cwd, home)
}

/// [`resolve`], with `link_at` to say where a link leads.
pub(super) fn resolve_with(
    path: &Path,
    cwd: &Path,
    home: &Path,
    link_at: impl Fn(&Path) -> io::Result<Option<PathBuf>>,
) -> io::Result<Resolved> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.is_empty() || bytes.len() > PATH_BYTES_MAX || bytes.contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a valid path"));
    }
    let absolute = absolute(path, cwd, home);
    if !absolute.is_absolute() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "no folder to start from"));
    }
    // With a closing slash, even `rm` acts on what a link leads to.
    let follows_last = bytes.ends_with(b"/") || bytes.ends_with(b"/.") || bytes == b".";
    let mut ahead: Vec<OsString> = steps(&absolute).collect();
    let (mut real, mut location, mut links) = (PathBuf::from("/"), None, 0);
    while let Some(step) = ahead.pop() {
        if step == ".." {
            real.pop();
            continue;
        }
        real.push(step);
        let Some(destination) = link_at(&real)? else { continue };
        links += 1;
        if links > LINKS_MAX {
            return Err(io::Error::other("too many levels of symbolic links"));
        }
        if real.starts_with("/proc") && real.components().count() > 3 {
            return Err(io::Error::other("it leads somewhere else for each process"));
        }
        if ahead.is_empty() && !follows_last {
            location.get_or_insert_with(|| real.clone());
        }
        real.pop();
        if destination.is_absolute() {
            real = PathBuf::from("/");
        }
        ahead.extend(steps(&destination));
    }
    Ok(Resolved { location: location.unwrap_or_else(|| real.clone()), real })
}

/// Puts `home` for a leading `~`.
pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) if rest.as_os_str().is_empty() => home.to_owned(),
        Ok(rest) => home.join(rest),
        Err(_) => path.to_owned(),
    }
}

/// Puts `home` for a leading `~`, and `cwd` before a relative path.
pub(super) fn absolute(path: &Path, cwd: &Path, home: &Path) -> PathBuf {
    cwd.join(expand_home(path, home))
}

/// Removes `.` and `..` from an absolute path by its text alone, as `cd` does.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            other => tidy.push(other),
        }
    }
    tidy
}

/// The names and `..`s of a path, last first.
fn steps(path: &Path) -> impl Iterator<Item = OsString> {
    path.components()
        .rev()
        .filter(|component| matches!(component, Component::Normal(_) | Component::ParentDir))
        .map(|component| component.as_os_str().to_owned())
}
