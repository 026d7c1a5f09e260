//! A recorded request under another never list and other forbidden paths.
//!
//! The built-in rules depend on the machine that recorded it, so its findings change only where
//! the recorded lists and the new ones give different answers here.

use myclaw::approval::{Change, NoBatch, Request, RequestDetails, Risk, Settings};
use myclaw::home::Home;
use myclaw::policy::{Policy, PolicyConfig};

pub(crate) struct Rejudge {
    new: (PolicyConfig, Policy),
    /// The recorded policy, unless its lists are the new ones.
    old: Option<Policy>,
}

fn lists(settings: &Settings) -> PolicyConfig {
    let Settings { forbidden_paths, never, .. } = settings.clone();
    PolicyConfig { forbidden_paths, never, ..PolicyConfig::default() }
}

fn policy(lists: &PolicyConfig) -> anyhow::Result<Policy> {
    Ok(Policy::new(lists, myclaw::config::places(&Home::from_env()?)?)?)
}

impl Rejudge {
    pub(crate) fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut rejudge = Self { new: (lists(settings), policy(&lists(settings))?), old: None };
        rejudge.recorded(&Settings::default())?;
        Ok(rejudge)
    }

    /// Later requests were judged by these settings.
    pub(crate) fn recorded(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let lists = lists(settings);
        self.old = (lists != self.new.0).then(|| policy(&lists)).transpose()?;
        Ok(())
    }

    /// Whether any finding could change.
    pub(crate) fn is_needed(&self) -> bool {
        self.old.is_some()
    }

    pub(crate) fn apply(&self, request: &mut Request, details: &RequestDetails) {
        let (Some(old), (_, new)) = (&self.old, &self.new) else { return };
        let never = details.on_never_list(request, |classes, targets| {
            [old, new].map(|policy| policy.never(classes, targets).is_some())
        });
        // The recorded pattern may have matched on facts that are not recorded.
        let is_lifted =
            details.never.as_ref().is_some_and(|pattern| !self.new.0.never.contains(pattern));
        if never[0] != never[1] || is_lifted {
            request.found.never = never[1];
        }
        match [old, new].map(|policy| is_forbidden(policy, request, details)) {
            [false, true] => {
                (request.found.no_batch, request.risk) = (Some(NoBatch::Forbidden), Risk::High);
            }
            [true, false] if request.found.no_batch == Some(NoBatch::Forbidden) => {
                // It was the forbidden path that made the risk high. Taking it for medium can
                // only report more auto-grants.
                (request.found.no_batch, request.risk) = (None, Risk::Medium);
            }
            _ => {}
        }
    }
}

fn is_forbidden(policy: &Policy, request: &Request, details: &RequestDetails) -> bool {
    if details.targets.is_empty() {
        let mut places = request.classes().filter_map(|class| class.key().place());
        return places.any(|place| policy.forbidden(place, false).is_some());
    }
    details.targets.iter().any(|target| {
        let is_deep = matches!(target.change, Change::Move | Change::Remove);
        target.places().any(|path| policy.forbidden(path, is_deep).is_some())
    })
}
