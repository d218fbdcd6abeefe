"""Shows three client-go clients outliving a token: one plain, one with an issued token, one with a token
file."""

import argparse
import base64
import json
import secrets
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from rich.console import Console
from rich.text import Text

from e2e.local import manifests
from e2e.local.base import ENDING_SIGNALS, LocalCluster, LocalInstall, ignore_ending_signals, new_folder
from e2e.local.consumers import Poller, Report
from e2e.local.plane import ControlPlane
from e2e.local.process import free_port
from e2e.local.provider import Provider, Rotation
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from e2e.tools import MissingTool, prefetch, tool

# client-go rereads a token file every 50 s, so a token must outlast that and one rotation, with a margin.
LIFETIME, ROTATION_PERIOD = 75, 5
# The API server remembers a good token for 10 s; the rest is time to see the 401s add up.
AFTER_EXPIRY = 20
NAMESPACE = "fleet"

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def step(message: str) -> None:
    console.print(f"\n==> {message}", style="bold")


def show_health(plane: ControlPlane) -> None:
    step("kubectl get credentialhealth -A")
    console.print(plane.kubectl("get", "credentialhealth", "-A"), end="")


def show_status(plane: ControlPlane, linked: Provider) -> None:
    step("Waiting for the agent to see the client of `linked` read its token file again")
    wait_for(lambda: (linked.health() or {})["status"].get("expiriesSurvived"), "a reconnect to be counted")
    step("credhealer status -A")
    command = [*CREDHEALER, "status", "-A", f"--kubeconfig={plane.kubeconfig}"]
    shown = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    console.print(shown.stdout, end="")


def start_services(cluster: LocalCluster) -> None:
    install, port = LocalInstall(cluster, cluster.folder / "tokens"), free_port()
    install.register_webhook(port)
    flags = ["--issue-tokens", "--issue-selector=tokens=issued", "--probe-allow=127.0.0.1"]
    operator, agent = install.start("run", *flags, name="operator", webhook_port=port), install.start("agent")
    agent.wait_until_ready()
    operator.wait_until_ready()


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
    if not shown:
        console.print("That is not as it should be. Run make demo ARGS=--keep to see the logs.", style="red")
    return shown


def linger(plane: ControlPlane, folder: Path) -> NoReturn:
    step("Still running, until Ctrl-C. In another terminal:")
    for command in (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f'export PATH={shlex.quote(str(tool("kubectl").parent))}:"$PATH"',
        "kubectl get credentialhealth -A -o wide",
        f"ls -l {shlex.quote(str(folder / 'tokens'))}",
        f"tail -f {shlex.quote(str(folder))}/*.log",
    ):
        console.print(f"    {command}")
    while True:
        signal.pause()


def run(stack: ExitStack, keep: bool) -> bool:
    step("Getting etcd, kube-apiserver, kubectl, Helm and a client-go program (slow only the first time)")
    prefetch(["demo"])
    folder = new_folder("demo", stack)
    step("Starting a control plane on loopback, whose tokens expire")
    cluster = LocalCluster(folder, stack)
    plane = cluster.plane
    step("Starting the operator with its webhook, and an agent for token files")
    start_services(cluster)
    step(
        "Creating three Clusters: `plain` opts out, `issued` gets an issued token, and `linked` a token file"
    )
    providers = create_clusters(plane)
    show_health(plane)

    step(f"Starting a client for each. Tokens live {LIFETIME} s and rotate every {ROTATION_PERIOD} s")
    sources = [source(provider) for provider in providers]
    clients = stack.enter_context(
        Poller(folder / "clients.log", secrets=sources, kubeconfig=plane.kubeconfig)
    )
    for one in sources:
        clients.latest(one)
    expiry = max(plane.tokens.end_of(provider.token) for provider in providers)
    stack.enter_context(Rotation(providers, ROTATION_PERIOD))
    watch_clients(clients, providers, expiry)
    show_health(plane)
    shown = conclude(*map(clients.latest, sources))
    show_status(plane, providers[2])
    if keep:
        linger(plane, folder)
    return shown


def interrupt(number: int, _frame: object) -> NoReturn:
    ignore_ending_signals()
    raise SystemExit(128 + number)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="keep running afterwards, to look around")
    keep = parser.parse_args().keep
    for number in ENDING_SIGNALS:
        signal.signal(number, interrupt)
    with ExitStack() as stack:
        try:
            sys.exit(0 if run(stack, keep) else 1)
        except (MissingTool, ChildProcessError, TimeoutError) as error:
            sys.exit(f"The demo could not run: {error}")
        finally:
            ignore_ending_signals()
            step("Stopping everything and removing its files")


if __name__ == "__main__":
    main()
