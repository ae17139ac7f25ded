"""JSON Schemas in older drafts' forms."""

from typing import Any

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def in_current_draft(given: Any) -> Any:
    """Servers use older drafts' forms without saying so, and write null for a keyword that they leave out."""
    if isinstance(given, list):
        return [in_current_draft(each) for each in given]
    if not isinstance(given, dict):
        return given
    schema = {key: value for key, value in given.items() if value is not None or key in ("const", "default")}
    schema.pop("$schema", None)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    if schema.get("properties") == []:  # PHP's empty object
        schema["properties"] = {}
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if isinstance(properties := schema.get("properties"), dict) and isinstance(schema.get("required", []), list):
        for name, inner in properties.items():
            if isinstance(inner, dict) and inner.get("required") is True and name not in schema.get("required", []):
                schema["required"] = [*schema.get("required", []), name]
    for key, value in schema.items():
        if key in _NESTED:
            schema[key] = in_current_draft(value)
        elif key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: in_current_draft(inner) for name, inner in value.items()}
    return schema
