"""Markdown for a terminal."""

import io
import shutil

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text
from rich.theme import Theme

from bot.cli.client.printer import printable

_THEME = Theme({"markdown.code": "cyan"})  # No background: the terminal's may be light or dark.
_LONGEST = 100_000  # Characters. Laying out more would take many seconds.


def styled(text: str) -> str:
    """Lay Markdown out for the terminal, with escape codes for style and none of its own."""
    if len(text) > _LONGEST:
        return printable(text)
    # Left alone, rich would hide whatever looks like HTML, and join a chat message's lines.
    parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"])
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = parser.parse(text)
    for token in (child for each in markdown.parsed for child in each.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"

    width, output = shutil.get_terminal_size().columns, io.StringIO()
    console = Console(file=output, force_terminal=True, width=max(width - 1, 20), theme=_THEME)
    for segments in console.render_lines(markdown, pad=False):
        line = Text.assemble(*((printable(each.text), each.style or "") for each in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
    return output.getvalue().strip("\n") or printable(text)
