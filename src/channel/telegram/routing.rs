//! Who gets which card, and how many at once.

use std::collections::BTreeSet;

use super::pace::Priority;
use crate::approval::telegram::Person;
use crate::approval::{Channel, Millis, Sender};
use crate::protocol::Queued;

/// How many cards a chat holds at once: of one sender, of all senders that begin alike, as a
/// guest's do, and of all senders together. A person's own cards count only against the first.
const PER_SENDER_MAX: usize = 20;
const PER_ORIGIN_MAX: usize = 30;
const PER_CHAT_MAX: usize = 60;
/// How many cards of senders that begin alike go ahead of anybody's backlog.
const FRONT_MAX: usize = 3;

/// How long a terminal that has asked is given to show the card itself.
const PROMPT_GRACE: Millis = Millis(750);

/// Whether `person` is to get a request's card now. `has_terminal`: a terminal watches for the
/// request, or has it on its prompt.
pub(super) fn is_due(
    request: &Queued,
    person: &Person,
    has_terminal: bool,
    owner_after: Millis,
) -> bool {
    let is_unattended =
        !has_terminal && (request.channel == Channel::Telegram || request.age >= PROMPT_GRACE);
    person.is(&request.sender) || person.owner && (is_unattended || request.age >= owner_after)
}

fn origin(sender: &Sender) -> &str {
    sender.as_str().split(':').next().unwrap_or_default()
}

/// Which of `due`, oldest first, go to a chat that holds cards of the senders in `open`. Those who
/// have the fewest there go first, so that nobody's flood keeps another's card out.
pub(super) fn admit<'a>(
    person: &Person,
    mut open: Vec<Sender>,
    mut due: Vec<&'a Queued>,
) -> Vec<&'a Queued> {
    let mut admitted = Vec::new();
    loop {
        let others = || open.iter().filter(|sender| !person.is(sender));
        let is_full = others().count() >= PER_CHAT_MAX;
        let share = |sender: &Sender| {
            if person.is(sender) {
                let own = open.len() - others().count();
                return (own < PER_SENDER_MAX).then_some((0, own));
            } else if is_full {
                return None;
            }
            let of_sender = others().filter(|other| *other == sender).count();
            let of_origin = others().filter(|other| origin(other) == origin(sender)).count();
            (of_sender < PER_SENDER_MAX && of_origin < PER_ORIGIN_MAX)
                .then_some((of_origin, of_sender))
        };
        let shares = due
            .iter()
            .enumerate()
            .filter_map(|(index, request)| Some((share(&request.sender)?, index)));
        let Some((_, index)) = shares.min() else { return admitted };
        let next = due.remove(index);
        open.push(next.sender.clone());
        admitted.push(next);
    }
}

/// How soon a card of `sender` is written to a chat that holds cards of the senders in `open`.
pub(super) fn priority(person: &Person, open: &[Sender], sender: &Sender) -> Priority {
    let is_kin = |other: &&Sender| match person.is(sender) {
        true => person.is(other),
        false => !person.is(other) && origin(other) == origin(sender),
    };
    let (same, kin): (Vec<_>, Vec<_>) =
        open.iter().filter(is_kin).partition(|other| *other == sender);
    match same.len() + BTreeSet::from_iter(kin).len() {
        depth @ FRONT_MAX.. => Priority::Backlog(depth),
        _ if person.is(sender) => Priority::Own,
        depth => Priority::Front(depth),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn person(name: &str, owner: bool) -> Person {
        Person { user_id: 1, sender: name.into(), owner, paired_at: Default::default() }
    }

    fn waiting(sender: &str, age: u64) -> Queued {
        Queued {
            request_id: crate::approval::RequestId(uuid::Uuid::nil()),
            sender: sender.into(),
            channel: Channel::Cli,
            age: Millis(age),
            time_left: Millis(0),
            needs_person: true,
            is_shown_elsewhere: false,
        }
    }

    #[test]
    fn a_person_gets_their_own_and_the_owner_what_no_terminal_answers() {
        let (ada, bob) = (person("telegram:@ada", true), person("telegram:@bob", false));
        let after = crate::config::TelegramConfig::default().owner_after;
        for (sender, age, has_terminal, to_ada, to_bob) in [
            ("telegram:@ada", 0, true, true, false),
            ("telegram:@Bob", 0, true, false, true),
            ("telegram:@bob", 750, false, true, true),
            ("box:telegram:@bob", 30_000, true, true, false),
            ("cli:ada", 749, false, false, false),
            ("cli:ada", 750, false, true, false),
            ("cli:ada", 29_999, true, false, false),
            ("cli:ada", 30_000, true, true, false),
        ] {
            let request = waiting(sender, age);
            let due = [&ada, &bob].map(|person| is_due(&request, person, has_terminal, after));
            assert_eq!(due, [to_ada, to_bob], "{request:?}");
        }
    }

    #[test]
    fn a_flood_takes_its_share_and_no_more() {
        let ada = person("telegram:@ada", true);
        let admitted = |open: &[Sender], names: &[String]| {
            let due: Vec<_> = names.iter().map(|name| waiting(name, 0)).collect();
            let admitted = admit(&ada, open.to_vec(), due.iter().collect());
            admitted.iter().map(|request| request.sender.clone()).collect::<Vec<_>>()
        };
        let flood = |name: fn(usize) -> String| (0..900).map(name).collect::<Vec<_>>();
        let late = ["claude:ada".to_owned(), "telegram:@ada".to_owned()];
        for (flood, share, late_ones) in [
            (flood(|_| "cli:bob".into()), 20, 2),
            (flood(|index| format!("box:{index}")), 30, 2),
            (flood(|index| format!("{index}:bob")), 60, 1),
        ] {
            let open = admitted(&[], &flood);
            assert_eq!(open.len(), share);
            let next = admitted(&open, &[&flood[share..], &late].concat());
            assert_eq!(next.len(), late_ones);
            assert!(next.iter().all(|sender| priority(&ada, &open, sender) <= Priority::Front(0)));
            assert!(priority(&ada, &open, &flood[share].as_str().into()) > Priority::Own);
            assert_eq!(next.last(), Some(&ada.sender));
        }
    }
}
