"""What each coding agent sends to a hook, which answers it takes, and how its settings name one."""

import json
from typing import Any

from interlock.schemas.calls import CallResult

Json = dict[str, Any]


class Blocked(Exception):
    """The call must not run. The agent reads the text."""


class Program:
    """Claude Code's format, from which the others depart."""

    name = "claude"
    event = "PreToolUse"
    session_field = "session_id"
    settings_file = ".claude/settings.json"
    folder_variable = "CLAUDE_CONFIG_DIR"  # stands for the file's folder in the user's home
    next_step = "Start Claude Code again."

    def allowing(self, asked: Json, result: CallResult) -> Json | None:
        """A rule only says that Interlock has no objection. The program's own prompt is skipped for a person's yes."""
        if not (result.approved or result.edited):
            return None
        answer: Json = {"hookEventName": self.event, "permissionDecision": "allow"}
        if result.edited:
            answer |= {"updatedInput": result.arguments, "additionalContext": _edit_notice(result)}
        return {"hookSpecificOutput": answer}

    def blocking(self, reason: str) -> Json:
        """By the exit status, since a JSON denial counts for nothing if a shell's profile prints a line before it."""
        raise Blocked(reason)

    def entry(self, command: str, seconds: int) -> Json:
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}]}


class Codex(Program):
    name = "codex"
    settings_file = ".codex/hooks.json"
    folder_variable = "CODEX_HOME"
    next_step = "Start Codex and trust the hook in /hooks. Until then Codex skips it, and nothing is gated."

    def allowing(self, asked: Json, result: CallResult) -> Json | None:
        if not result.edited:
            return None  # it takes a bare "allow" for a failure
        if asked.keys() == {"command"} != result.arguments.keys():  # of a shell call or a patch, it reads no other
            raise _unusable(result)
        return super().allowing(asked, result)


class Gemini(Program):
    name = "gemini"
    event = "BeforeTool"
    settings_file = ".gemini/settings.json"
    folder_variable = ""
    next_step = "Start Gemini CLI again, and trust the folder. In one that it does not trust, it skips the hook."

    def allowing(self, asked: Json, result: CallResult) -> Json | None:
        if not result.edited:
            return None
        if asked.keys() - result.arguments.keys():  # it merges, so what the approver took out could come back
            raise _unusable(result)
        changed = {"hookEventName": self.event, "tool_input": result.arguments}
        return {"decision": "allow", "systemMessage": _edit_notice(result), "hookSpecificOutput": changed}

    def entry(self, command: str, seconds: int) -> Json:
        return {"hooks": [{"name": "interlock", "type": "command", "command": command, "timeout": seconds * 1000}]}


class Cursor(Program):
    name = "cursor"
    event = "preToolUse"
    session_field = "conversation_id"
    settings_file = ".cursor/hooks.json"
    folder_variable = ""
    next_step = "Start Cursor again."

    def allowing(self, asked: Json, result: CallResult) -> Json | None:
        edit = {"updated_input": result.arguments, "agent_message": _edit_notice(result)} if result.edited else {}
        return {"permission": "allow", **edit}

    def blocking(self, reason: str) -> Json:
        message = f"Interlock blocked this call. {reason}"
        return {"permission": "deny", "user_message": message, "agent_message": message}

    def entry(self, command: str, seconds: int) -> Json:
        return {"command": command, "timeout": seconds, "failClosed": True}


PROGRAMS = {each.name: each for each in (Program(), Codex(), Gemini(), Cursor())}


def program_named(typed: str) -> Program:
    if (program := PROGRAMS.get(typed.strip().lower())) is None:
        raise ValueError(f"there is no hook for {typed!r:.40}; use one of: {', '.join(PROGRAMS)}")
    return program


def _edit_notice(result: CallResult) -> str:
    return f"An approver changed this call's arguments to: {json.dumps(result.arguments, ensure_ascii=False)}"


def _unusable(result: CallResult) -> Blocked:
    return Blocked(f"This program cannot apply the edit exactly, so make a new call with it. {_edit_notice(result)}")
