"""Pure transitions: each takes a run and what happened, and says what to commit. No I/O."""
