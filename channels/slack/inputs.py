"""Fields as a modal's inputs. An option's value is its place in the list."""

from collections.abc import Iterable, Sequence

from interlock.channels.slack.blocks import LABEL_LENGTH, Block, worded
from interlock.channels.view.fields import Field

_MOST_CHECKBOXES = 10


def input_for(field: Field, *, short: bool = False) -> Block:
    if field.choices:
        return _labelled(field, {"type": "static_select", "options": _options(each.label for each in field.choices)})
    short = short or field.short or field.name.startswith("argument")
    element = {"type": "plain_text_input", "multiline": not short or "\n" in field.text or len(field.text) > 60}
    return _labelled(field, element | ({"initial_value": field.text} if field.text else {}))


def ticks_for(field: Field, labels: Sequence[str], *, ticked: bool) -> Block:
    """It comes back as the places of those that are ticked, with spaces between them."""
    options = _options(labels)
    element = {"type": "checkboxes" if len(labels) <= _MOST_CHECKBOXES else "multi_static_select", "options": options}
    return _labelled(field, element | ({"initial_options": options} if ticked else {}))


def _options(labels: Iterable[str]) -> list[Block]:
    return [{"text": worded(label, LABEL_LENGTH), "value": str(n)} for n, label in enumerate(labels)]


def _labelled(field: Field, element: Block) -> Block:
    block = {"type": "input", "block_id": field.name, "label": worded(field.label, 200), "optional": not field.required}
    return (
        block
        | {"element": element | {"action_id": "value"}}
        | ({"hint": worded(field.hint, 1000)} if field.hint else {})
    )
