//! `myclaw run`: asks, and then runs a command.
