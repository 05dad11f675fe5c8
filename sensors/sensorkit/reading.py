"""The gateway's notifications, as typed values."""

from sensorkit.messages import Button, Delivery, Draft, File, Target, TurnEnd
from sensorkit.wire import Json

PRESS = "press:"  # Begins the id of a prompt that a button made, which nobody can reply to.


def delivery(params: Json, text: str = "", file: File | None = None) -> Delivery:
    meta = params.get("_meta") or {}
    field = meta.get("purrcat.field")
    return Delivery(
        id=meta.get("purrcat.delivery_id") or "",
        target=_target(meta),
        text=text,
        file=file,
        key=meta.get("purrcat.key"),
        buttons=tuple(map(_button, meta.get("purrcat.buttons") or ())),
        field=_button(field) if field else None,
        stop=meta.get("purrcat.stop"),
        answers=tuple(meta.get("purrcat.answers") or ()),
        offers=tuple(meta.get("purrcat.offers") or ()),
        arrived=meta.get("purrcat.arrived") or 0,
    )


def draft(params: Json) -> Draft:
    same, tool = delivery(params, params["text"]), params.get("tool") or ""
    return Draft(same.target, params["key"], same.text, tool, same.buttons, same.answers)


def turn_end(params: Json) -> TurnEnd:
    same = delivery(params)
    return TurnEnd(same.target, same.key, same.answers, params.get("stopReason") or "end_turn")


def _target(meta: Json) -> Target:
    target = meta.get("purrcat.target") or {}
    asked = target.get("reply_to")
    reply_to = None if str(asked).startswith(PRESS) else asked
    return Target(target.get("chat_id") or "", target.get("thread_id"), reply_to)


def _button(given: Json) -> Button:
    return Button(given["label"], given["command"])
