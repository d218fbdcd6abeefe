"""Stands in for the webhook's Service: passes each connection to the next replica that accepts it."""

import itertools
import select
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Balancer(ThreadingTCPServer):
    """It knows nothing of readiness, so a frozen replica keeps its share, as a pod does for a while."""

    daemon_threads = True

    def __init__(self, ports: Sequence[int]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self._ports, self._turns = list(ports), itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def connect(self) -> socket.socket:
        first = next(self._turns) % len(self._ports)
        for port in self._ports[first:] + self._ports[:first]:
            with suppress(ConnectionError):
                return socket.create_connection(("127.0.0.1", port))
        raise ConnectionRefusedError


class _Handler(BaseRequestHandler):
    server: Balancer

    def handle(self) -> None:
        with suppress(OSError), self.server.connect() as replica:
            other = {self.request: replica, replica: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (piece := end.recv(65536)):
                        return
                    other[end].sendall(piece)
