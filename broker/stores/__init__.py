"""Typed calls to the Lua scripts, by subject."""
