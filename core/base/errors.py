"""The error that a tool, or anything that it uses, raises for the model to read."""

from core.base.texts import Text


class ToolError(Exception):
    """The call failed or is not allowed. The message tells the model how to correct itself.

    One that may reach a person too is given as a `Text`, which the model reads in English.
    `advice` follows it for the model alone: it is what only a model can do about it.
    """

    def __init__(self, said: Text | str, advice: str = "") -> None:
        super().__init__(said)
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.args[0]} {self.advice}" if self.advice else str(self.args[0])

    @property
    def text(self) -> Text:
        """Give what a person is told."""
        said = self.args[0]
        return said if isinstance(said, Text) else Text("config.lines", lines=said)
