"""Interlock measured beside its peers. `ops/bench` runs it, and docs/performance.md gives the method."""
