//! How far back one path can go through the changes that a trace made to it.

use super::Holder;
use super::links::Link;
use super::step::Why;
use crate::undo::node::Node;

/// A host's own hooks rewrite a file within this many seconds of the action that wrote it.
const HOOK_SECONDS_MAX: i64 = 60;

/// What an undo may overwrite besides that which its actions are known to have done.
#[derive(Debug, Clone, Copy, Default)]
pub struct MayOverwrite {
    /// What is found where an action's result is unknown, and what hooks made of it in its turn.
    pub guessed: bool,
    /// What somebody else may have changed while the action ran, or has open now.
    pub unattributed: bool,
    /// The same in a folder that undo has to open first, whose files no list could show.
    pub unlisted: bool,
    /// Any later change.
    pub force: bool,
}

/// Why a step may overwrite something that the trace did not do, the gravest last.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The person did not name it, but what it held before is in a file that they did.
    Unnamed,
    /// It changed while the action ran, and nothing says by whom.
    Unattributed,
    /// It is a database, which any number of programs write to at once.
    Database,
    /// It may have been changed since.
    Guess,
    /// It was changed since.
    Forced,
    /// A process that is not the sender's has it open.
    Open(Holder),
}

/// Where a path can go back to.
#[derive(Debug, PartialEq)]
pub(super) struct Route<'a> {
    pub to: Option<&'a Node>,
    /// Why it cannot go all the way.
    pub stop: Option<Why>,
    pub doubt: Option<Doubt>,
}

/// Follows a path's changes back from `now`, newest first, for as long as each one's result is
/// what is found. `turn_end` is given if the trace is a turn that has ended: it has the path's
/// state at that time, where that was not the last action's result.
pub(super) fn route_back<'a>(
    now: Option<&'a Node>,
    mut rest: Vec<Link<'a>>,
    may: MayOverwrite,
    turn_end: Option<Option<&Node>>,
    same: &dyn Fn(Option<&Node>, Option<&Node>) -> bool,
) -> Route<'a> {
    let mut route = Route { to: now, stop: None, doubt: None };
    let mut later_turn = None;
    while let Some(newest) = rest.first() {
        let leads_here = |link: &Link<'_>| link.after.is_some_and(|after| same(route.to, after));
        let is_in_turn = turn_end
            .is_some_and(|end| later_turn == Some(newest.turn) || end.is_some() && same(now, end));
        let (position, doubt) = if leads_here(newest) {
            (0, None)
        } else if let Some(at) = rest.iter().rposition(|link| same(route.to, link.before)) {
            // An earlier undo, or a person, has already come this far.
            later_turn = rest.drain(..=at).next_back().map(|link| link.turn);
            continue;
        } else if let Some(at) =
            rest.iter().position(|link| link.span.is_none() && leads_here(link))
        {
            // Its time is not known, and actions need not run in the order of their grants.
            (at, None)
        } else if newest.after.is_none() || is_in_turn && follows_closely(route.to, newest) {
            (0, Some(Doubt::Guess))
        } else {
            (0, Some(Doubt::Forced))
        };
        let link = rest.remove(position);
        later_turn = Some(link.turn);
        let doubt = doubt
            .max(link.is_contested.then_some(Doubt::Forced))
            .max(link.is_unattributed.then_some(Doubt::Unattributed));
        route.stop = match &doubt {
            _ if may.force => None,
            Some(Doubt::Forced) if link.is_contested => Some(Why::Contested),
            Some(Doubt::Forced) => Some(Why::ChangedLater),
            Some(Doubt::Guess) if !may.guessed => Some(Why::Unconfirmed),
            Some(Doubt::Unattributed) if !may.unattributed => Some(Why::Unattributed),
            _ => None,
        };
        if route.stop.is_some() {
            break;
        }
        (route.to, route.doubt) = (link.before, route.doubt.take().max(doubt));
    }
    route
}

/// Whether `found` was written so soon after the link's result that a hook may have done it.
fn follows_closely(found: Option<&Node>, link: &Link<'_>) -> bool {
    let modified = |node: Option<&Node>| Some(node?.file()?.modified.0);
    let times = modified(found).zip(modified(link.after.flatten()));
    times.is_some_and(|(later, earlier)| {
        (0..=HOOK_SECONDS_MAX).contains(&later.saturating_sub(earlier))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::undo::node::{Kind, alike};

    /// A state is a letter, `-` for absence or `?` for unknown. Changes are given oldest first.
    fn back(changes: &str, now: char, may_guess: bool) -> (char, Option<Why>) {
        let link_to = |c: char| Kind::Link(vec![c as u8]);
        let nodes: HashMap<_, _> = ('a'..='z')
            .map(|c| (c, Node { kind: link_to(c), mode: 0, owner: (0, 0), attributes: Vec::new() }))
            .collect();
        let links: Vec<_> = (changes.split(' ').rev().map(|pair| pair.as_bytes()))
            .map(|pair| Link {
                before: nodes.get(&pair[0].into()),
                after: (pair[1] != b'?').then(|| nodes.get(&pair[1].into())),
                ..Link::default()
            })
            .collect();
        let may = MayOverwrite { guessed: may_guess, ..MayOverwrite::default() };
        let route = route_back(nodes.get(&now), links, may, None, &alike);
        (
            nodes.iter().find(|(_, node)| Some(*node) == route.to).map_or('-', |(c, _)| *c),
            route.stop,
        )
    }

    #[test]
    fn a_path_goes_back_only_as_far_as_its_changes_join_up() {
        for (changes, now, may_guess, to, stop) in [
            ("ab bc cd", 'd', false, 'a', None),
            ("-a ab b-", '-', false, '-', None),
            ("ab bc", 'x', true, 'x', Some(Why::ChangedLater)),
            ("ab xc", 'c', true, 'x', Some(Why::ChangedLater)),
            ("ab xa", 'a', true, 'x', Some(Why::ChangedLater)),
            ("ab bc cd", 'a', false, 'a', None),
            ("ab bc cd", 'b', false, 'a', None),
            ("ac ac", 'c', false, 'a', None),
            ("ac ab", 'c', false, 'a', None),
            ("bc ab", 'c', false, 'a', None),
            ("a?", 'x', false, 'x', Some(Why::Unconfirmed)),
            ("a?", 'x', true, 'a', None),
            ("a? ab", 'b', false, 'a', None),
            ("a? bc", 'c', false, 'b', Some(Why::Unconfirmed)),
            ("a? bc", 'x', true, 'x', Some(Why::ChangedLater)),
        ] {
            assert_eq!(back(changes, now, may_guess), (to, stop), "{changes} now {now}");
        }
    }
}
