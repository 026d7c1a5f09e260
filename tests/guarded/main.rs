//! Files that something unconfined runs or obeys: how they are found, and their one card.

#[path = "../support/mod.rs"]
mod support;

#[expect(dead_code, reason = "the tests of confinement use the rest")]
#[path = "../confine/scene.rs"]
mod scene;

mod card;
mod found;
mod git;
mod hosts;
