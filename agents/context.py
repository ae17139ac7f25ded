"""What a tool knows of its call."""

from typing import Any

from interlock.schemas.scope import Scope


class Context:
    """Injected into a tool parameter that is annotated with it.

    `idempotency_key` is the same each time this call starts, so pass it to services that take one.
    """

    def __init__(
        self, *, run_id: str, scope: Scope, metadata: dict[str, Any], idempotency_key: str, approved_by: tuple[str, ...]
    ) -> None:
        self.run_id = run_id
        self.scope = scope
        self.metadata = metadata
        self.idempotency_key = idempotency_key
        self.approved_by = approved_by
