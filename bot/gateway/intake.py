"""Takes a prompt in: one transaction stores a message for its turn, or carries a command out."""

import asyncio
import uuid
from dataclasses import replace
from typing import Literal

from bot.access.people import Principal
from bot.commands.framework import Chat, Commands, Typed
from bot.commands.late import LateCommands, is_late, read_answer
from bot.commands.parts import Parts
from bot.commands.runs.words import as_reply
from bot.delivery.attachments import Attachments, quoted, read_blocks, store_upload, unread
from bot.gateway.clock_check import check_clock
from bot.gateway.screening import Refusal, Screening
from bot.media.held_messages import MOST_WAITING, HeldFiles, HeldMessage, HeldMessages
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Meta, Origin, Prompt, Upload
from core.base.chat import Post, StopReason, Target
from core.base.conversation import OWNER_CHAT
from core.base.locks import Locks
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.requests.requests import AlreadySettled
from core.store.database import Change
from core.store.inbox import Input, message_key
from core.workspace.workspace import Workspace

Outcome = Literal["turn", "obeyed", "declined", "ignored"]


class Intake:
    def __init__(self, parts: Parts, commands: Commands, held_messages: HeldMessages) -> None:
        self._parts, self.commands = parts, commands
        self.held_messages = held_messages
        self._chat_locks = Locks()
        self._screening = Screening(parts)
        self.late = LateCommands(parts.db, parts.requests, parts.replies, parts.secrets)

    async def accept(self, sensor: Sensor, prompt: Prompt) -> tuple[str, Outcome]:
        """The prompt's id and fate, once it is committed. A chat's are taken strictly in order."""
        parts, origin = self._parts, prompt.meta.origin
        prompt_id = origin.message_id or uuid.uuid4().hex
        key = message_key(sensor.name, origin.chat_id, prompt_id)
        async with self._chat_locks.hold((sensor.name, origin.chat_id)):
            await parts.settings.current()
            if origin.message_id and await parts.inbox.has(key):
                return prompt_id, "ignored"
            who, text = parts.access.identify(sensor, origin), prompt.text
            was_typed = who.role is not Role.EVENT and not prompt.meta.spoken
            typed = self.commands.read(text) if was_typed else None
            if _is_overheard(who, origin, typed):
                return prompt_id, "ignored"
            if typed and (pasted := self.commands.read_each_line(text)):
                *earlier, typed = pasted
                await self._obey_first(who, key, earlier, prompt)
            await self._screen(who, key, text, typed)
            check_clock(self._parts, who, origin)
            if typed := typed or (None if prompt.meta.spoken else await self._continued(who, text)):
                return prompt_id, await self._obey(who, key, typed, prompt)
            return prompt_id, await self._store(who, key, sensor, prompt)

    async def upload(self, sensor: Sensor, upload: Upload) -> str:
        parts = self._parts
        limit = (await parts.settings.current()).limits.file_bytes
        who = parts.access.identify(sensor, upload.meta.origin)
        if who.role is Role.STRANGER:
            raise Refusal(Text("gateway.stranger"))
        arguments = self._workspace(who), sensor.name, upload.name, upload.content_b64, limit
        return await asyncio.to_thread(store_upload, *arguments)

    async def ask_if_late(self, sensor: Sensor, meta: Meta, command: str) -> bool:
        """Ask a person about a late call of theirs, by the command that does the same.
        Returns whether the call must be left undone."""
        origin = meta.origin
        who = self._parts.access.identify(sensor, origin)
        if who.role < Role.MEMBER or not is_late(origin):
            return False
        typed, message_id = self.commands.read(command), origin.message_id or uuid.uuid4().hex
        assert typed
        key = message_key(sensor.name, origin.chat_id, message_id, "late", typed.name)
        async with self._chat_locks.hold((sensor.name, origin.chat_id)):
            if not await self._parts.inbox.has(key):
                await self._screen(who, key, command, typed)
                await self._obey(who, key, typed, Prompt(prompt=[], _meta=meta))
        return True

    async def _screen(self, who: Principal, key: str, text: str, typed: Typed | None) -> None:
        """Screen a `/confirm` as the command that it confirms, so that a stranger can pair."""
        if typed and (late := self.late.meant_by(who, typed)):
            typed = replace(typed, name=late.body.name)
        await self._screening.screen(who, key, text, typed)

    async def _continued(self, who: Principal, text: str) -> Typed | None:
        """A message that answers a command's question is the rest of that command."""
        begun = self._parts.questions.begun_by(who)
        command = f"{begun} {text}" if begun else as_reply(self._parts.requests, who, text)
        return self.commands.read(command) if command else None

    async def _obey_first(
        self, who: Principal, key: str, commands: list[Typed], prompt: Prompt
    ) -> None:
        """Of commands pasted together, each but the last is a message of its own."""
        for number, typed in enumerate(commands):
            if not await self._parts.inbox.has(its_key := f"{key}#{number}"):
                await self._screen(who, its_key, prompt.text, typed)
                await self._obey(who, its_key, typed, prompt, last=False)

    async def _obey(
        self, who: Principal, key: str, typed: Typed, prompt: Prompt, *, last: bool = True
    ) -> Outcome:
        async with self.held_messages.reserved(who) as held:
            return await self._carry_out(who, key, typed, prompt, held, last=last)

    async def _carry_out(
        self, who: Principal, key: str, typed: Typed, prompt: Prompt, held: HeldFiles, *, last: bool
    ) -> Outcome:
        """A command's text is never stored, so neither is a secret in it."""
        parts, change = self._parts, self._greeted(who, rebind=False)
        chat = Chat(
            parts, self.commands, who, key, change, prompt.prompt, prompt.meta.pressed, held
        )
        origin, asked_at = prompt.meta.origin, 0.0
        try:
            late, (_, stands) = self.late.meant_by(who, typed), read_answer(typed.words)
            if late and stands:
                # It cannot be older than the question, so no wrong clock locks anyone out.
                (chat, typed), asked_at = self.late.take(chat, late), late.asked
                check_clock(parts, who, origin, asked_at)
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
            post = parts.replies.close_card(change, who.target, post)
        try:
            await self._commit_answer(change, who, key, post, "end_turn" if last else None)
        except AlreadySettled as problem:
            return await self._refuse(who, key, problem, last=last)
        return "declined" if held_back else "obeyed"

    async def _refuse(self, who: Principal, key: str, problem: Problem, *, last: bool) -> Outcome:
        """Tell why a command was not carried out, and store nothing else of it."""
        change = self._greeted(who, rebind=False)
        await self._commit_answer(change, who, key, Post(problem.text), "refusal" if last else None)
        return "declined"

    async def _commit_answer(
        self, change: Change, who: Principal, key: str, post: Post | None, stop: StopReason | None
    ) -> None:
        self._parts.inbox.add_handled(change, key)
        if post:
            self._parts.replies.respond(change, who.target, post, stop)
        await self._parts.db.commit(change)

    async def _store(self, who: Principal, key: str, sensor: Sensor, prompt: Prompt) -> Outcome:
        parts, limits = self._parts, self._parts.settings.value.limits
        change, came = self._greeted(who, rebind=True), Attachments()
        if blocks := [block for block in prompt.prompt if block.type != "text"]:
            arguments = self._workspace(who), sensor.name, blocks, limits.file_bytes
            came = await asyncio.to_thread(read_blocks, *arguments)
        quotes = quoted(prompt.meta.quotes, limits.message_bytes)
        text = "\n".join(filter(None, [quotes, prompt.text, *came.lines])).strip()
        lost, why = unread(prompt.meta.unread, limits.file_bytes)
        if (faults := [*came.faults, *why]) and who.role is not Role.EVENT:
            post = Post(Text("config.lines", lines=faults))
            parts.replies.respond(change, who.target, post, None if text else "refusal")
        if text:
            text, pictures = parts.secrets.mask("\n".join([text, *lost])), tuple(came.pictures)
            if who.role is Role.EVENT:
                item = Input(key, "event", who.role, text, sensor.name, None, pictures)
            else:
                item = Input(key, "message", who.turn_role, text, who.speaker, who.target, pictures)
            files = tuple(map(parts.secrets.mask, came.files))
            item = replace(item, sent_at=prompt.meta.origin.sent_at, files=files)
            alone = not prompt.text.strip() and 0 < len(came.clips) == len(blocks)
            early = prompt.meta.more and not came.clips
            await self._submit(change, who, item, tuple(came.clips), alone=alone, early=early)
        elif lost and who.role is not Role.EVENT:  # It starts no turn, but the next may mean it.
            note = parts.secrets.mask("\n".join(lost))
            session = await parts.sessions.enter(who.conversation)
            parts.inbox.submit(
                change, session, Input(key, "report", Role.EVENT, note, "attachment")
            )
        elif who.role is not Role.EVENT:
            parts.inbox.add_handled(change, key)
            if not faults:
                parts.replies.respond(change, who.target, Post(Text("gateway.empty")), "end_turn")
        await parts.db.commit(change)
        return "turn" if text else "declined"

    async def _submit(
        self,
        change: Change,
        who: Principal,
        item: Input,
        clips: tuple[str, ...],
        *,
        alone: bool,
        early: bool,
    ) -> None:
        """A recording waits for its transcript and a picture for its words, and what their chat
        sends meanwhile waits behind them."""
        parts, lane = self._parts, (who.target.sensor, who.target.chat_id)
        session = await parts.sessions.enter(who.conversation)
        ahead = self.held_messages.waiting(lane)
        if clips and sum(bool(note.clips) for note in ahead) >= MOST_WAITING:
            reason = Text("voice.too_many", limit=MOST_WAITING)
            if item.asker:
                parts.inbox.add_handled(change, item.key)
                parts.replies.respond(change, who.target, Post(reason), "refusal")
                await parts.db.commit(change)
            raise Refusal(reason)
        if clips or ahead or early:
            held = HeldMessage(lane, session.id, item, clips, alone, early, who.identity)
            self.held_messages.hold(change, held)
        else:
            parts.inbox.submit(change, session, item)

    def _greeted(self, who: Principal, *, rebind: bool) -> Change:
        """A change that begins by noting the chat, and giving an owner what waited for them."""
        change = Change()
        if who.role >= Role.MEMBER:
            self._parts.chats.note(change, who, bound=True if rebind else None)
        if who.conversation == OWNER_CHAT:
            self._parts.sender.release(change, Target(who.target.sensor, who.target.chat_id))
        return change

    def _workspace(self, who: Principal) -> Workspace:
        return Workspace(self._parts.home, who.space, lambda: self._parts.settings.value)


def _is_overheard(who: Principal, origin: Origin, typed: Typed | None) -> bool:
    """Said in a group, and not to the bot. A command that is nothing like ours, or that
    mentions someone else, is another bot's."""
    addressed = origin.mentioned or bool(typed and typed.likely and not typed.after_mention)
    return bool(who.group) and who.role is not Role.EVENT and not addressed
