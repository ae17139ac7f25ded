"""One request of each kind, made without Redis."""

from interlock import Option, Scope
from interlock.schemas.requests import Question, Request, RequestKind
from interlock.schemas.terms import Terms


def request(kind="approval", **fields):
    return Request(id="req_1", kind=RequestKind(kind), **{"tool": "deploy"} | fields).shown(
        "run_1", "run_1", "ops", Scope()
    )


def question(form="input", **fields):
    return request("question", prompt="Well?", question=Question(form=form, **fields))


def select(*labels):
    return question("select", options=tuple(Option(f"id-{n}", label) for n, label in enumerate(labels)))


def review(content, editable=True):
    return question("review", schema={"type": "string"}, details={"content": content}, editable=editable)


CALL = {"arguments": {"service": "api"}}
# Each with its title and the labels of what it offers.
KINDS = {
    "approval": (request(**CALL), "Approval needed: deploy", {"Approve", "Reject", "Edit"}),
    "always": (
        request(**CALL, terms=Terms(allow_always=True, allow_edit=False)),
        "Approval needed: deploy",
        {"Approve", "Approve always", "Reject"},
    ),
    "breakpoint": (request("breakpoint", tool=None), "Breakpoint: ops", {"Approve", "Reject"}),
    "in doubt": (
        request("in_doubt", **CALL),
        "Call in doubt: deploy",
        {"Run it again", "Record its result", "Give it up"},
    ),
    "input": (question(schema={"type": "integer"}), "Question: deploy", {"Answer", "Decline"}),
    "interrupt": (question("interrupt", details=[1]), "Question: deploy", {"Answer", "Decline"}),
    "select": (select(*"abcdef"), "Choice: deploy", {"Answer", "Decline"}),
    "secret": (
        question("secret", details={"kind": "PIN"}, credential=True),
        "Credential needed: deploy",
        {"Answer", "Decline"},
    ),
    "review": (review("draft"), "Review: deploy", {"Approve", "Reject", "Edit"}),
    "fixed review": (review("draft", editable=False), "Review: deploy", {"Approve", "Reject"}),
    "authorize": (question("authorize"), "Authorization needed: deploy", {"Approve", "Reject"}),
}
