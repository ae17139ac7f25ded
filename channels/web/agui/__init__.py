"""AG-UI, on the end user's view of a run. Only `route.py` may be imported without the protocol's package."""
