"""Final answers of a given Python type."""

from typing import Any

from interlock.agents.guardrail import Guardrail, GuardrailResult, is_remark
from interlock.agents.values.secrets import has_secrets
from interlock.agents.values.typed import from_json, schema_of
from interlock.schemas.codec import dumps
from interlock.schemas.errors import InterlockError, SchemaError
from interlock.schemas.exact import read_exactly
from interlock.schemas.limits import check_nesting


class OutputType(Guardrail):
    """The last of an agent's output guardrails, so that it checks what the caller will get."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self.schema = schema = schema_of(kind, what="Agent.output_type")
        if has_secrets(schema):
            raise SchemaError(
                "Agent.output_type has a secret field, but an answer is stored and shown; pass the secret to a tool"
            )
        self.instruction = f"Give your final answer as JSON alone, fitting this JSON Schema:\n{dumps(schema)}"

    def check(self, text: str) -> GuardrailResult:
        if is_remark():
            return GuardrailResult(True)
        body = unfenced(text)
        try:
            self.read(body)
        except ValueError as error:
            return GuardrailResult(False, f"the answer is not JSON that fits the schema: {error}", retry=True)
        return GuardrailResult(True, text=body)

    def read(self, text: str) -> Any:
        """Raises `ValueError` if the text does not fit."""
        return from_json(decode_answer(text), self._kind)


def decode_answer(text: str) -> Any:
    """Raises `ValueError` if the text is not unambiguous JSON, or is nested too deeply."""
    try:
        value = read_exactly(text)
        check_nesting("the answer", value)
    except InterlockError as error:
        raise ValueError(str(error)) from error
    return value


def unfenced(text: str) -> str:
    text = text.removeprefix("\ufeff").strip()
    if not (text.startswith("```") and text.endswith("```")):
        return text
    return text[7 if text[3:7].lower() == "json" else 3 : -3].strip()
