"""An API server that grants no time-bound token for more than 10 minutes.

--service-account-max-token-expiration takes no less than an hour. So an admission policy shortens each
TokenRequest instead, and the server signs, and later refuses, a token of that life.
"""

from credhealer.core.expiry import read_token
from e2e.local.hand_made import HandMadeAccount
from e2e.local.plane import ControlPlane
from e2e.local.wait import wait_for
from e2e.stack.site import Site

CAP = 600
_VERSION, _NAME = "admissionregistration.k8s.io/v1beta1", "token-cap"


def capped_plane(site: Site) -> ControlPlane:
    """Returns once a request for a day's token gets one of `CAP` seconds."""
    args = ["--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={_VERSION}=true"]
    plane = site.new_plane("capped", args=args)
    requests = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["serviceaccounts/token"],
    }
    # The TokenRequest API refuses to be asked for less, so this never lengthens a token.
    patch = f'[JSONPatch{{op: "add", path: "/spec/expirationSeconds", value: {CAP}}}]'
    policy = {
        "matchConstraints": {"resourceRules": [requests]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
    specs = {"MutatingAdmissionPolicy": policy, "MutatingAdmissionPolicyBinding": {"policyName": _NAME}}
    for kind, spec in specs.items():
        plane.api.create({"apiVersion": _VERSION, "kind": kind, "metadata": {"name": _NAME}, "spec": spec})
    account = HandMadeAccount(plane, rules=[])

    def is_capped() -> bool:
        start, end = read_token(account.time_bound_token(86400)).validity
        return bool(start and end and end - start == CAP)

    wait_for(is_capped, "the policy to take effect")
    return plane
