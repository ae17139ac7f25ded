"""Programs are written against these names: each exists, is typed and is documented. Extras stay optional."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
import textwrap
import typing

import pytest

import interlock
from interlock import ConfigurationError
from interlock.channels.slack import Slack
from tests import ROOT

REFERENCE = (ROOT / "docs/reference/api.md").read_text()
DOCUMENTED = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", REFERENCE))))

PROMISED = {
    "interlock": """
        App Agent Scope tool Tool ToolResponse MCPTools ToolEffect Policy RunPolicy ApprovalPolicy Tenant Person Secret
        Guardrail GuardrailResult CallableGuardrail Hook cli_confirm LLM Message LLMResponse ToolCall Usage RunResult
        Interrupt PendingAction Approve Reject Answer Receipt InterlockError GuardrailTripwireError RunLimitExceeded
        RunCancelled HumanInputError HumanInputTimeoutError HumanInputFailedError SchemaError StateError ErrorCode
        current_run_id Client AsyncClient Context StreamsBroker verify_audit ConversationSearch
        ConversationSearchTool""",
    "interlock.models": "OpenAIChat Anthropic FunctionLLM",
    "interlock.testing": "ScriptedLLM ScriptedContext in_memory serve_in_memory",
    "interlock.gate": "Gate",
    "interlock.guardrails": "",
    "interlock.channels": "",
    "interlock.channels.slack": "Slack",
    "interlock.channels.webhook": "Webhook",
}
NAMES = [
    (module, name)
    for module, promised in PROMISED.items()
    for name in sorted({*promised.split(), *getattr(importlib.import_module(module), "__all__", ())})
]

CLIENT = "submit wait get pending decide ask events cancel runs stats history fork audit"
METHODS = {
    "Agent": "run arun resume aresume stream astream as_tool",
    "Tool": "needs_confirmation",
    "Guardrail": "check acheck",
    "Hook": "on_run_start before_model after_model before_tool after_tool on_guardrail_trip on_interrupt on_error "
    "on_run_end",
    "Context": "progress step input select secret review authorize interrupt",
    "Event": "respond",
    "Client": CLIENT,
    "AsyncClient": CLIENT,
    "tenants": "set pause unpause usage erase",
    "sessions": "append append_many load clear prune list_scopes",
}
FIELDS = {
    "RunResult": "run_id status stop_reason final_output interrupted interrupt usage error",
    "Interrupt": "pendings pending scope",
    "PendingAction": "id run_id kind call_id tool_name arguments prompt digest expires_at scope approvers votes quorum",
    "Receipt": "outcome message decided_by",
    "Message": "role content tool_calls tool_call_id",
    "LLMResponse": "content tool_calls usage",
    "ToolCall": "id name arguments",
    "Usage": "total_tokens cost",
    "Scope": "tenant user session agent app",
}
EXTRA_LIBRARIES = {"openai", "anthropic", "genai_prices", "slack_sdk", "mcp", "pydantic"}
EXTRA_LIBRARIES |= {"bm25s", "huggingface_hub", "numpy", "onnxruntime", "tokenizers"}


def assert_typed(function):
    signature = inspect.signature(function)
    bare = [name for name, each in signature.parameters.items() if each.annotation is each.empty]
    assert set(bare) <= {"self", "cls"}, function
    assert signature.return_annotation is not signature.empty, function


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_a_name_exists_is_typed_and_is_documented(module, name):
    value = getattr(importlib.import_module(module), name)
    assert name in DOCUMENTED
    if typing.get_origin(value):  # an alias has no docstring of its own
        return
    value = inspect.unwrap(value.fn if isinstance(value, interlock.Tool) else value)
    # From the source, since a class inherits a docstring or is given one by `dataclass`.
    assert ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(value))).body[0])
    if inspect.isfunction(value):
        assert_typed(value)
        return
    for member, function in inspect.getmembers(value, inspect.isfunction):
        if function.__module__.startswith("interlock") and (member == "__init__" or not member.startswith("_")):
            assert_typed(function)


@pytest.mark.parametrize("owner", METHODS)
def test_methods_exist_and_are_documented(owner):
    holder = getattr(interlock, owner, None) or getattr(interlock.Client(), owner)
    for name in METHODS[owner].split():
        assert_typed(getattr(holder, name))
        assert getattr(holder, name).__doc__ and name in DOCUMENTED, name


@pytest.mark.parametrize("owner", FIELDS)
def test_fields_exist_and_are_documented(owner):
    kind, promised = getattr(interlock, owner), FIELDS[owner].split()
    assert [name for name in promised if not hasattr(kind, name)] == []
    assert {*promised, *kind.__struct_fields__} - DOCUMENTED == set()


def test_importing_loads_no_extra():
    # redis-py loads OpenTelemetry wherever it is installed, so that one is hidden instead.
    code = f"import sys; sys.modules['opentelemetry'] = None; import {', '.join(PROMISED)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {*EXTRA_LIBRARIES, "pytest"}.intersection(loaded) == set()


USES = {
    "openai": lambda: interlock.models.OpenAIChat("any"),
    "anthropic": lambda: interlock.models.Anthropic("any"),
    "mcp": lambda: interlock.MCPTools(command="any"),
    "search": lambda: interlock.ConversationSearch(),
    "slack": lambda: Slack("C0123ABCD"),
}


@pytest.mark.parametrize("extra", USES)
def test_using_a_missing_extra_names_the_install_command(extra, monkeypatch):
    for name in {*EXTRA_LIBRARIES, *sys.modules}:
        if name.partition(".")[0] in EXTRA_LIBRARIES:
            monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ConfigurationError, match=re.escape(f"pip install '.[{extra}]'")):
        USES[extra]()
