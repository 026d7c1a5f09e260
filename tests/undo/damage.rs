//! Undo does no damage of its own.

mod data_folders;
mod databases;
mod only_copies;
mod others_work;

const EARLIER: &str = "ea411e40-0000-4000-8000-000000000000";
