//! Held effects: what a confined command tries beyond its reach, and waits for a verdict on.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{EffectClass, Request, Sender, TraceId};

/// How many denials are remembered. One that is forgotten is asked about again.
const DENIALS_MAX: usize = 1000;

/// The held effects that a person denied, so that their traces do not ask again. Oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeniedEffects(VecDeque<(TraceId, Sender, EffectClass)>);

impl DeniedEffects {
    /// Whether `request` is a held effect that was denied in its trace.
    pub fn contains(&self, request: &Request) -> bool {
        is_remembered(request) && self.0.contains(&key(request))
    }

    pub(super) fn note(&mut self, request: &Request) {
        if is_remembered(request) {
            self.0.drain(..self.0.len().saturating_sub(DENIALS_MAX - 1));
            self.0.push_back(key(request));
        }
    }
}

/// The tool of a held effect that asks about a command's guarded files.
pub const GUARDED_FILES: &str = "guarded_files";

/// Guarded files are judged by their content, so the next content gets a card of its own.
fn is_remembered(request: &Request) -> bool {
    request.found.held_by.is_some() && request.tool_name != GUARDED_FILES
}

fn key(request: &Request) -> (TraceId, Sender, EffectClass) {
    (request.trace_id, request.sender.clone(), request.effect_class.key().clone())
}
