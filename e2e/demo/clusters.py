"""Three Clusters whose tokens expire: one plain, one with an issued token, and one with a token file."""

import base64
import json
import secrets
import subprocess
import time
from collections.abc import Sequence

from rich.text import Text

from e2e.demo.output import console, show_kubectl, step
from e2e.local import manifests
from e2e.local.base import LocalCluster
from e2e.local.consumers import Poller, Report
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, Rotation
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

# client-go rereads a token file every 50 s, so a token must outlast that and one rotation, with a margin.
LIFETIME, ROTATION_PERIOD = 75, 5
# The API server remembers a good token for 10 s; the rest is time to see the 401s add up.
AFTER_EXPIRY = 20
NAMESPACE = "fleet"


def show_status(plane: ControlPlane, linked: Provider) -> None:
    step("Waiting for the agent to see the client of `linked` read its token file again")
    wait_for(lambda: (linked.health() or {})["status"].get("expiriesSurvived"), "a reconnect to be counted")
    step(f"credhealer status -n {NAMESPACE}")
    command = [*CREDHEALER, "status", "-n", NAMESPACE, f"--kubeconfig={plane.kubeconfig}"]
    shown = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    console.print(shown.stdout, end="")


def create_clusters(plane: ControlPlane) -> tuple[Provider, Provider, Provider]:
    def issue(lifetime: float) -> str:
        """A JWT, since an EKS token with so short a life would rightly be called overdue."""
        now = int(time.time())
        parts: tuple[object, ...] = (
            {"alg": "none"},
            {"iat": now, "exp": now + lifetime, "jti": secrets.token_hex()},
            {},
        )
        encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
        return plane.tokens.allow(b".".join(encoded).decode(), lifetime)

    plane.api.new_namespace(NAMESPACE)
    plain, issued, linked = (
        Provider(plane.api, NAMESPACE, name, plane.server, plane.ca, lifetime=LIFETIME, issue=issue)
        for name in ("plain", "issued", "linked")
    )
    plain.create(annotations={"credhealer.io/link": "never"})
    linked.create()
    # Flux rejects a token file, so a Secret that Flux reads gets none.
    plane.api.create(manifests.flux_object(NAMESPACE, "apps", issued.secret_name))
    issued.create()
    plane.api.patch("Cluster", NAMESPACE, issued.name, {"metadata": {"labels": {"tokens": "issued"}}})
    issued.wait_for_condition("Issued", "TokenIssued")
    wait_for(lambda: not issued.link(), "the Secret that Flux reads to have no token file")
    plain.wait_for_condition("Reloadable", "OptedOut")
    linked.wait_for_condition("Reloadable", "Linked")
    for provider in (plain, issued, linked):
        provider.report_connection("True")  # Cluster API is not running here
    return plain, issued, linked


def source(provider: Provider) -> str:
    return f"{provider.namespace}/{provider.secret_name}"


def cell(report: Report) -> Text:
    failures = report["unauthorized"] + report["failed"]
    text = f"{report['ok']:3} ok {report['unauthorized']:3} x 401"
    text += f" {report['failed']} failed" if report["failed"] else ""
    return Text(f"{text:20}", style="red" if failures else "green")


def watch_clients(clients: Poller, providers: Sequence[Provider], expiry: float) -> None:
    console.print(
        f"{'first token':18}{'rotations':12}{'plain':20}{'issued token':20}token file", style="bold"
    )
    while True:
        left = expiry - time.time()
        state = f"{left:3.0f} s left" if left > 0 else "expired"
        cells = [cell(clients.latest(source(provider))) for provider in providers]
        console.print(Text.assemble(f"{state:18}{len(providers[0].tokens) - 1:<12}", *cells))
        if left < -AFTER_EXPIRY:
            return
        time.sleep(ROTATION_PERIOD)


def conclude(plain: Report, issued: Report, linked: Report) -> bool:
    step("Result")
    for name, report in (
        ("plain client", plain),
        ("client with an issued token", issued),
        ("client with a token file", linked),
    ):
        requests = report["ok"] + report["unauthorized"] + report["failed"]
        console.print(f"The {name} got a 401 for {report['unauthorized']} of {requests} requests.")
    shown = plain["unauthorized"] > 0 and all(
        one["ok"] > 0 and not one["unauthorized"] + one["failed"] for one in (issued, linked)
    )
    console.print("Issued tokens work with every Cluster API. Its newest releases refuse a token file.")
    return shown


def show(cluster: LocalCluster) -> bool:
    """Returns whether only the plain client got a 401."""
    plane = cluster.plane
    step(
        "Creating three Clusters: `plain` opts out, `issued` gets an issued token, and `linked` a token file"
    )
    providers = create_clusters(plane)
    show_kubectl(plane, "get", "credentialhealth", "-n", NAMESPACE)

    step(f"Starting a client for each. Tokens live {LIFETIME} s and rotate every {ROTATION_PERIOD} s")
    sources = [source(provider) for provider in providers]
    clients = cluster.cleanup.enter_context(
        Poller(cluster.logs / "clients.log", secrets=sources, kubeconfig=plane.kubeconfig)
    )
    for one in sources:
        clients.latest(one)
    expiry = max(plane.tokens.end_of(provider.token) for provider in providers)
    cluster.cleanup.enter_context(Rotation(providers, ROTATION_PERIOD))
    watch_clients(clients, providers, expiry)
    show_kubectl(plane, "get", "credentialhealth", "-n", NAMESPACE)
    shown = conclude(*map(clients.latest, sources))
    show_status(plane, providers[2])
    return shown
