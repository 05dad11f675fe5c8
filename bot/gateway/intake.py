"""Takes a prompt in: one transaction stores a message for its turn, or carries a command out."""

import asyncio
import json
import uuid

from bot.commands.framework import Chat, Commands, Typed
from bot.commands.run_words import as_reply
from bot.gateway.access import Principal
from bot.gateway.attachments import read_blocks, store_upload
from bot.gateway.manifests import Sensor
from bot.gateway.older import unlabelled
from bot.gateway.params import Origin, Prompt, Upload
from bot.gateway.rates import Rate
from bot.gateway.voice_notes import MOST_WAITING, Note, VoiceNotes
from bot.parts import Parts
from core.chat import Post, StopReason, Target
from core.locks import Locks
from core.models.messages import Picture
from core.rights import Role
from core.store.database import Change
from core.store.inbox import Input
from core.texts import Problem, Text
from core.tools.files.workspace import Workspace

_STRANGERS_A_MINUTE = 30


class Refusal(Problem):
    """The prompt will never be accepted."""


class Intake:
    def __init__(self, parts: Parts, commands: Commands) -> None:
        self._parts, self._commands = parts, commands
        self.voice_notes = VoiceNotes(parts)
        self._chat_locks = Locks()
        self._a_minute = Rate(60)

    async def accept(self, sensor: Sensor, prompt: Prompt) -> str:
        """The prompt's id, once it is committed. A chat's prompts are taken strictly in order."""
        parts, origin = self._parts, prompt.meta.origin
        prompt_id = origin.message_id or uuid.uuid4().hex
        key = json.dumps([sensor.name, origin.chat_id, prompt_id])
        async with self._chat_locks.hold((sensor.name, origin.chat_id)):
            await parts.settings.current()
            if origin.message_id and await parts.inbox.has(key):
                return prompt_id
            who, text = parts.access.identify(sensor, origin), prompt.text
            was_typed = who.role is not Role.EVENT and not prompt.meta.spoken
            text = text if origin.sender_id else unlabelled(text)
            typed = self._commands.read(text) if was_typed else None
            if _is_overheard(who, origin, typed):
                return prompt_id
            if typed and (pasted := self._commands.read_each_line(text)):
                *earlier, typed = pasted
                await self._obey_first(who, key, earlier, prompt)
            await self._screen(who, key, text, typed)
            if typed := typed or (None if prompt.meta.spoken else await self._continued(who, text)):
                await self._obey(who, key, typed, prompt)
            else:
                await self._store(who, key, sensor, prompt)
        return prompt_id

    async def upload(self, sensor: Sensor, upload: Upload) -> str:
        parts = self._parts
        limit = (await parts.settings.current()).limits.file_bytes
        who = parts.access.identify(sensor, upload.meta.origin)
        if who.role is Role.STRANGER:
            raise Refusal(Text("gateway.stranger"))
        arguments = self._workspace(who), sensor.name, upload.name, upload.content_b64, limit
        return await asyncio.to_thread(store_upload, *arguments)

    async def _screen(self, who: Principal, key: str, text: str, typed: Typed | None) -> None:
        """Raises `Refusal`, having told the chat unless it has been told already."""
        parts, limits = self._parts, self._parts.settings.value.limits
        change, speaker = Change(), who.identity or who.space.key
        name = typed.name if typed else ""
        if name == "pair" and who.role is not Role.OWNER:
            if parts.pairing.may_guess(speaker):
                return
            reason, tell = Text("people.too_many_guesses"), self._a_minute.allow((speaker, 0), 1)
        elif who.role is Role.STRANGER:
            reason = Text("gateway.strange_group") if who.group else Text("gateway.stranger")
            mark = f"stranger {who.group or speaker}"
            tell = await parts.marks.get(mark) is None
            tell = tell and self._a_minute.allow(None, _STRANGERS_A_MINUTE)
            parts.marks.set(change, mark)
        elif who.role is Role.MEMBER and not self._a_minute.allow(
            (speaker, "stop") if name == "stop" else speaker, limits.member_messages_per_minute
        ):
            reason = Text("gateway.too_fast", limit=limits.member_messages_per_minute)
            tell = self._a_minute.allow((speaker, 0), 1)
        elif (size := len(text.encode())) > limits.message_bytes:
            reason, tell = Text("gateway.too_long", size=size, limit=limits.message_bytes), True
        else:
            return
        if who.role is Role.EVENT:
            parts.notices.tell_once(f"event size {speaker}", reason)
        elif tell:
            parts.inbox.add_handled(change, key)
            self._answer(change, who.target, Post(reason), "refusal")
            await parts.db.commit(change)
        raise Refusal(reason)

    async def _continued(self, who: Principal, text: str) -> Typed | None:
        """A message that answers a command's question is the rest of that command."""
        begun = self._parts.questions.begun_by(who)
        command = f"{begun} {text}" if begun else await as_reply(self._parts, who, text)
        return self._commands.read(command) if command else None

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
    ) -> None:
        """A command's text is never stored, so neither is a secret in it."""
        parts = self._parts
        chat = Chat(
            parts, self._commands, who, key, self._greeted(who, rebind=False), prompt.prompt
        )
        stop: StopReason = "end_turn"
        try:
            post = await self._commands.run(chat, typed)
            change = chat.change
        except Problem as problem:
            post, stop, change = Post(problem.text), "refusal", self._greeted(who, rebind=False)
        parts.inbox.add_handled(change, key)
        if post:
            self._answer(change, who.target, post, stop if last else None)
        await parts.db.commit(change)

    async def _store(self, who: Principal, key: str, sensor: Sensor, prompt: Prompt) -> None:
        parts, text = self._parts, prompt.text
        change = self._greeted(who, rebind=True)
        pictures: list[Picture] = []
        clips: list[str] = []
        if blocks := [block for block in prompt.prompt if block.type != "text"]:
            limit = parts.settings.value.limits.file_bytes
            lines, pictures, clips, faults = await asyncio.to_thread(
                read_blocks, self._workspace(who), sensor.name, blocks, limit
            )
            text = "\n".join(filter(None, [text, *lines]))
            if faults and who.role is not Role.EVENT:
                self._answer(change, who.target, Post(Text("config.lines", lines=faults)), None)
        text = parts.secrets.mask(text.strip())
        if who.role is Role.EVENT:
            item = Input(key, "event", who.role, text, sensor.name, None, tuple(pictures))
        else:
            item = Input(
                key, "message", who.turn_role, text, who.speaker, who.target, tuple(pictures)
            )
        if text:
            alone = not prompt.text.strip() and 0 < len(clips) == len(blocks)
            await self._submit(change, who, item, tuple(clips), alone=alone)
        elif item.asker:
            parts.inbox.add_handled(change, key)
            self._answer(change, who.target, Post(Text("gateway.empty")), "end_turn")
        await parts.db.commit(change)

    async def _submit(
        self, change: Change, who: Principal, item: Input, clips: tuple[str, ...], *, alone: bool
    ) -> None:
        """A recording is transcribed first, and what its chat sends meanwhile waits behind it."""
        parts, lane = self._parts, (who.target.sensor, who.target.chat_id)
        session = await parts.sessions.enter(who.space, who.conversation)
        ahead = self.voice_notes.waiting(lane)
        if clips and sum(bool(note.clips) for note in ahead) >= MOST_WAITING:
            reason = Text("voice.too_many", limit=MOST_WAITING)
            if item.asker:
                parts.inbox.add_handled(change, item.key)
                self._answer(change, who.target, Post(reason), "refusal")
                await parts.db.commit(change)
            raise Refusal(reason)
        if clips or ahead:
            self.voice_notes.hold(change, Note(lane, session.id, item, clips, alone))
        else:
            parts.agent.submit(change, session, item)

    def _greeted(self, who: Principal, *, rebind: bool) -> Change:
        """A change that begins by noting the chat, and giving an owner what waited for them."""
        change = Change()
        if who.role >= Role.MEMBER:
            self._parts.chats.note(change, who, bound=True if rebind else None)
        if who.space.is_owner:
            self._parts.courier.release(change, Target(who.target.sensor, who.target.chat_id))
        return change

    def _answer(self, change: Change, target: Target, post: Post, stop: StopReason | None) -> None:
        answers = (target.reply_to,) if target.reply_to else ()
        self._parts.replies.send(change, target, post, stop, answers)

    def _workspace(self, who: Principal) -> Workspace:
        return Workspace(self._parts.home, who.space, lambda: self._parts.settings.value)


def _is_overheard(who: Principal, origin: Origin, typed: Typed | None) -> bool:
    """Said in a group, and not to the bot. A command that is nothing like ours, or that
    mentions someone else, is another bot's."""
    addressed = origin.mentioned or bool(typed and typed.likely and not typed.after_mention)
    return bool(who.group) and who.role is not Role.EVENT and not addressed
