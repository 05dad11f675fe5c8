"""Holds back a command that arrives late, until the person who sent it says that it stands."""

import time
from dataclasses import dataclass, replace

from bot.access.people import Principal
from bot.commands.framework import Chat, Typed, folded
from bot.delivery.routing import Replies
from bot.sensor_protocol.messages import Block, Origin
from core.base.chat import Button, Post, inline
from core.base.ids import short_id
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.requests.request import Answer, Answerers, Request, RequestKind, Waiter
from core.requests.requests import Requests
from core.store.database import Change, Database
from core.store.inbox import LATE_SECONDS

_OPEN_SECONDS = 86_400
_MOST_OF_A_PERSON = 20
_LONGEST_LINE = 1000  # In a list. Its own question has shown it whole.
_NO = ("no", "不", "否", "不要", "不需要", "取消")


@dataclass(frozen=True)
class LateCommand:
    """A command as it may be shown and stored."""

    name: str
    words: str  # Without any secret.
    has_secret: bool  # Its true words are then only in memory.
    files: tuple[str, ...]  # The paths of those that came with it.

    @property
    def shown(self) -> str:
        """Spell the whole command for a message."""
        return inline(whole := f"/{self.name} {self.words}", len(whole))


LATE_COMMAND = RequestKind("late command", LateCommand)
LateRequest = Request[LateCommand]


def is_late(origin: Origin, not_before: float = 0) -> bool:
    """Tell whether it is old, counting from `not_before` if that is later. No time means new."""
    return bool(origin.sent_at and time.time() - max(origin.sent_at, not_before) > LATE_SECONDS)


def read_answer(words: str) -> tuple[str, bool]:
    """Read the words of `/confirm`: the id, if there is one, and whether the command stands."""
    given = folded(words).split()
    stands = not given or given[-1] not in _NO
    return " ".join(given if stands else given[:-1]), stands


class LateCommands:
    """Asks about late commands, and keeps their secrets off the disk meanwhile."""

    def __init__(self, db: Database, requests: Requests, replies: Replies) -> None:
        self._db, self._requests, self._replies = db, requests, replies
        self._secret_words: dict[str, str] = {}  # By request id.
        requests.on_expiry(LATE_COMMAND, self._forget_secret)

    def ask_which(self, chat: Chat, words: str) -> Post:
        """Ask which command is meant. Where that is clear, the intake has carried it out."""
        choices, (wanted, stands) = self._waiting(chat.who), read_answer(words)
        if wanted or not choices:
            raise Problem(Text("gateway.nothing_to_confirm"))
        lines = [f"- `{each.id}` {each.body.shown[:_LONGEST_LINE]}" for each in choices]
        question = Text("gateway.which_stands" if stands else "gateway.which_to_drop", lines=lines)
        ending = "" if stands else " no"
        buttons = tuple(Button(each.id, f"/confirm {each.id}{ending}") for each in choices)
        return Post(question, buttons)

    async def ask(self, chat: Chat, typed: Typed, origin: Origin) -> Post:
        """Keep the command, and return the question whether it still stands."""
        who, change = chat.who, chat.change
        assert typed.likely and origin.sent_at
        words = chat.secrets.mask(chat.commands.without_secrets(typed.likely, typed.words))
        files = [] if typed.name in ("pair", "reply") else await chat.files(earlier=0)
        for oldest in self._waiting(who)[: 1 - _MOST_OF_A_PERSON]:
            self._forget_secret(self._requests.withdraw(change, oldest), oldest)
        late = Request(
            LATE_COMMAND,
            short_id(6),
            LateCommand(typed.name, words, words != typed.words, tuple(files)),
            Waiter(who.target.sensor, who.conversation),  # `_waiting` looks for this.
            replace(who.target, reply_to=None),
            # Where the messenger does not say who sent it, anyone there may confirm it.
            Answerers(Role.STRANGER)
            if origin.anonymous or not who.identity
            else Answerers(people=(who.identity,)),
            expires=time.time() + _OPEN_SECONDS,
        )
        self._requests.open(change, late)
        if late.body.has_secret:
            change.then(lambda: self._secret_words.update({late.id: typed.words}))
        yes = Button(Text("gateway.confirm"), f"/confirm {late.id}")
        no = Button(Text("gateway.decline"), f"{yes.command} no")
        question = _card(late, "gateway.still_stands", when=chat.short_time(origin.sent_at))
        return replace(question, buttons=(yes, no))

    async def withdraw_forgotten(self) -> None:
        """Close the questions about commands whose secrets went with the last process."""
        change = Change()
        for late in self._requests.all_open(LATE_COMMAND):
            if late.body.has_secret:
                consequences = self._requests.withdraw(change, late)
                self._replies.send(consequences, late.chat, _card(late, "gateway.late_forgotten"))
        if change.steps:
            await self._db.commit(change)

    def meant_by(self, who: Principal, typed: Typed) -> LateRequest | None:
        """Find the command that a `/confirm` names, or the only one that it can mean."""
        if typed.name != "confirm":
            return None
        wanted, _ = read_answer(typed.words)
        fitting = [each for each in self._waiting(who) if wanted in ("", each.id)]
        return fitting[0] if len(fitting) == 1 else None

    def take(self, chat: Chat, late: LateRequest) -> tuple[Chat, Typed]:
        """Return the command as it was sent. It stays kept unless `chat.change` is committed."""
        sent, target = late.body, chat.who.target
        words = self._secret_words[late.id] if sent.has_secret else sent.words
        self._answer(chat, late, "yes")
        if self._replies.can_edit(target):
            self._replies.send(chat.change, target, _card(late, "gateway.confirmed"))
        links = [Block(type="resource_link", uri=path) for path in sent.files]
        typed = Typed(sent.name, words, chat.commands.by_name[sent.name], after_mention=False)
        return replace(chat, blocks=links, pressed=False), typed

    def decline(self, chat: Chat, late: LateRequest) -> Post:
        """Forget the command, and return what takes its question's place."""
        self._answer(chat, late, "no")
        return _card(late, "gateway.declined")

    def _waiting(self, who: Principal) -> list[LateRequest]:
        """List the commands that this person may confirm in this conversation, oldest first."""
        return [
            each
            for each in self._requests.open_for(LATE_COMMAND, who.target.sensor)
            if each.waiter.conversation == who.conversation
            and each.answerers.include(who.identity, who.role)
        ]

    def _answer(self, chat: Chat, late: LateRequest, value: str) -> None:
        too_late = Text("gateway.nothing_to_confirm")
        self._requests.answer(chat.change, late, Answer(value, chat.who.identity), too_late)
        self._forget_secret(chat.change, late)

    def _forget_secret(self, change: Change, late: LateRequest) -> None:
        change.then(lambda: self._secret_words.pop(late.id, None))


def _card(late: LateRequest, text: str, **values: object) -> Post:
    """Make a post that takes the place of the earlier ones about this command."""
    return Post(Text(text, command=late.body.shown, **values), key=f"late-{late.id}")
