"""What is typed in a field is the value that was meant, and a field's words say what it takes."""

import enum
import html
import re
from datetime import date, datetime, time
from decimal import Decimal

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interlock import Approve, Secret
from interlock.agents.values.moments import with_local_formats
from interlock.agents.values.typed import schema_of
from interlock.channels.view.edits import edit_fields, read_edit, switched
from interlock.channels.view.fields import FieldError, answer_fields, read_answer
from interlock.channels.web.inbox.drafts import Draft
from interlock.channels.web.inbox.rendering import page
from interlock.schemas.text import visible
from interlock.schemas.vault import Vault
from tests.channels.view.requests import question, request

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
PIECES = [
    "❤\ufe0f",
    "👩\u200d👧",
    "می\u200cشود",
    "\\",
    "\\u200b",
    "\u200b",
    "\u202e",
    "\t",
    "\n",
    " ",
    "a",
    '"',
    "&lt;",
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
# A model may also write what no field can hold, and imitate how a field spells it.
written = st.lists(st.sampled_from([*PIECES, "\r", "\r\n", "\0", "«", "«\\u200b»", "«2\\u200b»"]), max_size=6).map(
    "".join
)
VAULT = Vault("a key for these tests only")


def through_a_page(action, form):
    """What a browser posts when the edit page is drawn with this form."""
    draft = Draft.of(action, {}, form, VAULT)
    source = page("edit", action=action, draft=draft, typed=form, refusal="", csrf="").content
    return {
        name: html.unescape(text) for name, text in re.findall(r'(?s)<textarea[^>]* name="(.*?)".*?>\n(.*?)</', source)
    }


@seeded
@given(written, texts)
def test_an_untouched_field_keeps_its_value_and_a_typed_one_arrives(original, typed):
    action = request(arguments={"text": original, "nested": [original], "mine": "two\nlines"})
    form = through_a_page(action, {})
    assert all(visible(text) == text for text in form.values())
    assert read_edit(action, form) == Approve()
    form = through_a_page(action, through_a_page(action, form | {"argument-2": typed}))
    meant = Approve(action.arguments | {"mine": typed})
    assert read_edit(action, form) == meant
    whole = through_a_page(action, switched(action, form, whole=True) | {"whole": "1"})
    assert read_edit(action, whole, whole=True) == meant
    assert read_edit(action, switched(action, whole, whole=False)) == meant


@seeded
@given(written, texts)
def test_typing_around_a_models_text_changes_neither(original, typed):
    action, typed = request(arguments={"text": original}), f"<{typed.replace(chr(10), '')}>"
    form = through_a_page(action, {"argument-0": typed + edit_fields(action)[0].text + typed})
    assert read_edit(action, form) == Approve({"text": typed + original + typed})


@seeded
@given(texts, texts)
def test_an_answer_arrives_as_typed(first, second):
    for text in (f"{first}.", f"{first}.\n.{second}"):
        assert answer(str, text) == answer(str | None, text) == text
        assert read_answer(answer_fields(request("in_doubt")), {"answer": text}) == text


class Size(enum.Enum):
    BIG = "big"


class Tree(msgspec.Struct):
    key: Secret
    below: "list[Tree]" = []


class Vaulted(pydantic.BaseModel):
    key: pydantic.SecretStr | None = None
    word: Secret = "the default"
    keys: dict[str, Secret] = {}
    tree: list[Secret] | int = 0


def fields_for(kind, **options):
    return answer_fields(question(schema=schema_of(kind, what="it")), **options)


def answer(kind, text):
    return read_answer(fields_for(kind), {"answer": text})


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        (float, ".5", 0.5),
        (float | None, " \u22121e3 ", -1000.0),
        (float | None, " ", None),
        (int, "5.", 5),
        (int, "+5\r\n", 5),
        (int, "9007199254740993.0", 9007199254740993),
        (Decimal, " 19.90 ", "19.90"),
        (date, "2030-01-31 ", "2030-01-31"),
        (pydantic.AwareDatetime, "2030-01-31 14:30z", "2030-01-31T14:30:00+00:00"),
        (list[int], "1\n\n+2\n", [1, 2]),
        (list[int], "[1, 2]", [1, 2]),
        (list[str], "", []),
        (list[Size], "BIG", ["big"]),
        (dict[str, float], "a = .5\nb=2", {"a": 0.5, "b": 2}),
    ],
)
def test_a_value_is_read_as_people_type_it(kind, typed, value):
    assert repr(answer(kind, typed)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "typed", "why"),
    [
        (float, "1,000", "thousands or decimals"),
        (Decimal, "1,5", "thousands or decimals"),
        (int, "1.5", "a whole number"),
        (date, "31/01/2030", "YYYY-MM-DD"),
        (pydantic.AwareDatetime, "2030-01-31 14:30", "with its offset"),
        (list[int], "1\nx", "on line 2"),
        (dict[str, int], "a=1\na=2", "a name of its own"),
        (str, " \t\n", "needs an answer"),
    ],
)
def test_a_value_that_cannot_be_read_is_told_why(kind, typed, why):
    with pytest.raises(FieldError, match=why):
        answer(kind, typed)


@pytest.mark.parametrize("kind", [Tree, Vaulted, list[Tree], tuple[Secret, Tree]])
@pytest.mark.parametrize("options", [{}, {"rows": 2}, {"most": 0}])
def test_a_field_that_may_hold_a_secret_is_one_and_shows_no_schema(kind, options):
    for field in fields_for(kind, **options):
        assert field.secret
        assert not re.search(r"\$ref|anyOf|writeOnly|the default", field.hint)


class Shift(msgspec.Struct):
    name: str
    start: datetime | None
    breaks: list[time]
    following: "Shift | None" = None


def test_a_time_without_an_offset_has_its_format_although_its_schema_has_none():
    schema = schema_of(Shift, what="it")
    fields = answer_fields(question(schema=schema, form_schema=with_local_formats(Shift, schema)))
    assert ["HH:MM" in field.hint for field in fields[:3]] == [False, True, True]
    form = {"answer-0": "early", "answer-1": "2030-01-31 06:00", "answer-2": "09:30"}
    assert read_answer(fields, form) == {"name": "early", "start": "2030-01-31T06:00:00", "breaks": ["09:30:00"]}


def test_a_new_secret_is_hidden_even_if_the_server_does_not_know_the_tool():
    action = request(arguments={"token": "[secret]", "port": 1}, masked=True)
    draft = Draft.of(action, None, {"argument-0": "hunter2", "argument-1": "1"}, VAULT)
    assert "hunter2" not in draft.as_json()
    carried = Draft.of(action, None, {"draft": draft.as_json()}, VAULT)
    assert carried.decision("") == Approve({"token": "hunter2", "port": 1})


@pytest.mark.parametrize("value", ["5", '"a\\rb"'])
def test_json_that_a_text_field_would_change_stays_json(value):
    with pytest.raises(FieldError, match="only JSON"):
        switched(request(arguments={"text": "a"}), {"arguments": f'{{"text": {value}}}'}, whole=False)
