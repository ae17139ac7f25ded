"""Where a key goes. No request is made to the remote addresses here."""

import pytest

from interlock.schemas.errors import ModelError

KEY = "sk-from-the-environment"


def test_the_environments_key_is_kept_from_another_providers_server(provider, monkeypatch):
    prefix = provider.adapter.provider.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", KEY)

    def key_for(url):
        return provider.model(base_url=url, api_key=None)._api_key

    assert key_for("https://other.invalid/v1") == ""
    assert key_for(provider.adapter._default_url.replace("https", "http")) == ""
    assert key_for(None) == key_for("http://localhost:8080/v1") == key_for(provider.server.url) == KEY
    monkeypatch.setenv(f"{prefix}_BASE_URL", "https://other.invalid/v1/")
    assert key_for("https://other.invalid/v1") == KEY


def test_a_refusal_for_want_of_a_key_names_the_fix(provider):
    with pytest.raises(ModelError, match=r"401 .*pass api_key="):
        provider.ask(llm=provider.model(api_key=None))


def test_an_echoed_token_of_a_header_is_in_no_error(provider):
    llm = provider.model(extra_headers={"X-Gateway-Authorization": "Bearer gw-0123456789"})
    with pytest.raises(ModelError, match="has expired") as raised:
        provider.ask(provider.server.failure(403, "gw-0123456789 has expired"), llm=llm)
    assert "gw-0123456789" not in str(raised.value)
