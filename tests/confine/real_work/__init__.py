"""Real tools give the same result confined as plain. `tests/confine/real-work` starts this."""
