//! The colours and line-drawing characters that a terminal gets.

use anstyle::{AnsiColor, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const CLAIM: Style = Style::new().italic();
pub(super) const ALERT: Style = AnsiColor::Red.on_default().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const CALM: Style = AnsiColor::Cyan.on_default();
pub(super) const TUTOR: Style = AnsiColor::Magenta.on_default();

/// What a terminal can be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Theme {
    Colour,
    /// Cursor movement, and no styles.
    Monochrome,
    /// No escape sequences, and nothing drawn but ASCII.
    Dumb,
}

impl Theme {
    pub(super) fn from_env() -> Self {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        match (set("TERM"), set("NO_COLOR")) {
            (None, _) => Self::Dumb,
            (Some(term), _) if term == "dumb" => Self::Dumb,
            (_, Some(_)) => Self::Monochrome,
            (_, None) => Self::Colour,
        }
    }

    pub(super) fn paint(self, style: Style, text: &str) -> String {
        match self {
            Self::Colour if !text.is_empty() => format!("{style}{text}{style:#}"),
            _ => text.to_owned(),
        }
    }

    /// `fancy`, or `ascii` on a dumb terminal.
    pub(super) fn either<T>(self, fancy: T, ascii: T) -> T {
        if self == Self::Dumb { ascii } else { fancy }
    }

    /// What begins a row that goes on from the one above.
    pub(super) fn continuation(self) -> &'static str {
        self.either("↳", "\\")
    }
}
