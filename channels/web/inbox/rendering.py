"""Pages. Whatever a template prints is escaped, and has its hidden characters spelled out."""

import json
import time
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Response
from markupsafe import Markup

from interlock.channels.view import contents
from interlock.channels.view.fields import answer_fields
from interlock.channels.view.grant_facts import grant_facts
from interlock.channels.view.granting import fixable
from interlock.channels.view.markdown import unformatted
from interlock.channels.view.narration import excerpt, title_of
from interlock.channels.view.offers import offers, suggested
from interlock.channels.view.prose import HEADINGS, is_prose
from interlock.channels.view.text import literal, one_line, pretty
from interlock.channels.view.together import goes_with_others
from interlock.channels.web.inbox.prose import headline, prose, worded
from interlock.schemas.codec import as_json
from interlock.schemas.durations import written_duration
from interlock.schemas.ids import new_token
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import visible

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _marked(text: str) -> Markup:
    """Highlights hidden characters, so that they differ from text that merely looks like their spelling."""
    pieces = (("".join(chars), plain) for plain, chars in groupby(text, lambda char: visible(char) == char))
    return Markup().join(piece if plain else Markup("<mark>%s</mark>") % visible(piece) for piece, plain in pieces)


def is_overdue(action: PendingAction) -> bool:
    """An open request stays open past its deadline until a worker closes it."""
    return action.expires_at is not None and action.expires_at <= time.time()


def _printed(value: object) -> object:
    return value if isinstance(value, Markup) else visible(str(value))


_templates = Environment(
    loader=PackageLoader("interlock.channels.web.inbox"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(marked=_marked, pretty=pretty, literal=literal, one_line=one_line, excerpt=excerpt)
_templates.filters["as_typed"] = Markup.escape  # in a field, spelling a character out would change the value
_templates.filters["duration"] = written_duration
_templates.filters["ascii_json"] = lambda value: json.dumps(as_json(value))  # comes back from a form unchanged
_templates.filters["utc"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
_templates.globals.update(contents=contents, offers=offers, suggested=suggested, answer_fields=answer_fields)
_templates.globals.update(nonce=new_token, fixable=fixable, grant_facts=grant_facts, title_of=title_of)
_templates.filters.update(prose=prose, headline=headline, worded=worded, unformatted=unformatted)
_templates.tests.update(asking_in_prose=is_prose, over_prose=HEADINGS.__contains__)
_templates.tests["selectable"] = goes_with_others
_templates.tests["overdue"] = is_overdue
_templates.globals.update(dict.fromkeys(("address", "version", "outage", "refused", "sent"), ""))


_UNSET: dict[str, Any] = {"visitor": None, "problem": "", "typed": {}, "choice_of_tenants": False, "kept": None}


def page(template: str, status: int = 200, **context: Any) -> Response[str]:
    html = _templates.get_template(f"{template}.html").render(_UNSET | context)
    return Response(html, status_code=status, media_type=MediaType.HTML, headers=HEADERS)
