//! How a request ends, and how its client is told.

use serde::{Deserialize, Serialize};

use super::{DenialRule, RequestId, Sender, Timestamp, Via, Withdrawal};

/// The one way in which a request ended.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// A person approved.
    Granted,
    /// A batch covered it.
    AutoGranted,
    /// A person refused.
    Denied,
    /// A rule refused.
    Refused(DenialRule),
    /// Nobody answered.
    Timeout,
    /// It ended before anybody answered.
    Withdrawn(Withdrawal),
}

impl Verdict {
    /// Whether the action may run.
    pub fn is_grant(self) -> bool {
        matches!(self, Self::Granted | Self::AutoGranted)
    }

    /// The way, in the words of the protocol.
    pub fn via(self) -> Via {
        match self {
            Self::Granted | Self::Denied => Via::Explicit,
            Self::AutoGranted => Via::Batch,
            Self::Refused(_) => Via::NeverList,
            Self::Timeout => Via::TimeoutDeny,
            Self::Withdrawn(_) => Via::Withdrawn,
        }
    }

    /// The reason to give when the record has no more particular one.
    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Granted | Self::AutoGranted | Self::Denied => return None,
            Self::Refused(DenialRule::NeverList) => "it is on the never list",
            Self::Refused(DenialRule::ReadOnly) => "autonomy is read-only",
            Self::Refused(DenialRule::TraceUndone) => {
                "its turn was undone, so that work is not to go on"
            }
            Self::Refused(DenialRule::DeniedBefore) => "a person denied it earlier in this turn",
            Self::Refused(DenialRule::Away) => {
                "the person is away, and will see it later: go on with other work"
            }
            Self::Timeout => "nobody answered in time",
            Self::Withdrawn(Withdrawal::Requester) => "the requester took it back",
            Self::Withdrawn(Withdrawal::ClientGone) => "its client went away",
            Self::Withdrawn(Withdrawal::Changed) => "a target or script changed after it was asked",
            Self::Withdrawn(Withdrawal::CopyFailed) => "the copy for undo could not be made",
            Self::Withdrawn(Withdrawal::Undo) => "its turn was undone",
            Self::Withdrawn(Withdrawal::Unattended) => {
                "no approver is reachable: run `myclaw watch` in another terminal, then try again"
            }
            Self::Withdrawn(Withdrawal::RulesChanged) => {
                "the rules became stricter while it waited: ask again"
            }
            Self::Withdrawn(Withdrawal::Repair) => {
                "the ledger was repaired while it waited: ask again"
            }
        })
    }
}

/// A verdict as clients get it.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// The request that it answers.
    pub request_id: RequestId,
    /// Whether the action may run.
    pub granted: bool,
    /// The person who answered or opened the batch. No other verdict names anybody.
    pub granter: Option<Sender>,
    /// When the verdict was reached.
    pub granted_at: Timestamp,
    /// How it was reached.
    pub via: Via,
    /// When the batch that it opened or used ends. An allowance does not count.
    pub batch_window_expires_at: Option<Timestamp>,
    /// Why, where there is something to say.
    pub reason: Option<String>,
    /// The request's trace, which the client may have left to the daemon.
    pub trace_id: super::TraceId,
    /// For a grant of a request with `wants_token`: what its executor redeems.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// For a granted command: how far it may go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<super::Reach>,
    /// For a request that was withdrawn: why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawal: Option<Withdrawal>,
}

impl Approval {
    /// Whether it was withdrawn because no approver was reachable.
    pub(crate) fn is_unattended(&self) -> bool {
        self.withdrawal == Some(Withdrawal::Unattended)
    }

    /// The verdict in a few words, such as `denied by cli:ada: not today`. It is not escaped.
    pub fn describe(&self) -> String {
        let granter = self.granter.as_ref().map_or("", Sender::as_str);
        let outcome = match (self.via, self.granted) {
            (Via::Explicit, true) => format!("approved by {granter}"),
            (Via::Explicit, false) => format!("denied by {granter}"),
            (Via::Batch, _) if self.batch_window_expires_at.is_none() => {
                format!("granted by an allowance from {granter}")
            }
            (Via::Batch, _) => format!("granted by a batch that {granter} opened"),
            (Via::TimeoutDeny, _) => "timed out".to_owned(),
            (Via::NeverList, _) => "refused".to_owned(),
            (Via::Withdrawn, _) => "withdrawn".to_owned(),
        };
        match &self.reason {
            Some(reason) => format!("{outcome}: {reason}"),
            None => outcome,
        }
    }
}
