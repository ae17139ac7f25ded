"""The three APIs as their makers define them. No I/O, and nothing of what single servers do otherwise."""
