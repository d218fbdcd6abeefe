"""What a revert knows before it contacts a workload cluster, and its record of what remains."""

from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.controller.reversal import Reversal
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.models import Status
from credhealer.kube.client import APPLY_PATCH
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import CONFIG_MAPS, CREDENTIAL_HEALTHS, LEASES
from credhealer.remedies.accounts.record import holder_of

# A ConfigMap holds 1 MiB, and a line has about 400 characters. The CredentialHealths list any others.
_MOST_LINES = 1500


class Report(NamedTuple):
    install: str
    status: Status


class Install(NamedTuple):
    holder: str = ""  # empty if its Lease is gone
    makes_accounts: bool = False


async def own_reports(reversal: Reversal) -> dict[str, Report]:
    """Returns the reports of the credentials that the revert covers, by key."""
    reports = {}
    async for health in reversal.objects(CREDENTIAL_HEALTHS):
        install = annotation(health, names.INSTALL_ANNOTATION, None) or reversal.stamp
        if install and reversal.is_abandoned(key_of(health)):
            with suppress(ValidationError):  # only an edit does that, and a survey still finds its accounts
                reports[key_of(health)] = Report(install, Status.model_validate(health.get("status", {})))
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


class RemainingAccounts:
    """A ConfigMap that outlives the install. It has a line for each account, led by its source's key."""

    def __init__(self, reversal: Reversal) -> None:
        self._reversal = reversal
        self._name = f"{reversal.install_name}{names.REMAINING_ACCOUNTS_SUFFIX}"
        self._is_usable = bool(reversal.install_name) and not reversal.dry_run
        self._exists, self._out_of_scope = False, list[str]()

    async def read(self) -> set[str]:
        """Returns the keys of the sources in which an earlier revert left an account."""
        reversal, stored = self._reversal, None
        if self._is_usable:
            with suppress(Forbidden):  # writing it would fail too, and say so
                stored = await reversal.api.get(CONFIG_MAPS, reversal.own_namespace, self._name)
        self._exists, keys = stored is not None, set[str]()
        for line in (stored or {}).get("data", {}).get("accounts", "").splitlines():
            key = line.partition(":")[0]
            is_in_scope = not reversal.namespaces or key.partition("/")[0] in reversal.namespaces
            if is_in_scope:
                keys.add(key)
            else:
                self._out_of_scope.append(line)
        return {key for key in keys if key.count("/") == 1 and reversal.is_abandoned(key)}

    async def write(self, lines: list[str]) -> bool:
        """Stores the lines, or deletes the ConfigMap if there are none. Returns whether it lists any."""
        reversal, lines = self._reversal, sorted((*self._out_of_scope, *lines))[:_MOST_LINES]
        if not (self._is_usable and (lines or self._exists)):
            return False
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self._name},
            "data": {"accounts": "".join(f"{line}\n" for line in lines)},
        }
        try:
            if lines:
                await reversal.api.patch(
                    CONFIG_MAPS, reversal.own_namespace, self._name, manifest, style=APPLY_PATCH
                )
            else:
                await reversal.api.delete(CONFIG_MAPS, reversal.own_namespace, self._name)
        except KubeError as error:
            reversal.say(f"The ConfigMap {self} was not updated. {error}")
            self._is_usable = False
        self._exists = self._is_usable and bool(lines)
        return self._exists

    def __str__(self) -> str:
        return f"{self._reversal.own_namespace}/{self._name}"
