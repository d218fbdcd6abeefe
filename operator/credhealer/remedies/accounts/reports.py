"""What a revert knows before it contacts a workload cluster, and its record of what remains."""

import itertools
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.controller.reversal import Reversal
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.health import renewals
from credhealer.core.health.accounts import REMAINING_ACCOUNTS, SELF_RENEWED
from credhealer.core.models import ReportedAccount, ReportedRenewal, Status
from credhealer.errors import CannotRun
from credhealer.kube.client import APPLY_PATCH
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import CONFIG_MAPS, CREDENTIAL_HEALTHS, LEASES
from credhealer.remedies.accounts.status_record import holder_of

_TEXT_KEY, _RECORD_KEY = "accounts", names.REMAINING_ACCOUNTS_KEY
# A ConfigMap holds 1 MiB, and an account takes about 1,000 characters. The CredentialHealths list any others.
_MOST_ACCOUNTS = 800


class Report(NamedTuple):
    install: str
    status: Status


class Install(NamedTuple):
    holder: str = ""  # empty if its Lease is gone
    makes_accounts: bool = False


async def own_reports(reversal: Reversal) -> dict[str, Report] | None:
    """Returns the reports of the credentials that the revert covers, or None if it may not list them."""
    reports = {}
    try:
        async for health in reversal.objects(CREDENTIAL_HEALTHS):
            install = annotation(health, names.INSTALL_ANNOTATION, None) or reversal.stamp
            if install and reversal.is_abandoned(key_of(health)):
                with suppress(
                    ValidationError
                ):  # only an edit does that, and a survey still finds its accounts
                    reports[key_of(health)] = Report(install, Status.model_validate(health.get("status", {})))
    except Forbidden:
        return None
    return reports


async def read_install(reversal: Reversal, stamp: str) -> Install:
    namespace, _, name = stamp.partition("/")
    with suppress(Forbidden):
        if names.DNS_NAME.fullmatch(namespace) and (
            lease := await reversal.api.get(LEASES, namespace, lease_name(name))
        ):
            return Install(
                holder_of(lease["metadata"]["uid"]), bool(annotation(lease, names.MAKES_ACCOUNTS_ANNOTATION))
            )
    return Install()


class Remains(NamedTuple):
    """What one source's workload cluster keeps."""

    accounts: list[ReportedAccount]  # for the next revert
    lines: list[str]  # for people. Each starts with the source's key and a colon


def describe_self_renewed(key: str, listed: list[ReportedRenewal]) -> list[str]:
    return [
        f"The Secret {key} is no longer renewed (its key {one.key}, for {one.server}). "
        + " ".join(renewals.after_the_end(one))
        for one in listed
    ]


class RemainingAccounts:
    """A ConfigMap that outlives the install and its reports. It lists what a revert has left."""

    def __init__(self, reversal: Reversal) -> None:
        self._reversal = reversal
        self._name = f"{reversal.install_name}{names.REMAINING_ACCOUNTS_SUFFIX}"
        self._is_usable = bool(reversal.install_name) and not reversal.dry_run
        self._exists = False
        self._out_of_scope: dict[str, Remains] = {}  # which this revert must pass on as it found them
        self.self_renewed: dict[str, list[ReportedRenewal]] = {}  # by the Secret's key, earlier reverts' too

    async def read(self) -> dict[str, list[ReportedAccount]]:
        """Returns the accounts that an earlier revert has left, by their source's key."""
        reversal, stored = self._reversal, None
        if self._is_usable:
            with suppress(Forbidden):  # writing it would fail too, and say so
                stored = await reversal.api.get(CONFIG_MAPS, reversal.own_namespace, self._name)
        self._exists, data = stored is not None, (stored or {}).get("data", {})
        try:
            left = REMAINING_ACCOUNTS.validate_json(data.get(_RECORD_KEY, "{}"))
            self.self_renewed = SELF_RENEWED.validate_json(data.get(names.SELF_RENEWED_KEY, "{}"))
        except ValidationError:
            raise CannotRun(f"The ConfigMap {self} cannot be read: delete it.") from None
        for key in list(left):
            if not reversal.covers(key):
                lines = [one for one in data.get(_TEXT_KEY, "").splitlines() if one.startswith(f"{key}:")]
                self._out_of_scope[key] = Remains(left.pop(key), lines)
        return {key: accounts for key, accounts in left.items() if reversal.is_abandoned(key)}

    def add_self_renewed(self, reports: Mapping[str, Report]) -> None:
        """Lists the credentials that we wrote, since their reports are about to go."""
        for key, report in reports.items():
            written = [
                one for one in report.status.renewals or () if one.fingerprint or renewals.objects_of(one)
            ]
            if written:
                self.self_renewed[key] = [
                    one.model_copy(update={"reason": Reason.OPTED_OUT}) for one in written
                ]

    async def write(self, remains: Mapping[str, Remains]) -> bool:
        """Stores what remains, or deletes the ConfigMap if nothing does. Returns whether it is kept."""
        reversal, listed = self._reversal, sorted((self._out_of_scope | dict(remains)).items())
        sizes = itertools.accumulate(len(one.lines) for _, one in listed)
        listed = [one for one, size in zip(listed, sizes, strict=True) if size <= _MOST_ACCOUNTS]
        renewed = self._self_renewed_that_fit(_MOST_ACCOUNTS - sum(len(one.lines) for _, one in listed))
        is_needed = bool(listed or renewed)
        if not (self._is_usable and (is_needed or self._exists)):
            self._keep_reports_but({})
            return False
        record = {key: [account.manifest() for account in one.accounts] for key, one in listed}
        text = "".join(f"{line}\n" for _, one in listed for line in one.lines)
        text += "".join(f"{line}\n" for one in renewed.items() for line in describe_self_renewed(*one))
        of_renewals = {key: [one.manifest() for one in its] for key, its in renewed.items()}
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self._name, "labels": {names.REMAINING_ACCOUNTS_LABEL: "true"}},
            "data": {
                _TEXT_KEY: text,
                _RECORD_KEY: json.dumps(record),
                names.SELF_RENEWED_KEY: json.dumps(of_renewals),
            },
        }
        try:
            if is_needed:
                await reversal.api.patch(
                    CONFIG_MAPS, reversal.own_namespace, self._name, manifest, style=APPLY_PATCH
                )
            else:
                await reversal.api.delete(CONFIG_MAPS, reversal.own_namespace, self._name)
        except KubeError as error:
            reversal.say(f"The ConfigMap {self} was not updated. {error}")
            self._is_usable = False
        self._exists = self._is_usable and is_needed
        self._keep_reports_but(renewed if self._exists else {})
        return self._exists

    def _self_renewed_that_fit(self, room: int) -> dict[str, list[ReportedRenewal]]:
        """Those with something to delete come first. Each takes twice the room of an account."""
        ranked = sorted(self.self_renewed.items(), key=lambda one: not any(map(renewals.objects_of, one[1])))
        sizes = itertools.accumulate(2 * len(its) for _, its in ranked)
        return dict(one for one, size in zip(ranked, sizes, strict=True) if size <= room)

    def _keep_reports_but(self, stored: Collection[str]) -> None:
        """A report stays if it is the only record of something that self-renewal has made."""
        for key, its in self.self_renewed.items():
            if key not in stored and any(map(renewals.objects_of, its)):
                self._reversal.kept_reports.add(key)

    def __str__(self) -> str:
        return f"{self._reversal.own_namespace}/{self._name}"
