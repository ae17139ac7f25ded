"""The options with which `approve` also gives a grant."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from interlock.channels.terminal import open_console
from interlock.channels.view.granting import fixable, grant_from
from interlock.cli import options
from interlock.cli.prompting import confirms_grant
from interlock.schemas.decisions import Grant
from interlock.schemas.errors import StateError
from interlock.schemas.requests import PendingAction


def _option(name: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Grant", **settings)


@dataclass(frozen=True)
class Granting:
    duration: Annotated[
        str | None,
        _option("--grant", "TIME", "Also approve later calls for this long, such as 1h; `proposed` takes another's."),
    ] = None
    uses: Annotated[int | None, _option("--uses", "N", "At most this many more calls.", min=1)] = None
    same: Annotated[
        list[str] | None, _option("--same", "ARGUMENT", "Only this must stay the same; repeat it for more.")
    ] = None
    when: Annotated[
        str | None, _option("--when", "CEL", "Calls that fit this. Default: those with the same arguments.")
    ] = None

    def __post_init__(self) -> None:
        if (self.uses or self.same or self.when is not None) and (self.duration is None or self._takes_proposed):
            raise typer.BadParameter("--uses, --same and --when need a length of time", param_hint="--grant")
        if self.when is not None and not self.when.strip():
            raise typer.BadParameter("give a condition, such as args.env == 'staging'", param_hint="--when")

    @property
    def _takes_proposed(self) -> bool:
        return (self.duration or "").strip().lower() == "proposed"

    def grant_for(self, action: PendingAction, *, yes: bool) -> Grant:
        if self._takes_proposed:
            return _proposed(action, yes=yes)
        same = self.same or ([] if self.when else fixable(action))
        with options.usage_errors("--grant"):
            return grant_from(
                action, duration=self.duration or "", uses=str(self.uses or ""), same=same, when=self.when or ""
            )


def _proposed(action: PendingAction, *, yes: bool) -> Grant:
    """Its proposer may have changed it since `pending` showed it."""
    if action.proposed_grant is None:
        raise StateError("no grant is proposed for this request; nothing was decided")
    if not (yes or confirms_grant(open_console(stderr=True), action.proposed_grant)):
        raise StateError("nothing was decided; answer y, or pass --yes")
    return action.proposed_grant
