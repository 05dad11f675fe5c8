"""The format of `settings.json`, with its defaults."""

import functools
import math
import os
import re
import unicodedata
import zoneinfo
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from core.base.conversation import DirectChat
from core.base.rights import OWNER_SPACE, Role, Space, highest_role
from core.base.shares import Claimant
from core.base.texts import Language, Text
from core.config.budget import BudgetSetting
from core.config.document import Bounds
from core.config.libraries import LibraryTable, name_key
from core.config.schema import Invalid, Section, suggestion

if TYPE_CHECKING:
    from core.config.chats import ChatSettings

MB = 2**20
_MARKET = "https://raw.githubusercontent.com/PurrPod/{}/main"
_CHINA = ("beijing", "asia/beijing", "china", "北京", "北京时间", "上海", "中国")


def default_sandbox_image() -> str:
    return os.environ.get("PURRCAT_SANDBOX_IMAGE", "").strip() or "python:3.12-slim"


def machine_language() -> Language:
    names = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    return "zh" if next(filter(None, names), "").lower().startswith("zh") else "en"


def language_code(value: Any) -> Any:
    """Read a language as people write it: `zh-CN`, `中文`, `English`."""
    if not isinstance(value, str):
        return value
    name = re.split("[-_]", unicodedata.normalize("NFKC", value).strip().lower())[0]
    return {"中文": "zh", "chinese": "zh", "cn": "zh", "english": "en"}.get(name, name)


@functools.cache
def machine_timezone() -> str:
    import tzlocal

    try:
        return zone_name(tzlocal.get_localzone_name() or "UTC")
    except (LookupError, ValueError, OSError):
        return "UTC"


def zone_name(name: str) -> str:
    """Give a time zone's proper spelling. Raises `Invalid`, which is a `ValueError`."""
    try:
        return zoneinfo.ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        zones = zoneinfo.available_timezones()
    wanted = name.strip().replace(" ", "_").lower()
    if wanted in _CHINA:
        return "Asia/Shanghai"
    if offset := re.fullmatch(r"(?:utc|gmt)_?([+-]\d\d?)(?::?00)?", wanted):
        wanted = f"etc/gmt{-int(offset[1]):+d}"  # These names have the sign the other way round.
    for zone in zones:
        if zone.lower() == wanted:
            return zone
    cities = [zone for zone in sorted(zones) if zone.lower().endswith(f"/{wanted}")]
    hint = Text("config.did_you_mean", word=cities[0]) if cities else suggestion(name, zones)
    raise Invalid(Text("config.unknown_zone", zone=name[:60], hint=hint))


def sensor_name(name: str) -> str:
    """Normalise a sensor's name: `-` and `_` are the same, and so is letter case."""
    return name.strip().lower().replace("_", "-")


def identity_of(value: str) -> str:
    sensor, _, platform_id = value.replace("：", ":").partition(":")
    if not sensor.strip() or not platform_id.strip():
        raise Invalid(Text("config.bad_identity"))
    return f"{sensor_name(sensor)}:{platform_id.strip()}"


def organisation_of(identity: str) -> str:
    """Give the entry of `members` that stands for everyone of a sensor's own organisation."""
    return f"{identity.partition(':')[0]}:*"


def _one_identity(value: str) -> str:
    if (identity := identity_of(value)) == organisation_of(identity):
        raise Invalid(Text("people.star_only_in_members"))
    return identity


Identity = Annotated[str, AfterValidator(_one_identity)]
Zone = Annotated[str, AfterValidator(zone_name)]


class Limits(Section):
    message_bytes: PositiveInt = MB
    file_bytes: PositiveInt = 20 * MB
    line_bytes: PositiveInt = 32 * MB
    config_bytes: PositiveInt = Bounds.size
    config_depth: Annotated[int, Field(ge=8, le=200)] = Bounds.depth
    model_calls: PositiveInt = 100
    outage_hours: Annotated[float, Field(ge=0, le=168)] = 6
    member_messages_per_minute: PositiveInt = 30
    chat_tokens_per_day: PositiveInt = 2_000_000
    speaker_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    pairing_code_seconds: PositiveFloat = 3600
    tool_output_bytes: Annotated[int, Field(ge=1024)] = 16 * 1024
    workspace_bytes: PositiveInt = 1024 * MB
    alarm_gap_seconds: PositiveInt = 300
    approval_seconds: PositiveFloat = 900
    command_seconds: PositiveFloat = 3600
    command_output_bytes: PositiveInt = 10 * MB
    command_concurrency: PositiveInt = 16
    disk_reserve_bytes: NonNegativeInt = 512 * MB
    sandbox_memory_bytes: PositiveInt = 2048 * MB
    sandbox_processes: PositiveInt = 256
    fetch_seconds: PositiveFloat = 30
    mcp_seconds: PositiveFloat = 120
    hook_seconds: PositiveFloat = 300
    graph_nodes: PositiveInt = 10_000
    run_concurrency: PositiveInt = 8
    node_concurrency: PositiveInt = 32
    chat_runs: PositiveInt = 20
    caption_seconds: Annotated[float, Field(ge=0, le=300)] = 8
    install_bytes: PositiveInt = 100 * MB
    library_bytes: PositiveInt = 20 * 1024 * MB
    library_scans_per_day: NonNegativeInt = 200

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.config_bytes, self.config_depth)


class Admin(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8765
    token: str = ""


class OpenToMembers(Section):
    graphs: list[str] = Field(default_factory=lambda: ["hello"])
    mcp: list[str] = Field(default_factory=list)


class AdminsApprove(Section):
    """What every admin may approve, besides what is open to their own chat. `*` is all.

    An MCP server has the owner's files and keys. So has a graph with an `env` or a node of one's
    own, which therefore counts only where it is named.
    """

    graphs: list[str] = Field(default_factory=lambda: ["*"])
    mcp: list[str] = Field(default_factory=list)


class WebSearch(Section):
    provider: Literal[
        "auto", "duckduckgo", "yahoo", "so360", "bing", "searxng", "brave", "tavily", "bocha"
    ] = "auto"
    url: str = ""
    api_key: str = ""


class Markets(Section):
    sensors: str = _MARKET.format("sensors")
    graphs: str = _MARKET.format("graphs")
    agentloops: str = _MARKET.format("agentloops")
    skills: str = _MARKET.format("skills")
    mcps: str = _MARKET.format("mcps")


class Allowance(NamedTuple):
    """What one space may use. None is no limit."""

    tokens_per_day: int | None
    workspace_bytes: int | None
    sandbox_network: bool


class Opened(NamedTuple):
    """What a chat's members may use with no approval: what all chats have, and its own."""

    graphs: list[str]
    mcp: list[str]
    fetch_allow: list[str]


class Settings(Section):
    language: Language = Field(default_factory=machine_language)
    timezone: Zone = Field(default_factory=machine_timezone)
    sandbox: Literal["auto", "docker", "bubblewrap", "host"] = "auto"
    sandbox_network: Literal["owner", "all", "none"] = "owner"
    sandbox_raw_network: bool = False
    sandbox_image: str = Field(default_factory=default_sandbox_image)
    admin: Admin = Field(default_factory=Admin)
    owners: list[Identity] = Field(default_factory=list)
    admins: list[Identity] = Field(default_factory=list)
    members: list[Annotated[str, AfterValidator(identity_of)]] = Field(default_factory=list)
    groups: list[Identity] = Field(default_factory=list)
    linked: dict[Identity, Identity] = Field(default_factory=dict)  # An account, and its main one.
    blocked: list[Identity] = Field(default_factory=list)  # In no group and no organisation.
    blocked_in: dict[Identity, list[Identity]] = Field(default_factory=dict)  # By group.
    open_to_members: OpenToMembers = Field(default_factory=OpenToMembers)
    admins_approve: AdminsApprove = Field(default_factory=AdminsApprove)
    reply_to: Literal["all", "origin"] = "all"
    fetch_allow: list[str] = Field(default_factory=list)
    search: WebSearch = Field(default_factory=WebSearch)
    libraries: LibraryTable = Field(default_factory=dict)
    markets: Markets = Field(default_factory=Markets)
    local_embedding: str = ""  # A model's name on Hugging Face, or its folder.
    budget: BudgetSetting = ""  # For each chat that has none of its own, but the owner's.
    retention_days: NonNegativeInt = 180  # 0 keeps everything.
    listen_days: Annotated[int, Field(ge=1, le=3650)] = 30
    limits: Limits = Field(default_factory=Limits)

    _chats: "Callable[[Space], ChatSettings] | None" = PrivateAttr(None)

    @field_validator("language", mode="before")
    @classmethod
    def _without_region(cls, value: Any) -> Any:
        return language_code(value)

    @model_validator(mode="after")
    def _links_lead_to_main_accounts(self) -> Self:
        for account, main in self.linked.items():
            if main in self.linked:
                raise Invalid(Text("people.link_chain", main=main), "linked", account)
            if account in self.owners or main in self.owners:
                raise Invalid(Text("people.owner_is_linked"), "linked", account)
            if account in self.admins:
                raise Invalid(Text("people.admin_is_linked", account=account, main=main), "admins")
        return self

    @property
    def zone(self) -> zoneinfo.ZoneInfo:
        return zoneinfo.ZoneInfo(self.timezone)

    def person(self, identity: str) -> str:
        """Give the main identity of the person who has this one. The owner's is their first."""
        return self.owners[0] if identity in self.owners else self.linked.get(identity, identity)

    def accounts(self, identity: str) -> list[str]:
        """List all identities of the person who has this one, the main one first."""
        if identity in self.owners:
            return self.owners
        main = self.person(identity)
        return [main, *(each for each, person in self.linked.items() if person == main)]

    def private_space(self, identity: str) -> Space:
        """Give the space of a person's direct chats."""
        return OWNER_SPACE if identity in self.owners else DirectChat(self.person(identity)).space

    def manages(self, identity: str) -> bool:
        """Tell whether an identity is the owner's or an admin's."""
        return identity in self.owners or self.person(identity) in self.admins

    def may_change(self, identity: str, author: str) -> bool:
        """Tell whether someone may change what `author`, if anyone is known, set up in a group."""
        is_theirs = bool(author) and self.person(identity) == self.person(author)
        return is_theirs or self.manages(identity)

    def is_blocked(self, identity: str, group: str = "") -> bool:
        """Tell whether a person is shut out of this group, or of all that does not name them."""
        if not (self.blocked or self.blocked_in) or self.manages(identity):
            return False
        accounts = set(self.accounts(identity))
        everywhere = not accounts.isdisjoint(self.blocked) and accounts.isdisjoint(self.members)
        return everywhere or not accounts.isdisjoint(self.blocked_in.get(group, ()))

    def is_open_to_person(self, identity: str, kind: Literal["graphs", "mcp"], name: str) -> bool:
        """Tell whether a graph or an MCP server is open to a member's or an admin's own chat."""
        opened = self.opened_to(self.private_space(identity))
        return name.casefold() in map(str.casefold, getattr(opened, kind))

    def admins_who_approve(
        self, kind: Literal["graphs", "mcp"], name: str, only_by_name: bool
    ) -> list[str]:
        """List the admins who may allow one use of a graph or an MCP server."""
        listed = set(map(str.casefold, getattr(self.admins_approve, kind)))
        by_all = name.casefold() in listed or ("*" in listed and not only_by_name)
        admins = (each for each in self.admins if each not in self.owners)
        return [each for each in admins if by_all or self.is_open_to_person(each, kind, name)]

    def claimant(self, role: Role, space: Space, speaker: str = "") -> Claimant:
        """Say whom work is for. An owner is one in a group too, whatever their rights there."""
        return Claimant(Role.OWNER if speaker in self.owners else role, space, speaker)

    def speakers_part(self, space: Space, limit: int) -> int:
        """Say how much of a chat's limit one speaker may use: in a group, only a share."""
        return math.ceil(limit * self.limits.speaker_share) if space.key in self.groups else limit

    def follow(self, chats: "Callable[[Space], ChatSettings]") -> None:
        """Take each chat's own settings from there. Until then no chat has any."""
        self._chats = chats

    def chat(self, space: Space) -> "ChatSettings":
        """Give the entry of `chats.json` that holds for a space."""
        if chats := self._chats:
            return chats(space)
        from core.config.chats import unset  # That module builds on this one.

        return unset()

    def language_in(self, space: Space) -> Language:
        """Give the language of the bot's own messages to a chat."""
        return self.chat(space).language or self.language

    def opened_to(self, space: Space | None) -> Opened:
        """Say what is open to a space, or with none to every chat."""
        common = Opened(self.open_to_members.graphs, self.open_to_members.mcp, self.fetch_allow)
        if space is None:
            return common
        chat = self.chat(space)
        pairs = zip(common, (chat.graphs, chat.mcp, chat.fetch_allow), strict=True)
        return Opened(*(list(dict.fromkeys([*usual, *own])) for usual, own in pairs))

    def libraries_of(self, space: Space) -> list[str]:
        """List the libraries that a space has. The owner's has all."""
        if not self.libraries or highest_role(space) is Role.OWNER:
            return list(self.libraries)
        given = set(map(name_key, self.chat(space).libraries))
        return [name for name in self.libraries if name_key(name) in given]

    def libraries_made_by(self, admin: str) -> list[str]:
        makers = {name: each.added_by for name, each in self.libraries.items() if each.added_by}
        return [name for name, maker in makers.items() if self.person(maker) == self.person(admin)]

    def libraries_held_by(self, admin: str) -> list[str]:
        """List what an admin can give to a chat: their own chat's, and those that they made."""
        own = self.libraries_of(self.private_space(admin))
        return list(dict.fromkeys([*own, *self.libraries_made_by(admin)]))

    def has_network(self, space: Space, chosen: bool | None) -> bool:
        """Tell whether a sandbox has network, if its chat's `network` is `chosen`."""
        if self.sandbox_network == "none":
            return False
        usual = self.sandbox_network == "all" or highest_role(space) is Role.OWNER
        return usual if chosen is None else chosen

    def allowance(self, space: Space) -> Allowance:
        """Say what a space may use."""
        limits, network = self.limits, self.has_network(space, self.chat(space).network)
        if highest_role(space) is Role.OWNER:
            return Allowance(None, None, network)
        return Allowance(limits.chat_tokens_per_day, limits.workspace_bytes, network)
