"""What Feishu takes as a card in JSON 2.0, and what a person sees of it."""

import json
import re
from dataclasses import dataclass, field

from aiohttp import web
from markdown_it import MarkdownIt

CARD_BYTES = 30 * 1024
TAGS = {"markdown", "plain_text", "column_set", "column", "button", "form", "input", "img", "hr"}
TAGS |= {"select_static"}
ENTRIES = "input", "select_static"


class Refusal(Exception):
    def __init__(self, code, msg="refused", status=400, headers=None):
        """Without a `code` it is not Feishu's own, but the page of a firewall before it."""
        page = web.Response(text=msg, status=status)
        answer = {"code": code, "msg": msg}
        self.response = web.json_response(answer, status=status, headers=headers) if code else page


@dataclass
class Face:
    """`notes` is the small print. `buttons` maps a label to the button, `field` is the input."""

    text: str = ""
    notes: str = ""
    buttons: dict = field(default_factory=dict)
    form: dict = field(default_factory=dict)  # Its controls, by their labels.
    submits: dict = field(default_factory=dict)
    field: dict | None = None
    submit: dict | None = None
    summary: str = ""  # What the list of chats shows.


def parts_of(node):
    """Every component and text in a card, however deep."""
    if isinstance(node, dict):
        if "tag" in node:
            yield node
        node = [value for key, value in node.items() if key != "behaviors"]
    if isinstance(node, list):
        for inner in node:
            yield from parts_of(inner)


def face_of(card, image_keys):
    """Raises the refusal that Feishu has for a faulty card."""
    if len(json.dumps(card, ensure_ascii=False).encode()) > CARD_BYTES:
        raise Refusal(200860, "Card content exceeds limit")
    if card.get("schema") != "2.0" or card.get("config", {}).get("update_multi") is False:
        raise _faulty(200621, "parse card json err")
    parts = list(parts_of(card["body"]))
    if len(parts) > 200:
        raise _faulty(11310, "element exceeds the limit")
    if unknown := {part["tag"] for part in parts} - TAGS:
        raise _faulty(200861, f"unsupported tag {unknown}")
    markdown = [part for part in parts if part["tag"] == "markdown"]
    _check_markdown([part["content"] for part in markdown], image_keys)
    face = Face(
        "\n".join(part["content"] for part in markdown if part.get("text_size") != "notation"),
        "\n".join(part["content"] for part in markdown if part.get("text_size") == "notation"),
        summary=card.get("config", {}).get("summary", {}).get("content", ""),
    )
    for part in parts:
        if part["tag"] == "plain_text" and not 0 < len(part["content"]) <= 100:
            raise _faulty(11310, "a label has 1 to 100 characters")
        if part["tag"] == "form":
            entries, submits = _form(part, card)
            face.field, face.submit = entries[0], submits[0]
            face.form = {(e.get("label") or e["placeholder"])["content"]: e for e in entries}
            face.submits = {each["text"]["content"]: each for each in submits}
        elif part["tag"] == "button" and "form_action_type" not in part:
            face.buttons[part["text"]["content"]] = part
    return face


def _form(form, card):
    controls = [part for part in parts_of(form) if part["tag"] in ("form", "button", *ENTRIES)]
    names = [part.get("name") for part in controls]
    submits = [part for part in controls if part.get("form_action_type") == "submit"]
    if form not in card["body"]["elements"] or not submits:
        raise _faulty(11310, "a form stands at the root and has a submit button")
    if not all(names) or len(set(names)) < len(names):
        raise _faulty(11310, "each control of a form has a name of its own")
    for values in ([each["value"] for each in part.get("options", ())] for part in controls):
        if len(set(values)) < len(values) or not all(isinstance(each, str) for each in values):
            raise _faulty(11310, "each option of a menu has a text of its own as its value")
    return [part for part in controls if part["tag"] in ENTRIES], submits


def _check_markdown(texts, image_keys):
    parsed = [MarkdownIt().enable("table").parse(text) for text in texts]
    tables = [sum(token.type == "table_open" for token in tokens) for tokens in parsed]
    if sum(tables) > 5 or max(tables, default=0) > 4:
        raise _faulty(11310, "card table number over limit")
    inline = [child for tokens in parsed for t in tokens for child in t.children or ()]
    if any(t.type == "image" and t.attrs["src"] not in image_keys for t in inline):
        raise _faulty(200570, "card contains invalid image keys")
    if re.search(r"<(at|person)\s+id=(?!['\"]?(ou_|all))", "".join(texts)):
        raise _faulty(100290, "there is an invalid user resource (at/person) in your card")


def _faulty(code, message):
    return Refusal(230099, f"Failed to create card content, ErrCode: {code}; ErrMsg: {message}")
