//! The rules.

mod class;
mod ids;
mod settings;
mod time;
mod words;

pub use class::{Class, EffectClass};
pub use ids::{BatchId, Fingerprint, ProcessId, RequestId, Sender, Seq, TraceId};
pub use settings::Settings;
pub use time::{Millis, Moment, Timestamp};
pub use words::{
    Channel, Choice, Level, Outcome, Reversibility, Risk, UndoStatus, UnknownWord, Via,
};
