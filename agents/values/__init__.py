"""Typed values and JSON, and the secrets in them."""
