"""The Feishu app that the sensor speaks as."""

import re
from dataclasses import dataclass, field

HOSTS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}

# Seconds for any one step on the network.
DEADLINE = 10


@dataclass(frozen=True)
class App:
    id: str
    secret: str = field(repr=False)
    host: str

    @property
    def console(self) -> str:
        return f"{self.host}/app"

    def describe(self, error: object) -> str:
        """An error's words, without the secret, a socket's ticket or a proxy's password."""
        text = (str(error) or type(error).__name__).replace(self.secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@|\?\w+=\S*", "", text)[:300]


def clean(value: str | None) -> str:
    """A variable's value, without the spaces and quotes that come along when it is pasted."""
    return (value or "").strip().strip("\"'“”\ufeff\u200b").strip()


def host_of(domain: str) -> str | None:
    if url := re.fullmatch(r"(https?://[^/\s]+\S*?)(/open-apis|/app)?/*", domain, re.IGNORECASE):
        return url[1]
    name = domain.lower() or "feishu"
    return HOSTS.get(name) or (f"https://{name}" if f"https://{name}" in HOSTS.values() else None)
