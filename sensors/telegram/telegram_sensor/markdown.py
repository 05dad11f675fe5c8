"""Renders Markdown for Telegram: a text, and entities that say how to format it.

Entities need no escaping, so nothing in a reply can be taken for markup.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode as Node

from sensorkit import Json, Mention
from sensorkit.markdown import Room, chat_parser, split
from sensorkit.messenger.mentions import MARK, mention_at, unmarked

LENGTH = 4096
# Telegram ignores any more entities than this, and refuses some 9 KB of them.
ENTITIES = 100
LINK_BYTES = 6000
# A wider table would wrap on a phone, and is shown as one record for each row.
TABLE_WIDTH = 44
UNALIGNED = ("link", "image", "hardbreak")  # What an aligned table cannot hold.
NESTING = 40
STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
WEB_ADDRESS = re.compile(r"https?://[^/?#\s]+\.[^/?#\s]+\S*", re.IGNORECASE)
MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9_]|$)")
# Such as https://example.social/@name, which `unpinging` would leave leading nowhere.
PROFILE = re.compile(r"(https?://[\w-]+\.[\w./-]{1,200}/@[\w./@#?=&%-]*[\w/])", re.ASCII)


@dataclass(frozen=True)
class Piece:
    """What one message holds."""

    text: str
    entities: Sequence[Json] = ()

    def followed_by(self, line: str) -> "Piece":
        """Add a line of plain text under it, if there is room."""
        text = f"{self.text}\n\n{unpinging(line)}" if self.text else unpinging(line)
        return Piece(text, self.entities) if line and units(text) <= LENGTH else self

    def plain(self) -> list["Piece"]:
        """Take the formatting off, and spell out each link's address."""
        encoded = self.text.encode("utf-16-le")
        for link in reversed([entity for entity in self.entities if "url" in entity]):
            end = 2 * (link["offset"] + link["length"])
            address = f" ({link['url'].replace('@', '%40')})"
            encoded = encoded[:end] + address.encode("utf-16-le") + encoded[end:]
        text = unpinging(encoded.decode("utf-16-le"))
        parts = [text] if units(text) <= LENGTH else split(text, Room(LENGTH, units))
        return [Piece(part) for part in parts]


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def unpinging(text: str) -> str:
    """Put an invisible joiner in each @name, as Telegram notifies any that is outside code."""
    return MENTION.sub("@\u2060", text)


def pieces(markdown: str, mentions: Sequence[Mention] = ()) -> list[Piece]:
    """Render a text, in which the `mentions` are marked."""
    return [piece for part in _parts(markdown) for piece in _fitted(part, mentions)]


def last_piece(markdown: str) -> Piece:
    return [Piece(""), *(piece for part in _parts(markdown)[-1:] for piece in _fitted(part))][-1]


def _parts(markdown: str) -> list[str]:
    """Cut only what is far too long before rendering, as markup does not count."""
    return [markdown] if units(markdown) < 2 * LENGTH else split(markdown, Room(LENGTH - 96, units))


def _fitted(markdown: str, mentions: Sequence[Mention] = ()) -> list[Piece]:
    # A link's definition stays as text: it may land in another piece than the link.
    parser = chat_parser(maxNesting=NESTING).disable("reference")

    def fit(source: str) -> Iterator[Piece]:
        tokens = parser.parse(source)
        if any(token.level >= NESTING - 1 for token in tokens):
            raise RecursionError  # The parser drops what lies any deeper.
        piece = _Page(Node(tokens), mentions).piece()
        links = sum(len(entity.get("url", "")) for entity in piece.entities)
        excess = max(units(piece.text) / LENGTH, len(piece.entities) / ENTITIES, links / LINK_BYTES)
        if excess > 1:
            size = int(units(source) / excess * 0.95)
            for part in split(source, Room(max(size, 2), units)):
                yield from fit(part)
        elif piece.text:
            yield piece

    try:
        formatted = list(fit(markdown))
    except RecursionError:
        formatted = []
    # Some Markdown renders to nothing, such as an empty heading.
    return formatted or (Piece(unmarked(markdown, mentions)).plain() if markdown.strip() else [])


class _Page:
    def __init__(self, tree: Node, mentions: Sequence[Mention]) -> None:
        self._mentions = mentions
        self._parts: list[str] = []
        self._length = 0
        self._entities: list[Json] = []
        self._styles: list[str] = []
        self._link = ""
        self._quoted = False
        self._blocks(tree.children, "", "\n\n")

    def piece(self) -> Piece:
        text = "".join(self._parts).rstrip()
        end = units(text)
        entities = [
            entity | {"length": min(entity["length"], end - entity["offset"])}
            for entity in sorted(self._entities, key=lambda e: (e["offset"], -e["length"]))
            if entity["offset"] < end
        ]
        return Piece(text, entities)

    def _write(self, text: str) -> None:
        for number, part in enumerate(MARK.split(text)):
            if not (number % 2 and (mention := mention_at(part, self._mentions))):
                self._append(part)
            elif mention.id.isdecimal():
                user = {"id": int(mention.id), "is_bot": False, "first_name": mention.text[1:]}
                with self._entity("text_mention", user=user):
                    self._append(unpinging(mention.text))  # It may be someone else's username.
            else:
                self._append(unpinging(mention.text) if mention.id else mention.text)

    def _append(self, text: str) -> None:
        self._parts.append(text)
        self._length += units(text)

    @contextmanager
    def _entity(self, kind: str, **more: object) -> Iterator[None]:
        start = self._length
        yield
        if self._length > start:
            self._entities.append(
                {"type": kind, "offset": start, "length": self._length - start, **more}
            )

    def _blocks(self, nodes: Sequence[Node], indent: str, gap: str) -> None:
        for number, node in enumerate(nodes):
            if number:
                self._write(gap + ("" if node.type in ("fence", "code_block") else indent))
            self._block(node, indent)

    def _block(self, node: Node, indent: str) -> None:
        match node.type:
            case "heading":
                self._styled("bold", node)
            case "fence" | "code_block":
                language = re.match(r"[\w+#-]{1,32}", node.info.strip())
                with self._entity("pre", **({"language": language[0]} if language else {})):
                    self._write(node.content.strip("\n"))
            case "bullet_list" | "ordered_list":
                self._list(node, indent)
            case "blockquote" if self._quoted:  # Quotations cannot be nested.
                self._blocks(node.children, indent, "\n\n")
            case "blockquote":
                self._quoted = True
                with self._entity("blockquote"):
                    self._blocks(node.children, indent, "\n\n")
                self._quoted = False
            case "table":
                self._table([row.children for part in node.children for row in part.children])
            case "hr":
                self._write("———")
            case _:
                self._inline(node)

    def _list(self, node: Node, indent: str) -> None:
        for number, item in enumerate(node.children):
            start = int(node.attrs.get("start", 1))
            marker = f"{start + number}. " if node.type == "ordered_list" else "• "
            self._write(f"\n{indent}{marker}" if number else marker)
            self._blocks(item.children, indent + "    ", "\n")

    def _table(self, rows: list[list[Node]]) -> None:
        cells = [[_words(cell) for cell in row] for row in rows]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        rich = any(n.type in UNALIGNED for row in rows for cell in row for n in cell.walk())
        rich = rich or any(MARK.search(cell) for row in cells for cell in row)
        if len(rows) > 1 and (rich or sum(widths) + 2 * len(widths) > TABLE_WIDTH):
            self._records(cells[0], rows[1:])
            return
        cells.insert(1, ["-" * width for width in widths])
        lines = (
            "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
            for row in cells
        )
        with self._entity("pre"):
            self._write("\n".join(lines))

    def _records(self, heads: list[str], rows: list[list[Node]]) -> None:
        for number, row in enumerate(rows):
            self._write("\n\n" if number else "")
            for column, (head, cell) in enumerate(zip(heads, row, strict=True)):
                self._write("\n" if column else "")
                self._write(unpinging(f"{head}: ") if head else "")
                if column:
                    self._inline(cell)
                else:
                    self._styled("bold", cell)

    def _styled(self, style: str, node: Node) -> None:
        self._styles.append(style)
        self._inline(node)
        self._styles.pop()

    def _inline(self, parent: Node) -> None:
        for node in parent.children:
            if node.type in STYLES:
                self._styled(STYLES[node.type], node)
            elif node.type in ("link", "image"):
                self._anchor(node, str(node.attrs.get("href") or node.attrs.get("src") or ""))
            elif node.type == "code_inline" and not self._link:
                with self._entity("code"):
                    self._write(node.content)
            elif node.type == "inline":
                self._inline(node)
            else:
                self._run("\n" if node.type.endswith("break") else node.content)

    def _run(self, text: str) -> None:
        """Write a run of text with its own styles, as none may reach over a piece of code."""
        start = self._length
        for number, part in enumerate([text] if self._link else PROFILE.split(text)):
            with self._entity("text_link", url=part) if number % 2 else nullcontext():
                self._write(unpinging(part))
        if text.strip():
            span = {"offset": start, "length": self._length - start}
            self._entities += [{"type": style, **span} for style in dict.fromkeys(self._styles)]

    def _anchor(self, node: Node, url: str) -> None:
        if self._link or node.markup == "autolink":
            self._inline(node)
        elif WEB_ADDRESS.fullmatch(url):
            self._link = url
            with self._entity("text_link", url=url):
                self._inline(node)
                self._run("" if _words(node) else url)
            self._link = ""
        else:
            # A workspace file follows as a message of its own. Any other address stays readable.
            self._inline(node)
            if "/agent_vm/" not in url:
                self._run(f" ({url})" if url else "")
            elif not _words(node):
                self._run(url.rpartition("/")[2])


def _words(node: Node) -> str:
    parts = (n for n in node.walk() if n.type in ("text", "code_inline", "hardbreak"))
    return "".join(" " if n.type == "hardbreak" else n.content for n in parts)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
