"""The CRD that is shipped is the one that the models give, and the docs cover it."""

import re

import pytest
from click.testing import CliRunner

from credhealer.cli.main import main
from credhealer.core.models import Status
from e2e import ROOT


@pytest.mark.parametrize("folder", ["crds", "charts/credhealer/files"])
def test_the_shipped_crd_has_not_drifted_from_the_models(folder):
    printed = CliRunner().invoke(main, ["crd"]).stdout
    assert (ROOT / folder / "credentialhealths.yaml").read_text() == printed, "run `make crd`"


def test_every_field_and_every_reason_is_in_the_docs():
    page = (ROOT / "docs/status.md").read_text()
    assert [
        field.alias for field in Status.model_fields.values() if f"`status.{field.alias}" not in page
    ] == []
    modules = ("core/status", "core/freshness", "core/linking", "controller/mirrors", "controller/reconciler")
    source = "".join((ROOT / f"operator/credhealer/{module}.py").read_text() for module in modules)
    reasons = set(re.findall(r'(?:Verdict\([^"]*|_refuse\(\s*)"([A-Z][A-Za-z]+)"', source))
    assert len(reasons) > 20
    assert reasons - set(re.findall(r"^### (\w+)$", page, re.MULTILINE)) == set()
