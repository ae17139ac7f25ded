import enum
import gc
import weakref
from collections.abc import Callable

import pydantic
import pytest

from interlock import Agent, Context, SchemaError, Secret, Tool, tool
from tests.support.kit import StrictModel


class Speed(enum.Enum):
    FAST = "fast"
    SLOW = "slow"


def test_the_schema_comes_from_annotations_and_docstring():
    @tool
    def restart(service: str, ctx: Context, tries: int = 2, speed: Speed = Speed.SLOW):
        """Restart a service.

        Args:
            service: Its name.
        """

    schema = restart.parameters
    assert (restart.name, restart.description) == ("restart", "Restart a service.")
    assert list(schema["properties"]) == ["service", "tries", "speed"]
    assert schema["properties"]["service"] == {"type": "string", "description": "Its name."}
    assert schema["properties"]["tries"] == {"type": "integer", "default": 2}
    assert schema["required"] == ["service"]
    assert schema["additionalProperties"] is False


def test_the_default_of_a_secret_is_not_shown_to_the_model():
    def login(token: Secret = "hunter2-default", spare: Secret | None = "hunter2-spare", user: str = "root"): ...

    assert "hunter2" not in repr(tool(login).spec)
    assert "root" in repr(tool(login).spec)
    schema = {"properties": {"token": {"type": "string", "default": "hunter2-schema"}}}
    assert "hunter2" not in repr(tool(login, parameters=schema).spec)


def starred(*names: str): ...
def takes_code(fn: Callable): ...
def odd_default(thing=object()): ...  # noqa: B008
def unresolved(thing: "Missing"): ...  # noqa: F821
def generator():
    yield "never reached"


async def async_generator():
    yield "never reached"


@pytest.mark.parametrize("fn", [starred, takes_code, odd_default, unresolved, generator, async_generator, lambda: 1])
def test_an_unusable_function_is_refused_at_once(fn):
    with pytest.raises(SchemaError, match=fn.__name__):
        tool(fn)


@pytest.mark.parametrize("schema", [{"type": "array"}, {"type": "objekt"}, {"$ref": "#/nowhere"}, "{}"])
def test_an_unusable_schema_is_refused_at_once(schema):
    with pytest.raises(SchemaError, match="lookup"):
        Tool(lambda **_: "", name="lookup", parameters=schema)


@pytest.mark.parametrize(
    "option", [{"requires_confirmation": "no"}, {"effect": "delete"}, {"timeout": 0}, {"scopes": "a"}, {"cost": -1}]
)
def test_a_nonsense_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        tool(name="act", **option)(lambda: "")


def test_an_agent_refuses_bare_functions_and_twin_names():
    with pytest.raises(TypeError, match="@tool"):
        Agent("ops", StrictModel(), tools=[starred])
    with pytest.raises(ValueError, match="two tools"):
        Agent("ops", StrictModel(), tools=[Tool(lambda: 1, name="act"), Tool(lambda: 2, name="act")])


def test_a_secret_that_no_schema_would_mark_is_refused_inside_a_model_too():
    class Login(pydantic.BaseModel):
        pin: pydantic.Secret[int] | None

    def log_in(logins: list[Login]) -> None: ...

    with pytest.raises(SchemaError, match="use SecretStr"):
        tool(log_in)


def test_a_tool_that_is_made_at_run_time_leaves_nothing_behind():
    def look(order: int):
        return order

    made = Tool(look)
    made.signature.bind({"order": 1})
    arguments = weakref.ref(made.signature._struct)
    del made
    gc.collect()
    assert arguments() is None
