//! What keys do at a card's prompt. Nothing here reads a clock or a terminal.

use super::Key;
use crate::approval::{Choice, Millis};
use crate::protocol::{DecideParams, Shown};

/// How long the keyboard has to be still before the prompt arms.
pub(super) const QUIET: Millis = Millis::seconds(1);
const LINE_BYTES_MAX: usize = 2000;

/// What a finished line asks for.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Send this answer.
    Decide(DecideParams),
    /// Show the card again, a page at a time.
    Page,
}

/// What the prompt's row says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct View<'a> {
    /// Why the last key or line came to nothing.
    pub remark: Option<&'a str>,
    /// The countdown, or the question.
    pub text: String,
    /// The line so far. There is none until the prompt is armed.
    pub typed: Option<&'a str>,
}

#[derive(Debug, Clone)]
enum Stage {
    Held,
    Armed,
    /// This answer is sent once its word has been typed.
    Confirming(DecideParams),
}

/// The prompt of one card. Times are counted from any fixed instant.
///
/// Give it every [`key`](Self::key) that has come, and only then [`tick`](Self::tick). Only a tick
/// arms it, so a key that was pressed early and read late is still discarded.
#[derive(Debug, Clone)]
pub struct Prompt {
    ticket: String,
    choices: Vec<Choice>,
    word: Option<String>,
    unconfined_word: Option<String>,
    minutes_max: u64,
    arms_at: Millis,
    stage: Stage,
    line: String,
    remark: Option<String>,
}

impl Prompt {
    /// The prompt of a card that has been in sight since `now`. `last_key` is when a key was last
    /// pressed on this terminal, for whatever it was meant.
    pub fn new(shown: &Shown, now: Millis, last_key: Option<Millis>) -> Self {
        let mut prompt = Self {
            ticket: shown.ticket.clone(),
            choices: shown.choices.clone(),
            word: shown.confirm_word.clone(),
            unconfined_word: shown.unconfined_word.clone(),
            minutes_max: shown.card.batch.as_ref().map_or(0, |offer| offer.longest_ms.0 / 60_000),
            arms_at: Millis(now.0 + shown.pause_ms.0),
            stage: Stage::Held,
            line: String::new(),
            remark: None,
        };
        if let Some(at) = last_key {
            prompt.hold(at, QUIET);
        }
        prompt
    }

    /// Disarms it, and drops the line, until at least `span` after `now`.
    pub fn hold(&mut self, now: Millis, span: Millis) {
        self.arms_at = self.arms_at.max(Millis(now.0 + span.0));
        self.stage = Stage::Held;
        self.line.clear();
    }

    /// Arms it if its time has come.
    pub fn tick(&mut self, now: Millis) {
        if matches!(self.stage, Stage::Held) && now >= self.arms_at {
            self.stage = Stage::Armed;
            self.remark.take_if(|remark| remark == NOT_YET);
        }
    }

    /// How long until the countdown next changes, while there is one.
    pub fn next_tick(&self, now: Millis) -> Option<Millis> {
        let left = self.arms_at.0.saturating_sub(now.0);
        matches!(self.stage, Stage::Held).then(|| Millis(left.saturating_sub(1) % 1000 + 1))
    }

    /// What to show.
    pub fn view(&self, now: Millis) -> View<'_> {
        let seconds = self.arms_at.0.saturating_sub(now.0).div_ceil(1000).max(1);
        let text = match &self.stage {
            Stage::Held => format!("Read the card: {seconds} s"),
            Stage::Armed => "Approve? [y/N]".to_owned(),
            Stage::Confirming(answer) => {
                let word = answer.confirm.as_deref().unwrap_or_default();
                let is_let_out = answer.choice == Choice::Unconfined;
                format!("Type {word} to approve{}:", if is_let_out { " it unconfined" } else { "" })
            }
        };
        let typed = (!matches!(self.stage, Stage::Held)).then_some(self.line.as_str());
        View { remark: self.remark.as_deref(), text, typed }
    }

    /// Takes one key.
    pub fn key(&mut self, key: Key, now: Millis) -> Option<Step> {
        if matches!(self.stage, Stage::Held) {
            self.hold(now, QUIET);
            self.remark = Some(NOT_YET.to_owned());
            return None;
        }
        let has_room = self.line.len() < LINE_BYTES_MAX;
        match key {
            Key::Enter => return self.enter(now),
            Key::Char(c) if has_room => self.line.push(c),
            Key::Pasted(c) if self.is_giving_reason() => self.line.extend(has_room.then_some(c)),
            Key::Pasted(_) => {
                self.hold(now, QUIET);
                self.remark = Some(NOT_YET.to_owned());
            }
            Key::Erase => drop(self.line.pop()),
            Key::EraseWord => {
                let kept = self.line.trim_end().rfind(' ').map_or(0, |space| space + 1);
                self.line.truncate(kept);
            }
            Key::EraseLine => self.line.clear(),
            Key::Char(_) | Key::Other => {}
        }
        None
    }

    fn word_for(&self, choice: Choice) -> Option<&String> {
        if choice == Choice::Unconfined { &self.unconfined_word } else { &self.word }.as_ref()
    }

    fn is_giving_reason(&self) -> bool {
        self.line.trim_start().split_once(' ').is_some_and(|(word, _)| is_denial(word))
    }

    fn enter(&mut self, now: Millis) -> Option<Step> {
        let line = std::mem::take(&mut self.line);
        let line = line.trim();
        self.remark = None;
        let step = match (self.parse(line), &self.stage) {
            (_, Stage::Confirming(answer)) if Some(line.to_lowercase()) == answer.confirm => {
                Ok(Step::Decide(answer.clone()))
            }
            (Ok(Step::Decide(answer)), _) if answer.choice == Choice::Deny => {
                Ok(Step::Decide(answer))
            }
            (_, Stage::Confirming(_)) => {
                self.remark = Some("that is not the word (n denies)".to_owned());
                return None;
            }
            (Ok(Step::Decide(answer)), _) if self.word_for(answer.choice).is_some() => {
                let confirm = self.word_for(answer.choice).cloned();
                self.stage = Stage::Confirming(DecideParams { confirm, ..answer });
                return None;
            }
            (parsed, _) => parsed,
        };
        // A line that is no answer was meant for something else, and more of it may follow.
        self.hold(now, QUIET);
        step.map_err(|remark| self.remark = Some(remark)).ok()
    }

    /// What a line means on this card, or why it means nothing.
    fn parse(&self, line: &str) -> Result<Step, String> {
        let (word, rest) =
            line.split_at(line.find(|c: char| !c.is_alphabetic()).unwrap_or(line.len()));
        let answer = |choice| DecideParams::new(&self.ticket, choice);
        let answer = match (word.to_lowercase().as_str(), rest.trim()) {
            ("", "") => answer(Choice::Deny),
            (word, reason) if is_denial(word) => {
                let reason = reason.strip_prefix([',', ':']).unwrap_or(reason).trim();
                let reason = (!reason.is_empty()).then(|| reason.to_owned());
                DecideParams { reason, ..answer(Choice::Deny) }
            }
            ("v", "") => return Ok(Step::Page),
            ("y" | "yes", "") if self.choices.contains(&Choice::Approve) => answer(Choice::Approve),
            // A card that only opens a batch has nothing else to say yes to.
            ("y" | "yes", "") if self.choices.contains(&Choice::Allow) => answer(Choice::Allow),
            ("y" | "yes", "") => answer(Choice::Batch),
            ("a" | "allow", "") => answer(Choice::Allow),
            ("u" | "unconfined", "") => answer(Choice::Unconfined),
            ("r" | "routine", "") => answer(Choice::Routine),
            ("b" | "batch", "") => answer(Choice::Batch),
            ("b" | "batch", length) => {
                let number = length.strip_suffix("min").or(length.strip_suffix('m'));
                let minutes = number.unwrap_or(length).trim().parse().unwrap_or(0);
                DecideParams { minutes: Some(minutes), ..answer(Choice::Batch) }
            }
            _ => return Err("that is not an answer".to_owned()),
        };
        match (self.choices.contains(&answer.choice), answer.minutes) {
            (false, _) if answer.choice == Choice::Batch => Err("this card offers no batch".into()),
            (false, _) if answer.choice == Choice::Allow => {
                Err("this card offers no allowance".into())
            }
            (false, _) if answer.choice == Choice::Unconfined => {
                Err("only the card of a confined command offers that".to_owned())
            }
            (false, _) => Err("only a tutor card offers that".to_owned()),
            (true, Some(minutes)) if !(1..=self.minutes_max).contains(&minutes) => {
                Err(format!("a batch lasts 1 to {} minutes", self.minutes_max))
            }
            (true, _) => Ok(Step::Decide(answer)),
        }
    }
}

const NOT_YET: &str = "not yet";

fn is_denial(word: &str) -> bool {
    word.eq_ignore_ascii_case("n") || word.eq_ignore_ascii_case("no")
}
