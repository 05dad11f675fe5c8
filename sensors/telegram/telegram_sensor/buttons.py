"""Lays buttons out as a keyboard, and finds the command that a pressed one stands for."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sensorkit import Button, Json
from sensorkit.recent import Recent

DATA_BYTES = 64
MOST = 100
ROW_WIDTH = 30
ROW_BUTTONS = 4
# A button's data is a mark for its kind of message, then its command or that command's digest.
PICKER, KEYED, DIGEST = "p", "k", "#"


@dataclass(frozen=True)
class Choice:
    command: str
    picker: bool  # The gateway will not replace its message, so the sensor settles it.


class Buttons:
    def __init__(self) -> None:
        self._commands = Recent("commands")

    def keyboard(self, buttons: Sequence[Button], *, picker: bool) -> Json | None:
        rows: list[list[Json]] = []
        for button in buttons[:MOST]:
            data = (PICKER if picker else KEYED) + self._shortened(button.command)
            key = {"text": button.label.strip() or button.command, "callback_data": data}
            # The buttons of a row are equally wide, and a label that does not fit is cut off.
            row = [*rows[-1], key] if rows else []
            if 0 < len(row) <= ROW_BUTTONS and all(
                len(each["text"].encode()) * len(row) <= ROW_WIDTH for each in row
            ):
                rows[-1] = row
            else:
                rows.append([key])
        return {"inline_keyboard": rows} if rows else None

    def choice(self, data: str) -> Choice | None:
        """Read a button's data. None if it is so old that its command is forgotten."""
        command = self._commands.get(data[1:]) if data[1:2] == DIGEST else data[1:]
        return Choice(command, data[0] == PICKER) if command and data[0] in PICKER + KEYED else None

    def _shortened(self, command: str) -> str:
        if len(command.encode()) < DATA_BYTES and not command.startswith(DIGEST):
            return command
        digest = DIGEST + hashlib.sha256(command.encode()).hexdigest()[:32]
        self._commands.put(digest, command)
        return digest
