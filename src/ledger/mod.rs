//! The hash-chained log: its records, its two copies, and its signed checkpoints.
//!
//! sled and the mirror hold the same bytes, so one [`scan`] checks either. The daemon writes
//! through [`Ledger`]; everybody else reads a [`Mirror`]. `docs/ledger-format.md` gives the bytes.

mod chain;
mod checkpoint;
mod error;
pub mod files;
mod mirror;
mod open;
mod record;
mod scan;
mod signer;
mod store;
mod stored;
mod writer;

pub use chain::Chain;
pub use checkpoint::{Checkpoint, Mismatch, VerifierKey, latest_checkpoint};
pub use error::{Context, Damage, Fault, LedgerError};
pub use mirror::{Header, Mirror};
pub use open::{Compared, Opened};
pub use record::{Hash, Record, Tip};
pub use scan::{End, Position, scan};
pub use signer::Signer;
pub use store::Store;
pub use stored::VERSION;
pub use writer::{Ledger, Reader};
