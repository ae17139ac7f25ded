"""The credentials that a run has met, and masking them in whatever leaves a step."""

from collections.abc import Iterable
from typing import Any, TypeVar

from interlock.actors.runtime.committer import Committer
from interlock.agents.values.scrubbing import scrub
from interlock.schemas.run import REPLAY_SECRET
from interlock.schemas.vault import MissingKeyError, Vault

T = TypeVar("T")

_WITHHELD = "(withheld, since it could not be checked for this run's secrets without their key)"


class RunSecrets:
    def __init__(self, vault: Vault, committer: Committer) -> None:
        self._vault = vault
        self._committer = committer
        self._met: list[Any] = []
        self._opened: dict[str, Any] = {}

    def missing_key(self) -> MissingKeyError | None:
        run = self._committer.head.run
        return self._vault.missing_key(run.sealed_values) if run.sensitive or run.secrets else None

    def meet(self, secrets: Iterable[Any]) -> None:
        """Credentials that the run's head does not hold yet."""
        self._met += [secret for secret in secrets if secret not in self._met]

    def known(self) -> list[Any]:
        """The credentials that the run has met."""
        for name, sealed in self._committer.head.run.secrets.items():
            if name not in self._opened and not name.startswith(REPLAY_SECRET):
                self._opened[name] = self._vault.open(sealed)
        return [*self._opened.values(), *self._met]

    def scrub(self, value: T, *also: Any) -> T:
        if not (self._committer.head.run.secrets or self._opened or self._met or also):
            return value
        try:
            return scrub(value, [*self.known(), *also])  # type: ignore[no-any-return]
        except MissingKeyError:
            if not isinstance(value, str):
                raise
            return value and _WITHHELD  # type: ignore[return-value]
