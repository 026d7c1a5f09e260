//! The hash-chained log: its records, its two copies, and its signed checkpoints.
//!
//! sled and the mirror hold the same bytes, so one [`scan`] checks either. The daemon writes
//! through [`Ledger`], the mirror first and sled behind it; everybody else reads a [`Mirror`].
//! `docs/ledger-format.md` gives the bytes.

mod background;
mod chain;
mod checkpoint;
mod erasure;
mod error;
pub mod files;
mod mirror;
mod open;
mod own_home;
mod reader;
mod record;
mod scan;
mod shipping;
mod signer;
mod snapshot;
mod store;
mod stored;
mod survey;
mod values;
mod waiting;
mod writer;

pub use chain::Chain;
pub use checkpoint::{Checkpoint, Mismatch, VerifierKey, latest_checkpoint};
pub use erasure::{Eraser, Erasure, Runs};
pub use error::{Context, Damage, Fault, LedgerError};
pub use mirror::{Header, Mirror};
pub use open::Opened;
pub use reader::Reader;
pub use record::{Hash, Record, Tip};
pub use scan::{End, Position, scan, scan_chain};
pub use shipping::{Shipping, Trouble};
pub use signer::Signer;
pub use snapshot::Snapshot;
pub use store::Store;
pub use stored::VERSION;
pub use survey::Compared;
pub use values::VALUE_LEN_MAX;
pub use waiting::with_content;
pub use writer::Ledger;
