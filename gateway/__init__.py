"""The doors for other people's agents. This package imports nothing, so that a hook starts quickly."""
