"""An edit on its way from page to page. A new secret travels encrypted, and the fields hold a stand-in for it."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
from litestar.exceptions import ValidationException
from msgspec import structs

from interlock.agents.values.secrets import Path, Schema, find_secrets, find_strays, has_secrets, replaced
from interlock.channels.view import edits
from interlock.channels.view.fields import Field, FieldError, Form
from interlock.channels.view.shapes import Shape
from interlock.schemas.decisions import Answer, Approve
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import MASK
from interlock.schemas.vault import Vault


@dataclass
class Draft:
    """`form` may be printed. `problem` is set if something had to be taken out of it for that."""

    action: PendingAction
    schema: Schema
    form: dict[str, str]
    secrets: dict[str, Any]
    problem: str = ""

    @classmethod
    def of(cls, action: PendingAction, schema: Schema | None, form: Form, vault: Vault) -> "Draft":
        """From the edit page's form, or the confirm page's."""
        if schema is None:
            schema = _schema_of_masks(action.arguments) if action.takes_credential else {}
        draft = cls(action, schema, _carried(form) if "draft" in form else dict(form), {})
        if action.question is None and draft.holds_secrets:
            draft._seal_secrets(vault)
        return draft

    @property
    def whole(self) -> bool:
        return bool(self.form.get("whole"))

    @property
    def fields(self) -> list[Field]:
        return edits.edit_fields(self.action, whole=self.whole, schema=self.schema)

    def read(self) -> Approve | Answer:
        """With the stand-ins. Raises `ValueError`."""
        if self.problem:
            raise ValueError(self.problem)
        edit = edits.read_edit(self.action, self.form, whole=self.whole, schema=self.schema)
        if edit == Approve():
            raise ValueError("nothing was changed; to approve it as it is, cancel the edit")
        return edit

    def decision(self, note: str) -> Approve | Answer:
        if isinstance(edit := self.read(), Answer):
            return edit
        found = self._secrets_in(edit.arguments).items()
        real = {path: self.secrets[value] for path, value in found if self._stands_in(value)}
        return structs.replace(edit, arguments=replaced(edit.arguments, real), note=note)

    def switch(self) -> None:
        """Between fields and JSON. Raises `ValueError`."""
        if self.problem:
            raise ValueError(self.problem)
        moved = edits.switched(self.action, self.form, whole=not self.whole, schema=self.schema)
        self.form |= moved | {"whole": "" if self.whole else "1"}

    def _seal_secrets(self, vault: Vault) -> None:
        if sealed := self.form.get("sealed"):
            try:
                request_id, self.secrets = msgspec.convert(vault.open(sealed), tuple[str, dict[str, Any]])
            except (ConfigurationError, ValueError):
                request_id = ""
            if request_id != self.action.id:
                raise ValidationException("The form's secrets cannot be read. Start the edit again")
        shapes = Shape(self.schema).parts
        names = [None] if self.whole else self.action.arguments
        originals = edits.originals(self.action, whole=self.whole)
        for field, name, original in zip(self.fields, names, originals, strict=True):
            if field.name in self.form and (name not in shapes or shapes[name].holds_secret):
                self._take_from(field, name, original)
        if self.secrets:
            self.form["sealed"] = vault.seal([self.action.id, self.secrets])

    def _take_from(self, field: Field, name: str | None, original: Any) -> None:
        if field.secret and not self.form[field.name].strip():
            self.form[field.name] = self.form.get(f"{field.name}-kept", "")
        try:
            value = edits.read_field(field, original, self.form)
            if name is None and not isinstance(value, dict):
                raise FieldError(field, "this takes a JSON object")
        except FieldError as error:
            self.form[field.name] = self.form.get(f"{field.name}-kept", field.text)
            self.problem = f"{error}. It may hold a secret, so what you typed there is not shown again"
            return
        arguments = value if name is None else {name: value}
        found = {path: each for path, each in self._secrets_in(arguments).items() if not self._stands_in(each)}
        if new := {path: self._stand_in(each) for path, each in found.items() if each != MASK and value != original}:
            masked = replaced(arguments, new)
            value = masked if name is None else masked[name]
            self.form[field.name] = value if field.secret else edits.shown(value, original)

    def _secrets_in(self, arguments: Any) -> dict[Path, Any]:
        return find_secrets(self.schema, arguments) | find_strays(self.schema, arguments) if self.holds_secrets else {}

    @property
    def holds_secrets(self) -> bool:
        return has_secrets(self.schema)

    def _stands_in(self, value: object) -> bool:
        return isinstance(value, str) and value in self.secrets

    def _stand_in(self, secret: object) -> str:
        self.secrets[name := f"[new secret {len(self.secrets) + 1}]"] = secret
        return name

    def as_json(self) -> str:
        """In ASCII it comes back from the page unchanged, so what is sent is what the diff showed."""
        names = ("whole", "sealed", *(field.name for field in self.fields))
        return json.dumps({name: self.form[name] for name in names if name in self.form})


def _carried(form: Form) -> dict[str, str]:
    try:
        return msgspec.convert(read_exactly(form["draft"]), dict[str, str]) | {"note": form.get("note", "")}
    except ValueError as error:
        raise ValidationException(f"The form holds no edit: {error}") from None


def _schema_of_masks(value: Any) -> Schema:
    """For a tool whose schema this server does not have."""
    if isinstance(value, dict):
        return {"properties": {name: _schema_of_masks(item) for name, item in value.items()}}
    if isinstance(value, list):
        return {"items": {"anyOf": [_schema_of_masks(item) for item in value]}}
    return {"writeOnly": True} if value == MASK else {}
