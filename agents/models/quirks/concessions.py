"""Servers differ in what they take, and neither a name nor an address tells how. Their refusals do.

A request goes out in the form that nearly all take. If it is refused for a reason below, it goes again at once with
that concession. What holds for the server is remembered by the adapter. What holds for one conversation is noted in the
reply, so that every worker makes the same request from then on, and the reasoning that follows stays valid.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Flag, auto

from msgspec import structs

from interlock.models.prompt import Json, Prompt
from interlock.models.quirks import schemas
from interlock.models.quirks.failures import Outlook, Rejection, any_of
from interlock.models.quirks.think_tags import INLINE, was_opened_by_server
from interlock.models.quirks.toolset import ABOUT_A_SCHEMA, Toolset
from interlock.models.quirks.turn_order import alternating, files_after_results, replayable
from interlock.schemas.codec import digest
from interlock.schemas.messages import LLMResponse, Message, as_text, without_files


class Concession(Flag):
    NO_STREAM = auto()
    NO_CACHE_MARK = auto()
    NO_INCLUDE = auto()
    NO_OUTPUT_SCHEMA = auto()
    PLAIN_SCHEMAS = auto()
    SHORT_DESCRIPTIONS = auto()
    SHORT_IDS = auto()
    CALLS_AS_TEXT = auto()
    BLANK_REASONING = auto()
    BLANK_SIGNATURES = auto()
    NO_REASONING = auto()
    NO_FILES = auto()


_ASKED_BY = {
    Concession.NO_STREAM: any_of(r"\b(stream(ing|_options)?|include_usage)\b"),
    Concession.NO_CACHE_MARK: any_of("cache_control"),
    Concession.NO_INCLUDE: any_of("encrypted content is not supported", r"\binclude'"),
    Concession.NO_OUTPUT_SCHEMA: any_of(
        "response.?format", "json.?schema", r"text\.format", "output.(config|format)", "structured.output", "grammar"
    ),
    Concession.SHORT_DESCRIPTIONS: any_of("description.{0,20}too long"),  # Azure
    Concession.PLAIN_SCHEMAS: ABOUT_A_SCHEMA,  # Gemini, and servers that make a grammar of a schema
    Concession.SHORT_IDS: any_of("tool.call.id.{0,120}length of 9"),  # Mistral
    Concession.CALLS_AS_TEXT: any_of("toolConfig field must be defined", "without `tools=`"),  # Bedrock
    Concession.BLANK_REASONING: any_of(  # DeepSeek, Kimi
        r"\b(missing|must|requires)\b.{0,60}reasoning_content", r"reasoning_content.{0,60}\b(missing|must|required)"
    ),
    Concession.BLANK_SIGNATURES: any_of("missing a .?thought_signature"),  # Gemini
    # Bound to another prompt, key or model, or not known to this server at all.
    Concession.NO_REASONING: any_of("thinking", "reasoning", "signature", "encrypted.content", "extra_content"),
    Concession.NO_FILES: any_of("image", "pdf", "document", r"\bfile", "vision", "multimodal"),
}
# Local servers say with status 500 what they cannot do. Any other 500 says nothing of the request.
_UNABLE = any_of("not supported", "unsupported", "not implemented", "cannot use", "conversion failed")
# For a bad request with no reason that is known: it may still be something in the history.
_LAST_RESORTS = (Concession.NO_REASONING | Concession.SHORT_IDS | Concession.CALLS_AS_TEXT, Concession.NO_FILES)
_OF_ONE_CONVERSATION = {Concession.NO_REASONING: "reasoning", Concession.NO_FILES: "files"}
_OF_ONE_CALL = Concession.NO_REASONING | Concession.NO_FILES | Concession.NO_OUTPUT_SCHEMA
_OPTIONS = {"cache_control": Concession.NO_CACHE_MARK, "include": Concession.NO_INCLUDE}
_ONLY_WITH_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})
_NONE = Concession(0)

_MADE_WITHOUT = "without"
_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
_SHORT_DESCRIPTION = 1024
_BLANK_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class Dialect:
    """What one adapter knows of its server."""

    def __init__(self, model: str, valid_id: re.Pattern[str], *, results_hold_files: bool, is_the_makers: bool) -> None:
        self.valid_id = valid_id
        self.results_hold_files = results_hold_files
        # Elsewhere a schema for the answer is often a grammar for all output, and the model can then call no tool.
        self.constrains_answers_only = is_the_makers
        self.concessions = _NONE
        self.opens_reasoning = False  # whether its last reply had only the closing tag
        self.toolset = Toolset(model)
        self.output_schemas: dict[str, Json | None] = {}


class Bargain:
    """One call. `prompt` is what to send next."""

    def __init__(self, dialect: Dialect, wanted: Prompt) -> None:
        self._dialect = dialect
        self._wanted = wanted
        self._asked = dialect.concessions
        self._guessed = _NONE
        self.prompt = self._prepared(self._asked)

    def concede(self, rejection: Rejection) -> bool:
        """Whether there is another request to try."""
        bad_request = rejection.outlook is Outlook.PERMANENT and rejection.status in (None, 400, 404, 415, 422)
        if not (bad_request or (rejection.status in (500, 501) and _UNABLE.search(rejection.text))):
            return False
        text, toolset, sent = rejection.text, self._dialect.toolset, self.prompt.tools
        if toolset.leave_out_excess(sent, text):
            return self._changes(_NONE)
        for concession in (each for each, reason in _ASKED_BY.items() if reason.search(text)):
            if self._changes(concession):
                self._asked |= concession
                return True
        if ABOUT_A_SCHEMA.search(text):
            return toolset.leave_out_named(sent, text) and self._changes(_NONE)
        for guess in _LAST_RESORTS if bad_request and rejection.status != 404 else ():
            if self._changes(guess):
                self._guessed |= guess
                return True
        return False

    def settled(self, reply: LLMResponse) -> LLMResponse:
        """Only a reply shows that the concessions were what the server wanted."""
        made, self._dialect.opens_reasoning = self._asked | self._guessed, was_opened_by_server(reply)
        if made == self._dialect.concessions:
            return reply
        self._dialect.concessions |= self._asked & ~_OF_ONE_CALL
        if Concession.NO_OUTPUT_SCHEMA in made:
            self._dialect.output_schemas[digest(self._wanted.output_schema)] = None
        left_out = [name for concession, name in _OF_ONE_CONVERSATION.items() if concession in made]
        return structs.replace(reply, opaque=(reply.opaque or {}) | {_MADE_WITHOUT: left_out}) if left_out else reply

    def _changes(self, more: Concession) -> bool:
        before, self.prompt = self.prompt, self._prepared(self._asked | self._guessed | more)
        return self.prompt != before

    def _prepared(self, made: Concession) -> Prompt:
        wanted, dialect = self._wanted, self._dialect
        tools = dialect.toolset.adapted(wanted.tools, plain=Concession.PLAIN_SCHEMAS in made)
        if Concession.SHORT_DESCRIPTIONS in made:
            tools = [structs.replace(tool, description=tool.description[:_SHORT_DESCRIPTION]) for tool in tools]
        messages = list(_history(wanted.messages, made, has_tools=bool(tools)))
        ordered = alternating(messages if dialect.results_hold_files else files_after_results(messages))
        constrained = Concession.NO_OUTPUT_SCHEMA not in made and (dialect.constrains_answers_only or not tools)
        options = {
            name: value
            for name, value in wanted.options.items()
            if (tools or name not in _ONLY_WITH_TOOLS) and not _OPTIONS.get(name, _NONE) & made
        }
        # A call holds its prompt for as long as it lasts, so that shares what is unchanged.
        return Prompt(
            options=wanted.options if len(options) == len(wanted.options) else options,
            # Several APIs and many templates take one system prompt, and only at the start.
            system="\n\n".join(each.content for each in messages if each.role == "system" and each.content.strip()),
            messages=list(replayable(ordered, _SHORT_ID if Concession.SHORT_IDS in made else dialect.valid_id)),
            tools=wanted.tools if tools == list(wanted.tools) else tools,
            output_schema=self._strict(wanted.output_schema) if wanted.output_schema and constrained else None,
            stream=wanted.stream and Concession.NO_STREAM not in made,
        )

    def _strict(self, schema: Json) -> Json | None:
        known, key = self._dialect.output_schemas, digest(schema)
        if key not in known:
            known[key] = schemas.strict(schema)
        return known[key]


def _history(messages: Sequence[Message], made: Concession, *, has_tools: bool) -> Iterator[Message]:
    newest, since = -1, dict.fromkeys(_OF_ONE_CONVERSATION.values(), 0)
    for index, message in enumerate(messages):
        if message.role == "user":
            newest = index
        elif message.opaque:
            since |= dict.fromkeys(message.opaque.get(_MADE_WITHOUT, ()), index)
    since |= {name: len(messages) for concession, name in _OF_ONE_CONVERSATION.items() if concession in made}
    as_words = Concession.CALLS_AS_TEXT in made and not has_tools
    needs_blanks = bool(made & (Concession.BLANK_REASONING | Concession.BLANK_SIGNATURES))
    for index, message in enumerate(messages):
        # The newest message is never sent without its files: the answer would be to another question.
        if message.files and (message.role == "assistant" or newest != index < since["files"]):
            message = without_files(message, "this model does not take it")
        if message.opaque and index < since["reasoning"]:
            message = structs.replace(message, opaque=None)
        elif message.opaque and index > newest and INLINE in message.opaque:
            message = structs.replace(message, content=message.opaque[INLINE] + message.content)
        if as_words and (message.tool_calls or message.role == "tool"):
            message = Message("assistant" if message.tool_calls else "user", as_text(message), files=message.files)
        yield _with_blanks(message, made) if needs_blanks and message.role == "assistant" else message


def _with_blanks(message: Message, made: Concession) -> Message:
    """For a reply whose reasoning is gone, or that another model made."""
    own = (message.opaque or {}).get("openai", {})
    fields, calls = own.get("message", {}), own.get("calls", {})
    if Concession.BLANK_REASONING in made:
        fields = {"reasoning_content": " "} | fields
    if Concession.BLANK_SIGNATURES in made:
        calls = calls or {"0": _BLANK_SIGNATURE}
    return structs.replace(message, opaque={"openai": {"message": fields, "calls": calls}})
