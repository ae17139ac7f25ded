"""What a person can do about a request. A channel may leave out what it cannot draw, and adds nothing."""

from typing import TYPE_CHECKING, Literal

from interlock.agents.values.secrets import Schema, has_secrets
from interlock.schemas.decisions import Reject
from interlock.schemas.requests import PendingAction, RequestKind

if TYPE_CHECKING:
    from interlock.agents.channel import Deployment

Act = Literal["approve", "always", "grant", "answer", "reject", "edit", "override"]


def offers(action: PendingAction) -> dict[Act, str]:
    """Each act that the request allows, with its label."""
    question = action.question
    if action.kind is RequestKind.IN_DOUBT:
        return {"approve": "Run it again", "answer": "Record its result", "reject": "Give it up"}
    if question is not None and question.plain:
        return {"answer": "Answer", "reject": "Decline"}
    offered: dict[Act, str] = {"approve": "Approve"}
    if action.allow_always:
        offered["always"] = "Approve always"
    if action.max_grant:
        offered["grant"] = "Approve and grant"
    offered["reject"] = "Reject"
    if action.allow_edit if question is None else question.editable:
        offered["edit"] = "Edit"
    if action.break_glass:
        offered["override"] = "Override"
    return offered


def suggested(action: PendingAction) -> Act | None:
    """The act to make prominent. A call in doubt has none, since running it again may do it twice."""
    return None if action.kind is RequestKind.IN_DOUBT else next(iter(offers(action)))


def refusal(action: PendingAction, reason: str) -> Reject:
    """What a Reject or Decline button sends. Without a reason, a yes-or-no question would read it as the answer no."""
    declines = action.question is not None and action.question.plain
    return Reject(reason.strip() or ("no reason given" if declines else ""))


def may_take_secret(action: PendingAction, deployment: "Deployment") -> bool:
    """Whether a form for this request could ask for a credential, even one that the call leaves out."""
    if action.question is not None:
        return action.takes_credential
    return action.takes_credential or has_secrets(parameters_of(action, deployment))


def parameters_of(action: PendingAction, deployment: "Deployment") -> Schema | None:
    """None for a tool that only the workers know."""
    agent = deployment.agents.get(action.speaker or action.agent)
    tool = agent.tools.get(action.tool_name or "") if agent else None
    return tool.parameters if tool else None
