//! The heading of one file's diff, in the form that `git apply` reads.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::gateway::diff::ListedFile;
use crate::text::{is_hidden, mask};
use crate::undo::{ChangeKind, FileDiff, FileMode};

/// `prefix` and `path` as git spells a name: in quotes, with octal escapes, if it has anything
/// but plain text. The result is safe on a terminal.
pub(super) fn quote(prefix: &str, path: &Path) -> String {
    let mut name = String::new();
    let octal = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("\\{byte:03o}")));
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in mask(chunk.valid()).chars() {
            match c {
                '"' | '\\' => name.extend(['\\', c]),
                _ if c.is_control() || is_hidden(c) => name += &octal(c.to_string().as_bytes()),
                _ => name.push(c),
            }
        }
        name += &octal(chunk.invalid());
    }
    let quotes = if name.contains('\\') { "\"" } else { "" };
    format!("{quotes}{prefix}{name}{quotes}")
}

/// Git knows only whether a file can be run.
fn git_mode(mode: FileMode) -> &'static str {
    match mode {
        FileMode::Link => "120000",
        FileMode::File(bits) if bits & 0o100 != 0 => "100755",
        FileMode::File(_) => "100644",
    }
}

/// The change of a file's mode or owner in words, if it had one.
pub(super) fn mode_change(file: &ListedFile) -> Option<String> {
    Some(match file.modes {
        [Some(FileMode::File(old)), Some(FileMode::File(new))] if old != new => {
            format!("mode {old:o} to {new:o}")
        }
        [Some(FileMode::File(_)), Some(FileMode::Link)] => "now a symbolic link".to_owned(),
        [Some(FileMode::Link), Some(FileMode::File(_))] => "no longer a symbolic link".to_owned(),
        _ if file.kind == ChangeKind::Mode => "another owner".to_owned(),
        _ => return None,
    })
}

/// The lines before a file's hunks, or why applying them would not give the file as it became.
/// `name` is relative if the file lies in the project.
pub(super) fn heading(
    name: &Path,
    file: &ListedFile,
    diff: &FileDiff,
) -> Result<Vec<String>, String> {
    let [old_mode, new_mode] = file.modes.map(|mode| mode.map(git_mode));
    let is_link = |mode: Option<FileMode>| mode == Some(FileMode::Link);
    let changes_kind = is_link(file.modes[0]) != is_link(file.modes[1]);
    let is_beyond_git = file.kind == ChangeKind::Mode && old_mode == new_mode || changes_kind;
    let text = name.to_string_lossy();
    if let Some(why) = diff.hidden {
        return Err(why.to_string());
    } else if name.is_absolute() {
        return Err("outside the project".to_owned());
    } else if name.iter().any(|part| part == ".git") {
        return Err("in git's own folder".to_owned());
    } else if diff.is_masked || mask(&text) != text {
        return Err("secrets are masked".to_owned());
    } else if let Some(change) = mode_change(file).filter(|_| is_beyond_git) {
        return Err(change);
    }

    let (old, new) = (quote("a/", name), quote("b/", name));
    let mut lines = vec![format!("diff --git {old} {new}")];
    match (old_mode, new_mode) {
        (None, Some(mode)) => lines.push(format!("new file mode {mode}")),
        (Some(mode), None) => lines.push(format!("deleted file mode {mode}")),
        (Some(old), Some(new)) if old != new => {
            lines.extend([format!("old mode {old}"), format!("new mode {new}")]);
        }
        _ => {}
    }
    if !diff.lines.is_empty() {
        // A tab tells `patch` where a name with spaces ends.
        let end = if text.contains(' ') { "\t" } else { "" };
        let side =
            |name, mode: Option<_>| mode.map_or("/dev/null".into(), |_| format!("{name}{end}"));
        lines.push(format!("--- {}", side(old, old_mode)));
        lines.push(format!("+++ {}", side(new, new_mode)));
    }
    Ok(lines)
}
