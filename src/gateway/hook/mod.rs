//! The hooks of agent hosts.
