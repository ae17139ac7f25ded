"""The inbox's lists over HTTP, as a person who is signed in reads them."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

import httpx

from interlock import Client

from .errors import expect

ROWS = 50
_ROW = re.compile(r'class="title" id="(\w+)"')
HIDDEN = re.compile(r'type="hidden" name="(\w+)" value="(.*?)"')


class Inbox:
    """`pages` has each page's address and its rows. What they look for is newest, which a scan would find last."""

    def __init__(self, web: httpx.Client, client: Client) -> None:
        self._web = web
        token = client.tokens.create("reader", rights=["read", "decide", "operator"])
        web.post("/sign-in", data=dict(HIDDEN.findall(web.get("/sign-in").text)) | {"token": token.secret})
        newest = [client.request(each) for each in _ROW.findall(web.get("/?order=newest").text)]
        actions = [state.action for state in newest if state]
        job, rows = actions[0].arguments["job"], len(actions)
        since = datetime.fromtimestamp(actions[-1].opened_at - 0.001, UTC).isoformat()
        self.pages = {
            "first": ("/", rows),
            "last": (f"/?{urlencode({'time': since})}", rows),
            "mine": ("/?mine=1", rows),
            "filtered": ("/?agent=bench&tool=release&kind=approval", rows),
            "common_word": ("/?q=billing", rows),
            "one_value": (f"/?q={job}", 1),
            "two_words": (f"/?mine=1&q=Billing+{job}", 1),
            "no_match": ("/?q=nowhere", 0),
            "runs": ("/runs?status=interrupted", rows),
            "history": ("/history", ROWS),
        }

    def read(self, name: str) -> None:
        address, rows = self.pages[name]
        response = self._web.get(address)
        expect(f"status and rows of {address}", (response.status_code, len(_ROW.findall(response.text))), (200, rows))
