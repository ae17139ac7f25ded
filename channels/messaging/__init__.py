"""What Slack and Teams have in common: routing, start-up checks, and turning a press into a decision."""
