"""Ends tasks that would run for ever: when one of them fails, or at SIGTERM or Ctrl-C."""

import asyncio
import signal
from collections.abc import Awaitable

_signalled = asyncio.Event()


def listen_for_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _signalled.set)


async def until_one_ends(*jobs: Awaitable[object]) -> None:
    """Then stops the others, and raises what that one raised."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        if not task.cancelled():
            task.result()


async def until_signalled(*jobs: Awaitable[object]) -> None:
    listen_for_signals()
    await until_one_ends(*jobs, _signalled.wait())
