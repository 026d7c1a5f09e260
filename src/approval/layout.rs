//! A card as labelled lines, so that every channel says the same things in the same order.

use super::{Card, Reversibility, Risk};
use crate::words;

words! {
    /// The parts of a card, in reading order.
    Part {
        Tutor = "Tutor",
        Action = "Action",
        Target = "Target",
        Effect = "Effect",
        Reversibility = "Reversibility",
        Batch = "Batch",
    }
}

/// What a line is, for a channel to style it by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// What myclaw says.
    Plain,
    /// What myclaw says, and a reader must not miss.
    Alert,
    /// The requester's unchecked account.
    Claim,
    /// A command, path or argument, in which every character counts.
    Literal,
    /// A line of the diff. Its first character says which kind.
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
}

impl Card {
    /// The whole card but for its heading (who asks, and the time left), in reading order.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut add =
            |part, tone, text: &str| lines.push(Line { part, tone, text: text.to_owned() });
        let alert_if = |grave: bool| if grave { Tone::Alert } else { Tone::Plain };

        if let Some(lesson) = &self.tutor {
            add(
                Part::Tutor,
                Tone::Alert,
                &format!("{} Read this one as if it were the first.", lesson.history),
            );
            add(Part::Tutor, Tone::Plain, &lesson.explanation);
        }

        add(Part::Action, Tone::Literal, &self.action.tool);
        add(Part::Action, Tone::Claim, &format!("requester says: \"{}\"", self.action.summary));

        let target = &self.target;
        for (index, line) in target.command.iter().enumerate() {
            add(
                Part::Target,
                Tone::Literal,
                &format!("{} {line}", if index == 0 { '$' } else { '>' }),
            );
        }
        target.cwd.iter().for_each(|cwd| add(Part::Target, Tone::Plain, &format!("in {cwd}")));
        for text in target.paths.iter().chain(&target.scope).chain(&target.arguments) {
            add(Part::Target, Tone::Literal, text);
        }

        let effect = &self.effect;
        let classes = format!("{}, {} risk", effect.classes.join(", "), effect.risk);
        add(Part::Effect, alert_if(effect.risk == Risk::High), &classes);
        effect.notes.iter().for_each(|note| add(Part::Effect, Tone::Plain, note));
        effect.diff.iter().for_each(|line| add(Part::Effect, Tone::Diff, line));

        let level = self.reversibility.level;
        let way_back = format!("{}: {}", level.as_str().replace('_', " "), self.reversibility.undo);
        add(Part::Reversibility, alert_if(level == Reversibility::Irreversible), &way_back);

        if let Some(offer) = &self.batch {
            let classes = offer.classes.join(" and ");
            add(
                Part::Batch,
                Tone::Plain,
                &format!("would grant {classes} unseen for {}", offer.window_ms),
            );
        }
        self.no_batch
            .iter()
            .for_each(|why| add(Part::Batch, Tone::Plain, &format!("no batch, because {why}")));
        lines
    }
}
