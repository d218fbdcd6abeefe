"""Runs tasks that never end by themselves, until one fails or the process gets SIGTERM or Ctrl-C."""

import asyncio
import random
import signal
from collections.abc import Awaitable

# Short, because every second without a watch is taken from a token's life.
RETRY_DELAY = 1.0

_signalled = asyncio.Event()


def listen_for_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _signalled.set)


async def pause_before_retry() -> None:
    await asyncio.sleep(RETRY_DELAY * random.uniform(0.5, 1.5))


async def until_one_ends(*jobs: Awaitable[object]) -> None:
    """Runs the jobs until the first ends. Then cancels the others, and raises what that one raised."""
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
    """Like `until_one_ends`, but SIGTERM and Ctrl-C end the jobs too."""
    listen_for_signals()
    await until_one_ends(*jobs, _signalled.wait())
