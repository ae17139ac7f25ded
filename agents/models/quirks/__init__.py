"""All that providers refuse, demand or word in their own way, for every adapter. No I/O."""
