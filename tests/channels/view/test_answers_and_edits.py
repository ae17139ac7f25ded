import json

import pytest

from interlock import Answer, Approve, Option
from interlock.channels.view.edits import edit_fields, read_edit
from interlock.channels.view.fields import FieldError, answer_fields, choices_of, read_answer, typed_answer
from interlock.channels.view.text import literal, value_lines
from interlock.schemas.requests import Question
from tests.channels.view.requests import question, request, review, select

FAMILY = "👩\u200d👩\u200d👧"
SIZE = {"$defs": {"Size": {"enum": ["Big", 2]}}}


@pytest.mark.parametrize(
    ("typed", "chosen"), [("id-1", 1), (" ID-1\r\n", 1), ("2", 1), ("  ship IT 🚀 ", 0), ("STRASSE", 1), (FAMILY, 2)]
)
def test_an_option_is_matched_by_id_number_or_label(typed, chosen):
    action = select("Ship it 🚀", " Straße", FAMILY)
    assert typed_answer(action.question, typed) == f"id-{chosen}"
    assert read_answer(answer_fields(action, most=2), {"answer": typed}) == f"id-{chosen}"


def test_text_that_fits_two_options_picks_neither():
    with pytest.raises(ValueError, match="fits several options; give one of the ids id-0, id-1"):
        typed_answer(select("EU", "eu ").question, "eu")


@pytest.mark.parametrize("position", ["", "-1", "2", "a"])
def test_a_position_that_was_not_offered_is_refused(position):
    with pytest.raises(FieldError, match="pick one"):
        read_answer(answer_fields(select("a", "b")), {"answer": position})


def test_an_enums_values_keep_their_types():
    action = question(schema={"$ref": "#/$defs/Size"} | SIZE)
    assert [choice.label for choice in choices_of(action)] == ["Big", "2"]
    assert read_answer(answer_fields(action), {"answer": "1"}) == 2


def test_an_object_has_a_field_for_each_property_unless_there_are_too_many():
    properties = {"size": {"$ref": "#/$defs/Size"}, "count": {"type": "integer"}, "note": {"type": "string"}}
    action = question(schema={"type": "object", "properties": properties, "required": ["size", "count"]} | SIZE)
    fields = answer_fields(action)
    assert choices_of(action) == ()
    assert read_answer(fields, {"answer-0": "0", "answer-1": " 3", "answer-2": " "}) == {"size": "Big", "count": 3}
    with pytest.raises(FieldError, match="count: this question takes a whole number") as refused:
        read_answer(fields, {"answer-0": "0", "answer-1": "three"})
    assert refused.value.name == "answer-1"
    assert read_answer(answer_fields(action, most=2), {"answer": '{"count": 1}'}) == {"count": 1}


def test_a_pasted_credential_is_trimmed():
    assert read_answer(answer_fields(question("secret", details={"kind": "PIN"})), {"answer": " 007\r\n"}) == "007"


@pytest.mark.parametrize("stored", ["\n", "\r\n"])
@pytest.mark.parametrize("sent", ["\n", "\r\n"])
def test_a_text_keeps_its_own_line_ends(stored, sent):
    action = review(f"one{stored}two")
    assert read_edit(action, {"content": f"one{sent}two"}) == Approve()
    assert read_edit(action, {"content": f"one{sent}three"}) == Answer(f"one{stored}three")


def test_what_was_not_touched_comes_back_exactly():
    action = request(arguments={"note": f"a\u202e {FAMILY}", "tags": ["\u200b"], "n": 1})
    form = {field.name: field.text for field in edit_fields(action)}
    assert "\u202e" not in form["argument-0"] and "\u200b" not in form["argument-1"]
    assert read_edit(action, form) == Approve()
    edit = read_edit(action, form | {"argument-0": form["argument-0"] + "!", "argument-2": "true"})
    assert edit == Approve({"note": f"a\u202e {FAMILY}!", "tags": ["\u200b"], "n": True})


def test_what_may_not_be_edited_is_refused():
    with pytest.raises(ValueError, match="cannot be edited"):
        read_edit(review("draft", editable=False), {"content": "better"})


def test_a_value_hides_nothing_and_poses_as_no_other():
    hidden = "\x1b\u202e\U000e0041"
    assert literal(hidden).isascii() and json.loads(literal(hidden)) == hidden
    assert value_lines({"a\nb": "1\nc = 2"}) == ['a\\nb = "1\\nc = 2"']


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "integer"}, "007", 7),
        ({"type": "boolean"}, " Yes ", True),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "N", False),
        ({"$ref": "#/$defs/Size", "$defs": {"Size": {"enum": ["Big", "1"]}}}, "big ", "Big"),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
        (None, "plain words", "plain words"),
    ],
)
def test_typed_text_becomes_the_schemas_type(schema, typed, value):
    converted = typed_answer(Question(form="input", schema=schema), typed)
    assert (converted, type(converted)) == (value, type(value))


def test_a_number_is_no_position_among_numeric_options():
    question = Question(form="select", options=(Option("2", "Two"), Option("4", "Four")))
    assert [typed_answer(question, typed) for typed in ("2", " four")] == ["2", "4"]
    with pytest.raises(ValueError, match="choose one of 2, 4"):
        typed_answer(question, "1")
