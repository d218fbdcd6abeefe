"""Two Secrets with a hand-made token and no Cluster: one is renewed, and the other expires."""

import base64
import json
import time

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from e2e.demo.output import console, show_kubectl, step
from e2e.local import manifests
from e2e.local.base import LocalCluster
from e2e.local.consumers import Poller
from e2e.local.plane import ControlPlane

NAMESPACE = "hand-made"
RENEWED, FORGOTTEN = "renewed-kubeconfig", "forgotten-kubeconfig"
# The API server accepts a token for 60 s after its expiry, and remembers that for 10 s more. With this life,
# it refuses these tokens before the Clusters' part of the demo is over.
LIFETIME = 15
_REFUSALS = 3  # that the client of the forgotten Secret is given, to show that reading it again is no help


def start(cluster: LocalCluster) -> Poller:
    """Creates the Secrets, starts a client for each, and then labels one. Returns the clients."""
    plane = cluster.plane
    step(f"Creating two Secrets with no Cluster, each with a ServiceAccount token that lives {LIFETIME} s")
    console.print(
        "The API server issues no token for under 10 minutes, so the demo has signed these with its key.\n"
        "The server allows a minute of leeway after they expire, so their results come at the end."
    )
    plane.api.new_namespace(NAMESPACE)
    for name in (RENEWED, FORGOTTEN):
        token = _short_lived_token(plane, name.removesuffix("-kubeconfig"))
        value = manifests.kubeconfig(plane.server, plane.ca, token)
        plane.api.create(manifests.secret(NAMESPACE, name, {"value": value}))
    sources = [f"{NAMESPACE}/{name}" for name in (RENEWED, FORGOTTEN)]
    clients = cluster.cleanup.enter_context(
        Poller(cluster.logs / "hand-made.log", secrets=sources, kubeconfig=plane.kubeconfig, rebuild=True)
    )
    for one in sources:
        clients.latest(one)
    show_kubectl(plane, "label", "secret", "-n", NAMESPACE, RENEWED, "credhealer.io/renew=true")
    return clients


def conclude(plane: ControlPlane, clients: Poller) -> bool:
    """Shows how both have fared, and returns whether only the labelled one has outlived its first token."""
    step("Back to the hand-made tokens. Each has a client that reads its Secret again after a 401")
    sources = [f"{NAMESPACE}/{name}" for name in (RENEWED, FORGOTTEN)]

    def has_tried_again(source: str) -> bool:
        report = clients.latest(source)
        has_recovered = report["connects"] > 1 and report["status"] == 200
        return bool(has_recovered or report["unauthorized"] >= _REFUSALS)

    clients.wait_for(lambda: all(map(has_tried_again, sources)), "the first tokens were refused")
    renewed, forgotten = map(clients.latest, sources)
    for name, report in ((RENEWED, renewed), (FORGOTTEN, forgotten)):
        requests, works = report["ok"] + report["unauthorized"] + report["failed"], report["status"] == 200
        console.print(
            f"The client of {name} got a 401 for {report['unauthorized']} of {requests} requests, and "
            + ("works with the token that it then found." if works else "is locked out."),
            style="green" if works else "red",
        )
    show_kubectl(plane, "get", "credentialhealth", "-n", NAMESPACE)
    for condition in plane.api.get("CredentialHealth", NAMESPACE, RENEWED)["status"]["conditions"]:
        if condition["type"] == "Renewed":
            console.print(f"\n{RENEWED} has Renewed={condition['status']}: {condition['message']}")
    outcomes = renewed["status"], renewed["unauthorized"], forgotten["status"]
    return outcomes == (200, 1, 401) and forgotten["ok"] > 0


def _short_lived_token(plane: ControlPlane, name: str) -> str:
    """Makes an administrator's account, and signs one of its real tokens again with an earlier expiry."""
    header, payload, _ = plane.account(NAMESPACE, name).token.split(".")
    claims = json.loads(base64.urlsafe_b64decode(payload + "==")) | {"exp": int(time.time()) + LIFETIME}
    signed = f"{header}.{_encode(json.dumps(claims).encode())}"
    key = serialization.load_pem_private_key((plane.folder / "accounts.key").read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    halves = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{signed}.{_encode(b''.join(half.to_bytes(32) for half in halves))}"


def _encode(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()
