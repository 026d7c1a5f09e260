//! Errors as they are sent. docs/protocol.md says what each kind means.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::approval::Refusal;
use crate::text::{escape_lines, mask};

/// What programs tell errors apart by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/protocol.md has the table")]
pub enum ErrorKind {
    ParseError,
    InvalidRequest,
    NoMethod,
    InvalidParams,
    Internal,
    Conflict,
    Spent,
    Decided,
    Expired,
    Unknown,
    TooEarly,
    Ticket,
    CardChanged,
    NotConfirmed,
    NoBatch,
    BadWindow,
    NotTutor,
    NotConfined,
    Token,
    UnknownBatch,
    AmbiguousBatch,
    NotMuted,
    Guarded,
    NotOwner,
    Limit,
    Config,
    Ledger,
    Stopping,
    Erased,
    UnknownTrace,
    AmbiguousTrace,
    NotGranted,
    NotAChild,
    UndoStore,
    Telegram,
    NoToken,
    NotPaired,
}

/// An error stays readable even when it quotes a huge value.
const ERROR_CHARS_MAX: usize = 2000;

/// An error as it is sent. Programs go by [`kind`](Self::kind); the message is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// The JSON-RPC code.
    pub code: i64,
    /// The cause and the next step.
    pub message: String,
    /// An object with `kind`, and whatever that kind adds.
    #[serde(default)]
    pub data: Box<Value>,
}

impl RpcError {
    /// An error of this kind. Its message is masked, escaped and cut.
    pub fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Self {
        let message: String = mask(&message.to_string()).chars().take(ERROR_CHARS_MAX).collect();
        let lines: Vec<_> = message.lines().flat_map(escape_lines).collect();
        // Escapes make it up to ten times as long, and a client that does not read holds many.
        let mut message = lines.join("\n");
        message.truncate(message.floor_char_boundary(ERROR_CHARS_MAX));
        let code = match kind {
            ErrorKind::ParseError => -32700,
            ErrorKind::InvalidRequest => -32600,
            ErrorKind::NoMethod => -32601,
            ErrorKind::InvalidParams => -32602,
            ErrorKind::Internal => -32603,
            _ => -32000,
        };
        Self { code, message, data: Box::new(json!({ "kind": kind })) }
    }

    /// Parameters that are missing, of the wrong type, or out of range.
    pub(crate) fn invalid(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidParams, message)
    }

    /// A failure inside the daemon.
    pub fn internal(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// The daemon is going away. Clients take this as a lost connection.
    pub fn stopping() -> Self {
        Self::new(ErrorKind::Stopping, "the daemon is stopping: try again")
    }

    /// Which error it is, or `Internal` for a kind that a later release added.
    pub fn kind(&self) -> ErrorKind {
        ErrorKind::deserialize(&self.data["kind"]).unwrap_or(ErrorKind::Internal)
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::Unknown(_) => ErrorKind::Unknown,
            Refusal::Expired(_) => ErrorKind::Expired,
            Refusal::Decided(_) => ErrorKind::Decided,
            Refusal::Conflict(_) => ErrorKind::Conflict,
            Refusal::Spent { .. } => ErrorKind::Spent,
            Refusal::TooManyPending { .. } => ErrorKind::Limit,
            Refusal::TooEarly(_) => ErrorKind::TooEarly,
            Refusal::CardChanged => ErrorKind::CardChanged,
            Refusal::NotConfirmed(_) => ErrorKind::NotConfirmed,
            Refusal::NoBatch(_) | Refusal::NoAllowance => ErrorKind::NoBatch,
            Refusal::BadWindow(_) => ErrorKind::BadWindow,
            Refusal::NotConfined => ErrorKind::NotConfined,
            Refusal::NotHeld(_) => ErrorKind::NotGranted,
            Refusal::NotTutor => ErrorKind::NotTutor,
            Refusal::UnknownBatch(_) => ErrorKind::UnknownBatch,
            Refusal::AmbiguousBatch(_) => ErrorKind::AmbiguousBatch,
            Refusal::NotMuted => ErrorKind::NotMuted,
        };
        let mut error = Self::new(kind, &refusal);
        match refusal {
            Refusal::TooEarly(left) => error.data["wait_ms"] = json!(left),
            Refusal::Decided(approval) => error.data["approval"] = json!(approval),
            _ => {}
        }
        error
    }
}
