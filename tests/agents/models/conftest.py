import pytest

from tests.agents.models.kit import Claude, OpenAI, Responses, running


@pytest.fixture(scope="module")
def openai():
    yield from running(OpenAI)


@pytest.fixture(scope="module")
def claude():
    yield from running(Claude)


@pytest.fixture(scope="module")
def responses():
    yield from running(Responses)


@pytest.fixture(params=["openai", "responses", "claude"])
def provider(request):
    provider = request.getfixturevalue(request.param)
    provider.server.replies.clear()
    provider.server.requests.clear()
    return provider


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def streamed(request):
    return request.param
