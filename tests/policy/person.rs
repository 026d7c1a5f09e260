//! Somebody who takes the batch whenever one is offered, in front of the real rules.

use std::sync::Arc;

use myclaw::approval::{
    Channel, Choice, Class, Command, Findings, Fingerprint, GivenAnswer, Machine, Millis, Moment,
    NoBatch, Prepared, Request, RequestDetails, RequestId, Sender, Timestamp, TraceId,
};
use myclaw::policy::{Judgement, Verdict};
use uuid::Uuid;

/// What became of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Passed,
    AutoGranted,
    Card,
    Refused,
}

#[derive(Default)]
pub struct Person {
    machine: Machine,
    asked: u128,
}

impl Person {
    /// Puts a call to the rules at a time in milliseconds, and grants it if it comes to a card.
    pub fn face(&mut self, judgement: &Judgement, at: u64) -> Fate {
        if judgement.verdict == Verdict::Pass {
            return Fate::Passed;
        }
        self.asked += 1;
        let request = Arc::new(request(judgement, Uuid::from_u128(self.asked)));
        let (request_id, details) = (request.request_id, Arc::new(RequestDetails::default()));
        let now = Moment { wall: Timestamp(at as i64), steady: Millis(at) };
        self.machine.run(&Command::Request { request, details: details.clone() }, now).unwrap();
        let state = self.machine.state();
        let Ok(mut showing) = state.show(request_id, &details, Sender::new("cli:ada"), now) else {
            let ending = state.history.case(request_id).and_then(|case| case.ending()).unwrap();
            return if ending.verdict.is_grant() { Fate::AutoGranted } else { Fate::Refused };
        };
        // The recorded times leave no room for reading, so the card counts as shown earlier.
        let shown_at = at - showing.pause.0;
        showing.at = Moment { wall: Timestamp(shown_at as i64), steady: Millis(shown_at) };
        let offered = showing.choices.contains(&Choice::Batch);
        let choice = if offered { Choice::Batch } else { Choice::Approve };
        let reply =
            GivenAnswer { confirm: showing.confirm_word.clone(), ..GivenAnswer::from(choice) };
        let prepared = Prepared::Ready(None);
        self.machine.run(&Command::Decide { showing, reply, prepared }, now).unwrap();
        Fate::Card
    }
}

fn request(judgement: &Judgement, id: Uuid) -> Request {
    let mut classes = judgement.classes.iter().map(|class| Class::from(class.as_str()));
    Request {
        request_id: RequestId(id),
        trace_id: TraceId(id),
        sender: Sender::new("claude:project"),
        channel: Channel::Cli,
        tool_name: "Bash".into(),
        effect_class: classes.next().unwrap(),
        extra_classes: classes.collect(),
        reversibility: judgement.reversibility,
        risk: judgement.risk,
        timeout: Millis::minutes(5),
        fingerprint: Fingerprint(id),
        found: Findings {
            reach: judgement.reach,
            batch_classes: judgement
                .batch_classes
                .iter()
                .map(|class| class.as_str().into())
                .collect(),
            never: judgement.verdict == Verdict::Never,
            no_batch: (!judgement.batchable).then_some(NoBatch::AlwaysAsk),
            ..Findings::default()
        },
    }
}
