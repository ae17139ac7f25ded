"""Commands for runs and requests, in this process."""

from tests.behaviour.kit import mailer, pause


def test_json_with_a_repeated_key_is_a_usage_error(operator, serve_real, tmp_path):
    client = serve_real(mailer("a")[0])
    request = pause(client)
    assert "twice" in operator("approve", request.id, "--arguments", '{"to": "a", "to": "b"}', status=2)
    (tmp_path / "messages").write_text('[{"role": "user", "content": "a", "content": "b"}]')
    assert "twice" in operator("fork", request.run_id, "--edit", "messages", status=2)
    assert client.pending() == [request]
