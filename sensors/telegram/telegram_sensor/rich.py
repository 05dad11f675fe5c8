"""Reads a rich message, which has a tree of blocks in place of a text and an attachment."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from sensorkit import Json

NESTING = 40
# Each kind of block with a file, and what an ordinary message calls such a file.
MEDIA = {
    "photo": "photo",
    "video": "video",
    "audio": "audio",
    "document": "document",
    "animation": "document",
    "voice_note": "voice",
}
QUOTATIONS = ("blockquote", "expandable_blockquote", "pullquote")
# Other formatting means too little.
MARKS = {
    "code": "`{}`",
    "strikethrough": "~~{}~~",
    "subscript": "<sub>{}</sub>",
    "superscript": "<sup>{}</sup>",
    "reference_link": "[{}]",
}


def nodes(tree: object, depth: int = 0) -> Iterator[Json]:
    """Yield every object in the tree, in reading order."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list) and depth < 2 * NESTING:
        for child in tree:
            yield from nodes(child, depth + 1)


def files_in(rich: Json) -> list[Json]:
    """Return each embedded file in the form of an ordinary message's attachment."""
    return [
        {MEDIA[kind]: node[kind]}
        for node in nodes(rich)
        if (kind := node.get("type")) in MEDIA and kind in node
    ]


class Markdown:
    """Writes blocks as Markdown. A kind that is new to us still gives up the text that it holds."""

    def __init__(self, skips: Callable[[Json], bool], *, marked: bool) -> None:
        """Leave out the pieces that `skips` picks. Unless `marked`, links and code are bare."""
        self._skips = skips
        self._marked = marked

    def blocks(self, blocks: list[Json], depth: int = 0, gap: str = "\n\n") -> str:
        if depth > NESTING:
            return "…"
        return gap.join(filter(None, (self._block(each, depth + 1) for each in blocks)))

    def _block(self, block: Json, depth: int) -> str:
        kind, body = block.get("type"), self._body(block, depth)
        notes = (self._text(block.get(name), depth) for name in ("caption", "credit"))
        parts = (self._text(block.get("summary"), depth), body, *notes)
        whole = ("\n\n" if kind == "table" else "\n").join(filter(None, parts))
        return textwrap.indent(whole, "> ", lambda _: True) if kind in QUOTATIONS else whole

    def _body(self, block: Json, depth: int) -> str:
        text = self._text(block.get("text"), depth)
        match kind := block.get("type"):
            case "heading":
                return f"{'#' * min(block['size'], 6)} {text}"
            case "pre" if self._marked:
                code = Markdown(self._skips, marked=False)._text(block["text"], depth)
                fence = "````" if "```" in code else "```"
                return f"{fence}{block.get('language', '')}\n{code}\n{fence}"
            case "divider":
                return "---"
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "list":
                return "\n".join(self._item(item, depth) for item in block["items"])
            case "table":
                return self._table(block["cells"], depth)
            case "map":
                return "[map: {latitude}, {longitude}]".format_map(block["location"])
            case "buttons":
                return " | ".join(self._text(button, depth) for button in block["buttons"])
            case _ if kind in MEDIA:
                name = kind != "photo" and block[kind].get("file_name")
                return f"[{kind}: {name}]" if name else f"[{kind}]"
        return text or self.blocks(block.get("blocks", []), depth)

    def _item(self, item: Json, depth: int) -> str:
        marker = f"{item['label'].removesuffix('.')}. " if "value" in item else "- "
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        content = box + self.blocks(item["blocks"], depth, "\n")
        return marker + content.replace("\n", "\n" + " " * len(marker))

    def _table(self, rows: list[list[Json]], depth: int) -> str:
        """Repeats a merged cell in each place that it covers, so that columns keep their heads."""
        grid: list[dict[int, str]] = [{} for _ in rows]
        for number, row in enumerate(rows):
            column = 0
            for cell in row:
                while column in grid[number]:
                    column += 1
                text = self._text(cell.get("text"), depth).replace("|", r"\|").replace("\n", "<br>")
                columns = range(column, column + min(cell.get("colspan", 1), NESTING))
                for covered in grid[number : number + cell.get("rowspan", 1)]:
                    covered |= dict.fromkeys(columns, text)
        columns = range(max((max(row) + 1 for row in grid if row), default=0))
        lines = [[row.get(column, "") for column in columns] for row in grid]
        lines.insert(1, ["---" for _ in columns])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines) if columns else ""

    def _text(self, text: Any, depth: int) -> str:
        """Write a rich text, which is a string, a list of rich texts, or an object around one."""
        if text is None or isinstance(text, str):
            return text or ""
        if depth > NESTING:
            return "…"
        if isinstance(text, list):
            return "".join(self._text(each, depth + 1) for each in text)
        if self._skips(text):
            return ""
        inner = self._text(text.get("text") or text.get("button"), depth + 1)
        if credit := self._text(text.get("credit"), depth + 1):  # Of a caption.
            return f"{inner}\n{credit}".strip()
        if expression := text.get("expression"):
            return f"${expression}$"
        if not self._marked or not inner:
            return inner or str(text.get("alternative_text", ""))
        hidden = text.get("url") or text.get("email_address") or text.get("phone_number")
        if hidden and hidden != inner:
            return f"[{inner}]({hidden})"
        return MARKS.get(text.get("type"), "{}").format(inner)
