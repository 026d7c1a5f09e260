//! A page as it is being read: wrapped to a width, and scrolled.

use std::ops::Range;

use myclaw::text::wrap::wrap;
use unicode_width::UnicodeWidthStr;

use crate::browse::input::Motion;
use crate::story::{Fit, Page};

/// So much of a page is wrapped until it is scrolled. A request can be a megabyte long, and the
/// cursor should pass over it as fast as over any other.
const UNSCROLLED_BYTES_MAX: usize = 64 << 10;
const LABEL_WIDTH_MAX: usize = 18;

#[derive(Debug, Clone, Default)]
pub(crate) struct Pane {
    pub page: Page,
    /// The first row in sight.
    pub top: usize,
    /// How many rows were in sight when it was last drawn.
    pub height: usize,
    /// Each row on the screen: its line, and its part of that line's text.
    pub rows: Vec<(usize, Range<usize>)>,
    pub label_width: usize,
    /// The width that `rows` were made for, and whether they reach the end of the page.
    pub wrapped: Option<(usize, bool)>,
}

impl From<Page> for Pane {
    fn from(page: Page) -> Self {
        Self { page, ..Self::default() }
    }
}

impl Pane {
    /// Wraps the page to `width`, unless that is done.
    pub(crate) fn fit(&mut self, width: usize) {
        if self.wrapped.is_some_and(|(done, is_whole)| done == width && (is_whole || self.top == 0))
        {
            return;
        }
        let widest = self.page.lines.iter().map(|line| line.label.width()).max().unwrap_or(0);
        self.label_width = if widest == 0 { 0 } else { widest.min(LABEL_WIDTH_MAX) + 2 };
        self.label_width = self.label_width.min(width / 2);
        let mut budget = if self.top == 0 { UNSCROLLED_BYTES_MAX } else { usize::MAX };
        self.rows.clear();
        for (number, line) in self.page.lines.iter().enumerate() {
            let text = &line.text[..line.text.floor_char_boundary(budget)];
            let mut start = 0;
            let is_one_row = matches!(line.fit, Fit::Rule | Fit::Cut { .. });
            for row in wrap(text, if is_one_row { usize::MAX } else { width - self.label_width }) {
                self.rows.push((number, start..start + row.len()));
                start += row.len();
            }
            budget = budget.saturating_sub(line.text.len() + 1);
            if budget == 0 {
                break;
            }
        }
        self.wrapped = Some((width, budget > 0));
    }

    /// Moves on. Drawing brings it back to the page's end if this goes past it.
    pub(crate) fn scroll(&mut self, motion: Motion) {
        self.top = motion.from(self.top, usize::MAX, self.height);
    }
}
