"""A real Prometheus that scrapes one operator and evaluates the chart's rules."""

import json

import urllib3

from e2e import ROOT
from e2e.local.process import free_port
from e2e.released import Release
from e2e.stack.install import Install
from e2e.stack.notifications import Alertmanager
from e2e.stack.site import Site
from e2e.tools import tool


class Alerts:
    def __init__(
        self,
        site: Site,
        install: Install,
        alertmanager: Alertmanager | None = None,
        rules_of: Release | None = None,
    ) -> None:
        name = f"prometheus-{install.name}{'-released' if rules_of else ''}"
        self._address, source = f"127.0.0.1:{free_port()}", rules_of.source() if rules_of else ROOT
        receivers = [{"static_configs": [{"targets": [alertmanager.address]}]}] if alertmanager else []
        targets = [{"targets": [f"127.0.0.1:{install.operator.port}"]}]
        config = {
            "rule_files": [str(source / "charts/credhealer/files/rules.yaml")],
            "alerting": {"alertmanagers": receivers},
            "scrape_configs": [
                {"job_name": "credhealer", "scrape_interval": "3s", "static_configs": targets}
            ],
        }
        (site.folder / f"{name}.json").write_text(json.dumps(config))
        flags = [
            f"--config.file={site.folder / name}.json",
            f"--storage.tsdb.path={site.folder / name}",
            f"--web.listen-address={self._address}",
        ]
        site.run(name, [tool("prometheus"), *flags])

    def fired(self) -> list[str]:
        """The names of those that have fired at any time."""
        if not self._ever("credhealer_credential_condition"):
            raise ConnectionError("Prometheus has scraped no credential, so its silence would mean nothing.")
        return sorted({labels["alertname"] for labels in self._ever('ALERTS{alertstate="firing"}')})

    def was_active(self, name: str) -> bool:
        """Whether that alert has been pending or firing at any time."""
        return bool(self._ever(f'ALERTS{{alertname="{name}"}}'))

    def _ever(self, selector: str) -> list[dict[str, str]]:
        query = {"query": f"last_over_time({selector}[1d])"}
        answer = urllib3.request("GET", f"http://{self._address}/api/v1/query", fields=query, timeout=60)
        return [series["metric"] for series in answer.json()["data"]["result"]]
