"""Words inputs, notes and hints for the model. The operating rules explain the tags."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo

from core.base.messages import as_label, inert
from core.store.inbox import LATE_SECONDS, Input

_OLD_MESSAGE = (
    'Count "today" or "in an hour" from then. If what it asks for may no longer be wanted,'
    " ask before you act."
)


def _tagged(tag: str, text: str, **attributes: str) -> str:
    shown = "".join(f' {name}="{as_label(value)}"' for name, value in attributes.items())
    return f"<purrcat-{tag}{shown}>\n{inert(text)}\n</purrcat-{tag}>"


def _time(at: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(at, zone).strftime("%Y-%m-%d %a %H:%M %z")


def _span(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def said(item: Input, zone: tzinfo, now: float) -> str:
    """Word an input for the model, with its age if the messenger or the service has held it up."""
    sent = min(item.at, item.sent_at or item.at)
    if item.kind == "report" or now - sent <= LATE_SECONDS:
        return _headed(item, _time(item.at, zone))
    age = f"This {item.kind} is old: it dates from {_time(sent, zone)}, {_span(now - sent)} ago."
    advice = _OLD_MESSAGE if item.kind == "message" else "Say so if it matters."
    return f"{_headed(item, _time(now, zone))}\n{note(f'{age} {advice}')}"


def time_passed(since: float, now: float, zone: tzinfo) -> str:
    return note(
        f"It is now {_time(now, zone)}: {_span(now - since)} have passed in this turn."
        " Allow for that in what you do next."
    )


def reminded(reminders: Sequence[str]) -> str:
    return note(
        "The person has already been shown the words of these alarms, so do not repeat them. Do"
        " whatever else they ask for. If that leaves nothing to say, call finish_task with no"
        " summary.\n" + "\n".join(f"- {clipped(each, 200)}" for each in reminders)
    )


def _headed(item: Input, when: str) -> str:
    if item.kind == "message":
        speaker = f" {as_label(item.name)}:" if item.name else ""
        return f"[{when}]{speaker} {inert(item.text)}"
    tag = "quote" if item.kind == "report" else item.kind
    return _tagged(tag, item.text, source=item.name, at=when)


def late_result(tool: str, call_id: str, text: str, *, failed: bool) -> str:
    """Word the result of a call that was put off. It is quoted: a note would pass as our word."""
    ending = "failed" if failed else "ended"
    told = note(f"Your call {call_id} of {tool} has {ending}. Go on with what it was for.")
    return f"{told}\n{quote(text, tool)}"


def quote(text: str, source: str) -> str:
    return _tagged("quote", text, source=source)


def going_back(name: str) -> str:
    whose = f"{as_label(name)}'s" if name else "the earlier"
    return note(f"That has been answered. Now go back to {whose} request, and answer only that.")


def note(text: str) -> str:
    return _tagged("note", text)


def hint(text: str, paradigm: str) -> str:
    return _tagged("hint", text, paradigm=paradigm)


def summary(text: str) -> str:
    return _tagged("summary", text)


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Word what the model must be told so that the old system prompt reads as the new one."""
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
    """Keep the head and the tail of a text, in about `size` bytes."""
    raw = text.encode()
    if len(raw) <= size:
        return text
    head, tail = raw[: size * 2 // 3], raw[len(raw) - size // 3 :]
    gap = f"\n[... {len(raw) - len(head) - len(tail)} bytes left out{remark} ...]\n"
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")
