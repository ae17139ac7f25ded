"""End users: what a chat token may see and do."""
