"""Masking a call's secrets before it is stored, and getting them back for the tool."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from interlock.actors.runtime.job import Job
from interlock.agents.spec import AgentSpec
from interlock.agents.values.scrubbing import texts_in
from interlock.agents.values.secrets import Path, find_secrets, find_strays, replaced
from interlock.schemas.ids import new_token
from interlock.schemas.run import Call
from interlock.schemas.text import MASK

# A quoted string, which may have been cut off, or a bare word; and the colon that makes it a key.
_PIECE = re.compile(r"""(?:"((?:[^"\\]|\\.)*)"?|'([^']*)'?|([^\s{}\[\]:,"']+))(\s*:)?""", re.DOTALL)


class Hidden(NamedTuple):
    """A call's secrets, and the values that stand where no schema explains them, as under a misspelt name."""

    secrets: dict[Path, Any]
    strays: dict[Path, Any]

    @property
    def suspects(self) -> list[str]:
        """What in the strays may be a secret. A stray may be JSON that a model wrote as text."""
        texts = list(texts_in(list(self.strays.values())))
        return texts + [piece for text in texts if text.lstrip()[:1] in ("{", "[") for piece in _values_in(text)]


class Concealed(NamedTuple):
    arguments: Any
    sealed: str | None = None


def hidden_in(agent: AgentSpec, tool_name: str, arguments: Any) -> Hidden:
    if not agent.takes_secrets:
        return Hidden({}, {})
    tool = agent.tools.get(tool_name)
    if tool is None or not isinstance(arguments, dict):
        return Hidden({}, {(): arguments} if arguments else {})
    if not tool.has_secrets and tool.signature.fits(arguments):
        return Hidden({}, {})
    return Hidden(find_secrets(tool.parameters, arguments), find_strays(tool.parameters, arguments))


def conceal(job: Job, arguments: Any, hidden: Hidden, *also: Any, salt: str | None = None) -> Concealed:
    """`also` are more secrets that it may quote. The salt keeps a digest from giving a short secret away."""
    paths = hidden.secrets | hidden.strays
    masked = replaced(arguments, dict.fromkeys(paths, MASK)) if paths else arguments
    masked = job.scrub(masked, *hidden.secrets.values(), *also)
    if not paths and masked == arguments:
        return Concealed(arguments)
    return Concealed(masked, job.services.vault.seal([salt or new_token(), arguments]))


def reveal(job: Job, call: Call) -> tuple[str | None, Any]:
    """A call's salt and its real arguments."""
    salt, arguments = job.services.vault.open(call.sealed) if call.sealed else (None, call.arguments)
    return salt, arguments


def _values_in(text: str) -> Iterator[str]:
    for double, single, bare, colon in _PIECE.findall(text):
        if not colon and bare not in ("true", "false", "null"):
            yield double or single or bare
            with suppress(ValueError):
                yield json.loads(f'"{double}"').encode(errors="ignore").decode()
