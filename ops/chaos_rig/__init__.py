"""The code behind ops/chaos. docs/chaos.md gives the method."""
