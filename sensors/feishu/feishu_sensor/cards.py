"""Renders Markdown and buttons as cards, and as plain text for when a card is refused."""

import json
import re
from collections.abc import Mapping, Sequence

from sensorkit import Button, Json, Mention
from sensorkit.markdown import (
    FileLink,
    Room,
    mend_emphasis,
    replace_file_links,
    replace_outside_code,
    split,
)
from sensorkit.messages import FormField
from sensorkit.messenger.mentions import MARK, unmarked

# Feishu takes 30 KB. The rest is for the card's frame and the request's other fields.
CARD_BYTES = 28_000
CARD_TABLES = 3
LABEL_CHARACTERS = 100
FIELD_CHARACTERS = 1000
FIELD = "text"
FORM_FIELD = "field_"  # Begins the name of each control of a form.
FORM_SUBMIT = "submit_"
STREAMED = "reply"
SUMMARY_CHARACTERS = 60
DANGEROUS = ("/deny", "/cancel", "/stop")

# Cards act on tags such as <at> and <font>, and swallow others; only <br> is harmless and useful.
# A picture that was not uploaded to Feishu gets the whole card refused, so it becomes a link,
# which a "!" before it must not turn into a picture again.
ACTIVE = re.compile(
    r"\\?<(?!br ?/?>)(?=/?[a-z][\w-]*(?:[\s/>]|$))|!\[\]?|\\?!(?=!\[)", re.IGNORECASE
)
INERT = {"![": "[", "![]": "[image]", "!": "&#33;", "\\!": "&#33;"}
MENTION = re.compile(r"<(?=\s*/?\s*at\b)", re.IGNORECASE)
MARKUP = re.compile(r"[&<>*_~`\[\]\\|#]")
UNSUMMARISED = re.compile(
    r"\]\([^)\n]*\)|<br ?/?>|<at id=\w+></at>|^[#> -]+|[*`~|\\<\[\]\u200b]", re.MULTILINE
)
OPEN_ID = re.compile(r"ou_\w{1,64}", re.ASCII)  # So it is never "all".
MENTION_BYTES = 80
UPLOADED = "\ufdd3"  # Stands for the `!` of an uploaded picture, while the others are made inert.


def pieces(markdown: str, below: Sequence[Json] = ()) -> list[str]:
    """Cut a text into pieces that each fit a card with the elements `below`."""
    taken = _escaped_bytes(json.dumps(below, ensure_ascii=False))
    room = Room(max(CARD_BYTES - taken, CARD_BYTES // 10), _bytes_in_request, CARD_TABLES)
    return split(mend_emphasis(markdown), room)


def card(
    markdown: str,
    below: Sequence[Json] = (),
    pictures: Mapping[str, str] | None = None,
    mentions: Sequence[Mention] = (),
) -> Json:
    """Make a card. `pictures` has Feishu's key for the path of each uploaded picture."""
    shown = _with_mentions(_shown(markdown, pictures or {}), mentions, "<at id={}></at>")
    text = {"tag": "markdown", "content": shown}
    return _frame([text, *below], summary=summary(unmarked(markdown, mentions)))


def summary(markdown: str) -> Json:
    """Make the preview that the list of chats shows."""
    start = replace_file_links(_file_name, markdown[: 20 * SUMMARY_CHARACTERS])
    return {"content": " ".join(UNSUMMARISED.sub("", start).split())[:SUMMARY_CHARACTERS] or "…"}


def streaming_card(content: str, below: Sequence[Json]) -> Json:
    """Make a card that streams. `content` comes from `progress`."""
    pace = {"print_frequency_ms": {"default": 30}, "print_step": {"default": 2}}
    text = {"tag": "markdown", "element_id": STREAMED, "content": content}
    return _frame([text, *below], streaming_mode=True, streaming_config=pace)


def progress(markdown: str, tool: str) -> str:
    """Put the reply and its tool in one element, so that an update is one call."""
    doing = f"<font color='grey'>⏳ {literal(tool[:200])}</font>" if tool else ""
    return "\n\n".join(filter(None, [_shown(markdown, {}), doing])) or "…"


def controls(
    buttons: Sequence[Button], field: Button | None, topic: str | None, submit: str
) -> list[Json]:
    """Make the buttons and the field. Each carries its topic, which a press does not say."""
    elements: list[Json] = []
    if buttons:
        elements.append(_row([_button(each, topic) for each in buttons]))
    if field:
        entry = {"tag": "input", "name": FIELD, "required": True, "width": "fill"}
        entry |= {"input_type": "multiline_text", "rows": 1, "auto_resize": True}
        entry |= {"placeholder": _label(field.label), "max_length": FIELD_CHARACTERS}
        send = _button(Button(submit, field.command), topic)
        send |= {"type": "primary", "name": "send", "form_action_type": "submit"}
        elements.append({"tag": "form", "name": "answer", "elements": [entry, send]})
    return elements


def form(fields: Sequence[FormField], buttons: Sequence[Button], topic: str | None) -> list[Json]:
    """Make a form, which each of the buttons submits."""
    elements: list[Json] = []
    for each in fields:
        entry: Json = {"name": FORM_FIELD + each.name, "required": each.required, "width": "fill"}
        if each.options:  # A menu has no label of its own.
            options = [{"text": _label(option), "value": option} for option in each.options]
            entry |= {"tag": "select_static", "placeholder": _label(each.label), "options": options}
        else:
            entry |= {"tag": "input", "label": _label(each.label), "max_length": FIELD_CHARACTERS}
            entry |= {"input_type": "multiline_text", "rows": 1, "auto_resize": True}
        elements.append(entry)
    submits = [
        _button(each, topic) | {"name": f"{FORM_SUBMIT}{number}", "form_action_type": "submit"}
        for number, each in enumerate(buttons)
    ]
    return [{"tag": "form", "name": "answer", "elements": [*elements, _row(submits)]}]


def _row(buttons: Sequence[Json]) -> Json:
    columns = [{"tag": "column", "width": "auto", "elements": [each]} for each in buttons]
    return {"tag": "column_set", "flex_mode": "flow", "columns": columns}


def note(markdown: str) -> Json:
    """Make small print, from the sensor's own Markdown with others' words made `literal`."""
    return {"tag": "markdown", "text_size": "notation", "content": markdown}


def literal(text: str) -> str:
    return MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def person(open_id: str, name: str) -> str:
    """Name someone without a ping. Feishu fills in a name that the app may not read."""
    return literal(name) or f"<person id='{open_id}' show_name=true show_avatar=false></person>"


def plain(markdown: str, buttons: Sequence[Button] = (), mentions: Sequence[Mention] = ()) -> Json:
    commands = (f"{button.label}: {button.command}" for button in buttons)
    text = replace_file_links(_file_name, markdown)
    text = _without_mentions("\n".join([text, *commands]))
    return {"text": _with_mentions(text, mentions, '<at user_id="{}"></at>')}


def _frame(elements: list[Json], **config: object) -> Json:
    shared = {"width_mode": "fill", "update_multi": True}  # Only a shared card can be edited.
    return {"schema": "2.0", "config": shared | config, "body": {"elements": elements}}


def _button(button: Button, topic: str | None) -> Json:
    label = _label(button.label)
    value = {"command": button.command, "label": label["content"], "topic": topic or ""}
    press = {"type": "callback", "value": value}
    return {"tag": "button", "type": _look(button.command), "text": label, "behaviors": [press]}


def _look(command: str) -> str:
    name, *words = command.split() or [""]
    if name == "/approve" and "always" not in words:
        return "primary"
    return "danger" if name in DANGEROUS else "default"


def _label(text: str) -> Json:
    return {"tag": "plain_text", "content": text.strip()[:LABEL_CHARACTERS] or "…"}


def _file_name(link: FileLink) -> str:
    return (
        f"{link.label} ({link.name})" if link.label and link.name not in link.label else link.name
    )


def _shown(markdown: str, pictures: Mapping[str, str]) -> str:
    def show(link: FileLink) -> str:
        if link.is_picture and link.path in pictures:
            return f"{UPLOADED}[{link.label or literal(link.name)}]({pictures[link.path]})"
        return _file_name(link)

    return _inert(replace_file_links(show, markdown.replace(UPLOADED, ""))).replace(UPLOADED, "!")


def _inert(markdown: str) -> str:
    inert = replace_outside_code(ACTIVE, lambda found: INERT.get(found, "&#60;"), markdown)
    return _without_mentions(inert)


def _with_mentions(inert: str, mentions: Sequence[Mention], tag: str) -> str:
    def form(mention: Mention) -> str:
        return tag.format(mention.id) if OPEN_ID.fullmatch(mention.id) else literal(mention.text)

    return unmarked(inert, mentions, form)


def _without_mentions(text: str) -> str:
    """Break the tag with a space of no width, where an entity would be shown as it is written."""
    return MENTION.sub("<\u200b", text)


def _bytes_in_request(markdown: str) -> int:
    """Bound its size once made inert and escaped twice: a card is JSON within a JSON string."""
    escaped = _escaped_bytes(json.dumps(markdown, ensure_ascii=False)) - len(r"\"\"")
    escaped += MENTION_BYTES * len(MARK.findall(markdown))
    return escaped + 4 * (markdown.count("<") + markdown.count("!"))


def _escaped_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - len('""')
