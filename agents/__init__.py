"""What a user declares: agents, tools, guardrails, policies, hooks and model adapters. No Redis."""
