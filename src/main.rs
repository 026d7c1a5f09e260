//! The `myclaw` command.

fn main() {}
