"""What import-linter cannot check of the design."""

import ast
import graphlib

import grimp

from interlock.actors.worker.dispatcher import HANDLERS
from interlock.schemas.run import Op
from interlock.schemas.steps import MAIN_LINE
from tests import ROOT

CHANGING = {"append", "extend", "insert", "pop", "remove", "clear", "update", "setdefault"}


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("interlock", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 200


def changes_to_runs(source):
    for node in ast.walk(ast.parse(source)):
        written = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if written or (isinstance(node, ast.Attribute) and node.attr in CHANGING):
            owners = ast.unparse(node.value).replace("[", ".").split(".")
            if {"run", "change", "request"}.intersection(owners):
                yield ast.unparse(node)


def test_nothing_outside_the_transitions_changes_a_run():
    assert len(list(changes_to_runs("job.run.op = None; change.run.calls.pop(); run.secrets |= kept"))) == 3
    files = [path for path in (ROOT / "actors").rglob("*.py") if path.parent.name != "transitions"]
    assert [(path.name, found) for path in files for found in changes_to_runs(path.read_text())] == []


def test_every_kind_of_step_has_a_handler():
    assert HANDLERS.keys() == set(Op)


def test_the_diagram_is_drawn_from_the_table():
    lines = [
        f"  {op or 'waiting((waiting))'} --> {' & '.join(each for each in Op if each in followers)}"
        for op, (_, followers) in MAIN_LINE.items()
        if followers
    ]
    diagram = "\n".join(["```mermaid", "flowchart LR", *lines, "```"])
    assert diagram in (ROOT / "docs/architecture.md").read_text(), f"put this in the page:\n{diagram}"
