//! The policy, on real folders. Commands are only ever assessed here, never run.

#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod cards;
mod cases;
mod check;
mod config;
mod confinement;
mod credentials;
mod files;
mod joining;
mod paths;
mod person;
mod programs;
mod shell;
mod tools;
mod world;
