"""FastAPI's handlers return results as they are."""

import subprocess
import sys
from typing import Any

import jsonschema_rs
import msgspec
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import create_model

from interlock import Receipt, Scope, tool
from interlock.schemas.returnable import in_full
from interlock.testing import in_memory
from tests.support.kit import mailer


@pytest.fixture(scope="module")
def results():
    with in_memory(agent := mailer("zoë 📬")[0]) as client:
        waiting = client.wait(client.submit(agent.name, "go", scope=Scope("acme", "eve"), metadata={"a": [1]}))
        request = waiting.interrupt.pending
        receipt = client.decide(request.id, True, by="alice")
        ended = client.wait(waiting.run_id)
        return [waiting, ended, request, receipt, client.request(request.id), client.runs()[0], client.stats()]


def test_each_is_the_apis_json_with_any_return_type_and_fits_its_documented_schema(results):
    api, expected = FastAPI(), {}

    def route(value, annotation, json):
        def handler():
            return value

        if annotation is not None:
            handler.__annotations__["return"] = annotation
        api.get(path := f"/{len(expected)}")(handler)
        expected[path] = json

    for result in results:
        kind, json = type(result), msgspec.json.decode(msgspec.json.encode(in_full(result)))
        for annotation in (None, Any, kind, kind | None):
            route(result, annotation, json)
        for annotation in (None, list[kind]):
            route([result], annotation, [json])
        page = create_model(f"Page{len(expected)}", item=kind)
        for value, annotation in (({"item": result}, None), ({"item": result}, dict), (page(item=result), page)):
            route(value, annotation, {"item": json})
    with TestClient(api) as http:
        document = http.get("/openapi.json").json()
        for path, json in expected.items():
            assert http.get(path).json() == json, path
            schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            jsonschema_rs.validate(schema | {"components": document["components"]}, json)
    assert {"final_output", "interrupt", "usage"} <= document["components"]["schemas"]["RunResult"]["properties"].keys()
    assert expected["/0"]["interrupt"]["pendings"][0]["scope"]["session"] is None


def test_a_result_is_read_back_by_a_model_and_by_a_tool(results):
    for result in results:
        page = create_model("Page", item=type(result))
        again = page.model_validate_json(page(item=result).model_dump_json())
        assert (type(again.item), again.model_dump_json()) == (type(result), page(item=result).model_dump_json())

    @tool
    def outcome_of(receipt: Receipt) -> str:
        return receipt.outcome

    assert outcome_of.signature.bind({"receipt": {"outcome": "accepted"}}).arguments["receipt"]["outcome"] == "accepted"


def test_neither_pydantic_nor_ag_ui_is_imported_until_it_is_used():
    code = (
        "import sys; from interlock import App, Receipt; vars(Receipt('accepted'))\n"
        "assert 'pydantic' not in sys.modules\n"
        "import interlock.channels.web.server; assert 'ag_ui' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
