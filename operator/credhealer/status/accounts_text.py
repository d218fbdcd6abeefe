"""Lays out `credhealer access`."""

import shutil
import sys

from credhealer import display
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.models import AccountState, ReportedAccount
from credhealer.display import ABSENT, Cell
from credhealer.status.accounts import AccountRow


def table(rows: list[AccountRow], now: float) -> list[str]:
    """Returns a line for each account, and then the notes on self-renewed Secrets."""
    has_one_namespace = len({one.namespace for one in rows}) == 1
    cells = [_cells(one, has_one_namespace, now) for one in rows]
    notes = dict.fromkeys(
        (one.source, one.renewal.key, " ".join(one.notes)) for one in rows if one.renewal and one.notes
    )
    return [
        *_grid(cells),
        *(
            line
            for secret, key, text in notes
            for line in ("", printable(f"{secret}, key {key}:"), *display.wrapped(printable(text)))
        ),
    ]


def _grid(cells: list[dict[str, Cell]]) -> list[str]:
    """Only on a terminal are cells cut to fit, and it then says so."""
    whole, width = display.grid(cells), shutil.get_terminal_size().columns
    if not sys.stdout.isatty() or all(display.fits(line, width) for line in whole):
        return whole
    for one in cells:  # the start of that name says no more than the column before it
        if (name := one["SERVICEACCOUNT"].text).startswith("credhealer-"):
            one["SERVICEACCOUNT"] = Cell("..." + name.rpartition("-")[2])
    return [
        *display.grid(cells, width=width),
        "",
        "Some cells are cut to fit. To see them whole, use -o json.",
    ]


def _cells(row: AccountRow, has_one_namespace: bool, now: float) -> dict[str, Cell]:
    account = row.account
    texts = {
        "CLUSTER": row.cluster if has_one_namespace else f"{row.namespace}/{row.cluster}",
        "FOR": row.purpose,
        "SERVICEACCOUNT": account.name or ABSENT,
        "RIGHTS": _rights(account) if row.is_ours else "as before",
        "SECRET": (account.secret or ABSENT).removeprefix(f"{row.namespace}/"),
        "EXPIRES": display.relative(seconds(account.expiration_time), now),
    }
    tone = "False" if row.has_failed else "True" if row.state == AccountState.ACTIVE else "Unknown"
    return {heading: Cell(printable(text)) for heading, text in texts.items()} | {
        "STATE": Cell(printable(row.state), tone)
    }


def _rights(account: ReportedAccount) -> str:
    role = "its rules" if account.role == account.name else account.role or "unknown"
    return f"{role} in {','.join(account.role_namespaces)}" if account.role_namespaces else role
