"""The manual covers every reason, and its links lead somewhere."""

import re

import pytest

from e2e import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REASON = re.compile(
    r'(?:Verdict\(\s*(?:True|False|None),|(?:Finding|Failed|_refuse|_error|_warning|unreadable)\()\s*"([A-Z]\w+)"'
)


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_reason_in_the_source_has_a_section():
    sources = (ROOT / "operator").rglob("*.py")
    reasons = {reason for source in sources for reason in REASON.findall(source.read_text())}
    sections = set().union(*map(anchors, PAGES))

    assert {"SecretMissing", "Contested", "NameTaken", "Timeout", "ExecPlugin"} <= reasons
    assert {reason for reason in reasons if reason.lower() not in sections} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_between_pages_has_its_target(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]

    assert [
        (target.name, anchor)
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
