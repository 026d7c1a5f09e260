//! Secrets reach neither the ledger, nor a log, nor a card, and their masks hide nothing else.
//!
//! Every secret here is made up from a seed. `MYCLAW_SEED` chooses another.

mod daemon;
mod made_up;
mod masks;
mod spellings;
#[path = "../support/mod.rs"]
mod support;
