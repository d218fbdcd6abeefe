"""The agent's /healthz, /readyz and /metrics. They are for people and Prometheus, never for probes."""

import logging
import os
import socket
import socketserver
import time
from http.server import BaseHTTPRequestHandler

from credhealer.agent.store import Store
from credhealer.core.api.metrics import OF_AGENTS, type_of

log = logging.getLogger(__name__)

RETRY_SECONDS = 5  # the port may be held by a predecessor that is on its way out


def metrics(store: Store, restarts: int) -> str:
    # Written out here: a few plain numbers do not warrant a library in a process that must stay small.
    folder = store.folder
    withheld, over_share = store.counts()
    values = {
        "current": int(store.current.is_set()),
        "token_files": len(folder.held),
        "token_volume_bytes": folder.used,
        "file_writes_total": folder.writes,
        "file_write_failures_total": folder.failures,
        "tokens_refused_total": store.files.refusals,
        "withheld_files": withheld,
        "namespaces_over_share": over_share,
        "watch_losses_total": store.losses,
        "watcher_restarts_total": restarts,
    }
    return "".join(
        f"# HELP credhealer_agent_{name} {description}\n"
        f"# TYPE credhealer_agent_{name} {type_of(name)}\n"
        f"credhealer_agent_{name} {values[name]}\n"
        for name, (_, description) in OF_AGENTS.items()
    )


def serve(address: tuple[str, int], store: Store, restarts: int) -> None:
    """Serves the endpoints forever, one request at a time so that callers cannot exhaust the memory."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 2  # how long a silent caller may hold up the next

        def do_GET(self) -> None:
            status, text = {
                "/healthz": (200, "ok\n"),
                "/readyz": (200, "ok\n") if store.current.is_set() else (503, "the files are not current\n"),
                "/metrics": (200, metrics(store, restarts)),
            }.get(self.path.partition("?")[0], (404, "try /healthz, /readyz or /metrics\n"))
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(socketserver.TCPServer):
        allow_reuse_address = True
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            log.debug("a caller hung up early")

    reported = False
    while True:
        try:
            with Server(address, Handler) as server:
                server.serve_forever(poll_interval=3600)  # nothing ever asks it to stop
        except OSError as error:
            if not reported:
                why = "unknown host" if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
                log.error("cannot listen on %s:%d (%s); choose another --listen", *address, why)
                reported = True
            time.sleep(RETRY_SECONDS)
