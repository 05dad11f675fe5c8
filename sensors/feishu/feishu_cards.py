"""Markdown and buttons as Feishu's cards, and as plain text for when a card is refused."""

import json
import re
from collections.abc import Sequence
from urllib.parse import unquote

from sensorkit import Button, Json
from sensorkit.markdown import Room, replace_outside_code, split

# Feishu takes 30 KB. The rest is for the card's frame and the request's other fields.
CARD_BYTES = 28_000
CARD_TABLES = 3
LABEL_CHARACTERS = 100
FIELD_CHARACTERS = 1000
FIELD = "text"
STREAMED = "reply"

# Cards act on tags such as <at> and <font>, and swallow others; only <br> is harmless and useful.
# A picture that was not uploaded to Feishu gets the whole card refused, so it becomes a link.
ACTIVE = re.compile(r"\\?<(?!br ?/?>)(?=/?[a-z][\w-]*(?:[\s/>]|$))|!\[\]?", re.IGNORECASE)
INERT = {"![": "[", "![]": "[image]"}
MENTION = re.compile(r"<(?=\s*/?\s*at\b)", re.IGNORECASE)
MARKUP = re.compile(r"[&<>*_~`\[\]\\|#]")
WORKSPACE_LINK = re.compile(
    r"!?\[([^\[\]\n]{0,300})\]\(<?(?:sandbox:|file://)?/agent_vm/"
    r"((?:[^()<>\n]|\([^()\n]{0,50}\)){1,300}?)>?(?: \"[^\"\n]{0,300}\")?\)"
)


def pieces(markdown: str, below: Sequence[Json] = ()) -> list[str]:
    """Each fits a card that also has the elements `below`."""
    taken = _escaped_bytes(json.dumps(below, ensure_ascii=False))
    room = Room(max(CARD_BYTES - taken, CARD_BYTES // 10), _bytes_in_request, CARD_TABLES)
    return split(replace_outside_code(WORKSPACE_LINK, _file_name, markdown), room)


def card(markdown: str, below: Sequence[Json] = ()) -> Json:
    return _frame([{"tag": "markdown", "content": _inert(markdown)}, *below])


def streaming_card(content: str, below: Sequence[Json]) -> Json:
    """`content` comes from `progress`."""
    pace = {"print_frequency_ms": {"default": 30}, "print_step": {"default": 2}}
    text = {"tag": "markdown", "element_id": STREAMED, "content": content}
    return _frame([text, *below], streaming_mode=True, streaming_config=pace)


def progress(markdown: str, tool: str) -> str:
    """The reply and its tool in one element, so that an update is one call."""
    doing = f"<font color='grey'>⏳ {literal(tool[:200])}</font>" if tool else ""
    return "\n\n".join(filter(None, [_inert(markdown), doing])) or "…"


def controls(
    buttons: Sequence[Button], field: Button | None, topic: str | None, submit: str
) -> list[Json]:
    """A press does not say which topic it was made in, so each button does."""
    elements: list[Json] = []
    if buttons:
        columns = [
            {"tag": "column", "width": "auto", "elements": [_button(each, topic)]}
            for each in buttons
        ]
        elements.append({"tag": "column_set", "flex_mode": "flow", "columns": columns})
    if field:
        entry = {"tag": "input", "name": FIELD, "required": True, "width": "fill"}
        entry |= {"input_type": "multiline_text", "rows": 1, "auto_resize": True}
        entry |= {"placeholder": _label(field.label), "max_length": FIELD_CHARACTERS}
        send = _button(Button(submit, field.command), topic)
        send |= {"type": "primary", "name": "send", "form_action_type": "submit"}
        elements.append({"tag": "form", "name": "answer", "elements": [entry, send]})
    return elements


def note(markdown: str) -> Json:
    """Small print. The Markdown is the sensor's own, with others' words made `literal`."""
    return {"tag": "markdown", "text_size": "notation", "content": markdown}


def literal(text: str) -> str:
    return MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def person(open_id: str, name: str) -> str:
    """Feishu shows the name of someone whose name the app may not read, and pings nobody."""
    return literal(name) or f"<person id='{open_id}' show_name=true show_avatar=false></person>"


def plain(markdown: str, buttons: Sequence[Button] = ()) -> Json:
    commands = (f"{button.label}: {button.command}" for button in buttons)
    return {"text": _without_mentions("\n".join([markdown, *commands]))}


def _frame(elements: list[Json], **config: object) -> Json:
    shared = {"width_mode": "fill", "update_multi": True}  # Only a shared card can be edited.
    return {"schema": "2.0", "config": shared | config, "body": {"elements": elements}}


def _button(button: Button, topic: str | None) -> Json:
    label = _label(button.label)
    value = {"command": button.command, "label": label["content"], "topic": topic or ""}
    return {"tag": "button", "text": label, "behaviors": [{"type": "callback", "value": value}]}


def _label(text: str) -> Json:
    return {"tag": "plain_text", "content": text.strip()[:LABEL_CHARACTERS] or "…"}


def _file_name(link: str) -> str:
    """The file follows as a message of its own, and its path would be a dead link."""
    [(label, path)] = WORKSPACE_LINK.findall(link)
    name = unquote(path).rpartition("/")[2]
    return f"{label} ({name})" if label and name not in label else name


def _inert(markdown: str) -> str:
    inert = replace_outside_code(ACTIVE, lambda found: INERT.get(found, "&#60;"), markdown)
    return _without_mentions(inert)


def _without_mentions(text: str) -> str:
    """Break the tag with a space of no width, where an entity would be shown as it is written."""
    return MENTION.sub("<\u200b", text)


def _bytes_in_request(markdown: str) -> int:
    """At most this, once made inert and escaped twice: a card is JSON within a JSON string."""
    escaped = _escaped_bytes(json.dumps(markdown, ensure_ascii=False)) - len(r"\"\"")
    return escaped + 4 * (markdown.count("<") + markdown.count("!"))


def _escaped_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - len('""')
