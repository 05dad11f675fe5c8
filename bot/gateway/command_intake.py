"""Takes a command in: one transaction holds its effects, its answer and its message's key."""

import asyncio
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.access.people import Access, Principal
from bot.commands.confirm import as_confirmation
from bot.commands.framework import Chat, Commands, Typed
from bot.commands.late import LateCommands, is_late, read_answer
from bot.commands.questions import CommandQuestions
from bot.commands.runs.words import as_reply, naming
from bot.delivery.routing import Replies
from bot.gateway.screening import Screening
from bot.gateway.slow_commands import SlowCommand, SlowCommands, pasted_key
from bot.media.held_messages import HeldFiles, HeldMessages
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Block, Meta, Origin, Prompt
from core.base.chat import Post, StopReason, inline
from core.base.rights import Role
from core.base.shares import work_for
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.requests.confirmations import Confirmations
from core.requests.requests import AlreadySettled, Requests
from core.store.database import Change, Database
from core.store.inbox import Inbox
from core.store.sessions import Sessions
from core.workspace.workspace import Workspace

Outcome = Literal["turn", "obeyed", "declined", "ignored"]  # What became of a prompt.

_MOST_RESTARTS = 3


@dataclass
class _Call:
    """One command on its way."""

    who: Principal
    key: str
    typed: Typed
    prompt: Prompt
    last: bool  # Of the commands in its message.
    stored: SlowCommand | None = None  # Once it has stepped aside.
    ahead: Sequence[asyncio.Event] = ()  # The ends of those that it then waits for.
    outcome: asyncio.Future[Outcome] = field(default_factory=asyncio.Future)  # For its sensor.

    async def await_turn(self) -> None:
        """Wait for those ahead. The work then counts against its sender's usual shares."""
        work_for(self.who.claimant)
        for end in self.ahead:
            await end.wait()


@dataclass(frozen=True)
class CommandIntake:
    home: Home
    settings: JsonFile[Settings]
    secrets: Secrets
    db: Database
    inbox: Inbox
    sessions: Sessions
    requests: Requests
    confirmations: Confirmations
    replies: Replies
    screening: Screening
    held_messages: HeldMessages
    late: LateCommands
    commands: Commands
    access: Access
    slow: SlowCommands
    _tasks: Tasks = field(init=False, default_factory=Tasks)

    def continued(self, who: Principal, text: str) -> Typed | None:
        """Read a message that answers a command's or a run's question as the command it means."""
        begun = CommandQuestions(self.requests).begun_by(who)
        command = f"{begun} {text}" if begun else as_confirmation(self.confirmations, who, text)
        command = command or as_reply(self.requests, who, text)
        return self.commands.read(command) if command else None

    def of_guest(self, who: Principal, text: str) -> Typed | None:
        """Read the message of a stranger whom a question was put to as the command it means."""
        command = as_reply(self.requests, who, text) if who.role is Role.STRANGER else None
        return self.commands.read(command) if command else None

    async def screen(self, who: Principal, key: str, text: str, typed: Typed | None) -> None:
        """Screen a prompt; a `/confirm` as the command it confirms, so a stranger can pair."""
        if typed and (late := self.late.meant_by(who, typed)):
            typed = replace(typed, name=late.body.name)
        is_reply = who.role is Role.STRANGER and typed and typed.name == "reply"
        is_guest = bool(is_reply and naming(self.requests, who))
        await self.screening.screen(who, key, text, typed, is_guest=is_guest)

    async def obey_earlier(
        self, who: Principal, key: str, commands: list[Typed], prompt: Prompt
    ) -> None:
        """Carry out the commands pasted before the last, each as a message of its own."""
        for number, typed in enumerate(commands):
            if not await self.inbox.has(its_key := pasted_key(key, number)):
                await self.screen(who, its_key, prompt.text, typed)
                await self.obey(who, its_key, typed, prompt, last=False)

    async def obey(
        self, who: Principal, key: str, typed: Typed, prompt: Prompt, *, last: bool = True
    ) -> Outcome:
        """Carry a command out, and commit its answer. Its text, with any secret, is not stored.

        For one that steps aside, this returns as soon as the command itself is stored.
        """
        async with self.held_messages.reserved(who) as held:
            call = _Call(who, key, typed, prompt, last)
            self._start(call, held)
            return await call.outcome

    async def resume(self, link: Link) -> None:
        """Go on with a connected sensor's commands that the last run left unfinished."""
        if not (left := self.slow.take_left(change := Change(), link.sensor.name)):
            return
        await self.db.commit_with_retries(change)
        for slow in left:
            origin = Origin.model_validate(slow.origin | {"sent_at": None})  # It came in time.
            who = self.access.identify(link.sensor, origin)
            typed = Typed(slow.name, slow.words, self.commands.nearest(slow.name), False)
            blocks = [Block(type="resource_link", uri=path) for path in slow.files]
            meta = Meta.model_validate({"purrcat.origin": origin, "purrcat.pressed": slow.pressed})
            call = _Call(who, slow.key, typed, Prompt(prompt=blocks, _meta=meta), slow.last, slow)
            call.ahead = self.slow.begin(slow)
            call.outcome.set_result("obeyed")
            self._start(call, HeldFiles([]))

    async def close(self) -> None:
        """Stop the commands under way. Those that are stored go on after the next start."""
        await self._tasks.close()

    def _start(self, call: _Call, held: HeldFiles) -> None:
        async def work() -> None:
            try:
                outcome = await self._carry_out(call, held)
            except Exception as error:
                if call.outcome.done():
                    raise
                call.outcome.set_exception(error)
            else:
                if not call.outcome.done():
                    call.outcome.set_result(outcome)

        def ended(_: object) -> None:
            call.outcome.cancel()
            self.slow.end(call.key)

        self._tasks.start(work()).add_done_callback(ended)

    async def _carry_out(self, call: _Call, held: HeldFiles) -> Outcome:
        who, typed, prompt = call.who, call.typed, call.prompt
        workspace = Workspace(self.home, who.space, lambda: self.settings.value)
        chat = Chat(
            *(who, call.key, self._begin(who), prompt.prompt, prompt.meta.pressed, held, workspace),
            *(self.settings.value, self.secrets, self.sessions, self.commands),
            functools.partial(self._step_aside, call),
            waits=call.last and prompt.meta.wait and who.turn_role is Role.OWNER,
            mentions=prompt.meta.mentions,
        )
        origin, asked_at = prompt.meta.origin, 0.0
        try:
            if call.stored:
                await call.await_turn()
                _require_repeatable(call.stored)
            late, (_, stands) = self.late.meant_by(who, typed), read_answer(typed.words)
            if late and stands:
                # It cannot be older than the question, so no wrong clock locks anyone out.
                (chat, typed), asked_at = self.late.take(chat, late), late.asked
                call.typed = typed
                self.screening.check_clock(who, origin, asked_at)
            if typed.name == "pair" and origin.anonymous:
                raise Problem(Text("gateway.anonymous"))
            post: Post | None
            if held_back := typed.name != "confirm" and is_late(origin, asked_at):
                self.commands.permitted(who, typed)
                post = await self.late.ask(chat, typed, origin)
            elif late and not stands:
                post = self.late.decline(chat, late)
            else:
                if self.slow.follows_one(call.key):
                    await chat.step_aside()
                post = await self.commands.run(chat, typed)
            change = chat.change
            self.held_messages.consume(change, held)
        except Problem as problem:
            return await self._refuse(call, problem)
        if post and post.key and not post.buttons and not chat.pressed:
            post = self.replies.close_card(change, who.target, post)
        try:
            await self._commit_answer(change, call, post, None if chat.goes_on else "end_turn")
        except AlreadySettled as problem:
            return await self._refuse(call, problem)
        return "declined" if held_back else "obeyed"

    async def _step_aside(self, call: _Call, chat: Chat) -> None:
        """Store the command, let its chat and its sensor go on, and wait for its turn."""
        if call.stored:
            return
        who, typed, change = call.who, call.typed, chat.change
        found = self.commands.permitted(who, typed)
        words = self.secrets.mask(self.commands.without_secrets(found, typed.words))
        slow = SlowCommand(
            *(call.key, who.target.sensor, call.prompt.meta.origin.model_dump(), typed.name),
            *(words, words != typed.words, tuple(await chat.files(earlier=0))),
            *(chat.pressed, call.last, time.time()),
        )
        self.slow.require_room(slow, who.role)
        self.slow.keep(change, slow)
        self.held_messages.consume(change, chat.held)
        self.inbox.add_handled(change, call.key)
        await self.db.commit(change)
        chat.change, chat.held.files, chat.held.taken = Change(), [], []
        call.stored, call.ahead = slow, self.slow.begin(slow)
        if not call.outcome.done():
            call.outcome.set_result("obeyed")
        await call.await_turn()

    async def _refuse(self, call: _Call, problem: Problem) -> Outcome:
        """Tell why a command was not carried out, and store nothing else of it."""
        await self._commit_answer(self._begin(call.who), call, Post(problem.text), "refusal")
        return "declined"

    async def _commit_answer(
        self, change: Change, call: _Call, post: Post | None, stop: StopReason | None
    ) -> None:
        self.inbox.add_handled(change, call.key)
        if post:
            self.replies.respond(change, call.who.target, post, stop if call.last else None)
        if call.stored:  # Its sensor will not send it again, so a full disk is waited out.
            self.slow.drop(change, call.key)
        await (self.db.commit_with_retries if call.stored else self.db.commit)(change)

    def _begin(self, who: Principal) -> Change:
        self.replies.note_speaker(change := Change(), who)
        return change


def _require_repeatable(slow: SlowCommand) -> None:
    """Raise `Problem` for a command whose secret is gone, or that may be what ends the service."""
    if slow.has_secret or slow.restarts > _MOST_RESTARTS:
        raise Problem(
            Text("gateway.interrupted", command=inline(f"/{slow.name} {slow.words}", 300))
        )
