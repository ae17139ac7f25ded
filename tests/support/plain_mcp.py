"""Setting up the server in plain_mcp_server.py."""

import json
import sys

from interlock import MCPTools
from tests import ROOT


def listed(name, *, reads=False, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}} | fields


def one_page(*tools):
    return {"first": {"tools": list(tools)}}


class PlainServer:
    def __init__(self, folder, pages):
        self.folder = folder
        self.lists(pages)

    def lists(self, pages):
        """Changes the list, and tells nobody."""
        (self.folder / "next.json").write_text(json.dumps(pages))
        (self.folder / "next.json").replace(self.folder / "pages.json")

    def tools(self, **options):
        command = [sys.executable, ROOT / "tests/support/plain_mcp_server.py", self.folder]
        return MCPTools(command=command, **{"trusted": True} | options)

    def lines(self, name):
        record = self.folder / name
        return record.read_text().splitlines() if record.exists() else []
