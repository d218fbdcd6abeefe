"""Self-renewal's part in a revert. It changes nothing, since the Secret has nothing to go back to."""

from collections.abc import Mapping

from credhealer.core.health import renewals
from credhealer.remedies.accounts.reports import Remains, Report


def what_stays(reports: Mapping[str, Report]) -> dict[str, Remains]:
    """Returns, by each Secret's key, a line for each credential that we have written."""
    lines = {
        key: [
            f"{key}: the key {one.key}, for {one.server}, is no longer renewed. {said}"
            for one in report.status.renewals or ()
            if (said := " ".join(renewals.after_the_end(one)))
        ]
        for key, report in reports.items()
    }
    return {key: Remains([], its) for key, its in lines.items() if its}
