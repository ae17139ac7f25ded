"""What every step runs on: its job, its committer and the worker's shared services."""
