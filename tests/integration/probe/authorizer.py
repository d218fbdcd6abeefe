"""An authorization webhook for a real API server. It allows one user everything."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from e2e.local.manifests import kubeconfig


class Authorizer(ThreadingHTTPServer):
    def __init__(self, folder, allowed):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.allowed, path = allowed, folder / "authorizer.yaml"
        path.write_bytes(kubeconfig(f"http://127.0.0.1:{self.server_port}", None, {}))
        self.flags = [
            "--authorization-mode=Webhook",  # after RBAC
            f"--authorization-webhook-config-file={path}",
            "--authorization-webhook-version=v1",
        ]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        review["status"] = {"allowed": review["spec"].get("user") == self.server.allowed}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass
