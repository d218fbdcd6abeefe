"""The released CRD, chart values, alerts and reasons, as the released commit's files give them."""

import json
import re
import subprocess

import pytest
import yaml

from credhealer.core.api.reasons import Reason
from credhealer.remedies.token_file.consumers.state import Wiring
from e2e import ROOT, released
from e2e.local.manifests import load
from e2e.tools import tool
from tests.compatibility.facts import broken, flatten

CHART = "charts/credhealer"
CRD = "crds/credentialhealths.yaml"
GRANT_CRD = "crds/credentialgrants.yaml"
WORD = r"[A-Z][A-Za-z]+"
# Trials are gone, and CHANGELOG.md has the upgrade step.
REMOVED_FIELD, REMOVED_REASONS = ".status.properties.trial", {"TrialWaiting", "TrialFailed", "TrialUndecided"}


def crd(root):
    facts = flatten(load((root / CRD).read_bytes())["spec"], leave_out=["description"])
    # A wide column may come to be shown by default: see the test of their places. The path of the column
    # Cluster has grown wider, and still finds the released field.
    return {
        name: ".spec.clusterName" if value == "..clusterName" else value
        for name, value in facts.items()
        if not (name.endswith(".priority") or REMOVED_FIELD in name)
    }


def grant_crd(root):
    """`secrets` may stand in for `clusters`, and a life may be in days. What was accepted still is."""
    facts = flatten(load((root / GRANT_CRD).read_bytes())["spec"], leave_out=["description"])
    spec = ".versions.v1alpha1.schema.openAPIV3Schema.properties.spec"
    life, required = f"{spec}.properties.tokenLife", f"{spec}.required"
    pattern, rule = f"{life}.pattern", f"{life}.x-kubernetes-validations.0.rule"
    return facts | {
        required: [one for one in facts[required] if one != "clusters"],
        pattern: [bool(re.search(facts[pattern], one)) for one in ("24h", "600s", "1h30m15s", "h", "1.5h")],
        rule: facts[rule].rpartition(" : ")[2],  # its branch for a life that is not in days
    }


def columns(root, wide):
    (version,) = load((root / CRD).read_bytes())["spec"]["versions"]
    return [one["name"] for one in version["additionalPrinterColumns"] if wide or not one.get("priority")]


def default_values(root):
    """Resources follow the benchmark's figures."""
    facts = flatten(load((root / CHART / "values.yaml").read_bytes()))
    return {name: "any" if ".resources." in name else value for name, value in facts.items()}


def accepted_values(root):
    """The ceiling's pattern may grow wider."""
    facts = flatten(json.loads((root / CHART / "values.schema.json").read_text()), leave_out=["description"])
    (ceiling,) = (name for name in facts if name.endswith(".maxVersion.pattern"))
    return facts | {ceiling: [bool(re.search(facts[ceiling], one)) for one in ("1.14", "2.0", "10.123")]}


def alerts(root):
    groups = load((root / CHART / "files/rules.yaml").read_bytes())["groups"]
    rules = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    return {f"{rule['alert']}, {rule['labels']['severity']}": True for rule in rules}


def rendered_with_released_values(root):
    """Helm replaces an object whose name changes, and cannot change a Deployment's selector."""
    values = f"--values={released.source() / CHART / 'values.yaml'}"
    command = [tool("helm"), "template", "credhealer", root / CHART, "--namespace=ops", values]
    return {
        f"{one['kind']} {one['metadata'].get('namespace')}/{one['metadata']['name']}": (
            one.get("spec", {}).get("selector")
        )
        for one in filter(None, yaml.safe_load_all(subprocess.check_output(command)))
    }


@pytest.mark.parametrize(
    "surface", [crd, grant_crd, default_values, accepted_values, alerts, rendered_with_released_values]
)
def test_what_was_released_is_still_there(surface):
    assert broken(surface(released.source()), surface(ROOT)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("tokenRotations:", "rotations:", id="a field"),
        pytest.param("- TokenOnly", "- Token", id="a member of an enum"),
        pytest.param("name: Ready", "name: Usable", id="a printer column"),
    ],
)
def test_a_copy_of_the_released_crd_with_a_new_name_is_caught(tmp_path, old, new):
    (tmp_path / "crds").mkdir()
    (tmp_path / CRD).write_text((released.source() / CRD).read_text().replace(old, new))

    assert broken(crd(released.source()), crd(tmp_path))


@pytest.mark.parametrize("wide", [False, True])
def test_the_released_columns_keep_their_places(wide):
    before = columns(released.source(), wide)
    assert columns(ROOT, wide)[: len(before)] == before


def released_page(name):
    return (released.source() / "docs" / name).read_text()


def test_every_released_reason_of_a_condition_or_a_finding_is_still_one():
    reasons = set(re.findall(rf"^\| `({WORD})`", released_page("reference/reasons.md"), re.MULTILINE))

    assert {"Linked", "Accepted", "TokenExpired"} <= reasons
    assert reasons - set(Reason) == REMOVED_REASONS


def test_every_released_reason_of_an_event_is_still_documented():
    events = released_page("how-it-works.md").partition("An Event is posted")[2].partition("\n\n")[0]
    words = set(re.findall(f"`({WORD})`", events))
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))

    assert {"WiringWithdrawn", "EndpointChanged"} <= words
    assert {word for word in words if f"`{word}`" not in manual} == set()


def test_every_released_state_of_a_consumer_is_still_one():
    script = "from credhealer.core.consumers.state import Wiring; print(*Wiring)"
    states = set(subprocess.check_output([*released.python(), "-c", script], text=True).split())

    assert "Absent" in states
    assert states <= set(Wiring)
