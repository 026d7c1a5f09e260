//! The hooks and the MCP proxy, driven as the hosts and clients drive them.

mod claude;
mod codex;
mod failing;
mod gemini;
mod host;
mod install;
mod judging;
mod leaks;
mod mcp;
mod opencode;
#[path = "../support/mod.rs"]
mod support;
mod turns;
mod wrapper;
