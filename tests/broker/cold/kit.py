"""Stores to look into, and an agent whose runs have something of everything."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from obstore.store import LocalStore

from interlock import Agent, LLMResponse, ModelError, Retention, ToolCall, tool
from tests.support.kit import check_transcript
from tests.support.minio import BUCKET
from tests.support.servers import raw_client, stored_values
from tests.support.waiting import until

SHELF = re.compile(rb"}:(ended:|sessions-by-age)")


class Store:
    def __init__(self, address, objects, prefix=""):
        self.address, self.objects, self._prefix = address, objects, prefix

    @classmethod
    def folder(cls, path):
        return cls(str(path), LocalStore(path, mkdir=True))

    @classmethod
    def bucket(cls, minio, name):
        return cls(f"s3://{BUCKET}/{name}", minio.bucket, name)

    def retention(self, **ages):
        return Retention(**{"cold_store": self.address, "cold_after": 0.05} | ages)

    def packs(self):
        """By name. A folder's drafts count too."""
        while True:
            with suppress(FileNotFoundError):  # one has just been deleted
                if not self._prefix:
                    files = Path(self.address).rglob("*.pack*")
                    return {str(each.relative_to(self.address)): each.read_bytes() for each in files}
                names = [each["path"] for each in self.objects.list(self._prefix).collect()]
                return {name: bytes(self.objects.get(name).bytes()) for name in names if name.endswith(".pack")}

    def holds(self, text):
        return any(text.encode() in data for data in self.packs().values())


class Clerk:
    """Mails whoever follows "mail", fails while it is `down`, and otherwise repeats all that the user has said."""

    def __init__(self):
        self.down = False
        self.files = []

    async def chat(self, messages, *, tools):
        check_transcript(messages)
        if self.down:
            raise ModelError("the provider is down")
        self.files = [file.data for message in messages for file in message.files]
        if messages[-1].role == "user" and messages[-1].content.startswith("mail "):
            return LLMResponse(tool_calls=[ToolCall(f"c{len(messages)}", "mail", {"to": messages[-1].content[5:]})])
        return LLMResponse(content=json.dumps([each.content for each in messages if each.role == "user"]))


def clerk(**options):
    @tool(requires_confirmation=True)
    def mail(to: str):
        return f"sent to {to}"

    return Agent("ops", Clerk(), tools=[mail], **options)


def in_redis(deployment):
    with raw_client(deployment.url) as raw:
        return stored_values(raw, deployment.namespace)


def warm_keys(deployment):
    with raw_client(deployment.url) as raw:
        keys = [key.decode() for key in raw.scan_iter(f"{deployment.namespace}:*", count=5000)]
    return [key for key in keys if any(f"}}:{each}" in key for each in ("run_", "session", "file", "idempotency"))]


def all_cold(deployment):
    until(lambda: not warm_keys(deployment), every=0.03)


def all_due(deployment):
    """So that the next worker puts them into one pack."""
    with raw_client(deployment.url) as raw:
        shelves = [key for key in raw.scan_iter(f"{deployment.namespace}:*", count=5000) if SHELF.search(key)]
        newest = max(raw.zrange(shelf, -1, -1, withscores=True)[0][1] for shelf in shelves)
    until(lambda: time.time() * 1000 > newest + 100)
