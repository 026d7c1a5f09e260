//! A card as labelled lines, so that every channel says the same things in the same order.

use super::{
    AllowanceOffer, Card, CardReversibility, EffectClass, Reach, Reversibility, Risk,
    batch_in_words,
};
use crate::text::diff;
use crate::words;

/// What a hook puts as the summary of a tool's call, where the agent has given none.
pub const STOCK_SUMMARIES: [(&str, &str); 8] = [
    ("Bash", "run a command"),
    ("Write", "write a file"),
    ("Edit", "edit a file"),
    ("MultiEdit", "edit a file"),
    ("NotebookEdit", "edit a file"),
    ("apply_patch", "apply a patch"),
    ("Read", "read a file"),
    ("WebFetch", "fetch from the web"),
];

words! {
    /// The parts of a card, in reading order.
    Part {
        Tutor = "Tutor",
        Action = "Action",
        Target = "Target",
        Effect = "Effect",
        Script = "Script",
        Reach = "Reach",
        Reversibility = "Reversibility",
        Batch = "Batch",
        Allowance = "Allowance",
    }
}

/// What a line is, for a channel to style it by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// What myclaw says.
    Plain,
    /// What myclaw says, and a reader must not miss.
    Alert,
    /// The names that rules and logs go by, which a reader can do without.
    Aside,
    /// The requester's unchecked account.
    Claim,
    /// A command, path or argument, in which every character counts.
    Literal,
    /// A line of a diff or a script. Its first character says whether it is added or removed.
    Diff,
}

/// One line of a card, escaped and not yet wrapped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The part that it belongs to.
    pub part: Part,
    /// What it is.
    pub tone: Tone,
    /// What it says.
    pub text: String,
    /// Its number in its file, for a line of a diff or a script.
    pub number: Option<u32>,
}

/// The lines of a card, as they are gathered.
struct Lines<'a> {
    lines: Vec<Line>,
    home: Option<&'a str>,
}

impl Lines<'_> {
    fn add(&mut self, part: Part, tone: Tone, text: impl Into<String>) {
        self.lines.push(Line { part, tone, text: text.into(), number: None });
    }

    fn shortened(&self, text: &str) -> String {
        self.home.map_or_else(|| text.to_owned(), |home| with_tilde(text, home))
    }

    /// Adds a sentence of myclaw's, with `~` for the home folder in the paths that it names.
    fn say(&mut self, part: Part, is_alert: bool, text: &str) {
        let text = self.shortened(text);
        self.add(part, if is_alert { Tone::Alert } else { Tone::Plain }, text);
    }

    fn command(&mut self, part: Part, command: &[String]) {
        for (index, line) in command.iter().enumerate() {
            let prompt = if index == 0 { "$" } else { ">" };
            let text = if line.is_empty() { prompt.to_owned() } else { format!("{prompt} {line}") };
            self.add(part, Tone::Literal, text);
        }
    }

    fn quote(&mut self, part: Part, number: Option<u32>, text: String) {
        self.lines.push(Line { part, tone: Tone::Diff, text, number });
    }
}

/// `text` with `~` for `home` in each path that starts with it.
pub fn with_tilde(text: &str, home: &str) -> String {
    let (mut short, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(&format!("{home}/")) {
        if start == 0 || text[..start].ends_with([' ', ':', '@', '(']) {
            short += &text[copied..start];
            short.push('~');
            copied = start + home.len();
        }
    }
    short + &text[copied..]
}

impl Card {
    /// The whole card but for its heading (who asks, and the time left), in reading order.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Lines { lines: Vec::new(), home: self.home.as_deref() };
        if let Some(lesson) = &self.tutor {
            let plea = format!("{} Read this one as if it were the first.", lesson.history);
            lines.say(Part::Tutor, true, &plea);
            lines.say(Part::Tutor, false, &lesson.explanation);
        }
        self.add_action(&mut lines);
        self.add_target(&mut lines);
        self.add_effect(&mut lines);
        if let Some(reach) = &self.reach {
            lines.say(Part::Reach, reach.level == Some(Reach::Unconfined), &reach.text);
        }
        let CardReversibility { level, undo, saves_changes } = &self.reversibility;
        let is_alert = *level == Reversibility::Irreversible;
        let way_back = match is_alert && *saves_changes {
            true => format!("counts as irreversible, though {undo}"),
            false => format!("{}: {undo}", level.as_str().replace('_', " ")),
        };
        lines.say(Part::Reversibility, is_alert, &way_back);
        self.add_batch(&mut lines);
        self.add_allowance(&mut lines);
        lines.lines
    }

    fn add_action(&self, lines: &mut Lines) {
        let action = &self.action;
        lines.say(Part::Action, action.is_final || action.held.is_some(), &action.headline);
        if let Some(held) = &action.held {
            held.statement.iter().for_each(|line| lines.add(Part::Action, Tone::Literal, line));
            lines.command(Part::Action, &held.command);
            held.why
                .iter()
                .for_each(|why| lines.say(Part::Action, false, &format!("Held because {why}.")));
            let then = match held.is_done {
                true => "The agent waits. If you deny this, the files are put back.",
                false => "It waits. If you deny this, that one step fails.",
            };
            lines.say(Part::Action, false, then);
        } else if !action.only_opens_batch && !self.claim_says_nothing() {
            lines.add(Part::Action, Tone::Claim, format!("requester says: \"{}\"", action.summary));
        }
        if action.host_asks_too {
            let text = "The agent's own window will ask too, by a rule in your settings for it.";
            lines.say(Part::Action, false, text);
        }
    }

    /// Whether the summary is only the command, `run` and its program, or a hook's stock words.
    fn claim_says_nothing(&self) -> bool {
        let (lines, summary) = (&self.target.command, &self.action.summary);
        let program =
            lines.first().filter(|_| lines.len() == 1).and_then(|line| line.split(' ').next());
        !lines.is_empty() && *summary == lines.join("\\n")
            || program.is_some() && summary.strip_prefix("run ") == program
            || summary.strip_prefix("call ") == Some(&self.action.tool)
            || STOCK_SUMMARIES.iter().any(|(_, stock)| stock == summary)
    }

    fn add_target(&self, lines: &mut Lines) {
        let target = &self.target;
        lines.command(Part::Target, &target.command);
        let place = target.place.as_ref().map(|place| format!("in {place}"));
        let (before_paths, after_paths) =
            if target.command.is_empty() { (None, place) } else { (place, None) };
        before_paths.into_iter().for_each(|place| lines.add(Part::Target, Tone::Plain, place));
        for path in &target.short_paths {
            lines.add(Part::Target, Tone::Literal, path);
        }
        after_paths.into_iter().for_each(|place| lines.add(Part::Target, Tone::Plain, place));
        if let Some(scope) = &target.scope {
            lines.add(Part::Target, Tone::Literal, lines.shortened(scope));
        }
        for text in &target.arguments {
            lines.add(Part::Target, Tone::Literal, text);
        }
    }

    fn add_effect(&self, lines: &mut Lines) {
        let effect = &self.effect;
        for fact in &effect.facts {
            lines.say(Part::Effect, fact.is_alert, &fact.text);
            for sample in &fact.samples {
                lines.add(Part::Effect, Tone::Literal, format!("- {sample}"));
            }
        }
        effect.notes.iter().for_each(|note| lines.say(Part::Effect, false, note));
        let is_own_tool = self.action.held.is_some() || self.action.only_opens_batch;
        let tool =
            if is_own_tool { String::new() } else { format!(", through {}", self.action.tool) };
        let names = format!("{}, {} risk{tool}", effect.classes.join(", "), effect.risk);
        let tone = if effect.risk == Risk::High { Tone::Alert } else { Tone::Aside };
        lines.add(Part::Effect, tone, lines.shortened(&names));
        for (number, line) in diff::numbered(&effect.diff) {
            lines.quote(Part::Effect, number, line.to_owned());
        }
        for script in &effect.scripts {
            lines.say(Part::Script, false, &script.heading);
            for (offset, line) in (0..).zip(&script.lines) {
                let number = script.first_line.map(|first| first.saturating_add(offset));
                lines.quote(Part::Script, number, format!(" {line}"));
            }
        }
    }

    fn add_batch(&self, lines: &mut Lines) {
        if let Some(offer) = &self.batch {
            offer.lapsed.iter().for_each(|lapsed| lines.say(Part::Batch, false, lapsed));
            let (classes, window) = (in_words(&offer.classes), offer.window_ms);
            lines.say(
                Part::Batch,
                false,
                &format!("would grant {classes} with no card for {window}"),
            );
            if offer.classes.iter().any(|class| class.starts_with("confined:")) {
                let text = "That is edits, builds, tests and scripts, all with undo.";
                lines.say(Part::Batch, false, text);
            }
            if self.action.held.is_some() {
                lines.say(
                    Part::Batch,
                    false,
                    "That holds for every confined command of this agent.",
                );
            }
            if offer.is_away {
                let text = "You are away: until it ends, this agent is denied all else at once.";
                lines.say(Part::Batch, false, text);
            }
            if !offer.renews.is_empty() {
                lines.say(
                    Part::Batch,
                    false,
                    &format!("It also renews {}", in_words(&offer.renews)),
                );
            }
        }
        if let Some(why) = &self.no_batch {
            lines.say(Part::Batch, false, &format!("no batch, because {why}"));
        }
    }

    fn add_allowance(&self, lines: &mut Lines) {
        let Some(AllowanceOffer { classes, project, window_ms }) = &self.allowance else { return };
        let text = format!(
            "would allow {} for {window_ms}, in all of this agent's work in {project}",
            in_words(classes)
        );
        let is_alert = classes.iter().any(|class| EffectClass::new(class).destroys_data());
        lines.say(Part::Allowance, is_alert, &text);
    }
}

fn in_words(classes: &[String]) -> String {
    Vec::from_iter(classes.iter().map(|class| batch_in_words(class))).join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_starts_with_the_home_folder_gets_a_tilde() {
        let text = "fs_write:/home/ada/a, /mnt/home/ada/b, /home/adam/c";
        assert_eq!(with_tilde(text, "/home/ada"), "fs_write:~/a, /mnt/home/ada/b, /home/adam/c");
    }
}
