"""SIGTERM and Ctrl-C, as something to wait for."""

import asyncio
import signal

received = asyncio.Event()


def listen() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, received.set)
