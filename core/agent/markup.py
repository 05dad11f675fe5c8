"""How everything that is not the model's own is put to it. The operating rules explain the tags."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo

from core.store.inbox import Input

_OUR_TAGS = re.compile(r"<(?=/?\s*purrcat-)", re.IGNORECASE)


def _tagged(tag: str, text: str, **attributes: str) -> str:
    shown = "".join(f' {name}="{_label(value)}"' for name, value in attributes.items())
    return f"<purrcat-{tag}{shown}>\n{_inert(text)}\n</purrcat-{tag}>"


def _inert(text: str) -> str:
    return _OUR_TAGS.sub("&lt;", text)


def _label(name: str) -> str:
    return " ".join(re.sub(r'["<>\[\]]', " ", name).split())[:60]


def said(item: Input, zone: tzinfo) -> str:
    when = datetime.fromtimestamp(item.at, zone).strftime("%Y-%m-%d %a %H:%M %z")
    if item.kind == "message":
        speaker = f" {_label(item.name)}:" if item.name else ""
        return f"[{when}]{speaker} {_inert(item.text)}"
    tag = "quote" if item.kind == "report" else item.kind
    return _tagged(tag, item.text, source=item.name, at=when)


def note(text: str) -> str:
    return _tagged("note", text)


def hint(text: str, paradigm: str) -> str:
    return _tagged("hint", text, paradigm=paradigm)


def summary(text: str) -> str:
    return _tagged("summary", text)


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """What the model must be told so that the old system prompt reads as the new one."""
    parts = [
        f"This no longer applies ({title}):\n{clipped(text, 600)}"
        for title, text in old.items()
        if text and not new.get(title) and text not in new.values()
    ]
    for title, text in new.items():
        if text and text not in old.values():
            verb = "replaces the earlier version" if old.get(title) else "now applies too"
            parts.append(f"This {verb} ({title}):\n{text}")
    return "\n\n".join(["Your instructions have changed.", *parts]) if parts else ""


def clipped(text: str, size: int, remark: str = "") -> str:
    """The head and the tail of a text, in about `size` bytes."""
    raw = text.encode()
    if len(raw) <= size:
        return text
    head, tail = raw[: size * 2 // 3], raw[len(raw) - size // 3 :]
    gap = f"\n[... {len(raw) - len(head) - len(tail)} bytes left out{remark} ...]\n"
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")
