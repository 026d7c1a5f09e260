//! The undo store, and what saves files into it and restores them.

mod config;

pub use config::UndoConfig;
