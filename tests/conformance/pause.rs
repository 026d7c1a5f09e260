//! The reading pause, in the rules and at a terminal's prompt, on virtual time.

use myclaw::approval::*;
use myclaw::protocol::{DecideParams, Shown};
use myclaw::testing::{Key, Prompt, Step};

use crate::rules::{CLASS, Rules};

#[test]
fn an_approval_is_refused_until_3_s_after_the_card_was_shown() {
    for choice in [Choice::Approve, Choice::Batch] {
        let mut rules = Rules::new();
        let id = rules.ask(CLASS);
        rules.pass(Millis::minutes(1));
        let card = rules.show(id);
        rules.pass(Millis(2999));
        assert_eq!(rules.decide(&card, choice), Err(Refusal::TooEarly(Millis(1))));
        assert_eq!(rules.fate(id), "pending");
        rules.pass(Millis(1));
        assert_eq!(rules.decide(&card, choice), Ok(()));
    }
}

#[test]
fn setting_the_clock_forward_does_not_serve_the_pause() {
    let mut rules = Rules::new();
    let id = rules.ask(CLASS);
    let card = rules.show(id);
    rules.set_wall(1);
    assert_eq!(rules.decide(&card, Choice::Approve), Err(Refusal::TooEarly(Millis(3000))));
}

#[test]
fn a_denial_needs_no_pause() {
    let mut rules = Rules::new();
    let id = rules.ask(CLASS);
    assert_eq!(rules.decide(&rules.show(id), Choice::Deny), Ok(()));
}

/// A person at a prompt that was put up at time 0.
struct Typist {
    prompt: Prompt,
    steps: Vec<Step>,
}

fn card(change: impl FnOnce(&mut Request)) -> Shown {
    let mut rules = Rules::new();
    let id = rules.ask_with(CLASS, change);
    rules.shown(id)
}

fn grave() -> Shown {
    card(|request| {
        (request.reversibility, request.risk) = (Reversibility::Irreversible, Risk::High)
    })
}

impl Typist {
    fn at(shown: &Shown) -> Self {
        Self { prompt: Prompt::new(shown, Millis(0), None), steps: Vec::new() }
    }

    /// Presses keys from `start` on, one every `gap` ms. The prompt ticks before each.
    fn press(&mut self, start: u64, gap: u64, keys: impl IntoIterator<Item = Key>) -> &mut Self {
        for (index, key) in (0..).zip(keys) {
            let now = Millis(start + index * gap);
            self.prompt.tick(now);
            self.steps.extend(self.prompt.key(key, now));
        }
        self
    }

    fn types(&mut self, start: u64, gap: u64, text: &str) -> &mut Self {
        let key = |c| match c {
            '\r' => Key::Enter,
            '\x7f' => Key::Erase,
            '\x15' => Key::EraseLine,
            '\x17' => Key::EraseWord,
            c => Key::Char(c),
        };
        self.press(start, gap, text.chars().map(key))
    }

    fn sees(&mut self, now: u64) -> String {
        self.prompt.tick(Millis(now));
        let view = self.prompt.view(Millis(now));
        let parts = [view.remark, Some(&view.text), view.typed];
        parts.into_iter().flatten().collect::<Vec<_>>().join("|")
    }
}

fn answer(choice: Choice) -> DecideParams {
    DecideParams::new("ticket", choice)
}

#[test]
fn the_prompt_counts_down_and_then_asks() {
    let mut typist = Typist::at(&card(|_| {}));
    let seen = [0, 1000, 2999, 3000].map(|now| typist.sees(now));
    assert_eq!(
        seen,
        ["Read the card: 3 s", "Read the card: 2 s", "Read the card: 1 s", "Approve? [y/N]|"]
    );
}

#[test]
fn the_prompt_says_not_yet_to_a_key_and_discards_it() {
    let mut typist = Typist::at(&card(|_| {}));
    assert_eq!(typist.types(100, 10, "y\ry").sees(500), "not yet|Read the card: 3 s");
    assert_eq!(typist.sees(3000), "Approve? [y/N]|");
    assert_eq!(typist.steps, []);
}

#[test]
fn the_prompt_arms_only_after_a_second_with_no_key() {
    let mut typist = Typist::at(&card(|_| {}));
    assert!(typist.types(2900, 0, "y\r").sees(3899).starts_with("not yet"));
    assert_eq!(typist.steps, []);
    assert_eq!(typist.types(3900, 50, "y\r").steps, [Step::Decide(answer(Choice::Approve))]);
}

#[test]
fn a_sentence_typed_across_the_end_of_the_pause_decides_nothing() {
    let mut typist = Typist::at(&card(|_| {}));
    assert_eq!(typist.types(1000, 400, "see you on monday\ry\r").steps, []);
    assert_eq!(typist.types(9600, 400, "y\r").steps, [Step::Decide(answer(Choice::Approve))]);
}

#[test]
fn a_key_that_was_pressed_early_and_read_late_is_discarded() {
    let mut prompt = Prompt::new(&card(|_| {}), Millis(0), None);
    assert_eq!(
        [Key::Char('y'), Key::Enter].map(|key| prompt.key(key, Millis(60_000))),
        [None, None]
    );
}

#[test]
fn typing_at_the_card_before_keeps_this_one_from_arming() {
    let shown = Shown { pause_ms: Millis(0), ..card(|_| {}) };
    let prompt = Prompt::new(&shown, Millis(500), Some(Millis(400)));
    assert_eq!(Typist { prompt, steps: Vec::new() }.types(1399, 0, "y\r").steps, []);
}

#[test]
fn answers_end_with_enter() {
    let denial =
        |reason: &str| DecideParams { reason: Some(reason.into()), ..answer(Choice::Deny) };
    for (line, expected) in [
        ("y", answer(Choice::Approve)),
        (" YES ", answer(Choice::Approve)),
        ("b", answer(Choice::Batch)),
        ("b 30", DecideParams { minutes: Some(30), ..answer(Choice::Batch) }),
        ("B 60 min", DecideParams { minutes: Some(60), ..answer(Choice::Batch) }),
        ("n", answer(Choice::Deny)),
        ("", answer(Choice::Deny)),
        ("n Use the other Host", denial("Use the other Host")),
        ("no, perché no", denial("perché no")),
        ("y\x7f", answer(Choice::Deny)),
        ("n too soon\x17late", denial("too late")),
        ("n too soon\x15y", answer(Choice::Approve)),
    ] {
        let mut typist = Typist::at(&card(|_| {}));
        assert_eq!(typist.types(3000, 10, line).steps, [], "{line:?}");
        assert_eq!(typist.types(9000, 0, "\r").steps, [Step::Decide(expected)], "{line:?}");
    }
}

#[test]
fn a_line_that_is_no_answer_decides_nothing_and_nor_does_what_follows_it() {
    for line in ["yy", "y but only staging", "yesterday", "bye", "b 0", "b 61", "b 1h", "r", "42"] {
        let mut typist = Typist::at(&card(|_| {}));
        assert_eq!(typist.types(3000, 100, &format!("{line}\ry\r")).steps, [], "{line:?}");
    }
    let mut typist = Typist::at(&grave());
    assert!(typist.types(3000, 0, "b\r").sees(3000).starts_with("this card offers no batch"));
}

#[test]
fn a_paste_can_be_a_reason_and_never_an_answer() {
    let mut typist = Typist::at(&card(|_| {}));
    assert_eq!(typist.press(3000, 10, [Key::Pasted('y'), Key::Enter]).steps, []);
    typist.types(5000, 10, "n ").press(6000, 0, "see #4".chars().map(Key::Pasted));
    let denial = DecideParams { reason: Some("see #4".into()), ..answer(Choice::Deny) };
    assert_eq!(typist.types(7000, 0, "\r").steps, [Step::Decide(denial)]);
}

#[test]
fn where_a_card_takes_a_word_y_is_followed_by_a_request_to_type_it() {
    let mut typist = Typist::at(&grave());
    assert_eq!(typist.types(3000, 10, "y\r").sees(4000), "Type staging to approve:|");
    assert_eq!(typist.types(4000, 10, "y\rstage\r").steps, []);
    let confirmed = DecideParams { confirm: Some("staging".into()), ..answer(Choice::Approve) };
    assert_eq!(typist.types(5000, 10, "Staging\r").steps, [Step::Decide(confirmed)]);
}

#[test]
fn a_denial_never_takes_the_word() {
    for keys in ["n\r", "y\rn\r", "y\r\r"] {
        let mut typist = Typist::at(&grave());
        assert_eq!(typist.types(3000, 10, keys).steps, [Step::Decide(answer(Choice::Deny))]);
    }
}
