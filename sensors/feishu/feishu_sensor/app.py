"""The Feishu app that the sensor speaks as."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sensorkit import Json

FOLDER = Path(__file__).parents[1]
PERMISSIONS = json.loads((FOLDER / "permissions.json").read_bytes())
SCOPES = [*PERMISSIONS["scopes"], *PERMISSIONS["optional_scopes"]]
GROUP_SCOPE = "im:message.group_msg"
# A scope that the sensor asks for, and the older or broader ones that do its work too.
SUBSTITUTES = {
    "im:message:readonly": ("im:message",),
    "im:message.reactions:write_only": ("im:message",),
    "im:message:send_as_bot": ("im:message",),
    "im:resource": ("im:resource:upload",),
    GROUP_SCOPE: ("im:message.group_msg:readonly",),
    "im:chat:read": ("im:chat:readonly", "im:chat"),
}
HOSTS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}

# Seconds for any one step on the network.
DEADLINE = 10
# A card takes 10 operations a second, and closing it needs two.
QUICKEST_DRAFTS = 0.2
WIKI_CALLS = 100  # Free organisations have a monthly quota.


@dataclass(frozen=True)
class App:
    id: str
    secret: str = field(repr=False)
    host: str  # Empty if FEISHU_DOMAIN names none.

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            clean(os.environ.get("FEISHU_APP_ID")),
            clean(os.environ.get("FEISHU_APP_SECRET")),
            host_of(clean(os.environ.get("FEISHU_DOMAIN"))) or "",
        )

    def describe(self, error: object) -> str:
        """Give an error's words without the secret, a socket's ticket or a proxy's password."""
        text = (str(error) or type(error).__name__).replace(self.secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@|\?\w+=\S*", "", text)[:300]


def granted_scopes(data: Json) -> set[str]:
    """Read Feishu's list of the app's scopes."""
    return {each["scope_name"] for each in data.get("scopes", ()) if each["grant_status"] == 1}


def missing_scopes(granted: set[str]) -> list[str]:
    """List the scopes that the sensor asks for, and that nothing granted stands for."""
    return [scope for scope in SCOPES if granted.isdisjoint([scope, *SUBSTITUTES.get(scope, ())])]


def clean(value: str | None) -> str:
    """Strip the spaces and quotes that come along when a variable's value is pasted."""
    return (value or "").strip().strip("\"'“”\ufeff\u200b").strip()


def draft_seconds(value: str) -> float | None:
    """Read the least pause between a card's updates: 0 for none at all, None for nonsense."""
    word = value.lower()
    if word in ("off", "false", "no"):
        return 0
    if word in ("", "on", "true", "yes"):
        return 1
    if not (number := re.fullmatch(r"(\d{1,3}(?:\.\d{1,3})?) ?s?", word)):
        return None
    return float(number[1]) and max(float(number[1]), QUICKEST_DRAFTS)


def wiki_calls(value: str) -> int | None:
    """Read how many calls a day may go to listing one wiki. None for nonsense."""
    digits = value.replace(",", "") or str(WIKI_CALLS)
    return (int(digits) or None) if digits.isdecimal() and len(digits) < 10 else None


def host_of(domain: str) -> str | None:
    if url := re.fullmatch(r"(https?://[^/\s]+\S*?)(/open-apis|/app)?/*", domain, re.IGNORECASE):
        return url[1]
    name = domain.lower() or "feishu"
    return HOSTS.get(name) or (f"https://{name}" if f"https://{name}" in HOSTS.values() else None)
