"""Collects the faults found in the home's files, which are read before anyone can be told."""

from core.base.texts import Text
from core.config.files import Report


class Faults:
    def __init__(self) -> None:
        self._waiting: list[Text] = []
        self._listener: Report = self._waiting.append

    def report(self, text: Text) -> None:
        self._listener(text)

    def listen(self, listener: Report) -> None:
        """Give a listener the faults so far, and each later one."""
        self._listener = listener
        while self._waiting:
            listener(self._waiting.pop(0))
