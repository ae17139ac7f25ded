"""A gateway's declaration, and the tools that its callers hold."""
