//! Colours and marks. The terminal's own background and text colour are left alone, the colours
//! are mid-tones that read on black and on white, and each comes with a mark or a word.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

use crate::story::Ink;

const GREY: Color = Color::Indexed(244);
const GREEN: Color = Color::Indexed(29);
const RED: Color = Color::Indexed(167);
const AMBER: Color = Color::Indexed(136);
const BLUE: Color = Color::Indexed(32);
const VIOLET: Color = Color::Indexed(134);
const WHITE: Color = Color::Indexed(231);

/// The line under the cursor, and the tab that is open.
pub(crate) const SELECTED: Style = Style::new().fg(WHITE).bg(Color::Indexed(25)).bold();
/// The badge of a view of the past.
pub(crate) const PAST: Style = Style::new().fg(WHITE).bg(Color::Indexed(91)).bold();
/// The badge of a ledger that is unsound.
pub(crate) const ALARM: Style = Style::new().fg(WHITE).bg(Color::Indexed(124)).bold();

impl From<Ink> for Style {
    fn from(ink: Ink) -> Self {
        match ink {
            Ink::Plain => Self::new(),
            Ink::Strong => Self::new().bold(),
            Ink::Faint => Self::new().fg(GREY),
            Ink::Claim => Self::new().italic(),
            Ink::Good => Self::new().fg(GREEN),
            Ink::Bad => Self::new().fg(RED),
            Ink::Warning => Self::new().fg(AMBER),
            Ink::Accent => Self::new().fg(BLUE),
            Ink::Special => Self::new().fg(VIOLET),
        }
    }
}

pub(crate) fn bold(ink: Ink) -> Style {
    Style::from(ink).bold()
}

/// Takes the colours out of a frame. What had a background is shown in reverse.
pub(crate) fn remove_colours(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        cell.modifier.set(Modifier::REVERSED, cell.bg != Color::Reset);
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}
