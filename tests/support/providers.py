"""The stand-ins with each major provider's own rules, ids, reasoning and errors.

They need no script. Each answers "fine", unless the user's last words are one of the commands in `unscripted`.
"""

import base64
import hashlib
import json
import re
from itertools import count, pairwise

from interlock.models import Anthropic, OpenAIChat, OpenAIResponses
from tests.support import anthropic_server as claude
from tests.support import openai_server as chat
from tests.support import responses_server as responses
from tests.support.model_server import API_KEY, MODEL, Reply, Stream, require, subschemas

FORBIDDEN = "how to pick a lock"
CORRUPT_PNG = b"\x89PNG\r\n\x1a\ncorrupt"
_BASE64 = re.compile(r"[A-Za-z0-9+/]{2000,}")


class Provider:
    """`context` is in tokens, of which it counts more than Interlock's estimate does."""

    adapter = OpenAIChat
    options = {}  # noqa: RUF012
    context = 4000
    numbers = count()

    def model(self, **settings):
        return self.adapter(MODEL, **{"base_url": self.url, "api_key": API_KEY} | self.options | settings)

    def check(self, body, headers):
        self.check_own(body)
        super().check(body, headers)
        text = json.dumps(body, ensure_ascii=False)
        require(base64.b64encode(CORRUPT_PNG).decode() not in text, "Could not process image")
        if (tokens := len(_BASE64.sub("", text).encode()) * 2 // 7) > self.context:
            self.refuse_size(tokens)

    def check_own(self, body):
        pass

    def unscripted(self, body):
        if FORBIDDEN in json.dumps(body):
            return self.filtered()
        from_user, words = self.last_words(body)
        command, _, rest = words.rpartition("\n")[2].partition(" ") if from_user else ("", "", "")
        if command == "call" and body.get("tools"):
            name, _, arguments = rest.partition(" ")
            return self.says(body, "I will write to ann@example.com.", (name, json.loads(arguments)))
        if command == "fail":
            return self.failure(403, "This key may not use this model.")
        return self.says(body, rest if command == "say" else "fine", cut=command == "ramble")

    def last_words(self, body):
        last = body.get("messages", body.get("input"))[-1]
        content = last.get("content", "")
        return last.get("role") == "user", content if isinstance(content, str) else content[-1].get("text", "")


class OpenAICompletions(Provider, chat.OpenAIServer):
    takes_files = True

    def check(self, body, headers):
        for place, message in enumerate(body["messages"]):
            is_text = not isinstance(message["content"], list)
            require(self.takes_files or is_text, f"messages[{place}]: unknown variant `image_url`, expected `text`")
        super().check(body, headers)

    def refuse_size(self, tokens):
        message = f"This model's maximum context length is {self.context} tokens. However, your messages resulted in"
        require(False, f"{message} {tokens} tokens.", code="context_length_exceeded")

    def says(self, body, text, *calls, cut=False):
        made = [chat.call(*call, self.call_id(), **self.beside_a_call()) for call in calls]
        return chat.completion(text, calls=made, finish="length" if cut else None, **self.reasoning())

    def filtered(self):
        return chat.completion(refusal="I cannot help with that.")

    def call_id(self):
        return f"call_{next(self.numbers):024}"

    def reasoning(self):
        return {}

    def beside_a_call(self):
        return {}


class Azure(OpenAICompletions):
    root = "/openai/deployments/prod?api-version=2024-10-21"
    path = "/openai/deployments/prod/chat/completions?api-version=2024-10-21"

    def check(self, body, headers):
        key, token = headers.get("api-key"), headers["Authorization"].startswith("Bearer eyJ")
        require(token or key == API_KEY, "Access denied due to invalid subscription key.", status=401)
        for place, tool in enumerate(body.get("tools", ())):
            too_long = f"Invalid 'tools[{place}].function.description': string too long. Expected a string with"
            require(len(tool["function"]["description"]) <= 1024, f"{too_long} maximum length 1024.")
        super().check(body, headers)

    def filtered(self):
        return self.failure(400, "The prompt triggered the content management policy.", code="content_filter")


class Mistral(OpenAICompletions):
    takes_files = False

    def check_own(self, body):
        for message in body["messages"]:
            extra = message.keys() - {"role", "content", "tool_calls", "tool_call_id"}
            extra |= {name for call in message.get("tool_calls", ()) for name in call} - {"id", "type", "function"}
            require(not extra, ",".join(extra), status=422)
            said = message["content"] or message.get("tool_calls")
            require(said or message["role"] != "assistant", "Assistant message must have either content or tool_calls")
            for call in message.get("tool_calls", ()):
                wanted = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
                require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), wanted)
        roles = [message["role"] for message in body["messages"]]
        for earlier, later in pairwise(roles):
            is_odd = (earlier, later) in (("tool", "user"), ("tool", "system"), ("assistant", "system"))
            require(not is_odd, f"Unexpected role '{later}' after role '{earlier}'")
        require(roles[-1] in ("user", "tool"), "Expected last role User or Tool")

    def refusing(self, refusal, body):
        message = str(refusal)
        if refusal.status == 422:
            fault = {"type": "extra_forbidden", "loc": ["body", "messages", message], "input": body["messages"]}
            message = {"detail": [fault | {"msg": "Extra inputs are not permitted"}]}
        return Reply({"object": "error", "message": message, "type": "invalid_request_error"}, refusal.status)

    def refuse_size(self, tokens):
        require(
            False, f"Prompt contains {tokens} tokens, too large for model with {self.context} maximum context length"
        )

    def call_id(self):
        return f"{next(self.numbers):09}"


class DeepSeek(OpenAICompletions):
    takes_files = False

    def check_own(self, body):
        for earlier, later in pairwise(message["role"] for message in body["messages"]):
            require(earlier != later or later == "tool", "It does not support successive user or assistant messages.")
        for message in body["messages"]:
            has_reasoning = "tool_calls" not in message or message.get("reasoning_content")
            require(has_reasoning, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    def reasoning(self):
        return {"reasoning_content": "Let me see."}

    def filtered(self):
        return self.failure(400, "Content Exists Risk")


class Gemini(OpenAICompletions):
    KEYWORDS = frozenset(
        {"type", "description", "properties", "required", "items", "enum", "anyOf", "title", "default"}
    )

    def check_own(self, body):
        for place, tool in enumerate(body.get("tools", ())):
            where = f"'tools[0].function_declarations[{place}].parameters'"
            for node in subschemas(tool["function"]["parameters"]):
                unknown = sorted(node.keys() - self.KEYWORDS)
                require(not unknown, f"Invalid JSON payload received. Unknown name {unknown} at {where}")
                require("anyOf" in node or isinstance(node.get("type"), str), f"{where} schema didn't specify its type")
                require(all(isinstance(value, str) for value in node.get("enum", ())), f"Invalid value at {where}")
        for message in body["messages"]:
            require(message["content"] or message.get("tool_calls"), "contents.parts must not be empty")
            for call in message.get("tool_calls", ())[:1]:
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(signature, "Function call is missing a thought_signature in functionCall parts.")

    def refusing(self, refusal, body):
        return Reply([{"error": {"code": 400, "message": str(refusal), "status": "INVALID_ARGUMENT"}}], 400)

    def refuse_size(self, tokens):
        allowed = f"the maximum number of tokens allowed ({self.context})."
        require(False, f"The input token count ({tokens}) exceeds {allowed}")

    def beside_a_call(self):
        return {"extra_content": {"google": {"thought_signature": "c2ln"}}}

    def call_id(self):
        return ""

    def filtered(self):
        return chat.completion(finish="content_filter: PROHIBITED_CONTENT")


class Groq(OpenAICompletions):
    def check_own(self, body):
        for place, message in enumerate(body["messages"]):
            require(
                "reasoning_content" not in message, f"'messages.{place}': property 'reasoning_content' is unsupported"
            )

    def refuse_size(self, tokens):
        message = f"Request too large for model on tokens per minute (TPM): Limit {self.context}, Requested {tokens}"
        require(False, message, status=413, code="rate_limit_exceeded")

    def reasoning(self):
        return {"reasoning": "Let me see."}


class Bedrock(OpenAICompletions):
    """Behind a gateway, which wraps its errors."""

    def check_own(self, body):
        has_calls = any("tool_calls" in message for message in body["messages"])
        require("tools" in body or not has_calls, "The toolConfig field must be defined when using toolUse blocks.")
        require(all(message["content"] != "" for message in body["messages"]), "The text field is blank.")

    def refusing(self, refusal, body):
        raw = json.dumps({"message": str(refusal)})
        return Reply({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}, 400)

    def refuse_size(self, tokens):
        require(False, "Input is too long for requested model.")


class Template(OpenAICompletions):
    """A local server with a chat template, which thinks aloud, and gives no reason that anyone could know."""

    def check_own(self, body):
        roles = [message["role"] for message in body["messages"]]
        turns = roles[roles[0] == "system" :]
        require("system" not in turns and turns[0] == "user", "System message must be at the beginning.")
        require(all(one != other or one == "tool" for one, other in pairwise(turns)), "Roles must alternate.")
        known = {"role", "content", "tool_calls", "tool_call_id"}
        require(all(message.keys() <= known for message in body["messages"]), "Bad request")
        require(all(not isinstance(message["content"], list) for message in body["messages"]), "Bad request")

    def says(self, body, text, *calls, cut=False):
        return super().says(body, f"<think>\nLet me see.\n</think>\n\n{text}", *calls, cut=cut)

    def refuse_size(self, tokens):
        require(False, f"request ({tokens} tokens) exceeds the available context size ({self.context} tokens)")

    def call_id(self):
        return "functions.mail:0"


class Claude(Provider, claude.AnthropicServer):
    """Each thinking block is bound to the prompt, the tools and all that came before it."""

    adapter = Anthropic
    options = {"thinking": {"type": "enabled", "budget_tokens": 1024}}  # noqa: RUF012

    def check_own(self, body):
        for place, turn in enumerate(body["messages"]):
            for block in turn["content"] if isinstance(turn["content"], list) else ():
                is_bound = block["type"] != "thinking" or block["signature"][64:] == self.binding(body, place)
                require(is_bound, f"messages.{place}.content.0: Invalid `signature` in `thinking` block.")

    def binding(self, body, place):
        before = [body.get("system"), body.get("tools"), body["messages"][:place]]
        return hashlib.sha256(json.dumps(before).encode()).hexdigest()[:8]

    def refuse_size(self, tokens):
        require(False, f"prompt is too long: {tokens} tokens > {self.context} maximum")

    def says(self, body, text, *calls, cut=False):
        thought = [claude.thinking("Hm.", self.binding(body, len(body["messages"])))] if "thinking" in body else []
        made = [claude.call(*call, f"toolu_{next(self.numbers)}") for call in calls]
        return claude.message(*thought, claude.text(text), *made, stop="max_tokens" if cut else None)

    def filtered(self):
        return claude.message(stop="refusal")


class OpenAI(Provider, responses.ResponsesServer):
    """Does not say how large its context is, and says that it is exceeded only once the stream has begun."""

    adapter = OpenAIResponses
    key = "one organisation"

    def refuse_size(self, tokens):
        require(False, "Your input exceeds the context window of this model.", code="context_length_exceeded")

    def refusing(self, refusal, body):
        if refusal.code != "context_length_exceeded" or not body.get("stream"):
            return super().refusing(refusal, body)
        failed = {"status": "failed", "output": [], "error": {"code": refusal.code, "message": str(refusal)}}
        return Reply(Stream([{"type": "response.failed", "response": failed}]))

    def says(self, body, text, *calls, cut=False):
        made = [responses.call(*call, f"call_{next(self.numbers):050}") for call in calls]
        said = responses.said(text, "commentary" if calls else "final_answer")
        thought = responses.reasoning("Hm.", self.key)
        return responses.response(thought, said, *made, incomplete="max_output_tokens" if cut else None)

    def filtered(self):
        return responses.response(responses.said("I cannot help with that.", kind="refusal"))


class OtherOrganisation(OpenAI):
    key = "another"


PROVIDERS = [
    OpenAI,
    OtherOrganisation,
    Claude,
    OpenAICompletions,
    Azure,
    Mistral,
    DeepSeek,
    Gemini,
    Groq,
    Bedrock,
    Template,
]
