//! Held effects: what a confined command tries beyond its reach, and waits for a verdict on.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Class, EffectClass, Request, Sender, TraceId};

/// How many denials are remembered. One that is forgotten is asked about again.
const DENIALS_MAX: usize = 1000;

/// The held effects that a person denied, so that their traces do not ask again. Oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeniedEffects(VecDeque<(TraceId, Sender, EffectClass)>);

impl DeniedEffects {
    /// Whether `request` is a held effect that was denied in its trace.
    pub fn contains(&self, request: &Request) -> bool {
        request.found.held_by.is_some() && self.0.contains(&key(request))
    }

    pub(super) fn note(&mut self, request: &Request) {
        if request.found.held_by.is_some() {
            self.0.drain(..self.0.len().saturating_sub(DENIALS_MAX - 1));
            self.0.push_back(key(request));
        }
    }
}

fn key(request: &Request) -> (TraceId, Sender, EffectClass) {
    (request.trace_id, request.sender.clone(), request.effect_class.key().clone())
}

impl Request {
    /// The classes that name this command's programs. A batch on one of its held effects holds
    /// only together with batches on these.
    pub(crate) fn program_classes(&self) -> Vec<Class> {
        let is_program = |class: &&Class| class.name.verb() == "shell_run";
        let has_programs = self.classes().any(|class| is_program(&class));
        self.classes().filter(|class| !has_programs || is_program(class)).cloned().collect()
    }
}
