//! Reads which files a Codex `apply_patch` patch changes.

use crate::approval::Change;

/// A file that a patch changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PatchedFile<'a> {
    /// As the patch spells it.
    pub path: &'a str,
    /// What happens to it.
    pub change: Change,
}

/// Why a patch could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    /// The opening or the closing marker is missing.
    #[error("the patch does not lie between `*** Begin Patch` and `*** End Patch`")]
    Unframed,
    /// A marker is unknown, misplaced or names no file.
    #[error("line {0} of the patch has a marker that is not understood")]
    Marker(usize),
    /// The patch names no file.
    #[error("the patch names no file")]
    Empty,
}

/// The patch without its content. It names the same files, and is unreadable if the patch is.
pub(crate) fn outline(patch: &str) -> String {
    Vec::from_iter(patch.lines().filter(|line| line.trim().starts_with("*** "))).join("\n")
}

/// The changes that a patch makes, in order.
///
/// Codex accepts padded markers, so a context line that looks like one counts as one too: naming a
/// file too many is safe, and missing one is not.
pub fn changes(patch: &str) -> Result<Vec<PatchedFile<'_>>, PatchError> {
    let mut changes: Vec<PatchedFile<'_>> = Vec::new();
    let (mut begun, mut ended, mut updated) = (false, false, None);
    for (index, line) in patch.lines().enumerate() {
        let Some(marker) = line.trim().strip_prefix("*** ") else { continue };
        let (kind, path) = marker.split_once(": ").unwrap_or((marker, ""));
        let touch = match kind {
            "Begin Patch" | "End Patch" => {
                begun |= kind == "Begin Patch";
                ended = kind == "End Patch";
                continue;
            }
            "End of File" => continue,
            "Add File" | "Update File" | "Move to" => Change::Write,
            "Delete File" => Change::Remove,
            _ if line.starts_with(' ') && !marker.contains(':') => continue,
            _ => return Err(PatchError::Marker(index + 1)),
        };
        if !begun || path.is_empty() || path.starts_with(char::is_whitespace) {
            return Err(PatchError::Marker(index + 1));
        }
        if kind == "Move to" {
            let source: usize = updated.ok_or(PatchError::Marker(index + 1))?;
            // After a padded marker, which may be mere context, the source may be written in place.
            if line.starts_with('*') {
                changes[source].change = Change::Move;
            }
        }
        updated = (kind == "Update File").then_some(changes.len());
        ended = false;
        changes.push(PatchedFile { path, change: touch });
    }
    match (begun && ended, changes.is_empty()) {
        (false, _) => Err(PatchError::Unframed),
        (true, true) => Err(PatchError::Empty),
        (true, false) => Ok(changes),
    }
}
