"""The manual covers every reason, and its links lead somewhere."""

import ast
import re

import pytest

from credhealer.core.api.reasons import Reason
from e2e import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_reason_has_a_section():
    reasons, sections = set(Reason), set().union(*map(anchors, PAGES))

    assert {"SecretMissing", "Contested", "NameTaken", "Timeout", "ExecPlugin"} <= reasons
    assert {reason for reason in reasons if reason.lower() not in sections} == set()


def test_no_verdict_has_its_reason_as_bare_text():
    nodes = [
        node for file in (ROOT / "operator").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    ]
    verdicts = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Verdict"]

    assert len(verdicts) > 20
    assert [ast.unparse(call) for call in verdicts if isinstance(call.args[1], ast.Constant)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_between_pages_has_its_target(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]

    assert [
        (target.name, anchor)
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
