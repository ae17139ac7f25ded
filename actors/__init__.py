"""The guardrail, model, tool and approval actors, and the worker that runs them."""
