"""Handles the signals that tell the process to end."""

import asyncio
import signal
from collections.abc import Callable


def on_termination(stop: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        loop.add_signal_handler(signal.SIGHUP, stop)


def stop_request() -> asyncio.Event:
    """Give an event that is set when the process is told to end, or by Ctrl-C."""
    requested = asyncio.Event()
    on_termination(requested.set)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, requested.set)
    return requested
