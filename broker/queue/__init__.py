"""The Dramatiq broker, and a worker's supply of steps."""
