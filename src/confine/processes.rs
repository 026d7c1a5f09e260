//! What the processes of one sender's commands have in common, and keep from all others.

mod ipc;
mod left;
mod open_files;

pub(crate) use left::LeftRunning;
pub(super) use open_files::Onlooker;
