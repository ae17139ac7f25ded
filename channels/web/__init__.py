"""The HTTP server: the JSON API, the inbox and the routes of other channels."""
