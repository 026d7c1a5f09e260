//! What a command was refused, and how the person can allow it.
//!
//! Refusals are only noted while the command runs, since most programs do without. If it fails,
//! they are told at the end of its output, which is where a model looks for the cause.

use serde::{Deserialize, Serialize};

use super::effect::Effect;

/// No more refusals than this are kept of one kind of way out.
const ALIKE_MAX: usize = 100;
/// No more of them than this get a line each, or a place in one line.
const LINES_MAX: usize = 8;

/// What a command did not get.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Refused {
    /// A file, a host or a socket.
    Effect(Effect),
    /// The variable with this name.
    Variable(String),
    /// Anything else, in words that continue "refused to".
    Action(String),
}

/// How the person can let a command have what it was refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WayOut {
    /// By approving the card that they denied or missed.
    Card,
    /// By an allowance.
    Allowance,
    /// By letting the command run unconfined.
    Unconfined,
    /// The same, for something that programs try by themselves and nearly always do without.
    SeldomNeeded,
    /// By approving the command, which has passed with no card.
    CardForCommand,
    /// By changing the never list.
    NeverList,
    /// As this sentence says.
    Advice(String),
}

/// Something that confinement refused or withheld.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    /// What the command did not get.
    pub refused: Refused,
    /// The reason, as a clause: "it is outside the project".
    pub why: String,
    /// How it can get that.
    pub way_out: WayOut,
}

impl Refusal {
    pub(super) fn of_effect(effect: Effect, why: impl Into<String>, way_out: WayOut) -> Self {
        Self { refused: Refused::Effect(effect), why: why.into(), way_out }
    }

    /// `action` continues the words "refused to".
    pub(super) fn of_action(action: impl Into<String>, why: &str, way_out: WayOut) -> Self {
        Self { refused: Refused::Action(action.into()), why: why.to_owned(), way_out }
    }

    fn action(&self) -> String {
        match &self.refused {
            Refused::Effect(effect) => effect.to_string(),
            Refused::Variable(name) => format!("read ${name}"),
            Refused::Action(action) => action.clone(),
        }
    }

    /// The class of the allowance for it.
    fn class(&self) -> Option<String> {
        match &self.refused {
            Refused::Effect(effect) => Some(effect.class().to_string()),
            Refused::Variable(name) => Some(format!("env_read:{name}")),
            Refused::Action(_) => None,
        }
    }
}

/// The refusals of one command, each once. Those with the same way out are kept together.
#[derive(Debug, Default)]
pub(crate) struct Refusals(Vec<Vec<Refusal>>);

impl Refusals {
    /// Says whether `refusal` is new, and there was room for it.
    pub(crate) fn add(&mut self, refusal: Refusal) -> bool {
        let is_variable = |refusal: &Refusal| matches!(refusal.refused, Refused::Variable(_));
        let is_alike = |first: &Refusal| {
            first.way_out == refusal.way_out && is_variable(first) == is_variable(&refusal)
        };
        match self.0.iter_mut().find(|alike| is_alike(&alike[0])) {
            Some(alike) if alike.len() >= ALIKE_MAX || alike.contains(&refusal) => return false,
            Some(alike) => alike.push(refusal),
            None => self.0.push(vec![refusal]),
        }
        true
    }

    /// The lines that end the output of a command that failed, with the likeliest causes last.
    /// They hold the command's own text: escape them before showing them.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_by_key(|alike| match &alike[0] {
            Refusal { way_out: WayOut::SeldomNeeded, .. } => 0,
            Refusal { refused: Refused::Variable(_), .. } => 1,
            _ => 2,
        });
        groups.into_iter().flat_map(|alike| describe(alike)).collect()
    }
}

/// Words for refusals that have one way out.
fn describe(alike: &[Refusal]) -> Vec<String> {
    let first = &alike[0];
    let more = match alike.len().saturating_sub(LINES_MAX) {
        0 => None,
        _ if alike.len() == ALIKE_MAX => Some("many more".to_owned()),
        count => Some(format!("{count} more")),
    };
    let shown = alike.iter().take(LINES_MAX);
    let way_out = way_out(first);
    if first.way_out == WayOut::SeldomNeeded {
        let actions: Vec<_> = shown.map(Refusal::action).chain(more).collect();
        return vec![format!("refused to {}. {way_out}", actions.join(", "))];
    }
    let names = alike.iter().filter_map(|refusal| match &refusal.refused {
        Refused::Variable(name) => Some(name.as_str()),
        _ => None,
    });
    let names: Vec<_> = names.collect();
    if !names.is_empty() {
        return vec![format!("withheld {}: {}. {way_out}", names.join(", "), first.why)];
    }
    let lines = shown.map(|refusal| format!("refused to {}: {}", refusal.action(), refusal.why));
    lines.chain(more.map(|more| format!("refused {more} like that"))).chain([way_out]).collect()
}

fn way_out(refusal: &Refusal) -> String {
    const UNCONFINED: &str =
        "the person can choose `u` on the command's card, or use `myclaw run --unconfined`";
    match (&refusal.way_out, refusal.class()) {
        (WayOut::Allowance, Some(class)) => {
            let class = shlex::try_quote(&class).unwrap_or_default();
            format!("If it is needed, the person can allow each: `myclaw approvals allow {class}`.")
        }
        (WayOut::Card, _) => "Ask the person, and try no other way. If they want it, they approve \
                              its card in `myclaw watch` when you run the command again."
            .to_owned(),
        (WayOut::Unconfined | WayOut::Allowance, _) => format!("If it is needed, {UNCONFINED}."),
        (WayOut::SeldomNeeded, _) => format!("Programs seldom need that. If so, {UNCONFINED}."),
        (WayOut::CardForCommand, _) => {
            "To have the person asked, put the command in a script and run that.".to_owned()
        }
        (WayOut::NeverList, _) => {
            "Only the person can change that, under `[policy] never` in myclaw's config.toml."
                .to_owned()
        }
        (WayOut::Advice(advice), _) => advice.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_told_once_and_a_flood_of_one_kind_hides_no_other() {
        let mut refusals = Refusals::default();
        let advice = || WayOut::Advice("Do this.".into());
        for number in (0..1000).flat_map(|number| [number, number]) {
            refusals.add(Refusal::of_action(format!("do {number}"), "it is odd", advice()));
        }
        for name in ["A_TOKEN", "B_KEY"] {
            let (refused, why) = (Refused::Variable(name.into()), "secret".into());
            refusals.add(Refusal { refused, why, way_out: WayOut::Allowance });
        }
        let lines = refusals.lines();
        let variables = "withheld A_TOKEN, B_KEY: secret. If it is needed, the person can allow \
                         each: `myclaw approvals allow env_read:A_TOKEN`.";
        assert_eq!(
            lines[..3],
            [variables, "refused to do 0: it is odd", "refused to do 1: it is odd"]
        );
        assert_eq!(lines[1 + LINES_MAX..], ["refused many more like that", "Do this."]);
    }
}
