"""The requests of one probe, which share one connection."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import h11

from credhealer.access.headers import Headers

# Ample for an answer's headers and for all that a user without rights is told. The rest is never read.
MAX_ANSWER = 16 * 1024
# What a request raises if the peer breaks off, or does not speak HTTP.
BROKEN = (OSError, h11.ProtocolError)


class Answer(NamedTuple):
    status: int
    is_audited: bool  # it has an Audit-Id, which an API server adds to every answer
    body: bytes  # at most MAX_ANSWER of it

    def json(self) -> dict[str, Any]:
        """Returns the body, or an empty dict if that is not a JSON object."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(self.body), dict):
                return parsed
        return {}


class Session:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, headers: Headers, prefix: str = ""
    ) -> None:
        self._reader, self._writer, self._headers, self._prefix = reader, writer, headers, prefix
        self._http = h11.Connection(h11.CLIENT, MAX_ANSWER)
        # Noted now, since it is gone once the peer has closed the connection.
        tls = writer.get_extra_info("ssl_object")
        self.certificate: bytes | None = tls and tls.getpeercert(binary_form=True)  # the peer's, in DER

    async def request(self, method: str, path: str, body: object = None) -> Answer:
        """Raises one of BROKEN, also if an earlier answer has left the connection unusable."""
        if self._http.our_state is not h11.IDLE:
            self._http.start_next_cycle()
        data = b"" if body is None else json.dumps(body).encode()
        described = [("Content-Type", "application/json"), ("Content-Length", str(len(data)))] if data else []
        headers = [(name.encode(), value.encode()) for name, value in (*self._headers, *described)]
        events: Sequence[h11.Event] = (
            h11.Request(method=method, target=self._prefix + path, headers=headers),
            h11.Data(data),
            h11.EndOfMessage(),
        )
        self._writer.write(b"".join(self._http.send(event) or b"" for event in events))
        while not isinstance(response := await self._next_event(), h11.Response):
            pass  # an interim answer, such as 100 Continue
        text = b""
        while len(text) < MAX_ANSWER and isinstance(part := await self._next_event(), h11.Data):
            text += part.data
        return Answer(response.status_code, b"audit-id" in dict(response.headers), text[:MAX_ANSWER])

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(MAX_ANSWER))
        if isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError
        return event
