"""The options that name consumers and describe the agent that is wired into them."""

import json
from typing import Any

import click

from credhealer.cli.options import DNS_LABEL, DNS_NAME, NAMESPACE, Command, Shaped, option
from credhealer.remedies.token_file.consumers.deployments import STATEFUL_SET_PREFIX
from credhealer.remedies.token_file.consumers.wiring import DEFAULT_RESOURCES, AgentSettings

CONSUMER = Shaped(
    f"[{STATEFUL_SET_PREFIX}]NS/NAME[/CONTAINER]",
    f"({STATEFUL_SET_PREFIX})?{DNS_LABEL}/{DNS_NAME}(/{DNS_LABEL})?",
    "a namespace and a Deployment, such as capi-system/capi-controller-manager, or statefulset:NS/NAME",
)
OBJECT_NAME = Shaped("NAME", DNS_NAME, "a name of lower-case letters, digits, dots and dashes")


def _resources(_ctx: click.Context, _param: click.Parameter, text: str) -> dict[str, Any]:
    try:
        resources = json.loads(text)
    except ValueError:
        resources = None
    if not isinstance(resources, dict) or not all(
        key in ("requests", "limits") and isinstance(amounts, dict) for key, amounts in resources.items()
    ):
        raise click.BadParameter(
            f"give requests and limits as JSON, such as '{json.dumps(DEFAULT_RESOURCES)}'."
        )
    return resources


def agent_options(command: Command) -> Command:
    """Adds what `take_agent_settings` takes."""
    policies = click.Choice(["IfNotPresent", "Always", "Never"])
    for decorate in (
        option(
            "--agent-metrics-port",
            type=click.IntRange(1024, 65535),
            metavar="PORT",
            help="Have the agent serve /metrics on this port of its pod. Default: no metrics.",
        ),
        option(
            "--agent-namespace",
            "agent_namespaces",
            type=NAMESPACE,
            multiple=True,
            help="Have the agent serve only this namespace; repeatable. Default: all.",
        ),
        option(
            "--agent-resources", metavar="JSON", default=json.dumps(DEFAULT_RESOURCES), callback=_resources
        ),
        option(
            "--agent-pull-secret",
            "agent_pull_secrets",
            type=OBJECT_NAME,
            multiple=True,
            help="A pull Secret for the agent's image; repeatable.",
        ),
        option("--agent-image-pull-policy", type=policies, default="IfNotPresent"),
        option(
            "--agent-image",
            metavar="IMAGE",
            help="The agent's image. Without it, no workload gets the agent sidecar.",
        ),
    ):
        command = decorate(command)
    return command


def take_agent_settings(flags: dict[str, Any]) -> AgentSettings | None:
    settings = AgentSettings(
        image=flags.pop("agent_image"),
        token_dir=flags["token_dir"],
        pull_policy=flags.pop("agent_image_pull_policy"),
        pull_secrets=flags.pop("agent_pull_secrets"),
        resources=flags.pop("agent_resources"),
        namespaces=flags.pop("agent_namespaces"),
        metrics_port=flags.pop("agent_metrics_port"),
    )
    return settings if settings.image else None
