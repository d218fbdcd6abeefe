"""The HTTPS server for kopf's admission handler. Unlike kopf's own, it bounds its memory and refuses no
write."""

import asyncio
import contextlib
import json
import logging
import ssl
import time
from collections.abc import AsyncIterator
from typing import Any

import kopf
from aiohttp import web

from credhealer.errors import CannotRun
from credhealer.kube.resources import Manifest

log = logging.getLogger(__name__)

# kopf shows a handler the request's headers, but not its field manager.
WRITER_HEADER = "Field-Manager"
# A review holds a Secret twice, in base64, and perhaps again in kubectl's annotation.
_LARGEST_REVIEW = 4 * 1024 * 1024
# The review of a real kubeconfig has about 30 KiB. Larger ones are read one at a time, to bound memory.
_ORDINARY_REVIEW = 128 * 1024
# How long a large review waits for its turn, and then for its body. A write waits 2 s for us by default.
_LONGEST_WAIT = 0.75
# After a large review, the next waits this many times as long as it took, to leave the CPU to the others.
_REST = 3
# The cost of a review grows with its number of fields, for which its commas stand. A real one has about 100.
_MOST_FIELDS = 2_000


class AdmissionServer:
    def __init__(self) -> None:
        self._review: kopf.WebhookFn | None = None
        self._turn = asyncio.Lock()  # of large reviews
        self.tls: ssl.SSLContext | None = None  # may be replaced at any time

    @property
    def is_answering(self) -> bool:
        return self._review is not None

    @contextlib.asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[None]:
        app = web.Application(client_max_size=_LARGEST_REVIEW)
        app.router.add_post("/{any:.*}", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        front.sni_callback = lambda connection, *_: setattr(connection, "context", self.tls or front)
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=front).start()
        except OSError as error:
            cause = f"Cannot listen on that address ({error.strerror}): change --webhook-listen."
            raise CannotRun(cause) from None
        else:
            yield
        finally:
            await runner.cleanup()

    async def attach(self, review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        """Is kopf's `settings.admission.server`. It takes the function through which kopf calls handlers."""
        self._review = review
        try:
            yield {}  # the configuration is the chart's, so kopf needs no address
            await asyncio.Event().wait()
        finally:
            self._review = None

    async def _answer(self, request: web.Request) -> web.Response:
        """Answers one review. After an error status, the API server stores the write as it was sent."""
        size = request.content_length
        if size is not None and size <= _ORDINARY_REVIEW:
            return await self._answer_review(await request.read())
        if size is not None and size > _LARGEST_REVIEW:
            return web.Response(status=413, text="The Secret is too large to be linked at admission.\n")
        try:
            await asyncio.wait_for(self._turn.acquire(), _LONGEST_WAIT)
        except TimeoutError:
            return web.Response(status=503, text="Too many large Secrets are being written at once.\n")
        started = time.process_time()
        try:
            async with asyncio.timeout(_LONGEST_WAIT):
                body = await request.read()
            return await self._answer_review(body)
        except TimeoutError:
            return web.Response(status=408, text="The review did not arrive in time.\n")
        finally:
            rest = _REST * (time.process_time() - started)
            asyncio.get_running_loop().call_later(rest, self._turn.release)

    async def _answer_review(self, body: bytes) -> web.Response:
        if body.count(b",") > _MOST_FIELDS:
            return web.Response(
                status=413, text="The Secret has too many fields to be linked at admission.\n"
            )
        try:
            review = json.loads(body)
            response = {"uid": review["request"]["uid"], "allowed": True}
        except (ValueError, LookupError, TypeError, RecursionError):
            return web.Response(status=400, text="Send an AdmissionReview.\n")
        try:
            response |= await self._patch(review)
        except Exception as error:
            log.error("let a write through unchanged", exc_info=error)
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    async def _patch(self, review: Any) -> Manifest:
        """Calls kopf, and returns only its patch. For an error, kopf would refuse the write and quote it."""
        asked = review["request"]
        if not (self._review and asked["operation"] == "UPDATE"):
            return {}
        # kopf would remember each UID for ever, and copy and compare all the managed fields.
        asked["object"]["metadata"].pop("uid", None)
        for side in ("object", "oldObject"):
            asked[side]["metadata"].pop("managedFields", None)
        writer = (asked.get("options") or {}).get("fieldManager", "")
        answer = (await self._review(review, headers={WRITER_HEADER: writer}))["response"]
        kept = ("patch", "patchType") if answer["allowed"] else ()
        return {part: value for part, value in answer.items() if part in kept}
