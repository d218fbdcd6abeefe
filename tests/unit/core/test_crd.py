"""The CRD that is shipped is the one that the models give, and the docs cover it."""

import pytest
from click.testing import CliRunner

from credhealer.cli.main import main
from credhealer.core.models import Status
from e2e import ROOT


@pytest.mark.parametrize("folder", ["crds", "charts/credhealer/files"])
@pytest.mark.parametrize(("file", "flags"), [("credentialhealths", []), ("credentialgrants", ["--grants"])])
def test_the_shipped_crd_has_not_drifted_from_the_models(folder, file, flags):
    printed = CliRunner().invoke(main, ["crd", *flags]).stdout
    assert (ROOT / folder / f"{file}.yaml").read_text() == printed, "run `make crd`"


def test_kubectl_explain_describes_every_field():
    assert [field.alias for field in Status.model_fields.values() if not field.description] == []
