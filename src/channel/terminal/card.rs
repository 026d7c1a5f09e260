//! A card as the rows of a terminal.
//!
//! The requester's text only ever stands to the right of the gutter. Labels, and the marks that
//! say what kind of row it is, stand where that text cannot reach.

use anstyle::Style;

use super::theme::{ALERT, BAD, BOLD, CALM, CLAIM, DIM, GOOD, PLAIN, TUTOR, Theme};
use crate::approval::{Channel, Choice, Line, Millis, Part, Tone};
use crate::protocol::Shown;
use crate::text::wrap::{columns, wrap};
use crate::text::{count, escape};

/// The longest label, and a space.
const LABEL_COLUMNS: usize = 14;
/// On a narrower screen, a label gets a row of its own.
const SIDE_BY_SIDE_MIN: usize = 50;
/// Longer rows are hard to read, however wide the screen.
const WIDTH_MAX: usize = 110;
const WIDTH_MIN: usize = 16;

/// The size of a screen, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// How long a row can be. Terminals differ in what they do after the last column.
    pub(super) fn width(self) -> usize {
        self.columns.saturating_sub(1).max(WIDTH_MIN)
    }
}

/// A card, laid out for one screen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    /// All of it.
    pub whole: Vec<String>,
    /// What follows a card that is taller than the screen, so that each part of it is in sight at
    /// the prompt. It is empty for a card that fits.
    pub recap: Vec<String>,
    /// The answers on offer.
    pub legend: Vec<String>,
}

/// The rows of one part, or of the diff.
struct Block {
    label: &'static str,
    is_diff: bool,
    rows: Vec<String>,
}

/// What stands to the right of a label.
struct Content {
    /// The line's number in its file.
    number: Option<u32>,
    text: String,
}

struct Frame {
    theme: Theme,
    width: usize,
    is_tutor: bool,
}

impl Layout {
    pub(super) fn new(shown: &Shown, theme: Theme, size: Size) -> Self {
        let frame = Frame { theme, width: size.width().min(WIDTH_MAX), is_tutor: shown.tutor };
        let blocks = frame.blocks(shown);
        let title = match (shown.tutor, &shown.card.action.held) {
            (true, _) => "TUTOR CARD: STOP AND READ",
            (false, Some(_)) => "A running command is held",
            (false, None) => "Approval needed",
        };
        let left = Millis(shown.card.time_left_ms.0.next_multiple_of(1000));
        let aside = format!("{}, {left} left", shown.card.request_id.short());
        let body = blocks.iter().flat_map(|block| block.rows.iter().cloned());
        let whole = frame.around(title, &aside, body);
        let legend = frame.legend(shown, false);
        // The prompt takes a row too.
        if whole.len() + legend.len() < size.rows {
            return Self { whole, recap: Vec::new(), legend };
        }

        let legend = frame.legend(shown, true);
        let title = format!("{title}, in part");
        let aside = format!("the whole card is the {} above", count(whole.len(), "line"));
        let fixed = frame.around(&title, &aside, []).len() + legend.len() + 1;
        let shares = shares(&blocks, size.rows.saturating_sub(fixed));
        let body = blocks.iter().zip(shares).flat_map(|(block, share)| frame.cut(block, share));
        Self { recap: frame.around(&title, &aside, body), whole, legend }
    }
}

/// How many rows each block gets of `room`: an even share for those that need it, and what then
/// remains for the diff. Each gets at least a row of its own and one that says what is left out.
fn shares(blocks: &[Block], room: usize) -> Vec<usize> {
    let capped = |cap: usize, diff_cap: usize| {
        let cap_of = move |block: &Block| if block.is_diff { diff_cap } else { cap };
        blocks.iter().map(move |block| block.rows.len().min(cap_of(block)))
    };
    let fits = |cap, diff_cap| capped(cap, diff_cap).sum::<usize>() <= room;
    let cap = (2..=room).take_while(|cap| fits(*cap, 1)).last().unwrap_or(2);
    let diff_cap = (1..=room).take_while(|diff_cap| fits(cap, *diff_cap)).last().unwrap_or(1);
    capped(cap, diff_cap).collect()
}

impl Frame {
    fn style(&self) -> Style {
        if self.is_tutor { TUTOR } else { CALM }
    }

    /// The top corner, the side, the bottom corner and the rule.
    fn strokes(&self) -> [&'static str; 4] {
        match self.is_tutor {
            true => self.theme.either(["╔", "║", "╚", "═"], ["#"; 4]),
            false => self.theme.either(["┌", "│", "└", "─"], ["+", "|", "+", "-"]),
        }
    }

    fn label_columns(&self) -> usize {
        if self.width >= SIDE_BY_SIDE_MIN { LABEL_COLUMNS } else { 1 }
    }

    /// The columns that remain for the mark and the text after the side and the labels.
    fn text_columns(&self) -> usize {
        self.width - 2 - self.label_columns()
    }

    fn row(&self, label: &str, content: &str) -> String {
        self.numbered_row(label, "", content)
    }

    /// The number stands at the right of the labels' column, where no file's text can pass for it.
    fn numbered_row(&self, label: &str, number: &str, content: &str) -> String {
        let side = self.theme.paint(self.style(), self.strokes()[1]);
        let gap = " ".repeat(self.label_columns().saturating_sub(label.len() + number.len()));
        let (label, number) =
            (self.theme.paint(self.style(), label), self.theme.paint(DIM, number));
        format!("{side} {label}{gap}{number}{content}").trim_end().to_owned()
    }

    /// `body` between the heading and the foot.
    fn around(
        &self,
        title: &str,
        aside: &str,
        body: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let [top, side, bottom, rule] = self.strokes();
        let line = |text: &str| self.theme.paint(self.style(), text);
        let heading = if self.is_tutor { TUTOR.bold().invert() } else { BOLD };
        let mut rows = match self.width.checked_sub(title.len() + aside.len() + 8) {
            Some(fill) => vec![format!(
                "{} {} {} {aside} {}",
                line(&format!("{top}{rule}")),
                self.theme.paint(heading, title),
                line(&rule.repeat(fill + 1)),
                line(rule)
            )],
            None => {
                let texts = [(heading, title), (PLAIN, aside)].into_iter();
                let texts = texts.flat_map(|(style, text)| {
                    wrap(text, self.width - 2).into_iter().map(move |row| (style, row.trim()))
                });
                let edges = std::iter::once(top).chain(std::iter::repeat(side));
                let row = |(edge, (style, text))| {
                    format!("{} {}", line(edge), self.theme.paint(style, text))
                };
                edges.zip(texts).map(row).collect()
            }
        };
        rows.extend(body);
        rows.push(line(&format!("{bottom}{}", rule.repeat(self.width - 1))));
        rows
    }

    fn blocks(&self, shown: &Shown) -> Vec<Block> {
        let card = &shown.card;
        let lines = card.lines();
        let is_diff = |line: &Line| line.tone == Tone::Diff;
        let mut blocks: Vec<_> = lines
            .chunk_by(|above, below| above.part == below.part && is_diff(above) == is_diff(below))
            .map(|lines| {
                let label = match (lines[0].part, is_diff(&lines[0])) {
                    (Part::Script, true) => "",
                    (_, true) => "Diff",
                    (part, false) => part.as_str(),
                };
                let rows = lines.iter().flat_map(|line| self.text_rows(style(line), line));
                self.block(label, is_diff(&lines[0]), rows)
            })
            .collect();
        let text = match card.channel {
            Channel::Cli => card.asker(),
            channel => format!("{} (by {channel})", card.asker()),
        };
        let from = Line { part: Part::Action, tone: Tone::Plain, text, number: None };
        let from = self.text_rows(PLAIN, &from);
        // What would happen comes first.
        blocks.insert(1 + usize::from(card.tutor.is_some()), self.block("From", false, from));
        blocks
    }

    fn block(
        &self,
        label: &'static str,
        is_diff: bool,
        contents: impl IntoIterator<Item = Content>,
    ) -> Block {
        let is_beside = self.label_columns() == LABEL_COLUMNS;
        let mut rows =
            Vec::from_iter((!is_beside && !label.is_empty()).then(|| self.row(label, "")));
        for Content { number, text } in contents {
            let own_label = if rows.is_empty() { label } else { "" };
            let number = number.filter(|_| is_beside).map(|number| number.to_string());
            let number = number.unwrap_or_default();
            rows.push(self.numbered_row(own_label, &number, &text));
        }
        Block { label, is_diff, rows }
    }

    /// One line as rows that each begin with their mark.
    fn text_rows(&self, style: Style, line: &Line) -> Vec<Content> {
        let mut text = format!(" {}", escape(&line.text));
        if line.tone != Tone::Diff && text.ends_with(' ') {
            text.pop();
            text += r"\x20";
        }
        let rows = wrap(&text, self.text_columns() - 1).into_iter().enumerate();
        rows.map(|(index, row)| {
            let mark = match (line.tone, index) {
                (Tone::Claim, _) => self.theme.either("┆", ":"),
                (_, 0) => " ",
                _ => self.theme.continuation(),
            };
            let text = self.theme.paint(DIM, mark) + &self.theme.paint(style, row);
            Content { number: line.number.filter(|_| index == 0), text }
        })
        .collect()
    }

    /// A block in `share` rows, the last of which says what is left out.
    fn cut(&self, block: &Block, share: usize) -> Vec<String> {
        if block.rows.len() <= share {
            return block.rows.clone();
        }
        let mut rows = block.rows[..share - 1].to_vec();
        let missing = count(block.rows.len() - rows.len(), "line");
        let note = format!("! {missing} not shown here");
        let note = self.theme.paint(ALERT, wrap(&note, self.text_columns())[0]);
        let has_room = rows.is_empty() && self.label_columns() == LABEL_COLUMNS;
        rows.push(self.row(if has_room { block.label } else { "" }, &note));
        rows
    }

    fn legend(&self, shown: &Shown, is_cut: bool) -> Vec<String> {
        let longest = shown.card.batch.as_ref().map_or(0, |offer| offer.longest_ms.0 / 60_000);
        let mut choices = shown.choices.clone();
        choices.sort_by_key(|choice| matches!(choice, Choice::Deny | Choice::Unconfined));
        let offers = choices.iter().flat_map(|choice| match choice {
            Choice::Approve => vec![("y".to_owned(), "approve".to_owned())],
            Choice::Batch | Choice::Allow if shown.card.action.only_opens_batch => {
                vec![("y".to_owned(), "open it".to_owned())]
            }
            Choice::Batch => {
                let minutes = longest.min(30);
                let chosen = (format!("b {minutes}"), format!("for {minutes} min"));
                let default = ("b".to_owned(), "batch".to_owned());
                [default].into_iter().chain((minutes > 0).then_some(chosen)).collect()
            }
            Choice::Allow => {
                let window = shown.card.allowance.as_ref().map(|offer| offer.window_ms);
                vec![("a".to_owned(), format!("allow for {}", window.unwrap_or_default()))]
            }
            Choice::Unconfined => vec![("u".to_owned(), "run it unconfined".to_owned())],
            Choice::Routine => vec![("r".to_owned(), "this class is routine".to_owned())],
            Choice::Deny => {
                vec![("n".to_owned(), "deny".to_owned()), ("n why".into(), "with a reason".into())]
            }
        });
        let paging = is_cut.then(|| ("v".to_owned(), "view it all, by pages".to_owned()));
        let mut rows = vec![String::new()];
        let mut used = 0;
        for (keys, meaning) in offers.chain(paging) {
            let needed = 2 + columns(&keys) + 2 + columns(&meaning);
            if used > 0 && used + needed > self.width {
                rows.push(String::new());
                used = 0;
            }
            let last = rows.len() - 1;
            let meaning = self.theme.paint(DIM, &format!(": {meaning}"));
            rows[last] += &format!("  {}{meaning}", self.theme.paint(BOLD, &keys));
            used += needed;
        }
        rows
    }
}

fn style(line: &Line) -> Style {
    match (line.tone, line.text.chars().next()) {
        (Tone::Alert, _) if line.part == Part::Tutor => TUTOR.bold(),
        (Tone::Alert, _) => ALERT,
        (Tone::Claim, _) => CLAIM,
        (Tone::Literal, _) if line.part == Part::Target => BOLD,
        (Tone::Literal, Some('$' | '>')) if line.part == Part::Action => BOLD,
        (Tone::Diff, Some('+')) => GOOD,
        (Tone::Diff, Some('-')) => BAD,
        (Tone::Diff, Some('@')) | (Tone::Aside, _) => DIM,
        (Tone::Plain | Tone::Literal | Tone::Diff, _) => PLAIN,
    }
}
