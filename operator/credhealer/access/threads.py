"""Blocking calls on threads of their own.

A name lookup or a login plugin cannot be cancelled. On the event loop's executor, a few slow ones
would hold up the operator's own lookups of the API server, and then its exit.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Threads:
    """The threads of one probe or login, which may outlive it."""

    def __init__(self) -> None:
        self._calls: list[asyncio.Future[Any]] = []

    async def call(self, function: Callable[[], Result]) -> Result:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()

        def work() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
                try:
                    result = function()
                except Exception as error:
                    loop.call_soon_threadsafe(future.set_exception, error)
                else:
                    loop.call_soon_threadsafe(future.set_result, result)

        threading.Thread(target=work, daemon=True).start()
        self._calls.append(future)
        await asyncio.wait([future])  # Unlike a plain await, this leaves the future alone if cancelled.
        return future.result()

    def when_finished(self, callback: Callable[[], None]) -> None:
        asyncio.gather(*self._calls, return_exceptions=True).add_done_callback(lambda _: callback())
