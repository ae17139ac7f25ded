"""Every file that Interlock reads means the same however an editor saved it."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from interlock import Agent, ConfigurationError, Context, tool
from interlock.cli.main import program
from interlock.cli.process.data_folder import DataFolder
from tests.support.kit import StrictModel, calls, ended, pause, run

WAYS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "all": lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n"),
}


def saved(text, name="saved"):
    for way in WAYS.values():
        Path(name).write_bytes(way(text).encode())
        yield name


def test_an_export_and_a_forks_edit_read_the_same(operator, serve_real):
    model = StrictModel()
    run_id = run(serve_real(Agent("ops", model))).run_id
    for name in saved(operator("audit", "export", run_id)):
        assert operator.json("audit", "verify", name)["problems"] == []
    for name in saved(json.dumps([{"role": "user", "content": "café"}], indent=1, ensure_ascii=False)):
        operator("fork", run_id, "--edit", name)
    assert [heard[-1].content for heard in model.heard[1:]] == ["café"] * len(WAYS)


def test_the_data_folder_reads_the_same(operator):
    folder = DataFolder()
    folder.create()
    for _ in saved("clé\n", ".interlock/secret-key"):
        assert folder.read("secret-key") == "clé"


def test_a_data_file_that_is_not_utf_8_is_named(operator):
    folder = DataFolder()
    folder.create()
    (folder.path / "redis-url").write_text("redis://127.0.0.1:1", encoding="utf-16")
    with pytest.raises(ConfigurationError, match="redis-url is not UTF-8"):
        folder.read("redis-url")


def test_a_file_piped_in_as_input_or_answer_reads_the_same(operator, serve_real):
    @tool(interactive=True)
    async def ask(ctx: Context):
        return await ctx.input("Address?")

    model, piped = StrictModel(calls(("ask", {}))), "\ufeffone\r\ntwo".encode()
    client = serve_real(Agent("ops", model, tools=[ask]))
    CliRunner().invoke(program(), ["run", "ops", "-"], input=piped)
    assert model.heard[0][-1].content == "one\ntwo"
    request = pause(client)
    CliRunner().invoke(program(), ["answer", request.id], input=piped)
    ended(client, request.run_id)
    assert model.results[0].content == "one\ntwo"
