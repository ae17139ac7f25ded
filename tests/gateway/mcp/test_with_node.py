"""The official clients before a gateway, and the reference servers behind it. See CONTRIBUTING.md."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from interlock import Approve, MCPTools, Reject
from tests.gateway.kit import parked
from tests.gateway.mcp.kit import NEW, OLD, connected, wire
from tests.support.kit import PATIENCE
from tests.support.waiting import until

pytestmark = pytest.mark.node


def reference(name, *arguments):
    packages = Path(os.environ["INTERLOCK_TEST_NPM"], "node_modules/@modelcontextprotocol")
    return ["node", str(packages / f"server-{name}/dist/index.js"), *map(str, arguments)]


class TypeScript:
    def __init__(self, site, version, way):
        stdio = [sys.executable, "-m", "interlock.cli", "connect", "gate"] if way == "over_stdio" else []
        command = ["node", Path(__file__).with_name("typescript_client.mjs"), version, *stdio]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.program = site.stack.enter_context(subprocess.Popen(command, env=os.environ | site.settings(), **pipes))
        assert self.send()().get("revision") == {"1": None, "2": "2026-07-28"}[version]

    def send(self, **command):
        print(json.dumps(command), file=self.program.stdin, flush=True)
        return lambda: json.loads(self.program.stdout.readline())

    def tools(self):
        return [tool["name"] for tool in self.send()()["tools"]]

    def start(self, tool, arguments, timeout=PATIENCE):
        return self.send(call={"name": tool, "arguments": arguments}, timeout=timeout * 1000)


class Python:
    def __init__(self, site, mode, way):
        self.caller = getattr(site, way)(mode)
        self.tools = self.caller.tools

    def start(self, tool, arguments, timeout=PATIENCE):
        waiting = self.caller.portal.start_task_soon(self.caller.client.call_tool, tool, arguments, timeout)
        return lambda: {"error": str(waiting.exception())} if waiting.exception() else wire(waiting.result())


@pytest.mark.parametrize("way", ["over_http", "over_stdio"])
@pytest.mark.parametrize(("kind", "version"), [(TypeScript, "1"), (TypeScript, "2"), (Python, OLD), (Python, NEW)])
def test_files_are_written_as_people_decide(site, tmp_path, kind, version, way):
    site = site(MCPTools(command=reference("filesystem", tmp_path), trusted=True))
    caller = kind(site, version, way)
    until(lambda: "write_file" in caller.tools())

    def writing(name, content="asked 🎁"):
        return {"path": str(tmp_path / name), "content": content}

    def decided(name, decision):
        result = caller.start("write_file", writing(name))
        site.decide(decision)
        return result()

    def written():
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    assert "Successfully wrote" in decided("a", True)["structuredContent"]["content"]
    assert "An approver edited" in decided("b", Approve(writing("b", "edited")))["content"][-1]["text"]
    rejected = decided("c", Reject("not there"))
    assert rejected["isError"] and "not there" in rejected["content"][0]["text"]

    assert "timed out" in caller.start("write_file", writing("late"), timeout=0.5)()["error"].lower()
    caller.tools()
    parked(site.client, site.decide(True).run_id)
    assert written() == {"a": "asked 🎁", "b": "edited"}
    assert not caller.start("write_file", writing("late"))()["isError"]
    assert written().keys() == {"a", "b", "late"}
    assert caller.start("read_text_file", {"path": str(tmp_path / "b")})()["structuredContent"] == {"content": "edited"}


def test_the_everything_server_looks_the_same_through_the_gateway(site):
    program, *arguments = command = reference("everything")
    site = site(MCPTools(command=command, trusted=True))
    direct = site.stack.enter_context(connected(StdioServerParameters(command=program, args=arguments), OLD))
    gated = site.over_http(OLD)
    until(gated.tools)
    for name, given in (
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 2}),
        ("trigger-long-running-operation", {"duration": 1, "steps": 2}),
    ):
        assert wire(gated.call(name, **given)) == wire(direct.call(name, **given))
        assert wire(gated.tools()[name]) == wire(direct.tools()[name].model_copy(update={"execution": None}))
    assert "1/2" in dict(gated.progress).values()
