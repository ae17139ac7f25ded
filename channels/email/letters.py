"""What a mail says. It is plain text, and each line that a model or a user wrote is marked as a quotation."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from interlock.channels.view import contents
from interlock.channels.view.text import one_line, value_lines
from interlock.schemas.requests import PendingAction, Settlement
from interlock.schemas.text import visible

_IN_FULL = 10
_LONGEST_SECTION = 4000
_FOOT = "Open the link and sign in to decide. Neither a reply nor the link alone decides anything."


def subject_of(actions: Sequence[PendingAction]) -> str:
    return contents.title(actions[0]) + (f", and {len(actions) - 1} more" if len(actions) > 1 else "")


def asking(actions: Sequence[PendingAction], *, details: bool, lead: str = "") -> str:
    parts = [_request(action, details and place < _IN_FULL) for place, action in enumerate(actions)]
    return "\n\n\n".join([*filter(None, [lead]), *parts, _FOOT])


def closing(action: PendingAction, settlement: Settlement, *, details: bool) -> str:
    lines = [*_head(action), ""]
    if not details:
        return "\n".join([*lines, f"It is closed: {settlement.outcome}."])
    lines += _quoted(contents.outcome(settlement))
    return "\n".join([*lines, *(line for section in contents.decided(action, settlement) for line in _lines(section))])


def _head(action: PendingAction) -> list[str]:
    """The link comes ahead of any text that could imitate it."""
    return [contents.title(action), contents.inbox_url(action) or action.id]


def _request(action: PendingAction, details: bool) -> str:
    lines = [*_head(action), *filter(None, [contents.warning(action)])]
    if action.expires_at is not None:
        lines.append(f"Expires: {datetime.fromtimestamp(action.expires_at, UTC):%Y-%m-%d %H:%M} UTC")
    if details:
        lines += ["", *(f"{label}: {fact}" for label, fact in contents.facts(action).items())]
        lines += ["", *_quoted(action.prompt)] if action.prompt else []
        lines += [line for section in contents.asked(action) for line in _lines(section)]
    return "\n".join(lines)


def _lines(section: contents.Section) -> Iterator[str]:
    heading, body = section
    yield from ("", f"{one_line(heading)}:")
    yield from _quoted(body if isinstance(body, str) else "\n".join(value_lines(body)))


def _quoted(text: str) -> Iterator[str]:
    yield from (f"> {line}" for line in visible(text[:_LONGEST_SECTION].replace("\r\n", "\n")).split("\n"))
    if len(text) > _LONGEST_SECTION:
        yield f"({len(text) - _LONGEST_SECTION:,} more characters are in the inbox.)"
