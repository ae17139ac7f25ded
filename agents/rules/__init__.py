"""Rules as data: reading their file, and what they make of a call. They need the `rules` extra."""
