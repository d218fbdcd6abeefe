"""The manual covers every reason, and its links lead somewhere."""

import ast
import re

import pytest

from credhealer import __version__
from credhealer.core.api.reasons import Reason
from e2e import ROOT, reference

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_reference_has_not_drifted_from_the_code():
    for name, page in reference.pages().items():
        assert (reference.FOLDER / name).read_text() == page, "run `make reference`"


def test_every_reason_is_explained():
    explained = re.findall(r"^\| `(\w+)` \| \S", reference.pages()["reasons.md"], flags=re.MULTILINE)
    assert explained == list(Reason), "give each reason a docstring"


def test_every_install_in_the_manual_names_the_present_version():
    text = "".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"(?:--version |credhealer[-:])(\d+\.\d+\.\d+)", text)) == {__version__}


def test_no_verdict_has_its_reason_as_bare_text():
    nodes = [
        node for file in (ROOT / "operator").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    ]
    verdicts = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Verdict"]

    assert len(verdicts) > 20
    assert [
        ast.unparse(call)
        for call in verdicts
        if any(isinstance(reason, ast.Constant) for reason in call.args[1:2])
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_between_pages_has_its_target(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]

    assert [
        (target.name, anchor)
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
