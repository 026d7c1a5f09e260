//! The approval broker for AI agents.

pub mod approval;
pub mod policy;
pub mod text;
