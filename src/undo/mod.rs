//! The undo store, and what saves files into it and restores them.

mod config;
mod wire;

pub use config::UndoConfig;
pub use wire::{
    FinishParams, ListParams, Listed, Question, Standing, StartedParams, Stop, UndoParams,
    UndoResult,
};
