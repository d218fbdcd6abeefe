"""Options that several commands share."""

import math
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from credhealer.core.names import DEFAULT_TOKEN_DIR

Command = TypeVar("Command", bound=Callable[..., Any])

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"


class Shaped(click.ParamType[str]):
    """Text that must match a pattern. In the environment, commas or spaces separate several."""

    def __init__(self, name: str, pattern: str, expected: str) -> None:
        self.name = name
        self._pattern = re.compile(pattern)
        self._expected = expected

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return rv.replace(",", " ").split()

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not self._pattern.fullmatch(value):
            self.fail(f"{value!r} is not {self._expected}.", param, ctx)
        return str(value)


class NumberRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):  # it is neither below nor above any bound
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


NAMESPACE = Shaped("NS", DNS_LABEL, "a namespace's name (lower-case letters, digits and dashes)")
DURATION = Shaped("TIME", r"([0-9]{1,9}[ywdhms]){1,6}", "a time with its unit, such as 30d or 12h")
CLUSTER_NAME = Shaped("NAME", DNS_NAME, "the name of a Cluster")
OBJECT = Shaped("NS/NAME", f"{DNS_LABEL}/{DNS_NAME}", "a namespace and a name, such as fleet/prod")


def option(*flags: str, **settings: Any) -> Callable[[Command], Command]:
    """A click option that can also be set as CREDHEALER_<ITS_LONG_NAME>."""
    long_name = next(flag for flag in flags if flag.startswith("--")).split("/")[0][2:]
    variable = "CREDHEALER_" + long_name.upper().replace("-", "_")
    return click.option(*flags, envvar=variable, show_envvar=True, **settings)


def _absolute(_ctx: click.Context, _param: click.Parameter, folder: str | None) -> str | None:
    # A consumer resolves a relative path against its own working directory, which is not ours.
    return posixpath.normpath(os.path.abspath(folder)) if folder else None


def _address(_ctx: click.Context, _param: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if not text:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080.")
    return host.strip("[]"), int(port)


def access_options(command: Command) -> Command:
    """Adds `kubeconfig` and `context`."""
    command = option("--context", metavar="NAME", help="The kubeconfig's context to use.")(command)
    return option(
        "--kubeconfig",
        metavar="FILE",
        help="How to reach the cluster. Default: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount.",
    )(command)


def discovery_options(command: Command) -> Command:
    """Adds `discover` and `kueue_namespace`."""
    purpose = "Where Kueue runs, and so where its MultiKueueClusters' Secrets are."
    command = option("--kueue-namespace", type=NAMESPACE, default="kueue-system", help=purpose)(command)
    return option(
        "--discover/--no-discover",
        default=True,
        help="Also report on other tools' cluster credentials, which have no credhealer label.",
    )(command)


def log_options(command: Command) -> Command:
    """Adds `log_level` and `log_format`."""
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    command = option("--log-format", type=click.Choice(["json", "text"]), default="json")(command)
    return option("--log-level", type=levels, default="info")(command)


def namespaces_option(command: Command) -> Command:
    """Adds `namespaces`."""
    return option(
        "--namespace",
        "-n",
        "namespaces",
        type=NAMESPACE,
        multiple=True,
        help="Work only in this namespace; repeatable. Default: all.",
    )(command)


def scope_options(action: str) -> Callable[[Command], Command]:
    """Adds `namespaces` and `all_namespaces`, as in kubectl. `action` begins the help of each."""
    purpose = f"{action} in this namespace; repeatable. Default: the context's."
    some = option("--namespace", "-n", "namespaces", type=NAMESPACE, multiple=True, help=purpose)
    every = option("--all-namespaces", "-A", is_flag=True, help=f"{action} in every namespace.")

    def add(command: Command) -> Command:
        some(every(command))
        return command

    return add


def own_namespace_option(command: Command) -> Command:
    """Adds `own_namespace`."""
    return option(
        "--own-namespace",
        type=NAMESPACE,
        help="The namespace of its Lease. Default: the pod's or the context's.",
    )(command)


def token_dir_option(
    default: str | None = DEFAULT_TOKEN_DIR, purpose: str = ""
) -> Callable[[Command], Command]:
    """Adds `token_dir`, as an absolute path."""
    purpose = purpose or "The folder of token files, as the controllers that read them see it."
    return option("--token-dir", metavar="DIR", default=default, callback=_absolute, help=purpose)


def listen_option(purpose: str, flag: str = "--listen") -> Callable[[Command], Command]:
    """Adds an address, as (host, port) or None. An empty host means every interface."""
    return option(flag, metavar="HOST:PORT", callback=_address, help=purpose)
