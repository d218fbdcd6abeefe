"""A management cluster on which to follow docs/get-started.md by hand: `make e2e ARGS=--playground`."""

import os
import shlex
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from e2e.cluster import WORK
from e2e.cluster.consumer import Consumer
from e2e.cluster.scene import Scene
from e2e.cluster.suite import surroundings
from e2e.local.api import Api
from e2e.local.base import interrupt_on_ending_signals
from e2e.local.manifests import aws_control_plane, aws_control_plane_crd, cluster_crd, control_plane_owner
from e2e.local.provider import RenewalAnswers, Rotation
from e2e.tools import tool

_SYNC_PERIOD = 600  # the AWS provider's


def main(address: str, base: str, enter: list[str]) -> None:
    """`enter` runs a command on the cluster's network."""
    api = Api.from_kubeconfig(Path(os.environ["KUBECONFIG"]))
    with surroundings(address), ExitStack() as cleanup:
        scene = Scene(api, ExitStack())  # its namespaces go with the cluster
        api.install_crds([cluster_crd(), aws_control_plane_crd()])
        fleet = scene.namespace("fleet", exact=True)
        plane = api.create(aws_control_plane(fleet, "prod-control-plane"))
        owner = control_plane_owner("prod", uid=plane["metadata"]["uid"])
        prod = scene.provider(fleet, "prod", ownerReferences=[owner])
        prod.report_connection("True")  # the stand-in for Cluster API writes no status
        cleanup.enter_context(Rotation([prod], _SYNC_PERIOD))
        cleanup.enter_context(RenewalAnswers(prod))
        capi = Consumer(api, scene.namespace("capi-system", exact=True), "capi-controller-manager", [])
        capi.wait_for_pod(wired=False)
        settings = {
            "PATH": f"{tool('helm').parent}:{tool('kubectl').parent}:{os.environ['PATH']}",
            "REGISTRY": os.environ["E2E_REGISTRY"],
            "SSL_CERT_FILE": os.environ["SSL_CERT_FILE"],
            "BASE_IMAGE": base,
        }
        command = shlex.join([*enter, "env", *map("=".join, settings.items())])
        shell = WORK / "shell"
        shell.write_text(f'#!/bin/sh\nexec {command} bash --norc "$@"\n')
        shell.chmod(0o755)
        print(f"Ready. In another terminal, run {shlex.quote(str(shell))}. Ctrl-C ends it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    interrupt_on_ending_signals()
    with suppress(KeyboardInterrupt):
        main(sys.argv[1], sys.argv[2], sys.argv[3:])
