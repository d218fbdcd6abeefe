"""`credhealer run`."""

import asyncio
from collections.abc import Callable
from typing import Any

import click

from credhealer import logs
from credhealer.cli import options
from credhealer.cli.options import Command, Shaped, option
from credhealer.cli.wiring_options import CONSUMER, OBJECT_NAME, agent_options, take_agent_settings
from credhealer.cli.workload_options import issuing_options, workload_options
from credhealer.core.names import series_label
from credhealer.core.writes.budget import LINK_BUDGET
from credhealer.remedies import all_remedies
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.versions import DEFAULT_CEILING, dotted

_POSITIVE = options.NumberRange(min=0, min_open=True, max=10**9)
_VERSION = Shaped(
    "MAJOR.MINOR[.PATCH]", r"v?[0-9]{1,4}(\.[0-9]{1,4}){1,2}", "a version, such as 1.14 or 1.14.2"
)
_LABEL_KEY = Shaped(
    "KEY",
    f"({options.DNS_NAME}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?",
    "a label's key, such as team or example.com/team",
)


def _distinct_on_series(_ctx: click.Context, _param: click.Parameter, keys: tuple[str, ...]) -> list[str]:
    by_label: dict[str, str] = {}
    for key in keys:
        if (other := by_label.setdefault(series_label(key), key)) != key:
            raise click.BadParameter(f"{other} and {key} would both be {series_label(key)}: keep one.")
    return list(by_label.values())


def _seconds(flag: str, default: float, purpose: str) -> Callable[[Command], Command]:
    return option(flag, type=_POSITIVE, metavar="SECONDS", default=default, help=purpose)


@click.command()
@option(
    "--mode",
    type=click.Choice(["heal", "observe"]),
    default="heal",
    help="With observe, it only reports, and changes no Secret or workload.",
)
@options.namespaces_option
@option(
    "--consumer",
    "consumers",
    type=CONSUMER,
    multiple=True,
    help="A workload to add the agent sidecar to, called a consumer; repeatable.",
)
@option(
    "--former-consumer",
    "former_consumers",
    type=CONSUMER,
    multiple=True,
    help="A workload to remove the agent sidecar from; repeatable.",
)
@option(
    "--find-providers/--no-find-providers",
    default=True,
    help="List Deployments in all namespaces, to find Cluster API's controllers and read their versions.",
)
@options.discovery_options
@agent_options
@option(
    "--max-capi-version",
    type=_VERSION,
    default=dotted(DEFAULT_CEILING),
    help="Give no Cluster a token file if Cluster API is newer than this. It only lowers the built-in limit.",
)
@option(
    "--renewal-requests/--no-renewal-requests",
    default=True,
    help="Ask a late provider for a new token, by an annotation on the Cluster's control plane.",
)
@option("--probe", is_flag=True, help="Try each credential against its server.")
@_seconds("--probe-interval", 300, "The time between probes of one credential.")
@issuing_options
@option("--grants", is_flag=True, help="Write and renew the Secrets that CredentialGrants ask for.")
@workload_options
@_seconds("--agent-timeout", 60, "An agent whose Lease goes unrenewed for this long counts as stuck.")
@_seconds("--wiring-timeout", 120, "Remove the agent again if it keeps a pod unready for this long.")
@_seconds(
    "--link-interval",
    LINK_BUDGET.interval,
    f"The least time between writes to one Secret, after a burst of {LINK_BUDGET.burst}.",
)
@_seconds("--lease-duration", 15, "A standby takes over this long after the leader's last renewal.")
@option(
    "--qps",
    type=_POSITIVE,
    metavar="N",
    default=200,
    help="The most requests per second to the API server while reconciling.",
)
@option(
    "--install-name",
    type=OBJECT_NAME,
    default="credhealer",
    help="The name of this install, which all its replicas share.",
)
@options.token_dir_option()
@options.own_namespace_option
@options.listen_option("Serve /metrics, /healthz and /readyz here.")
@option(
    "--cluster-label",
    "cluster_labels",
    type=_LABEL_KEY,
    multiple=True,
    callback=_distinct_on_series,
    help="Copy this label of each Cluster onto its series, as label_KEY; repeatable.",
)
@options.listen_option(
    "Serve the admission webhook here. It heals a Secret while the provider writes it.", "--webhook-listen"
)
@option(
    "--webhook-cert-dir",
    metavar="DIR",
    help="The folder with the webhook's tls.crt and tls.key. Default: the operator creates its own.",
)
@option(
    "--webhook-cert-lifetime",
    type=options.NumberRange(min=20, max=10**9),
    metavar="SECONDS",
    default=30 * 86400,
    help="How long the operator's own webhook certificate lasts. It is renewed halfway through.",
)
@options.access_options
@options.log_options
def run(log_level: str, log_format: str, **flags: Any) -> None:
    """Run the operator, which heals kubeconfig Secrets with short-lived tokens and reports on them all."""
    logs.configure(log_level, log_format)
    if flags["webhook_listen"] and flags["mode"] == "observe":
        raise click.UsageError("The webhook writes links: leave out --webhook-listen, or --mode=observe.")
    if flags["webhook_cert_dir"] and not flags["webhook_listen"]:
        raise click.UsageError(
            "--webhook-cert-dir is for the webhook: add --webhook-listen, or leave it out."
        )
    if flags["grants"] and (flags["namespaces"] or flags["mode"] == "observe"):
        raise click.UsageError(
            "Grants write in any namespace: leave out --grants, or --namespace and --mode=observe."
        )
    flags["agent"] = take_agent_settings(flags)
    flags["max_capi_version"] = flags["max_capi_version"].lstrip("v").split(".")
    for name in ("consumers", "former_consumers"):
        flags[name] = list({str(one): one for one in map(Consumer.parse, flags[name])}.values())
    asyncio.run(_operate(**flags))


async def _operate(
    kubeconfig: str | None, context: str | None, qps: float, own_namespace: str | None, **flags: Any
) -> None:
    # Imported here, so that --help does not wait for kopf.
    from credhealer.controller.app import run_operator
    from credhealer.kube.client import connect

    async with connect(kubeconfig, context, qps) as api:
        await run_operator(api, flags | {"own_namespace": own_namespace or api.namespace}, all_remedies())
