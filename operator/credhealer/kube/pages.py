"""Keeps each page of a list small in bytes, whatever the size of the objects in it.

The API server limits a page only by the number of objects, and one object's JSON can take 9 MiB.
"""

import io

import aiohttp

MOST_OBJECTS = 64
# A page is in memory three times over while it is parsed. This fits 64 Secrets of an EKS cluster twice.
_MOST_BYTES = 2 * 1024 * 1024


class PageTooLarge(Exception):
    """The page was abandoned. Ask for it again, with the new `limit`."""


class PageSize:
    """The `limit` for one list: it shrinks when a page is too large, and grows back as pages get small."""

    def __init__(self, most_objects: int = MOST_OBJECTS, most_bytes: int = _MOST_BYTES) -> None:
        self.limit = self._most_objects = most_objects
        self._most_bytes = most_bytes

    async def read(self, response: aiohttp.ClientResponse) -> bytes:
        """Returns the body of a page that was asked for with `limit`. A lone object is read at any size."""
        body = io.BytesIO()
        async for piece in response.content.iter_any():
            body.write(piece)
            if body.tell() > self._most_bytes and self.limit > 1:
                response.close()
                self.limit = max(self.limit // 8, 1)
                raise PageTooLarge
        if body.tell() < self._most_bytes / 4:
            self.limit = min(self.limit * 2, self._most_objects)
        return body.getvalue()
