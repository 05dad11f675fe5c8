"""Declares, reads and runs slash commands.

A command is a method of a small class that holds the services it uses. It declares itself once,
and help, suggestions and the docs' table follow.
"""

import asyncio
import difflib
import functools
import logging
import re
import unicodedata
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from bot.access.people import Principal
from bot.delivery.attachments import path_of
from bot.media.held_messages import HeldFiles
from bot.operations.configuring.masking import hidden
from bot.sensor_protocol.messages import Block, Mentioned
from core.base.chat import Post
from core.base.rights import Author, Role
from core.base.tasks import background
from core.base.texts import Language, Problem, Text
from core.config.chats import ChatSettings
from core.config.secrets import LOGIN_ADDRESS, Secrets
from core.config.settings import Settings
from core.harness.runs.records import Actor
from core.store.audit import record
from core.store.database import Change
from core.store.sessions import Session, Sessions
from core.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_COMMAND = re.compile(
    r"[\s\u200b\ufeff]{0,64}((?:@\S{1,64}\s{1,8}){0,4})[/／]([^\W\d][\w-]{0,31})(?:@\w{1,64})?"
    r"(?:\s|[.!?。！？]?$)"
)
# As a message, a `/config` with a space missing or one too many would take its secret to the model.
_GARBLED_CONFIG = re.compile(
    r"\A\s{0,64}[/／]\s?(?:config|配置)(?:[\s.。:：=,，](?!(?:json|ya?ml|toml)\b)|(?=(?:model|mcp)\.))",
    re.IGNORECASE,
)
# "/tmp is full" is a message. Any other unknown word is not passed to the model, since it may be
# a mistyped command with a secret after it.
_FOLDERS = {
    *("agent_vm", "bin", "boot", "data", "dev", "etc", "home", "lib", "mnt", "opt", "proc"),
    *("root", "srv", "sys", "tmp", "users", "usr", "var"),
}

_MOST_PASTED, _LONGEST_PASTE = 10, 10_000
_QUICK_SECONDS = 0.5

T = TypeVar("T")


@dataclass
class Chat:
    """One command being carried out.

    What it puts into `change` is committed with its answer and the record of its message. If it
    raises `Problem`, none of that is. Its chat's later messages wait for it, so it calls
    `step_aside` before anything slow.
    """

    who: Principal
    key: str  # The message's, in the inbox.
    change: Change
    blocks: Sequence[Block]
    pressed: bool  # A button sent it.
    held: HeldFiles
    workspace: Workspace
    settings: Settings  # As they were when it came.
    secrets: Secrets
    sessions: Sessions
    commands: "Commands"
    leave_queue: Callable[["Chat"], Awaitable[None]]
    waits: bool = False  # The sender wants to wait for a run that the command sets going.
    mentions: Sequence[Mentioned] = ()
    goes_on: bool = False  # Set by such a command: the run's report will end the answer.
    paths: list[str] | None = None  # Of its files, once `files` has found them.

    async def step_aside(self) -> None:
        """Let the chat go on, before a wait for the network, a child process or a large file.

        The command is stored, with what is in `change` so far, and after a restart it is run again
        from its beginning. It goes on once its sender's earlier commands of this name have ended.
        """
        await self.leave_queue(self)

    async def patiently(self, work: Coroutine[Any, Any, T]) -> T:
        """Await what is seldom slow, and step aside only if it is."""
        async with background(work) as task:
            if not (await asyncio.wait([task], timeout=_QUICK_SECONDS))[0]:
                await self.step_aside()
            return await task

    @property
    def language(self) -> Language:
        return self.settings.language_in(self.who.space)

    @property
    def actor(self) -> Actor:
        who = self.who
        where = who.role, who.conversation, who.identity, who.target
        return Actor(*where, name=who.name, other_accounts=who.other_accounts)

    @property
    def author(self) -> Author:
        return Author(self.who.identity)

    def following_actor(self) -> Actor:
        """Give the actor for setting a run going. If the sender waits, the run ends the answer."""
        self.goes_on = self.waits
        return replace(self.actor, waits=self.waits)

    @property
    def signature(self) -> str:
        """Name the person for the audit record: by their sensor, if that names nobody."""
        return self.who.identity or self.who.target.sensor

    def audit(
        self, action: str, subject: str, detail: str = "", *, for_admins: bool = False
    ) -> None:
        """Record a decision. Admins read all that an admin decides, or anyone in a group."""
        shared = for_admins or self.who.is_admin or bool(self.who.group)
        record(self.change, self.signature, action, subject, detail, for_admins=shared)

    def require_manager_in_group(self, refusal: str) -> None:
        """Raise `Problem` with that text if a member would change a whole group's setting."""
        if self.who.group and not self.who.manages:
            raise Problem(Text(refusal))

    def short_time(self, at: float) -> str:
        """Write a Unix time without its year, in the bot's zone."""
        return datetime.fromtimestamp(at, self.settings.zone).strftime("%m-%d %H:%M")

    async def files(self, earlier: int = 1) -> list[str]:
        """Give the paths of the files that came with the command.

        If none did, take up to `earlier` of those sent just before it that still wait for words.
        """
        if not self.paths:
            sensor, limit = self.who.target.sensor, self.settings.limits.file_bytes
            paths = (path_of(self.workspace, sensor, block, limit) for block in self.blocks)
            came = await asyncio.to_thread(lambda: list(filter(None, paths)))
            self.paths = came or self.held.take(earlier)
        return self.paths

    async def session(self) -> Session:
        return await self.sessions.enter(self.who.conversation)


class Picker(Exception):
    """The words leave a choice, and this post, which offers it, is the command's answer."""

    def __init__(self, post: Post) -> None:
        self.post = post


class WrongWords(Exception):
    """The words fit none of the command's forms, so its usage is the answer."""


Handler = Callable[[Any, Chat, str], Awaitable[Post | None]]  # Unbound methods, both.
Redact = Callable[[Any, str], str]


@dataclass(frozen=True)
class Command:
    name: str
    args: str
    about: Text
    role: Role
    private: bool  # It shows or takes what a group must not see.
    handler: Handler
    redact: Redact | None = None  # For a command that takes secrets: its words without them.
    admins: bool = False  # Admins may give it too, whatever its role.

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.args}".rstrip()

    def is_open_to(self, who: Principal) -> bool:
        return self.allows(who) and not (self.private and who.group)

    def allows(self, who: Principal) -> bool:
        """Tell whether this person may give it, in a direct chat at least."""
        return who.role >= self.role or (self.admins and who.is_admin)


@dataclass(frozen=True)
class Family:
    """One heading of `/help`, and the classes whose commands stand under it."""

    title: Text
    groups: Sequence[type]

    @property
    def commands(self) -> list[Command]:
        return [each for group in self.groups for each in _declared_in(group)]


@dataclass(frozen=True)
class Typed:
    """A command as someone typed it."""

    name: str
    words: str
    likely: Command | None  # The command of that name, or else the nearest.
    after_mention: bool


def command(
    name: str,
    about: Text,
    *,
    args: str = "",
    role: Role = Role.MEMBER,
    private: bool = False,
    redact: Redact | None = None,
    admins: bool = False,
) -> Callable[[Handler], Command]:
    """Declare a command. It gets the words after its name, and returns None to answer later."""
    return lambda handler: Command(name, args, about, role, private, handler, redact, admins)


owner_command = functools.partial(command, role=Role.OWNER, private=True)
# For owners and admins. It works in a group too, unless it is declared `private`.
admin_command = functools.partial(command, role=Role.OWNER, admins=True)


def _declared_in(group: type) -> list[Command]:
    return [each for each in vars(group).values() if isinstance(each, Command)]


def first_word(words: str) -> tuple[str, str]:
    first, rest = [*words.split(maxsplit=1), "", ""][:2]
    return first, rest


def at_most(most: int, lines: Sequence[Text | str]) -> list[Text | str]:
    """Keep the first lines of a listing, and say how many more there are."""
    more = [Text("setup.more", count=len(lines) - most)] if len(lines) > most else []
    return [*lines[:most], *more]


def folded(word: str) -> str:
    """Normalise an id or a keyword, as a phone's or a Chinese keyboard may have typed it."""
    return unicodedata.normalize("NFKC", word[:200]).strip().strip("`#").lower()


class Commands:
    def __init__(self, families: Sequence[Family], groups: Sequence[object] = ()) -> None:
        """Without `groups`, an instance of each of the families' classes, it can only read."""
        self.families = families
        self._groups = {each.name: group for group in groups for each in _declared_in(type(group))}
        self.by_name = {each.name: each for family in families for each in family.commands}

    def read(self, text: str) -> Typed | None:
        """Read a command, or return None if the text is a message."""
        match = _COMMAND.match(text := _GARBLED_CONFIG.sub("/config ", text))
        name, words = (folded(match[2]), text[match.end() :].strip()) if match else ("", "")
        if not match or not name.isascii() or (name in _FOLDERS and words):
            # The last address of an MCP login is often pasted alone, and is not for the model.
            return self.read(f"/mcp login {text}") if LOGIN_ADDRESS.search(text) else None
        return Typed(name, words, self.by_name.get(name) or self.nearest(name), bool(match[1]))

    def read_each_line(self, text: str) -> list[Typed]:
        """Read several commands, one on each line. Any other text gives none."""
        lines = list(filter(str.strip, text[:_LONGEST_PASTE].splitlines()))
        if len(text) > _LONGEST_PASTE or not 1 < len(lines) <= _MOST_PASTED:
            return []
        if LOGIN_ADDRESS.search(text):  # It belongs to the line before it.
            return []
        found = [typed for typed in map(self.read, lines) if typed and typed.likely]
        return found if len(found) == len(lines) else []

    def nearest(self, name: str) -> Command | None:
        close = difflib.get_close_matches(name, self.by_name, n=1, cutoff=0.7)
        return self.by_name[close[0]] if close else None

    def permitted(self, who: Principal, typed: Typed) -> Command:
        """Return the command. Raises `Problem` if there is none, or this person may not give it."""
        found = typed.likely
        if typed.name not in self.by_name and typed.name in ChatSettings.known_keys():
            raise Problem(Text("commands.chat_key", name=typed.name))
        if found is None:
            raise Problem(Text("commands.unknown", name=typed.name))
        if found.name != typed.name:
            raise Problem(Text("commands.mistyped", name=typed.name, usage=found.usage))
        if not found.allows(who):
            key = "commands.admins_only" if found.admins else "commands.owners_only"
            raise Problem(Text(key, name=found.name))
        if found.private and who.group:
            raise Problem(Text("commands.not_in_groups", name=found.name))
        return found

    def without_secrets(self, found: Command, words: str) -> str:
        """Return the words as they may be shown and stored: unchanged, if they hold no secret."""
        if found.redact:
            return found.redact(self._groups[found.name], words)
        return hidden(words) if found.private else words

    async def run(self, chat: Chat, typed: Typed) -> Post | None:
        """Carry a command out. Raises `Problem` with whatever the person should hear instead."""
        found = self.permitted(chat.who, typed)
        try:
            return await found.handler(self._groups[found.name], chat, typed.words)
        except Picker as picker:
            return picker.post
        except WrongWords:
            raise Problem(Text("commands.usage", usage=found.usage)) from None
        except Problem:
            raise
        except Exception:
            log.exception("/%s failed", found.name)
            raise Problem(Text("commands.failed", name=found.name)) from None
