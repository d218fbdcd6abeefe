"""`credhealer check`: says what is wrong with credentials, in files or in a cluster. It writes nothing."""

import asyncio
import json
import re
import sys
import time
from collections.abc import Sequence

import click
from click.core import ParameterSource

from credhealer import logs
from credhealer.check import files
from credhealer.check.recommendation import recommendation
from credhealer.check.rows import Row, judged
from credhealer.check.table import passed_over, table
from credhealer.cli import options
from credhealer.cli.options import DNS_NAME, option, scope_options
from credhealer.core.api.text import printable
from credhealer.core.api.times import duration
from credhealer.core.models import Status, credential_health
from credhealer.core.subjects.census import Scope
from credhealer.errors import CannotRun
from credhealer.remedies import new_inspectors

_NOTHING_CHECKED = (
    "With --fail-on warning, finding no credential is a failure, because nothing was checked. "
    "See that the files, or the context and the namespaces, are the ones that you meant."
)


@click.command()
@click.argument("arguments", nargs=-1, metavar="[FILE... | - | -n NS NAME...]")
@scope_options("Check the Secrets")
@option(
    "--all-contexts", is_flag=True, help="Check every context of each kubeconfig, not only the current one."
)
@options.discovery_options
@option(
    "--expires-within",
    type=options.DURATION,
    help="List, and warn about, whatever expires within this time, such as 30d.",
)
@option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    help="The lowest severity that makes it exit 1.",
)
@option("--output", "-o", type=click.Choice(["table", "json", "junit"]), default="table")
@option(
    "--probe",
    is_flag=True,
    help="Also ask each credential's own server whether it accepts it, and gives it any rights.",
)
@options.access_options
@options.log_options
def check(
    arguments: tuple[str, ...],
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    all_contexts: bool,
    discover: bool,
    kueue_namespace: str,
    expires_within: str | None,
    fail_on: str,
    output: str,
    probe: bool,
    kubeconfig: str | None,
    context: str | None,
    log_level: str,
    log_format: str,
) -> None:
    """Say what is wrong with cluster credentials, and what to do.

    With no FILE, it reads the Secrets in the cluster, and changes nothing. With -A, it also says whether the
    cluster needs credhealer, which remedy fits, and the Helm values for that remedy.

    A FILE holds kubeconfigs or manifests. Use - for standard input, and A:B to merge files as KUBECONFIG
    does. With files, --context selects the context to check, and a Secret that they refer to but do not
    contain is a Warning.

    It exits 0 if every credential is Ready, 1 if any is not or fails its probe, and 2 if it could not run.
    With --fail-on warning, it also exits 1 if it finds no credential at all.
    """
    logs.configure(log_level, log_format)
    within = duration(expires_within) if expires_within else None
    scope = Scope(discover, kueue_namespace, None, all_contexts, within is not None, keep_kubeconfigs=probe)
    reported: dict[str, Status] = {}
    inspectors = new_inspectors()
    reads_files = bool(arguments) and not _are_secrets(arguments, namespaces)
    if reads_files:
        if all_contexts and _is_given("context"):
            raise CannotRun("--context and --all-contexts each say which to check: give one of them.")
        census = files.scan(arguments, scope._replace(context=context if _is_given("context") else None))
    else:
        from credhealer.check.cluster import Scan  # the API client takes longer to import than all else

        scan = Scan(scope, inspectors.values())
        asyncio.run(
            scan.run(kubeconfig, context, None if all_namespaces and not arguments else namespaces, arguments)
        )
        census, reported = scan.census, scan.reported
    rows = judged(inspectors, census, reported, probe, within)
    notes, left = [printable(note) for note in dict.fromkeys(census.notes)], passed_over(census)
    on_warning = fail_on == "warning"
    failure = [_NOTHING_CHECKED] if on_warning and not rows else []
    _show(rows, output, on_warning, failure + notes, left, within is not None)
    if output == "table" and all_namespaces and not arguments:
        advice = recommendation(rows, time.time(), is_partial=bool(notes) or not discover)
        click.echo(f"\n{advice}" if rows else advice)
    for line in [
        *(f"Note: {note}" for note in notes),
        *([] if rows else [_nothing_found(reads_files, all_namespaces), *left, *failure]),
    ]:
        click.echo(line, err=True)
    sys.exit(1 if failure or any(row.fails(on_warning) for row in rows) else 0)


def _is_given(parameter: str) -> bool:
    return click.get_current_context().get_parameter_source(parameter) is ParameterSource.COMMANDLINE


def _are_secrets(arguments: Sequence[str], namespaces: Sequence[str]) -> bool:
    are_names = all(re.fullmatch(DNS_NAME, one) and not files.is_file(one) for one in arguments)
    if _is_given("all_namespaces"):
        raise CannotRun(
            "-A is for reading a whole cluster: give either it or files, or -n with a Secret's name."
        )
    if _is_given("namespaces") and not are_names:
        raise CannotRun("-n is for reading a cluster: give either it or files.")
    if _is_given("namespaces") and len(set(namespaces)) > 1:
        raise CannotRun("A Secret's name needs one namespace: give -n once.")
    return _is_given("namespaces")


def _show(
    rows: Sequence[Row], output: str, on_warning: bool, notes: list[str], left: list[str], has_inventory: bool
) -> None:
    if output == "json":
        items = [credential_health(row.subject, row.status) for row in rows]
        listed = {"apiVersion": "v1", "kind": "List", "items": items, "notes": notes + left}
        click.echo(json.dumps(listed, indent=2))
    elif output == "junit":
        from credhealer.check.junit import junit

        click.echo(junit(rows, on_warning, notes + left))
    elif rows:
        click.echo(table(rows, time.time(), left, has_inventory))


def _nothing_found(reads_files: bool, all_namespaces: bool) -> str:
    if reads_files:
        return (
            "No kubeconfig was found in these manifests. A Secret with a cluster-name label counts only "
            "if it is named <cluster>-kubeconfig, and a provider's <cluster>-user-kubeconfig is for people."
        )
    wider = "" if all_namespaces else ", or look in every namespace with -A"
    return f"No cluster's credential was found. Label other Secrets credhealer.io/watch=true{wider}."
