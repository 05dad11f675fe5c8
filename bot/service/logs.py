"""Writes the logs on a thread of their own, with secrets masked."""

import contextlib
import logging
import logging.handlers
import queue
import sys
from collections.abc import Iterator

from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

from core.config.home import Home
from core.config.secrets import Secrets

_FILE_BYTES = 5 * 2**20
_OLD_FILES = 2


class _Masking(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.mask(super().format(record))


class _Brief(logging.Formatter):
    """Formats for the console, leaving a traceback to the log file."""

    def format(self, record: logging.LogRecord) -> str:
        return record.getMessage().partition("\nTraceback (most recent call last)")[0]


class _LogFile(logging.handlers.RotatingFileHandler):
    """Loses lines quietly on a full disk. It is the database that says that the disk is full."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


def _is_ours(record: logging.LogRecord) -> bool:
    """Pass all but a malformed request, which aiohttp refuses and logs as the server's error."""
    error = record.exc_info[1] if record.exc_info else None
    is_malformed = isinstance(error, RequestPayloadError | HttpProcessingError)
    return not (record.name == "aiohttp.server" and is_malformed)


@contextlib.contextmanager
def logging_to(home: Home, secrets: Secrets, *, console: bool) -> Iterator[None]:
    """Log to the home. Sensors have their own file, so a flood cannot rotate the other away."""
    handlers: list[logging.Handler] = []
    for name in ("purrcat.log", "sensors.log"):
        handler = _LogFile(
            home.state / name, "a", _FILE_BYTES, _OLD_FILES, "utf-8", delay=True, errors="replace"
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        handlers.append(handler)
    from_sensor = logging.Filter("sensor")
    handlers[0].addFilter(lambda record: not from_sensor.filter(record))
    handlers[1].addFilter(from_sensor)
    if console:
        handlers.append(logging.StreamHandler(sys.stderr))
        handlers[-1].setLevel(logging.WARNING)
        handlers[-1].setFormatter(_Brief())

    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    entrance = logging.handlers.QueueHandler(records)
    entrance.addFilter(_is_ours)
    entrance.setFormatter(_Masking(secrets))
    listener = logging.handlers.QueueListener(records, *handlers, respect_handler_level=True)
    for name in ("bot", "core", "sensor"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger().addHandler(entrance)
    listener.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(entrance)
        listener.stop()
        for each in handlers:
            each.close()
