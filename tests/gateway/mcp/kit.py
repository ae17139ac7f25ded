import asyncio
import sys
from contextlib import ExitStack, asynccontextmanager, contextmanager

import httpx
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from interlock import Gateway
from interlock.cli.process.web_server import WebServer
from tests.channels.web.served import PLAIN_HTTP
from tests.support.kit import PATIENCE
from tests.support.waiting import until

OLD, NEW = "legacy", "auto"


class Site:
    def __init__(self, serve, stack, tools, options):
        self.client = serve(gateways=[Gateway("gate", tools, **options), Gateway("other")])
        self.app, self.stack = serve.app, stack
        self.token = self.client.tokens.create("eve", rights=["call"], only=["gate"]).secret
        self.url, self.stop = self.another_server()

    def another_server(self):
        server, running = WebServer(self.app, "127.0.0.1", 0), self.stack.enter_context(ExitStack())
        running.enter_context(server.running())
        return server.url, running.close

    def settings(self):
        return {"INTERLOCK_URL": self.url, "INTERLOCK_TOKEN": self.token}

    def over_http(self, mode=NEW, *, url=None, token=None, name="gate"):
        @asynccontextmanager
        async def transport():
            headers = {"Authorization": f"Bearer {token or self.token}"}
            async with (
                httpx2.AsyncClient(headers=headers, **PLAIN_HTTP) as http,
                streamable_http_client(f"{url or self.url}/mcp/{name}", http_client=http) as streams,
            ):
                yield streams

        return self.stack.enter_context(connected(transport(), mode))

    def over_stdio(self, mode=NEW):
        arguments = ["-m", "interlock.cli", "connect", "gate"]
        program = StdioServerParameters(command=sys.executable, args=arguments, env=self.settings())
        return self.stack.enter_context(connected(program, mode))

    def post(self, body, *, url=None, name="gate", **headers):
        """As a client of an old revision."""
        usual = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        headers = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        content = {"json": {"jsonrpc": "2.0"} | body} if isinstance(body, dict) else {"content": body}
        return httpx.post(f"{url or self.url}/mcp/{name}", headers=headers, **content, **PLAIN_HTTP)

    def request(self):
        return until(self.client.pending)[0]

    def decide(self, decision):
        request = self.request()
        assert self.client.decide(request.id, decision, by="ann").taken
        return request


@contextmanager
def connected(target, mode):
    changes = []

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changes.append(message)

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(target, mode=mode, message_handler=hear, cache=None)) as client,
    ):
        yield Caller(portal, client, changes)


class Caller:
    """The official Python client, for tests that block."""

    def __init__(self, portal, client, changes):
        self.portal, self.client, self.changes = portal, client, changes
        self.progress = []

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start(self, tool, **arguments):
        async def hear(progress, total, message):
            self.progress.append((progress, message))

        return self.portal.start_task_soon(lambda: self.client.call_tool(tool, arguments, progress_callback=hear))

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result(PATIENCE)

    @contextmanager
    def listening(self):
        if self.client.session.discover_result is None:
            yield
            return
        with self.portal.wrap_async_context_manager(self.client.listen(tools_list_changed=True)):
            yield

    def turn(self):
        """Lets what the client has begun to send go out."""
        self.portal.call(asyncio.sleep, 0)
        self.tools()


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def calling(tool, id=1, **arguments):
    return {"id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
