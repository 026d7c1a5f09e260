//! Taking apart a path that has no `.`, `..` or empty part, as a resolved one has not.
//!
//! `Path`'s own methods parse it again at each step, which a confined command would feel: each of
//! its calls asks dozens of such questions.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// What follows `folder` in `path`, if that is the folder or lies below it.
pub(crate) fn inside<'p>(path: &'p Path, folder: &Path) -> Option<&'p Path> {
    let folder = folder.as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))? {
        [] => Some(Path::new("")),
        [b'/', rest @ ..] => Some(path_of(rest)),
        _ => None,
    }
}

/// `path` and then each folder above it but `/`, each with its own name.
pub(crate) fn with_names(path: &Path) -> impl Iterator<Item = (&Path, &OsStr)> {
    let bytes = path.as_os_str().as_bytes();
    let mut end = bytes.len();
    let parts = bytes.rsplit(|byte| *byte == b'/').map(move |name| {
        let whole = path_of(&bytes[..end]);
        end = end.saturating_sub(name.len() + 1);
        (whole, OsStr::from_bytes(name))
    });
    parts.filter(|(_, name)| !matches!(name.as_bytes(), b"" | b"."))
}

/// Whether a name starts with a dot.
pub(crate) fn is_hidden(name: impl AsRef<OsStr>) -> bool {
    name.as_ref().as_bytes().starts_with(b".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_standard_library() {
        let absolute = ["/", "/a", "/a.b", "/a/b", "/a/bc", "/a/b/.c/d"].map(Path::new);
        for path in absolute {
            for folder in absolute.into_iter().chain([Path::new("/a/")]) {
                assert_eq!(inside(path, folder), path.strip_prefix(folder).ok());
            }
        }
        for path in absolute.into_iter().chain(["", "a", "a/b", "./a/./b//c/"].map(Path::new)) {
            let expected = path.ancestors().filter_map(|it| Some((it, it.file_name()?)));
            assert!(with_names(path).eq(expected), "{path:?}");
        }
    }
}
