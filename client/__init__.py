"""`Client` and `AsyncClient`, and what they offer. Channels and the command line reach Redis only through here."""
