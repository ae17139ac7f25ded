"""Answers that must be JSON of a given shape."""

from itertools import islice
from typing import Any

from interlock.agents.guardrail import Guardrail, GuardrailResult, is_remark
from interlock.agents.output_type import decode_answer, unfenced
from interlock.agents.values.validation import Validator
from interlock.schemas.codec import dumps


class _Rules(Validator):
    def broken(self, value: Any) -> str | None:
        """Where the rule stands in the schema. The validator's own message would quote the value."""
        if self._validator.is_valid(value):
            return None
        errors = islice(self._validator.iter_errors(value), 5)
        return ", ".join(dict.fromkeys("/" + "/".join(map(str, error.schema_path)) for error in errors))


class OutputSchema(Guardrail):
    """Asks the model again unless its answer is JSON that fits the schema. A code fence around it is removed."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._rules = _Rules(schema, what="OutputSchema.schema")
        self._wanted = f"reply with only JSON that fits this schema: {dumps(schema)}"

    def check(self, text: str) -> GuardrailResult:
        if is_remark():
            return GuardrailResult(True)
        body = unfenced(text)
        try:
            value = decode_answer(body)
        except ValueError:
            return GuardrailResult(False, f"the answer cannot be read as JSON; {self._wanted}", retry=True)
        if broken := self._rules.broken(value):
            return GuardrailResult(False, f"the answer breaks the schema at {broken}; {self._wanted}", retry=True)
        return GuardrailResult(True, text=body)
