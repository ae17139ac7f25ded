"""The process that takes steps from Dramatiq and hands each to its stage."""
