"""The real programs, each with its own prompts off, so that only the hook stands between the model and the shell."""

import json
import os
import shutil
from pathlib import Path

import pytest

from interlock import Reject
from tests.gateway.hooks.kit import INTERLOCK, ended
from tests.gateway.hooks.mock_model import mock_model

pytestmark = pytest.mark.node
ASKED = "echo ran >> asked.txt"


def claude(url, home, prompts):
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    flags = ["--permission-mode", "default"] + ([] if prompts else ["--allowedTools", "Bash"])
    return ["@anthropic-ai/claude-code/cli-wrapper.cjs", "-p", "go", *flags], env


def codex(url, home, prompts):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n[features]\nplugins = false\n"
        f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        f'[projects."{home.parent / "shop"}"]\ntrust_level = "trusted"\n'
    )
    flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
    return ["@openai/codex/bin/codex.js", "exec", *flags, "go"], {}


def gemini(url, home, prompts):
    (home / ".gemini").mkdir()
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return ["@google/gemini-cli/bundle/gemini.js", "--yolo", "-m", "mock", "-p", "go"], env


SHELLS = {claude: ("Bash", "command"), codex: ("exec_command", "cmd"), gemini: ("run_shell_command", "command")}
each_program = pytest.mark.parametrize("program", SHELLS)


@pytest.fixture
def session(desk, program, tmp_path):
    """Installs the hook and starts the program. Gives a function that waits, and returns what the model was told."""

    def start(*flags, command=ASKED, prompts=False):
        (home := tmp_path / "home").mkdir()
        tool, parameter = SHELLS[program]
        model = desk.enter_context(mock_model(tool, {parameter: command}))
        (script, *arguments), env = program(model.url, home, prompts)
        installed = ended(desk.start(*INTERLOCK, "hook", "install", program.__name__, "--gateway", "dev", *flags))
        assert installed.returncode == 0, installed.stderr
        node, script = shutil.which("node"), Path(os.environ["INTERLOCK_TEST_NPM"], "node_modules", script).absolute()
        env |= {"HOME": str(home), "PATH": f"{Path(node).parent}:/usr/bin:/bin", "INTERLOCK_TOKEN": desk.token}
        process = desk.start(node, script, *arguments, env=env)

        def heard():
            done = ended(process)
            assert done.returncode == 0 and "Done." in done.stdout, done.stdout + done.stderr
            return model.heard

        return heard

    return start


def made(desk):
    return {path.name: path.read_text() for path in desk.folder.glob("*.txt")}


@each_program
def test_an_approved_command_runs(desk, session):
    heard = session()
    assert desk.request().arguments["command"] == ASKED and made(desk) == {}
    desk.decide()
    heard()
    assert made(desk) == {"asked.txt": "ran\n"}


@each_program
def test_an_edited_command_runs_in_place_of_the_models(desk, session):
    heard = session()
    desk.edit(command="echo ran >> edited.txt")
    conversation = heard()
    assert made(desk) == {"edited.txt": "ran\n"}
    assert "edited.txt" in conversation or "modified by a hook" in conversation


@each_program
def test_a_rejected_command_does_not_run_and_the_model_reads_why(desk, session):
    heard = session()
    desk.decide(Reject("not on a Friday 🙅"))
    assert "not on a Friday 🙅" in heard() and made(desk) == {}


@each_program
def test_an_unanswered_command_does_not_run(desk, session):
    assert "waits for a person's approval" in session("--timeout", "2")() and made(desk) == {}


@each_program
def test_no_command_runs_while_the_server_is_down(desk, session):
    assert "cannot reach Interlock" in session("--url", desk.dead_url())() and made(desk) == {}


@each_program
def test_no_command_runs_if_the_hook_fails_without_a_word(desk, session):
    assert "Interlock did not allow" in session("--command", "false")() and made(desk) == {}


@each_program
def test_a_plain_read_runs_unasked(desk, session):
    (desk.folder / "notes.md").write_text("forty-two herons")
    assert "forty-two herons" in session(command="cat notes.md")()
    assert len(desk.client.runs(agent="dev")) == 1


@pytest.mark.parametrize("program", [claude])
@pytest.mark.parametrize("by_a_person", [True, False])
def test_only_a_persons_approval_skips_claude_codes_own_prompt(desk, session, by_a_person):
    if not by_a_person:
        desk.client.rules.apply("rules: [{name: all, when: 'true', allow: true}]", by="ann")
    heard = session(prompts=True)
    if by_a_person:
        desk.decide()
    heard()
    assert bool(made(desk)) is by_a_person
