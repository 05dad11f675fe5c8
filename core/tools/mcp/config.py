"""Describes `mcp_config.json`, and turns an entry into a program to start or an address."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator
from yarl import URL

from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.schema import Invalid, Section
from core.config.secrets import Secrets
from core.tools.mcp.variables import fill

_MOST_SERVERS = 100
_SHELLS = ("sh", "ash", "bash", "dash", "zsh")

_Word = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]


class OAuthEntry(Section):
    """An app that the owner registered, for a server that does not register clients itself."""

    issuer: str = ""
    client_id: str = Field("", alias="clientId")
    client_secret: str = Field("", alias="clientSecret", repr=False)
    scopes: list[str] = Field(default_factory=list)

    @field_validator("scopes", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value


class McpEntry(Section):
    """One server. Its own faults are found only when it starts, so that the others run."""

    command: str = ""
    args: list[_Word] = Field(default_factory=list)
    env: dict[str, _Word] = Field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, _Word] = Field(default_factory=dict)
    oauth: OAuthEntry | None = None
    type: Literal["auto", "stdio", "http", "sse"] = "auto"
    disabled: bool = False

    @field_validator("type", mode="before")
    @classmethod
    def _as_other_clients_spell_it(cls, value: Any) -> Any:
        return "http" if re.fullmatch("streamable[-_ ]?http", str(value).lower()) else value

    @field_validator("oauth", mode="before")
    @classmethod
    def _not_a_switch(cls, value: Any) -> Any:
        """Drop the `true` or "dcr" of other clients: the server says if it needs a login."""
        return None if isinstance(value, bool | str) else value


class McpConfig(Section):
    servers: dict[str, McpEntry] = Field(default_factory=dict, alias="mcpServers")

    @field_validator("servers")
    @classmethod
    def _within_limit(cls, servers: dict[str, McpEntry]) -> dict[str, McpEntry]:
        if len(servers) > _MOST_SERVERS:
            raise Invalid(Text("mcp.too_many", limit=_MOST_SERVERS))
        return servers


@dataclass(frozen=True)
class Program:
    command: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    folder: Path
    owns_folder: bool  # Whether it is ours to create.


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    transports: tuple[str, ...]  # In the order to try them.
    oauth: OAuthEntry | None  # None if the entry brings credentials of its own.


def file_name(server: str) -> str:
    return re.sub(r"[^\w-]", "_", server)[:60] or "_"


def own_folder(server: str, home: Home) -> Path:
    """Give the working folder of a server whose entry names none.

    It is not a workspace: `npx` and `python -m` would run whatever the sandbox had left there.
    """
    return home.state / "mcp" / file_name(server)


def locate(name: str, entry: McpEntry, home: Home, secrets: Secrets) -> Program | Remote:
    """Fill in an entry, and mask from now on what looks like a secret. Raises `Problem`."""
    if bool(entry.command.strip()) == bool(entry.url.strip()):
        raise Problem(Text("mcp.one_way"))
    return _remote(entry, secrets) if entry.url.strip() else _program(name, entry, home, secrets)


def _program(name: str, entry: McpEntry, home: Home, secrets: Secrets) -> Program:
    def expanded(word: str, place: str, *, is_script: bool = False) -> str:
        filled = fill(word, place, secrets, env, is_script=is_script)
        word = word if filled == word else filled.strip()
        return f"{Path.home()}{word[1:]}" if word.startswith("~/") else word

    env = _table(entry.env, "env", secrets)
    command = [expanded(entry.command.strip(), "command")]
    for word in entry.args:
        command.append(expanded(word, "args", is_script=_ends_before_script(command)))
    for word, following in itertools.pairwise([*command[1:], ""]):
        if option := re.fullmatch(r"(-*[\w-]+)[=:](.+)|(-[\w-]+)", word):
            secrets.add_named({option[1] or option[3]: (option[2] or following).strip()})
    folder = home.root / expanded(entry.cwd, "cwd") if entry.cwd else own_folder(name, home)
    return Program(command, env, folder, not entry.cwd)


def _ends_before_script(command: list[str]) -> bool:
    """Tell whether the next word is a shell's script, as after `sh -c` or `bash -lc`."""
    if not re.fullmatch("-[a-z]*c", command[-1]):
        return False
    return any(word.rpartition("/")[2] in _SHELLS for word in command)


def _table(values: dict[str, str], place: str, secrets: Secrets) -> dict[str, str]:
    return secrets.add_named(
        {name: fill(value, f"{place}.{name}", secrets).strip() for name, value in values.items()}
    )


def _remote(entry: McpEntry, secrets: Secrets) -> Remote:
    address = fill(entry.url, "url", secrets).strip()
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise Problem(Text("mcp.bad_url"))
    secrets.add_named({**url.query, "password": url.password or ""})
    headers = _table(entry.headers, "headers", secrets)
    for header, value in headers.items():
        if not re.fullmatch(r"[ -~]*", header + value):
            raise Problem(Text("mcp.bad_header", header=header))
    has_credentials = url.user or url.password or "authorization" in map(str.lower, headers)
    oauth = None if has_credentials else _oauth(entry.oauth or OAuthEntry(), secrets)
    if entry.type in ("http", "sse"):
        return Remote(address, headers, (entry.type,), oauth)
    older = url.path.rstrip("/").endswith("/sse")
    return Remote(address, headers, ("sse", "http") if older else ("http", "sse"), oauth)


def _oauth(app: OAuthEntry, secrets: Secrets) -> OAuthEntry:
    """Fill in the variables. Only the secret is masked: the id stands in the login's link."""
    public = secrets.apart()
    filled = {
        "issuer": fill(app.issuer, "oauth.issuer", public).strip(),
        "client_id": fill(app.client_id, "oauth.clientId", public).strip(),
        "client_secret": secrets.add(
            fill(app.client_secret, "oauth.clientSecret", secrets).strip()
        ),
    }
    return app.model_copy(update=filled)
