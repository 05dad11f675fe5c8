"""Handles the signals that tell the process to end."""

import asyncio
import signal
from collections.abc import Callable


def on_termination(stop: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        loop.add_signal_handler(signal.SIGHUP, stop)
