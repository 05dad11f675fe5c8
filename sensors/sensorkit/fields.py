"""A messenger's own Reply to a message that has a text field fills that field in."""

from sensorkit.messages import Button
from sensorkit.recent import Recent


class Fields:
    def __init__(self) -> None:
        self._commands = Recent("fields")

    def note(self, message: str, field: Button | None) -> None:
        """Call it for each message that is sent or edited, since an edit may close its field."""
        command = field.command if field else ""
        if command != (self._commands.get(message) or ""):
            self._commands.put(message, command)

    def filled(self, message: str | None, text: str) -> str:
        """The command that `text` stands for as a reply to that message; empty if none."""
        command = self._commands.get(message or "")
        return f"{command} {text}" if command and text and not text.startswith("/") else ""
