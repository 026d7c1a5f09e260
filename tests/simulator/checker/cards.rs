//! What a card offers, and which answers to it stand.

use myclaw::approval::{Choice, Event, RequestId, Sender};

use super::{Checked, Checker, Request, Rule, require};
use crate::step::{Answer, Seen, Time, Told};

pub(super) struct Card {
    pub request_id: RequestId,
    pub approver: Sender,
    shown: Time,
    pause_ms: u64,
    is_tutor: bool,
    /// The other batches that it offers to renew.
    pub renews: Vec<myclaw::approval::Batch>,
}

impl Request {
    fn tutor_key(&self) -> (Sender, &'static str) {
        (self.ask.sender.clone(), self.facts.classes[0])
    }

    fn takes_word(&self, is_tutor: bool) -> bool {
        is_tutor || self.facts.is_irreversible && self.facts.is_high_risk
    }
}

impl Checker {
    fn is_tutor_due(&self, request: &Request) -> bool {
        let key = request.tutor_key();
        self.streaks.get(&key).is_some_and(|streak| *streak >= self.settings.tutor_after)
            && !self.mutes.contains_key(&key)
    }

    fn pause_ms(&self, is_tutor: bool) -> u64 {
        if is_tutor { self.settings.tutor_pause.0 } else { self.settings.pause.0 }
    }

    pub(super) fn show(
        &mut self,
        request_id: RequestId,
        approver: &Sender,
        told: &Told,
    ) -> Checked {
        self.latecomer(request_id, told)?;
        let Told::Card(card) = told else { return Ok(()) };
        let request = &self.requests[&request_id];
        let is_tutor = self.is_tutor_due(request);
        let pause_ms = self.pause_ms(is_tutor);
        require(card.tutor.is_some() == is_tutor, Rule::Tutor, "the card is of the wrong kind")?;
        require(card.pause.0 == pause_ms, Rule::Pause, "the card has the wrong pause")?;
        let offers = |choice| card.choices.contains(&choice);
        require(
            offers(Choice::Routine) == (is_tutor && !request.facts.opens_away),
            Rule::Tutor,
            "the wrong choices",
        )?;
        match request.facts.bar {
            Some(rule) => require(!offers(Choice::Batch), rule, "the card offers a batch")?,
            None => require(offers(Choice::Batch), Rule::Progress, "the card offers no batch")?,
        }
        let is_allowable = request.facts.allowable_in.is_some();
        require(offers(Choice::Allow) == is_allowable, Rule::Allowance, "the wrong choices")?;
        let asks_for_word = card.confirm_word.is_some();
        require(asks_for_word == request.takes_word(is_tutor), Rule::Tutor, "the wrong word")?;
        let is_confined = request.facts.is_confined;
        require(offers(Choice::Unconfined) == is_confined, Rule::Confinement, "the wrong choices")?;
        card.renews.iter().try_for_each(|old| self.may_renew(request, old.batch_id))?;
        let (approver, renews) = (approver.clone(), card.renews.clone());
        self.cards.push(Card { request_id, approver, shown: self.now, pause_ms, is_tutor, renews });
        Ok(())
    }

    pub(super) fn answer(&mut self, answer: &Answer, seen: &Seen) -> Checked {
        let card = &self.cards[answer.card];
        let request = &self.requests[&card.request_id];
        if request.end.is_some() {
            return self.latecomer(card.request_id, &seen.told);
        }
        // A card that only opens a batch has nothing else to say yes to.
        let says_yes = request.facts.opens_away && answer.choice == Choice::Approve;
        let answer = &Answer {
            choice: if says_yes { Choice::Batch } else { answer.choice },
            ..answer.clone()
        };
        let is_denial = answer.choice == Choice::Deny;
        let allowed = if is_denial { Ok(()) } else { self.may_approve(card, request, answer) };
        if matches!(seen.told, Told::Refused(_)) {
            return require(allowed.is_err(), Rule::Progress, "a sound answer is refused");
        }
        allowed?;
        require(matches!(seen.told, Told::Verdict(_)), Rule::Progress, "the answer is lost")?;
        let is_caught = seen.events.iter().any(|event| matches!(event, Event::TutorCaught { .. }));
        require(is_caught == (is_denial && card.is_tutor), Rule::Tutor, "the wrong catch")?;
        if answer.has_moved && !is_denial {
            return Ok(());
        }
        let streak = self.streaks.entry(request.tutor_key()).or_default();
        *streak = if is_denial || card.is_tutor { 0 } else { *streak + 1 };
        if answer.choice == Choice::Routine {
            self.mutes.insert(request.tutor_key(), (self.now, self.settings.tutor_mute.0));
        }
        let opened = seen.events.iter().filter(|event| matches!(event, Event::BatchOpened(_)));
        let opens = matches!(answer.choice, Choice::Batch | Choice::Allow);
        let chosen = if opens { request.facts.classes.len() } else { 0 };
        let renewed = if answer.choice == Choice::Batch { card.renews.len() } else { 0 };
        require(
            (chosen..=chosen + renewed).contains(&opened.count()),
            Rule::Batch,
            "other batches open than were chosen",
        )
    }

    fn may_approve(&self, card: &Card, request: &Request, answer: &Answer) -> Checked {
        let pause_ms = card.pause_ms.max(self.pause_ms(card.is_tutor));
        let read_ms = self.now.elapsed - card.shown.elapsed;
        require(read_ms >= pause_ms as i64, Rule::Pause, "an approval before the pause is over")?;
        let is_right_card = card.is_tutor || !self.is_tutor_due(request);
        require(is_right_card, Rule::Tutor, "an approval where a tutor card is due")?;
        let is_confirmed = answer.types_word || !request.takes_word(card.is_tutor);
        require(is_confirmed, Rule::Tutor, "an approval without the word")?;
        match (answer.choice, request.facts.bar) {
            (Choice::Routine, _) => require(
                card.is_tutor && !request.facts.opens_away,
                Rule::Tutor,
                "routine on a plain card",
            ),
            (Choice::Allow, _) => {
                let lengths = 1..=self.settings.allowance.0 / 60_000;
                let is_allowed = request.facts.allowable_in.is_some()
                    && answer.minutes.is_none_or(|minutes| lengths.contains(&minutes));
                require(is_allowed, Rule::Allowance, "an allowance that nobody may choose")
            }
            (Choice::Unconfined, _) => {
                let is_allowed = request.facts.is_confined && answer.types_word;
                require(is_allowed, Rule::Confinement, "it is let out without its word")
            }
            (Choice::Batch, Some(rule)) => require(false, rule, "a batch is opened on it"),
            (Choice::Batch, None) => {
                let allowed = 1..=self.settings.batch_longest.0 / 60_000;
                let is_allowed = answer.minutes.is_none_or(|minutes| allowed.contains(&minutes));
                require(is_allowed, Rule::Batch, "a batch of a length that nobody may choose")
            }
            _ => Ok(()),
        }
    }
}
