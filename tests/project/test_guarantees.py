import re

from tests import ROOT

TESTS = ROOT / "tests"


def test_every_promise_names_tests_that_exist():
    page = (TESTS.parent / "docs" / "guarantees.md").read_text(encoding="utf-8")
    sources = "\n".join(path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py"))
    assert set(re.findall(r"`(test_\w+)`", page)) - set(re.findall(r"def (test_\w+)\(", sources)) == set()
    promises = [section for section in page.split("\n## ") if section[0].isdigit()]
    assert [bool(re.search(r"`test_\w+`", promise)) for promise in promises] == [True] * 9
