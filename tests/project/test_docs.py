"""The manual's examples run, and its links lead somewhere.

A page's ```python blocks run in order, in one namespace, with REDIS_URL naming an in-memory Redis.
A ```py block is a fragment, and is only compiled.
"""

import ast
import multiprocessing
import os
import re
import sys
import textwrap
import traceback
import types

import pytest

from tests import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Each is padded, so that a traceback gives the page's own line numbers."""
    text = page.read_text()
    found = (match for match in FENCE.finditer(text) if match[1] == language)
    return ["\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2]) for match in found]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def execute(page, folder):
    os.chdir(folder)
    os.environ["REDIS_URL"] = "memory://docs"
    with open("output", "w", buffering=1) as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
        sys.stdout = sys.stderr = output
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            for block in blocks(page, "python"):
                exec(compile(block, page, "exec"), vars(module))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)


def output_of(page, folder):
    """In a process of its own, since a page may set global state. The fork server imports Interlock once for all."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["interlock", "fakeredis", "pytest"])
    process = context.Process(target=execute, args=(page, folder))
    process.start()
    process.join(90)
    process.kill()
    output = (folder / "output").read_text()
    assert process.exitcode == 0, output
    return output


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if blocks(page, "python")])
def test_a_pages_examples_run(page, tmp_path):
    output_of(page, tmp_path)


def test_the_readme_example_prints_what_its_comments_say(tmp_path):
    promised = re.findall(r"^print\(.*\)  # (.+)$", "".join(blocks(PAGES[0], "python")), re.MULTILINE)
    assert output_of(PAGES[0], tmp_path).splitlines() == promised != []


@each([page for page in PAGES if blocks(page, "py")])
def test_a_pages_fragments_compile(page):
    for block in blocks(page, "py"):
        compile(block, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@each(PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_manuals_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / link for link in re.findall(r"\]\((\S+)\) \|", index.read_text())}
    assert listed | {index} == set(ROOT.glob("docs/**/*.md"))


def test_the_architecture_names_files_that_exist():
    paths = [str(path) for folder in ROOT.glob("[a-z]*/") if folder.name != "build" for path in folder.rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|\.lua|/))`", (ROOT / "docs/architecture.md").read_text())
    missing = [name for name in named if not any(f"{path}/".count(f"/{name.rstrip('/')}/") for path in paths)]
    assert named and missing == []
