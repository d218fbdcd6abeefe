"""A real Alertmanager with the chart's route, whose notifications are recorded."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from e2e import ROOT
from e2e.local.manifests import dump, load
from e2e.local.process import free_port
from e2e.stack.site import Site
from e2e.tools import tool


class Alertmanager:
    def __init__(self, site: Site, name: str) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        notifications: list[set[str]] = []
        self.notifications = notifications  # the clusters that each one names

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
                notifications.append({alert["labels"].get("cluster_name", "") for alert in alerts})
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        server = site.cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.cleanup.callback(server.shutdown)
        config = load((ROOT / "charts/credhealer/files/alertmanager.yaml").read_bytes())
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{server.server_port}"}]
        folder = site.folder / f"alertmanager-{name}"
        folder.with_suffix(".yaml").write_bytes(dump(config))
        flags = [f"--config.file={folder}.yaml", f"--storage.path={folder}", "--cluster.listen-address="]
        site.run(
            folder.name, [tool("prometheus-alertmanager"), *flags, f"--web.listen-address={self.address}"]
        )
