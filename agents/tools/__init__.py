"""Tools, their gate functions, and what they can ask."""
