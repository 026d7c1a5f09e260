//! The policy, on real folders. Commands are only ever assessed here, never run.

#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod cards;
mod cases;
mod check;
mod classes;
mod config;
mod confinement;
mod credentials;
mod dialects;
mod files;
mod git;
mod joining;
mod passes;
mod paths;
mod person;
mod personal_rules;
mod programs;
mod shell;
mod teaching;
mod tools;
mod unconfined;
mod world;
