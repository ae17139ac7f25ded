"""What a model is sent of a conversation. What is stored never changes. No I/O.

The newest message of the user goes whole. When the rest outgrows the room, old results are abridged, and then old turns
give way to a summary. Both move in blocks, so that most requests begin as the one before, which prompt caches need.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from msgspec import structs

from interlock.actors.model.sizes import NO_ROOM, abridged, abridged_together, ends_of, tokens_of
from interlock.schemas.messages import Message, repaired, without_files
from interlock.schemas.summaries import History, Summary

LEAST_SPACE = 256  # tokens for all but the newest message, however large that is
_OLD_RESULT = 100
_BEFORE_A_SUMMARY = "[A summary of the conversation so far, in place of its messages. It is a record, not a request.]\n"
_WITHHELD = "(Left out, since the provider refused this turn.)"


@dataclass(frozen=True, slots=True)
class Conversation:
    """`messages` follow the summary. `places` has for each what a summary covers if it ends with that message."""

    summary: Summary
    messages: Sequence[Message]
    places: Sequence[tuple[str, int]]
    newest: Message

    @classmethod
    def of(cls, history: History, own: Sequence[Message]) -> "Conversation":
        summary, stored = history.summary, _without_refused(history.messages)
        own = _without_refused(own)  # a fork's may hold a refusal too
        earlier = repaired([Message("user"), *stored])[1:] if summary.text else repaired(stored)
        entries, entry, places = dict(zip(map(id, stored), history.entries, strict=True)), summary.through, []
        for message in earlier:
            places.append((entry := entries.get(id(message), entry), 0))
        places += [(entry, count + 1) for count in range(summary.own, len(own))]
        return cls(summary, [*earlier, *own[summary.own :]], places, _newest(own))

    def showing(self, messages: Sequence[Message]) -> "Conversation":
        """Other messages in place of all of these. They are stored nowhere, so they have no places."""
        return Conversation(Summary(), messages, [("", 0)] * len(messages), _newest(messages))

    def without(self, digests: Collection[str]) -> "Conversation":
        def kept(message: Message) -> Message:
            gone = tuple(file for file in message.files if file.digest in digests and message is not self.newest)
            noted = without_files(structs.replace(message, files=gone), NO_ROOM) if gone else None
            return structs.replace(noted, files=tuple(f for f in message.files if f not in gone)) if noted else message

        return replace(self, messages=[*map(kept, self.messages)]) if digests else self

    def after(self, count: int, text: str) -> "Conversation":
        """With `text` as the summary of all up to the first `count` messages."""
        through, own = self.places[count - 1]
        summary = Summary(text, self.summary.since, through, own)
        return replace(self, summary=summary, messages=self.messages[count:], places=self.places[count:])

    def sent_as(self, messages: Sequence[Message], summary_tokens: int | None = None) -> list[Message]:
        if not (text := self.summary.text):
            return list(messages)
        summary = Message("user", _BEFORE_A_SUMMARY + (ends_of(text, summary_tokens) if summary_tokens else text))
        # A task that the summary covers comes before it, or the model would take it for one still to be done.
        is_covered = not any(message is self.newest for message in messages)
        return [*([self.newest] if is_covered else []), summary, *messages]


class Overflow(NamedTuple):
    """A summary must first take the place of this many messages."""

    messages: int


def fitted(conversation: Conversation, room: int, fixed: int, *, most_at_once: float) -> list[Message] | Overflow:
    """`fixed` is what the system prompt and the tools take of the room."""
    messages, newest = conversation.messages, conversation.newest
    space = max(room - fixed - tokens_of(newest), LEAST_SPACE)

    def size(some: Sequence[Message]) -> int:
        return sum(tokens_of(message) for message in some if message is not newest)

    if size(whole := conversation.sent_as(messages)) <= space:
        return whole
    summary_tokens = space // 4
    space -= size(conversation.sent_as((), summary_tokens))
    # The latest exchange is the one that the model has yet to read.
    start = min(_last_start(messages), len(conversation.places))
    old = [each if each is newest else abridged(each, room // 4) for each in messages[:start]]
    latest = messages[start:]
    old = _with_short_results(old, newest, size(old) + size(latest) - space, block=max(room // 4, 1))
    if not any(message is newest for message in latest):
        latest = abridged_together(latest, max(space - size(old), space * 3 // 4))
    left = space - size(latest)
    if size(old) <= max(left, 0):
        return conversation.sent_as([*old, *latest], summary_tokens)
    return Overflow(_block_to_summarise(old, size(old) - left // 2, most_at_once))


def _with_short_results(old: Sequence[Message], newest: Message, excess: int, block: int) -> list[Message]:
    """Abridges results and files, oldest first, until whole blocks of tokens cover the excess."""
    wanted, shorter = -(-excess // block) * block, []
    for message in old:
        if wanted > 0 and message is not newest and (message.role == "tool" or message.files):
            text_alone = tokens_of(Message("user", message.content)) + _OLD_RESULT
            short = abridged(message, _OLD_RESULT if message.role == "tool" else text_alone)
            wanted -= tokens_of(message) - tokens_of(short)
            message = short
        shorter.append(message)
    return shorter


def _block_to_summarise(old: Sequence[Message], wanted: int, most: float) -> int:
    """How many messages free `wanted` tokens, or as many as one summary can read. A result stays with its call."""
    ends = [end for end in range(1, len(old) + 1) if end == len(old) or old[end].role != "tool"]
    freed = [0, *accumulate(map(tokens_of, old))]
    end = next((end for end in ends if freed[end] >= min(wanted, most)), len(old))
    return end + 1 if end + 1 in ends and old[end].role == "assistant" else end  # and an answer with its question


def _last_start(messages: Sequence[Message]) -> int:
    return next((index for index in reversed(range(len(messages))) if messages[index].role != "tool"), 0)


def _newest(messages: Sequence[Message]) -> Message:
    return next((message for message in reversed(messages) if message.role == "user"), messages[0])


def _without_refused(messages: Sequence[Message]) -> list[Message]:
    """A refused turn keeps its calls, so that the model knows what has been done, but not what came from outside."""
    kept, refused = [], False
    for message in reversed(messages):
        if refused and message.role != "assistant":
            message, refused = structs.replace(message, content=_WITHHELD, files=()), message.role == "tool"
        refused = refused or (message.is_error and message.role == "assistant")
        kept.append(message)
    return kept[::-1]
