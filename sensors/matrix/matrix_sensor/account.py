"""The account that the owner has given the bot."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from sensorkit import Json

ADDRESS = re.compile(
    r"(?P<scheme>https?://)?(?P<host>([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?)(?P<path>(/[\w.~-]+)*)/*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Account:
    homeserver: str
    user: str
    password: str = field(repr=False)
    token: str = field(repr=False)
    recovery_key: str = field(default="", repr=False)
    reset_identity: str = ""  # The cross-signing identity that the bot may replace.

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            homeserver=os.environ.get("MATRIX_HOMESERVER", "").strip(),
            user=os.environ.get("MATRIX_USER", "").strip(),
            password=os.environ.get("MATRIX_PASSWORD", "").strip("\r\n"),
            token=os.environ.get("MATRIX_TOKEN", "").strip(),
            recovery_key=os.environ.get("MATRIX_RECOVERY_KEY", "").strip(),
            reset_identity=os.environ.get("MATRIX_RESET_IDENTITY", "").strip().lower(),
        )

    @property
    def missing(self) -> list[str]:
        needed = {"MATRIX_HOMESERVER": self.homeserver}
        if not self.token:
            needed |= {"MATRIX_USER": self.user, "MATRIX_PASSWORD": self.password}
        return [name for name, value in needed.items() if not value]

    @property
    def login_name(self) -> str:
        """Return `bot` or `@bot:example.org`, also for the mixtures that people write."""
        name = self.user.removeprefix("@")
        return f"@{name}" if ":" in name else name

    def password_login(self, user: str = "") -> Json:
        who = {"type": "m.id.user", "user": user or self.login_name}
        return {"type": "m.login.password", "identifier": who, "password": self.password}


def address_of(homeserver: str) -> str | None:
    """Make a URL with no closing slash, from a URL or a server's name."""
    match = ADDRESS.fullmatch(homeserver)
    return match and f"{match['scheme'] or 'https://'}{match['host']}".lower() + match["path"]
