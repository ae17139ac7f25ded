"""Checks that call an agent's code, for any stage that needs them."""
