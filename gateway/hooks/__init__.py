"""Gates for commands that run at the caller: the pre-tool hooks of coding agents, and `interlock exec`."""
