"""The flags about requests to workload clusters."""

import ipaddress

import click

from credhealer.cli.options import DURATION, NAMESPACE, Command, NumberRange, Shaped, option
from credhealer.core import names
from credhealer.core.api.selectors import Selector, parse_selector
from credhealer.core.api.times import duration
from credhealer.core.facts import TokenType
from credhealer.remedies.accounts.settings import DRAIN, SHORTEST_TOKEN_LIFE

# Well within the 2**32 seconds that the TokenRequest API accepts.
_LONGEST_LIFE = 365 * 86400
_NETWORK = Shaped("CIDR", r"\S+", "an address or a network")


def _networks(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> list[object]:
    try:
        return [ipaddress.ip_network(text, strict=False) for text in texts]
    except ValueError:
        raise click.BadParameter("give addresses or networks, such as 127.0.0.1 or 169.254.0.0/24.") from None


def _selector(_ctx: click.Context, _param: click.Parameter, text: str) -> Selector:
    try:
        return parse_selector(text)
    except ValueError:
        raise click.BadParameter(
            "give a label selector as for kubectl -l, such as env=prod,tier!=edge."
        ) from None


def _token_life(_ctx: click.Context, _param: click.Parameter, text: str) -> float:
    if not SHORTEST_TOKEN_LIFE <= duration(text) <= _LONGEST_LIFE:
        raise click.BadParameter("give a time between 10m and 365d.")
    return duration(text)


def issuing_options(command: Command) -> Command:
    for add in (
        option(
            "--self-renewal-token-life",
            type=DURATION,
            default="90d",
            callback=_token_life,
            help="The life of a self-renewed Secret-based token. A certificate's successor gets no less.",
        ),
        option(
            "--self-renewal",
            is_flag=True,
            help=f"Renew the credential in each Secret that is labelled {names.RENEW_SELECTOR}.",
        ),
        option(
            "--account-namespace",
            type=NAMESPACE,
            default=names.ACCOUNT_NAMESPACE,
            help="Where credhealer's ServiceAccounts go in each workload cluster. It is created if missing.",
        ),
        option(
            "--issued-token-type",
            type=click.Choice([one.value for one in TokenType]),
            default=TokenType.TIME_BOUND.value,
            help="A TimeBound token ends by itself. A SecretBased one has no cap, and ends once deleted.",
        ),
        option(
            "--issued-token-life",
            type=DURATION,
            default="24h",
            callback=_token_life,
            help="How long an issued token should last. A workload cluster may grant less.",
        ),
        option(
            "--issue-selector",
            metavar="LABELS",
            default="",
            callback=_selector,
            help="Issue tokens only for the Clusters that match this label selector. Default: all.",
        ),
        option(
            "--issue-tokens",
            is_flag=True,
            help="Replace each provider's short-lived token with a ServiceAccount token from its cluster.",
        ),
    ):
        command = add(command)
    return command


def workload_options(command: Command) -> Command:
    """Adds the flags that `run` and `revert` share."""
    for add in (
        option(
            "--issued-token-drain",
            type=NumberRange(min=0, max=86400),
            metavar="SECONDS",
            default=DRAIN,
            help="How long clients get to pick up another token before credhealer's old one is revoked.",
        ),
        option(
            "--probe-allow",
            type=_NETWORK,
            multiple=True,
            callback=_networks,
            help="A loopback or link-local network in which a workload cluster may be contacted; repeatable.",
        ),
    ):
        command = add(command)
    return command
