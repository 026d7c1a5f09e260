//! Cards and prompts in a terminal.
