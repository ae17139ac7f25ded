"""The cold store: ended runs and idle sessions, many to an object, in a folder or a bucket."""
