"""`credhealer wiring`."""

from typing import Any

import click
import yaml

from credhealer.cli.options import option, token_dir_option
from credhealer.cli.wiring_options import OBJECT_NAME, agent_options, take_agent_settings
from credhealer.errors import CannotRun
from credhealer.remedies.token_file.consumers.wiring import pod_additions


@click.command()
@agent_options
@option(
    "--container",
    type=OBJECT_NAME,
    default="manager",
    help="The controller's container, which mounts the token files.",
)
@token_dir_option()
def wiring(container: str, **flags: Any) -> None:
    """Print the strategic-merge patch that adds the agent sidecar to a workload that you keep in Git."""
    agent = take_agent_settings(flags)
    if agent is None:
        raise CannotRun("The patch needs the agent's image: pass --agent-image.")
    patch = {"spec": {"template": {"spec": pod_additions(agent, container)}}}
    click.echo(yaml.safe_dump(patch, sort_keys=False), nl=False)
