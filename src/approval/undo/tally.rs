//! Which of the four statuses an undo has earned.

use crate::approval::UndoStatus;

/// What one undo did and found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// It withdrew, stopped or reversed something.
    pub progressed: bool,
    /// It compared an action's files with their copy.
    pub compared: bool,
    /// An action that has a way back still runs, or files wait for a person's yes.
    pub is_open: bool,
    /// An action that has no way back still runs.
    pub is_unstoppable: bool,
    /// Something that has a way back was left as it is.
    pub left: bool,
    /// An action has effects that nothing reverses.
    pub lasting: bool,
    /// An action's copy has expired.
    pub expired: bool,
}

impl Tally {
    /// Whether anything of the trace's effect is still there.
    pub fn remains(self) -> bool {
        self.is_open || self.is_unstoppable || self.left || self.lasting || self.expired
    }

    /// The status, given that of the trace's undo before this one and whether the caller named
    /// the trace. Only a caller who names it is told again that the rest has no way back.
    pub fn status(self, earlier: Option<UndoStatus>, is_named: bool) -> UndoStatus {
        let is_live = self.is_open || self.is_unstoppable;
        if self.progressed {
            return if self.remains() { UndoStatus::Partial } else { UndoStatus::Undone };
        }
        let tells_again = self.left || is_named && earlier == Some(UndoStatus::Irreversible);
        if earlier.is_some() && !is_live && !tells_again {
            UndoStatus::AlreadyCompleted
        } else if self.is_open || self.left {
            UndoStatus::Partial
        } else if self.is_unstoppable || self.lasting {
            UndoStatus::Irreversible
        } else if self.compared && !self.expired {
            UndoStatus::Undone
        } else {
            UndoStatus::AlreadyCompleted
        }
    }
}

impl UndoStatus {
    /// The status of several traces' undos together.
    pub(crate) fn of_several(statuses: &[Self]) -> Self {
        let has = |status| statuses.contains(&status);
        match (has(Self::Undone), has(Self::Irreversible)) {
            _ if has(Self::Partial) => Self::Partial,
            (true, true) => Self::Partial,
            (true, false) => Self::Undone,
            (false, true) => Self::Irreversible,
            (false, false) => Self::AlreadyCompleted,
        }
    }
}

#[cfg(test)]
mod tests {
    use UndoStatus::{AlreadyCompleted, Irreversible, Partial, Undone};

    use super::*;

    fn tally(words: &str) -> Tally {
        Tally {
            progressed: words.contains("progressed"),
            compared: words.contains("compared"),
            is_open: words.contains("open"),
            is_unstoppable: words.contains("unstoppable"),
            left: words.contains("left"),
            lasting: words.contains("lasting"),
            expired: words.contains("expired"),
        }
    }

    #[test]
    fn each_finding_has_its_status() {
        for (found, earlier, is_named, expected) in [
            ("progressed compared", None, false, Undone),
            ("compared", None, false, Undone),
            ("progressed lasting", None, false, Partial),
            ("progressed expired", None, false, Partial),
            ("compared left", None, false, Partial),
            ("open", Some(Partial), false, Partial),
            ("compared lasting", None, false, Irreversible),
            ("unstoppable lasting", Some(Irreversible), false, Irreversible),
            ("", None, true, AlreadyCompleted),
            ("expired", None, true, AlreadyCompleted),
            ("lasting", Some(Irreversible), false, AlreadyCompleted),
            ("lasting", Some(Irreversible), true, Irreversible),
            ("lasting", Some(Partial), true, AlreadyCompleted),
            ("left", Some(Partial), false, Partial),
            ("left", Some(Partial), true, Partial),
            ("progressed", Some(Partial), false, Undone),
        ] {
            assert_eq!(tally(found).status(earlier, is_named), expected, "{found} {earlier:?}");
        }
    }

    #[test]
    fn nothing_is_called_undone_while_anything_remains() {
        for remains in ["open", "unstoppable", "left", "lasting", "expired"] {
            for done in ["", "progressed", "compared", "progressed compared"] {
                for earlier in UndoStatus::ALL.iter().copied().map(Some).chain([None]) {
                    for is_named in [false, true] {
                        let status = tally(&format!("{done} {remains}")).status(earlier, is_named);
                        assert_ne!(status, Undone, "{done} {remains} {earlier:?}");
                    }
                }
            }
        }
    }
}
