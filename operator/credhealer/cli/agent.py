"""`credhealer agent`: reads the options, then becomes the supervisor, which carries none of this weight."""

import os
import signal
from typing import Any, NoReturn

import click

from credhealer.agent.settings import Settings, command
from credhealer.cli import options
from credhealer.cli.options import option

_DEFAULTS = Settings()


def _become_supervisor(settings: Settings) -> NoReturn:
    arguments = command("supervisor", settings)
    os.execv(arguments[0], arguments)


class _NeverExitsInAContainer(click.Command):
    """There, an exit would keep the consumer's pod from being ready; so a mistake is only logged."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if os.getpid() != 1 and not os.environ.get("CREDHEALER_POD_NAME"):
            return super().parse_args(ctx, args)
        # PID 1 would drop a signal that came before the supervisor's handlers; blocked, it waits for them.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as mistake:
            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, args)
            folder = lenient.params.get("token_dir") or _DEFAULTS.token_dir
            _become_supervisor(Settings(token_dir=folder, problem=mistake.format_message()))


@click.command(cls=_NeverExitsInAContainer)
@options.namespaces_option
@options.token_dir_option(purpose="Where to keep the token files.")
@options.own_namespace_option
@options.listen_option("Serve /healthz, /readyz and /metrics here. Default: nowhere.")
@option(
    "--pod-name",
    type=options.Shaped("NAME", options.DNS_NAME, "a pod's name"),
    help="The name of the agent's pod, after which its Lease is named.",
)
@option("--pod-uid", metavar="UID", help="With --pod-name, makes that pod the Lease's owner.")
@option(
    "--memory-limit",
    type=click.IntRange(0, 2**62),
    metavar="BYTES",
    help="The container's memory limit. The Secret watcher and the token files each get a share of it.",
)
@option(
    "--lease-interval",
    type=options.NumberRange(0.1, 3600),
    metavar="SECONDS",
    default=_DEFAULTS.lease_interval,
    help="How often to renew its Lease.",
)
@option(
    "--stale-after",
    type=click.IntRange(2, 3600),
    metavar="SECONDS",
    default=_DEFAULTS.stale_after,
    help="Remove the token files when the API server or the watcher has been silent this long.",
)
@options.access_options
@options.log_options
def agent(namespaces: tuple[str, ...], **settings: Any) -> None:
    """Run the sidecar that keeps each kubeconfig Secret's current token in a file, for a controller to read.

    It runs until SIGTERM or SIGINT, whatever else goes wrong.
    """
    _become_supervisor(Settings(namespaces=tuple(sorted(set(namespaces))), **settings))
