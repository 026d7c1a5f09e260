//! Undo and `myclaw run`: the store on real files, and the binaries on real processes.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod command_line;
mod crashes;
mod damage;
mod executors;
mod files;
mod git;
mod job_control;
mod journal;
mod open_ends;
mod overlaps;
mod project;
mod proof;
mod random;
mod rig;
mod run;
mod scene;
mod scratch;
mod statuses;
mod steps;
mod store;
mod turns;
