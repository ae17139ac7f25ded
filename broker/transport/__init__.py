"""Getting a script to Redis and its reply back, on any topology."""
