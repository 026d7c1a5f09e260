//! The rules. Nothing here reads a clock, a file or a socket.
//!
//! [`decide`] turns a [`Command`] into events, and [`State::apply`] turns events into state.
//! [`Machine`] joins the two. The daemon and the ledger tools share all three.

mod allowance;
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
mod held;
mod history;
mod host;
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

pub use allowance::*;
pub use answer::*;
pub use autonomy::*;
pub use batches::*;
pub use card::*;
pub use class::*;
pub use command::*;
pub use decide::*;
pub use event::*;
pub use held::*;
pub use history::*;
pub use host::*;
pub use ids::*;
pub use layout::*;
pub use machine::*;
pub use reach::*;
pub use refusal::*;
pub use request::*;
pub use settings::*;
pub use state::*;
pub use time::*;
pub use tutor::*;
pub use verdict::*;
pub use words::*;
