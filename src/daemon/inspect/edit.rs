//! Notes which arguments of a request are an edit. The diff is made only when a card is shown.

use super::Inspection;
use crate::approval::{Change, Edit, RequestDetails, TargetPath};
use crate::platform::files::present_text;
use crate::text::{diff, mask};

/// A larger file is not read to compare it with its new content.
pub(super) const COMPARED_BYTES_MAX: u64 = 2 << 20;

/// The one file that a request writes, if that is all that it touches.
pub(super) fn edited_file(details: &RequestDetails) -> Option<&TargetPath> {
    let [target] = &details.targets[..] else { return None };
    (target.change == Change::Write).then_some(target)
}

impl Inspection<'_> {
    pub(super) fn find_diff(&mut self, touches_credential: bool) {
        let args = &self.details.args;
        let is_about_files = self.request.classes().any(|class| class.name.is_fs());
        let Some((edit, names)) = Edit::of(args).filter(|_| is_about_files) else { return };
        let is_shown = match &edit {
            // A patch brings its own lines, with those for a credential file taken out.
            Edit::Patch(patch) => !patch.is_empty(),
            _ if touches_credential => false,
            Edit::Replace(pieces) => pieces.iter().any(|piece| piece.old != piece.new),
            Edit::Content(_) => edited_file(&self.details).is_some(),
            Edit::Cell(_) => true,
        };
        if !is_shown {
            return;
        }
        if self.masks_hide_change(&edit) {
            self.details.diff = vec![diff::HIDDEN_CHANGE.to_owned()];
        }
        let present = names.iter().filter(|name| args.contains_key(**name));
        self.details.diffed = present.map(|name| (*name).into()).collect();
    }

    /// Once the arguments are masked, this can no longer be told.
    fn masks_hide_change(&self, edit: &Edit) -> bool {
        match edit {
            Edit::Replace(pieces) => {
                pieces.iter().any(|piece| diff::masks_hide_change(piece.old, piece.new))
            }
            // A guest's file is not on this machine.
            Edit::Content(new) if !self.request.found.guest && mask(new) != *new => {
                edited_file(&self.details)
                    .and_then(|file| present_text(&file.real, COMPARED_BYTES_MAX).ok())
                    .is_some_and(|old| diff::masks_hide_change(&old, new))
            }
            Edit::Content(_) | Edit::Cell(_) | Edit::Patch(_) => false,
        }
    }
}
