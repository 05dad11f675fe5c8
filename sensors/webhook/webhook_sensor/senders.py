"""How GitHub, GitLab and other senders prove themselves, and name a delivery."""

import hashlib
import hmac
from collections.abc import Mapping
from urllib.parse import parse_qs

SIGNATURE = "X-Hub-Signature-256"
_IDS = ("X-GitHub-Delivery", "Idempotency-Key", "Webhook-Id", "X-Delivery-Id")
_GITLAB_EVENT = "X-Gitlab-Event-UUID"
_EVENTS = ("X-GitHub-Event", "X-Gitlab-Event", "X-Event")

Headers = Mapping[str, str]


def has_token(headers: Headers, secret: str) -> bool:
    scheme, _, bearer = headers.get("Authorization", "").partition(" ")
    tokens = headers.get("X-Gitlab-Token", ""), bearer if scheme.lower() == "bearer" else ""
    return any(_same(token.strip(), secret) for token in tokens)


def is_signed(headers: Headers, secret: str, body: bytes) -> bool:
    digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return _same(headers.get(SIGNATURE, "").strip().lower(), f"sha256={digest}")


def delivery_id(headers: Headers, body: bytes) -> str:
    """Give what a repeat of this delivery has too; "" if the sender gives nothing of the kind."""
    if given := _first(headers, _IDS):
        return hashlib.sha256(given.encode(errors="replace")).hexdigest()
    if event := headers.get(_GITLAB_EVENT):  # Events that one webhook sets off share it.
        return hashlib.sha256(event.encode(errors="replace") + body).hexdigest()
    return ""


def event_of(headers: Headers) -> str:
    return _first(headers, _EVENTS)[:200]


def is_ping(headers: Headers) -> bool:
    return headers.get("X-GitHub-Event") == "ping"


def text_of(body: bytes, content_type: str) -> str:
    """Give the payload, which GitHub by default sends as the one field of a form."""
    text = body.decode("utf-8-sig", errors="replace")
    if content_type == "application/x-www-form-urlencoded" and text.startswith("payload="):
        return "".join(parse_qs(text.partition("&")[0]).get("payload", ()))
    return text


def _first(headers: Headers, names: tuple[str, ...]) -> str:
    return next(filter(None, map(headers.get, names)), "")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
