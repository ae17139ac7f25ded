"""All that touches Redis: the Dramatiq broker, the Lua scripts and the client."""
