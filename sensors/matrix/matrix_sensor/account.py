"""The account that the owner has given the bot."""

import re
from dataclasses import dataclass, field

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

    @property
    def missing(self) -> list[str]:
        needed = {"MATRIX_HOMESERVER": self.homeserver}
        if not self.token:
            needed |= {"MATRIX_USER": self.user, "MATRIX_PASSWORD": self.password}
        return [name for name, value in needed.items() if not value]

    @property
    def login_name(self) -> str:
        """Servers take `bot` and `@bot:example.org`; people also write what lies between."""
        name = self.user.removeprefix("@")
        return f"@{name}" if ":" in name else name


def address_of(homeserver: str) -> str | None:
    """A URL with no closing slash, from a URL or a server's name."""
    match = ADDRESS.fullmatch(homeserver)
    return match and f"{match['scheme'] or 'https://'}{match['host']}".lower() + match["path"]
