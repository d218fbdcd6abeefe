"""Reads from a status which ServiceAccounts of ours a workload cluster may have."""

from pydantic import TypeAdapter

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.models import ReportedAccount, ReportedRenewal, Status

# The accounts that a revert has left, by the key of their Cluster's Secret, as its ConfigMap stores them.
REMAINING_ACCOUNTS = TypeAdapter(dict[str, list[ReportedAccount]])
# The credentials that self-renewal had written by then, by the key of their Secret.
SELF_RENEWED = TypeAdapter(dict[str, list[ReportedRenewal]])


def listed_accounts(key: str, install: str, holder: str, status: Status) -> list[ReportedAccount]:
    """Returns the accounts of the Secret with that key. Those with no holder on record get `holder`."""
    return _from_older_fields(key, install, holder, status) if status.accounts is None else status.accounts


def _from_older_fields(key: str, install: str, holder: str, status: Status) -> list[ReportedAccount]:
    """Reads a status that 0.3.0 wrote, or that its CRD has pruned. Neither has `accounts`."""
    place = {
        "namespace": names.ACCOUNT_NAMESPACE,
        "server": status.server or "",
        "endpoint": status.fingerprints.endpoint if status.fingerprints else "",
        "holder": holder,
    }
    issued: list[dict[str, str | None]] = (
        [
            {
                "name": token.service_account,
                "role": "cluster-admin",
                "secret": key,
                "expirationTime": token.expiration_time,
            }
        ]
        if (token := status.issued_token)
        else []
    )
    granted = [
        {
            "name": one.service_account or names.grant_account(install, key, one.name),
            "grant": one.name,
            "grantUid": one.uid,
            "version": one.version,
            "secret": one.secret,
        }
        for one in status.grants or ()
        if one.service_account
        or one.reason == Reason.ISSUING  # that release recorded a grant's only afterwards
    ]
    return [ReportedAccount.model_validate({**place, **one}) for one in (*issued, *granted)]
