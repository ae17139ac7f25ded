"""An MCP server of revision 2025-06-18, written with no SDK, so that it can send what SDKs refuse to.

`python plain_mcp_server.py FOLDER`. Each listing reads FOLDER/pages.json: the pages, by cursor. A call is recorded
in FOLDER/effects and answered with its argument `result`. Its argument `pages` replaces the list, which is announced.
"""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
PAGES = FOLDER / "pages.json"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def record(name, line):
    with (FOLDER / name).open("a") as file:
        print(line, file=file)


def answer(method, params):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, "serverInfo": about}
    if method == "tools/list":
        record("listings", params.get("cursor"))
        pages = json.loads(PAGES.read_text())
        page = pages.get(params.get("cursor", "first")) or pages["other"]
        return page | {"nextCursor": os.urandom(8).hex()} if page.get("nextCursor") == "random" else page
    if method == "tools/call":
        arguments = params["arguments"]
        record("effects", f"{params['name']} {json.dumps(arguments)}")
        if "pages" in arguments:
            PAGES.write_text(json.dumps(arguments["pages"]))
            send(method="notifications/tools/list_changed")
        return arguments.get("result", {"content": [{"type": "text", "text": "done"}]})
    raise KeyError(method)


(FOLDER / "pid").write_text(str(os.getpid()))
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        try:
            send(id=request["id"], result=answer(request["method"], request.get("params") or {}))
        except KeyError as error:
            send(id=request["id"], error={"code": -32601, "message": f"no {error}"})
