"""Takes a command in: one transaction holds its effects, its answer and its message's key."""

from dataclasses import dataclass, replace
from typing import Literal

from bot.access.people import Principal
from bot.commands.confirm import as_confirmation
from bot.commands.framework import Chat, Commands, Typed
from bot.commands.late import LateCommands, is_late, read_answer
from bot.commands.questions import CommandQuestions
from bot.commands.runs.words import as_reply
from bot.delivery.routing import Replies
from bot.gateway.screening import Screening
from bot.media.held_messages import HeldFiles, HeldMessages
from bot.sensor_protocol.messages import Prompt
from core.base.chat import Post, StopReason
from core.base.rights import Role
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

    def continued(self, who: Principal, text: str) -> Typed | None:
        """Read a message that answers a command's or a run's question as the command it means."""
        begun = CommandQuestions(self.requests).begun_by(who)
        command = f"{begun} {text}" if begun else as_confirmation(self.confirmations, who, text)
        command = command or as_reply(self.requests, who, text)
        return self.commands.read(command) if command else None

    async def screen(self, who: Principal, key: str, text: str, typed: Typed | None) -> None:
        """Screen a prompt; a `/confirm` as the command it confirms, so a stranger can pair."""
        if typed and (late := self.late.meant_by(who, typed)):
            typed = replace(typed, name=late.body.name)
        await self.screening.screen(who, key, text, typed)

    async def obey_earlier(
        self, who: Principal, key: str, commands: list[Typed], prompt: Prompt
    ) -> None:
        """Carry out the commands pasted before the last, each as a message of its own."""
        for number, typed in enumerate(commands):
            if not await self.inbox.has(its_key := f"{key}#{number}"):
                await self.screen(who, its_key, prompt.text, typed)
                await self.obey(who, its_key, typed, prompt, last=False)

    async def obey(
        self, who: Principal, key: str, typed: Typed, prompt: Prompt, *, last: bool = True
    ) -> Outcome:
        """Carry a command out, and commit its answer. Its text, with any secret, is not stored."""
        async with self.held_messages.reserved(who) as held:
            return await self._carry_out(who, key, typed, prompt, held, last=last)

    async def _carry_out(
        self, who: Principal, key: str, typed: Typed, prompt: Prompt, held: HeldFiles, *, last: bool
    ) -> Outcome:
        workspace = Workspace(self.home, who.space, lambda: self.settings.value)
        chat = Chat(
            *(who, key, self._begin(who), prompt.prompt, prompt.meta.pressed, held, workspace),
            *(self.settings.value, self.secrets, self.sessions, self.commands),
            waits=last and prompt.meta.wait and who.turn_role is Role.OWNER,
        )
        origin, asked_at = prompt.meta.origin, 0.0
        try:
            late, (_, stands) = self.late.meant_by(who, typed), read_answer(typed.words)
            if late and stands:
                # It cannot be older than the question, so no wrong clock locks anyone out.
                (chat, typed), asked_at = self.late.take(chat, late), late.asked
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
                post = await self.commands.run(chat, typed)
            change = chat.change
            self.held_messages.consume(change, held)
        except Problem as problem:
            return await self._refuse(who, key, problem, last=last)
        if post and post.key and not post.buttons and not chat.pressed:
            post = self.replies.close_card(change, who.target, post)
        try:
            await self._commit_answer(
                change, who, key, post, "end_turn" if last and not chat.goes_on else None
            )
        except AlreadySettled as problem:
            return await self._refuse(who, key, problem, last=last)
        return "declined" if held_back else "obeyed"

    async def _refuse(self, who: Principal, key: str, problem: Problem, *, last: bool) -> Outcome:
        """Tell why a command was not carried out, and store nothing else of it."""
        change = self._begin(who)
        await self._commit_answer(change, who, key, Post(problem.text), "refusal" if last else None)
        return "declined"

    async def _commit_answer(
        self, change: Change, who: Principal, key: str, post: Post | None, stop: StopReason | None
    ) -> None:
        self.inbox.add_handled(change, key)
        if post:
            self.replies.respond(change, who.target, post, stop)
        await self.db.commit(change)

    def _begin(self, who: Principal) -> Change:
        self.replies.note_speaker(change := Change(), who)
        return change
