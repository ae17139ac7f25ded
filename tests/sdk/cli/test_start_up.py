import subprocess
import sys

import pytest
import typer

from interlock.cli.main import MODULES, program


@pytest.mark.parametrize("module", MODULES)
def test_each_command_is_found_in_its_module(module):
    listed = MODULES[module][0].split()
    assert list(typer.main.get_command(program(listed[0])).commands) == listed


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from interlock import Client", "dramatiq interlock.actors rich obstore"),
        ("from interlock.cli.main import program; program('pending')", "dramatiq interlock.models markdown_it"),
        ("from interlock.models import *; Anthropic('a'), OpenAIChat('b')", "aiohttp anthropic openai genai_prices"),
    ],
)
def test_a_program_loads_only_what_it_needs(code, unwanted):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not set(done.stdout.split()) & set(unwanted.split())
