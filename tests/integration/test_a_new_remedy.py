"""A new remedy is one package. This one is added to a copy of the package."""

import os
import shutil
import subprocess
from pathlib import Path

import credhealer
from e2e.local.api import path_of
from e2e.local.invariants import condition
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

NOTE = "example.test/seen"
REMEDY = f"""
from credhealer.controller.remedy import Plan, Remedy
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import Verdict
from credhealer.kube.resources import SECRETS

async def annotate(api, namespace, name, value):
    await api.patch(SECRETS, namespace, name, {{"metadata": {{"annotations": {{"{NOTE}": value}}}}}})

class Note(Remedy[Plan]):
    def plan(self, snapshot):
        return Plan() if snapshot.subject.secret else None

    async def apply(self, snapshot, plan):
        await annotate(self.context.api, snapshot.subject.namespace, snapshot.subject.name, "yes")
        return StatusPart({{"Noted": Verdict(True, "Annotated", "The Secret has its note.")}})

    @classmethod
    async def revert(cls, reversal):
        async for secret in reversal.objects(SECRETS):
            await annotate(reversal.api, secret["metadata"]["namespace"], secret["metadata"]["name"], None)

REMEDY = Note
"""


def test_it_is_applied_reported_and_reverted_with_no_other_change(site, tmp_path):
    package = shutil.copytree(Path(credhealer.__file__).parent, tmp_path / "extended" / "credhealer")
    (folder := package / "remedies" / "note").mkdir()
    (folder / "__init__.py").touch()
    (folder / "remedy.py").write_text(REMEDY)
    extended, prod = {"PYTHONPATH": str(package.parent)}, site.provider()
    operator = site.start(env=extended)

    def reported():
        healths = site.api.request("GET", path_of("CredentialHealth", site.namespace))["items"]
        return any(condition(one, "Noted").get("reason") == "Annotated" for one in healths)

    wait_for(reported, "the condition")
    assert prod.secret()["metadata"]["annotations"] == {NOTE: "yes"}

    assert operator.stop() == 0
    revert = [*CREDHEALER, "revert", f"--kubeconfig={site.plane.kubeconfig}", f"--namespace={site.namespace}"]
    subprocess.run(revert, env=os.environ | extended, check=True)
    assert "annotations" not in prod.secret()["metadata"]
