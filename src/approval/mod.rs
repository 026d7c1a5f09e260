//! The rules. Nothing here reads a clock, a file or a socket.
//!
//! [`decide`] turns a [`Command`] into events, and [`State::apply`] turns events into state.
//! [`Machine`] joins the two. The daemon and the ledger tools share all three.

mod answer;
pub mod audit;
mod autonomy;
mod batches;
mod card;
mod class;
mod clock;
mod command;
mod decide;
mod event;
mod history;
mod ids;
mod layout;
mod machine;
mod reach;
mod refusal;
mod request;
mod settings;
mod state;
pub mod telegram;
mod time;
mod tutor;
pub mod undo;
pub mod upkeep;
mod verdict;
mod words;

pub use answer::Showing;
pub use autonomy::Autonomy;
pub use batches::{ActiveBatch, BatchGrant, Batches};
pub use card::{BatchOffer, Card, CardAction, CardEffect, CardReversibility, CardTarget, Lesson};
pub use class::{Class, EffectClass};
pub use command::{Command, Prepared, Reply};
pub use decide::{PENDING_MAX, PENDING_PER_SENDER_MAX, REGRANT_WINDOW, decide};
pub use event::{
    Answer, Batch, Boot, DenialRule, Denier, Details, Draft, Entry, Event, Note, Revocation,
    Withdrawal,
};
pub use history::{Case, Ending, History, Trace};
pub use ids::{BatchId, Fingerprint, ProcessId, RequestId, Sender, Seq, TraceId};
pub use layout::{Line, Part, Tone};
pub use machine::Machine;
pub use reach::{Confinement, Reach};
pub use refusal::Refusal;
pub use request::{
    Change, CopyPlan, Findings, NoBatch, Request, RequestDetails, Script, TargetPath, quote,
};
pub use settings::Settings;
pub use state::{Pending, State};
pub use time::{Millis, Moment, Timestamp};
pub use tutor::{Track, Tutor, TutorCounter};
pub use verdict::{Approval, Verdict};
pub use words::{
    Channel, Choice, Level, Outcome, Reversibility, Risk, UndoStatus, UnknownWord, Via,
};
