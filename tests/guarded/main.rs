//! Files that something unconfined runs or obeys: how they are found, and their one card.

#[path = "../support/mod.rs"]
mod support;

#[path = "../confine/scene.rs"]
mod scene;

mod card;
mod checkouts;
mod found;
mod git;
mod hosts;
mod neighbours;
