"""Shows client-go clients outliving a token through an issued token, a token file and self-renewal, beside
plain ones that do not."""

import argparse
import shlex
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from e2e.demo import clusters, hand_made
from e2e.demo.output import console, step
from e2e.local.base import ENDING_SIGNALS, LocalCluster, LocalInstall, ignore_ending_signals, new_folder
from e2e.local.plane import ControlPlane
from e2e.local.process import free_port
from e2e.stack.fleet import workload
from e2e.tools import MissingTool, prefetch, tool

CORE = "capi-controller-manager"


def declare_cluster_api(plane: ControlPlane, namespace: str) -> str:
    """Creates Cluster API's Deployment and pod, which nothing here runs, and returns the pod's UID.

    A connected Cluster gets a token file only if the operator can see that Cluster API's version accepts one.
    """
    template = plane.api.create(workload("Deployment", namespace, CORE, "manager", "v1.14.2"))["spec"][
        "template"
    ]
    template["metadata"] |= {"namespace": namespace, "name": CORE}
    made = plane.api.create({"apiVersion": "v1", "kind": "Pod", **template})
    return str(made["metadata"]["uid"])


def start_services(cluster: LocalCluster) -> None:
    install, port = LocalInstall(cluster, cluster.folder / "tokens"), free_port()
    install.register_webhook(port)
    flags = ["--issue-tokens", "--issue-selector=tokens=issued", "--self-renewal", "--probe-allow=127.0.0.1"]
    flags += [f"--consumer={install.own_namespace}/{CORE}", "--agent-image=credhealer:demo"]
    pod_uid = declare_cluster_api(cluster.plane, install.own_namespace)
    operator = install.start("run", *flags, name="operator", webhook_port=port)
    agent = install.start("agent", f"--pod-name={CORE}", f"--pod-uid={pod_uid}")
    agent.wait_until_ready()
    operator.wait_until_ready()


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
    clients = hand_made.start(cluster)
    shown = all([clusters.show(cluster), hand_made.conclude(plane, clients)])
    if not shown:
        console.print("That is not as it should be. Run make demo ARGS=--keep to see the logs.", style="red")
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
