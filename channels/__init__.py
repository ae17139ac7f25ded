"""Where people meet requests. Each channel uses the client, and none a Redis key."""
