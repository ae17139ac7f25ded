"""Where a key goes. No request is made to the remote addresses here."""

import asyncio

import pytest

from interlock.models import OpenAIResponses
from interlock.schemas.errors import ConfigurationError, ModelError
from tests.agents.models.kit import HELLO
from tests.support.model_server import API_KEY
from tests.support.providers import Azure

KEY = "sk-from-the-environment"


def test_the_environments_key_is_kept_from_another_providers_server(provider, monkeypatch):
    prefix = provider.adapter._provider.name.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", KEY)

    def key_for(url):
        return provider.model(base_url=url, api_key=None)._endpoint.api_key

    assert key_for("https://other.invalid/v1") == ""
    assert key_for(provider.adapter._provider.url.replace("https", "http")) == ""
    assert key_for(None) == key_for("http://localhost:8080/v1") == key_for(provider.server.url) == KEY
    monkeypatch.setenv(f"{prefix}_BASE_URL", "https://other.invalid/v1/")
    assert key_for("https://other.invalid/v1") == KEY


def test_a_refusal_for_want_of_a_key_names_the_fix(provider):
    with pytest.raises(ModelError, match=r"401 .*pass an api_key"):
        provider.ask(llm=provider.model(api_key=None))


def test_an_echoed_token_of_a_header_is_in_no_error(provider):
    llm = provider.model(extra_headers={"X-Gateway-Authorization": "Bearer gw-0123456789"})
    with pytest.raises(ModelError, match="has expired") as raised:
        provider.ask(provider.server.failure(403, "gw-0123456789 has expired"), llm=llm)
    assert "gw-0123456789" not in str(raised.value)


@pytest.mark.parametrize("quote", ['"', "'"])
def test_settings_may_still_be_in_their_quotes(provider, monkeypatch, quote):
    prefix = provider.adapter._provider.name.upper()
    monkeypatch.setenv(f"{prefix}_API_KEY", f"{quote}{API_KEY}{quote}\r")
    monkeypatch.setenv(f"{prefix}_BASE_URL", f"{quote}{provider.server.url}{quote}")
    assert provider.ask(provider.reply("hi"), llm=provider.model(base_url=None, api_key=None)).content == "hi"
    with pytest.raises(ConfigurationError, match="stray quote"):
        provider.model(api_key=quote + API_KEY)


def test_a_key_function_is_asked_at_each_call_and_its_keys_are_in_no_error(provider):
    keys = [API_KEY, "sk-expired-0123456789"]

    async def fresh():
        return keys.pop(0)

    llm = provider.model(api_key=fresh)
    assert provider.ask(provider.reply("hi"), llm=llm).content == "hi"
    with pytest.raises(ModelError, match=r"401: Incorrect API key provided: \[secret\]"):
        provider.ask(llm=llm)
    with pytest.raises(ModelError, match="api_key function failed: IndexError") as raised:
        provider.ask(llm=llm)
    assert raised.value.retryable


def test_an_azure_address_works_however_it_is_given():
    with Azure() as server:
        root, _, query = server.url.partition("?")
        version = dict([query.split("=")])
        for how in [
            {"base_url": server.url},
            {"base_url": f"{root}/chat/completions?{query}"},
            {"base_url": f"{root}/", "extra_query": version},
            {"base_url": root, "default_query": version, "api_key": lambda: API_KEY},
        ]:
            assert asyncio.run(server.model(**how).chat([HELLO])).content == "fine"
    assert OpenAIResponses("prod", base_url="https://mine.openai.azure.com/")._endpoint.url.endswith(".com/openai/v1")
