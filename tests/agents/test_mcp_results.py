import base64

from interlock import Agent
from tests.support.files import PDF, PNG
from tests.support.kit import StrictModel, calls, records, run
from tests.support.plain_mcp import PlainServer, listed, one_page

PICTURE = base64.b64encode(bytes(300)).decode()


def text(words):
    return {"type": "text", "text": words}


def result(*content, data=None):
    return {"content": list(content), "structuredContent": data}


def embedded(**resource):
    return {"type": "resource", "resource": {"uri": "file:///a", **resource}}


READINGS = [
    (result(text("Found 2."), data={"names": ["é", "🚀"]}), 'Found 2.\n{"names":["é","🚀"]}'),
    (result(data={"n": 1}), '{"n":1}'),
    (result(text(" "), data={"result": []}), '{"result":[]}'),
    (result(text('{"b": 2,\n "a": "\\u00e9"}'), data={"a": "é", "b": 2}), '{"b": 2,\n "a": "\\u00e9"}'),
    (result(text('Found:\n```json\n{"a": 1}\n```'), data={"a": 1}), 'Found:\n```json\n{"a": 1}\n```'),
    (result(text("42"), data={"result": "42"}), "42"),
    (result(text("1"), text("2"), data={"result": [1, 2]}), "1\n2"),
    (result(text("1"), data={"result": [1, 2]}), '1\n{"result":[1,2]}'),
    (result(text("x" * 200), data={"body": "x" * 200, "id": 7}), "x" * 200 + '\n{"body":"[as above]","id":7}'),
    (
        result({"type": "audio", "mimeType": "audio/wav", "data": PICTURE}, data={"sound": PICTURE}),
        '[audio (audio/wav), not shown]\n{"sound":"[as above]"}',
    ),
    (result({"type": "resource_link", "name": "a", "uri": "db://a", "description": "Rows"}), "[a: db://a] Rows"),
    (result(embedded(text="hello")), "[file:///a]\nhello"),
    (result(embedded(mimeType="text/csv", blob=base64.b64encode(b"a,b").decode())), "[file:///a]\na,b"),
    (result(embedded(blob=PICTURE)), "[file:///a (application/octet-stream), not shown]"),
    (result(), "The tool ran, and returned nothing."),
    # These are against the specification, and servers send them.
    ({"structuredContent": {"rows": 3}, "isError": None}, '{"rows":3}'),
    ({"success": True}, '{"success":true}'),
    ({"content": "plain"}, "plain"),
    (result(data=[1]), '{"result":[1]}'),
    (result(text("ok") | {"annotations": {"priority": 5}}), "ok"),
    (result(text("ok"), {"type": "video", "data": PICTURE}), 'ok\n{"type":"video"}'),
    (result({"type": "json", "data": {"a": 1}}), '{"data":{"a":1},"type":"json"}'),
]


def test_the_model_reads_all_of_a_result_once_whatever_its_shape_or_output_schema(serve_real, tmp_path):
    never_met = {"type": "object", "required": ["absent"]}
    server = PlainServer(tmp_path, one_page(listed("echo", reads=True, outputSchema=never_met)))
    sent = [*(each for each, _ in READINGS), {"content": [], "isError": True}]
    model = StrictModel(calls(*(("echo", {"result": each}) for each in sent)))
    client = serve_real(Agent("ops", model, tools=[server.tools()]))
    done = run(client)
    assert done.status == "completed"
    assert [each.content for each in model.results[:-1]] == [reading for _, reading in READINGS]
    assert "gave no reason" in model.results[-1].content
    statuses = [each.facts["status"] for each in records(client, done.run_id, "call_finished")]
    assert statuses == ["success"] * len(READINGS) + ["error"]


def test_images_and_pdfs_reach_the_model_as_files_and_stay_out_of_the_journal(serve_real, tmp_path):
    png, pdf = (base64.b64encode(file.data).decode() for file in (PNG, PDF))
    mislabelled = {"type": "image", "mimeType": "image/jpeg", "data": png}
    sent = [result(mislabelled, embedded(blob=pdf), data={"image": png}), result(*[mislabelled] * 21)]
    model = StrictModel(calls(*(("echo", {"result": each}) for each in sent)))
    server = PlainServer(tmp_path, one_page(listed("echo", reads=True)))
    client = serve_real(Agent("ops", model, tools=[server.tools()]))
    run_id = run(client).run_id
    both, too_many = model.results
    assert [(file.data, file.media_type) for file in both.files] == [
        (each.data, each.media_type) for each in (PNG, PDF)
    ]
    assert len(too_many.files) == 20 and too_many.content.endswith("not shown: there are 21 files; the limit is 20]")
    assert png not in repr([records(client, run_id, kind) for kind in ("step_finished", "call_finished")])
