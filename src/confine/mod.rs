//! Runs a command within a reach.
