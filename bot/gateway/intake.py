"""Takes prompts and files in. One transaction stores a message for its turn."""

import asyncio
import uuid
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from bot.access.people import Access, Principal
from bot.commands.late import is_late
from bot.delivery.attachments import Attachments, quoted, read_blocks, store_upload, unread
from bot.delivery.notices import Notices
from bot.delivery.offers import OwnWords
from bot.delivery.routing import Replies
from bot.gateway.chat_order import ChatOrder
from bot.gateway.command_intake import CommandIntake, Outcome
from bot.gateway.screening import Refusal, Screening
from bot.gateway.talk_intake import TalkIntake
from bot.media.held_messages import MOST_WAITING, HeldMessage, HeldMessages, lane_of
from bot.media.linked_documents import LinkedDocuments
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Meta, Origin, Prompt, Upload
from core.base.chat import Post
from core.base.messages import Json
from core.base.rights import Role
from core.base.shares import work_for
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.store import links
from core.store.audit import record
from core.store.database import Change, Database
from core.store.inbox import Inbox, Input, message_key
from core.store.pictures import Pictures
from core.store.sessions import Sessions
from core.workspace.workspace import Workspace

_LONGEST_NOTICE = 4000


@dataclass(frozen=True)
class Intake:
    home: Home
    settings: JsonFile[Settings]
    secrets: Secrets
    db: Database
    inbox: Inbox
    sessions: Sessions
    access: Access
    replies: Replies
    notices: Notices
    screening: Screening
    held_messages: HeldMessages
    command_intake: CommandIntake
    talk_intake: TalkIntake
    linked_documents: LinkedDocuments
    _order: ChatOrder = field(init=False, default_factory=ChatOrder)

    async def prompt(self, link: Link, params: object) -> Json:
        """`session/prompt`: take a prompt in, and answer once it is committed."""
        prompt, sensor = Prompt.model_validate(params), link.sensor
        asks_for_credentials = not (link.prompted or sensor.is_bundled or all(sensor.env.values()))
        link.prompted = True
        if prompt.meta.notice or (asks_for_credentials and not prompt.meta.origin.sender_id):
            # With other values the same complaint is news again.
            topic = f"{sensor.name} {sensor.env} {prompt.text}"
            words = OwnWords(prompt.text[:_LONGEST_NOTICE])
            await self.notices.store(topic, Text("sensors.says", name=sensor.name, text=words))
            if prompt.meta.notice:
                return {"accepted": True, "promptId": "notice"}
        try:
            prompt_id, outcome = await self._accept(sensor, prompt)
        except Refusal as refusal:
            who = self.access.identify(sensor, prompt.meta.origin)
            language = self.settings.value.language_in(who.space)
            return {"accepted": False, "reason": refusal.text.render(language)}
        return {"accepted": True, "promptId": prompt_id, "_meta": {"purrcat.outcome": outcome}}

    async def upload(self, link: Link, params: object) -> Json:
        """`_purrcat/upload_file`: store a file in its sender's workspace."""
        sensor, upload = link.sensor, Upload.model_validate(params)
        limit = (await self.settings.current()).limits.file_bytes
        who = self.access.require_known(sensor, upload.meta.origin)
        work_for(who.claimant.at_intake())
        arguments = self._workspace(who), sensor.name, upload.name, upload.content_b64, limit
        return {"path": await asyncio.to_thread(store_upload, *arguments)}

    async def require_timely(self, sensor: Sensor, meta: Meta, command: str) -> None:
        """Raise `Problem` if a person's call is late, and ask them about the like command."""
        origin = meta.origin
        who = self.access.identify(sensor, origin)
        if who.role < Role.MEMBER or not is_late(origin):
            return
        as_command, commands = self.command_intake, self.command_intake.commands
        typed, message_id = commands.read(command), origin.message_id or uuid.uuid4().hex
        assert typed
        key = message_key(sensor.name, origin.chat_id, message_id, "late", typed.name)
        async with self._turn(sensor, origin):
            if not await self.inbox.has(key):
                await as_command.screen(who, key, command, typed)
                await as_command.obey(who, key, typed, Prompt(prompt=[], _meta=meta))
        raise Problem(Text("gateway.late_call"))

    def _turn(self, sensor: Sensor, origin: Origin) -> AbstractAsyncContextManager[None]:
        is_owner = f"{sensor.name}:{origin.sender_id}" in self.settings.value.owners
        return self._order.turn((sensor.name, origin.chat_id), origin.sender_id, is_owner=is_owner)

    async def _accept(self, sensor: Sensor, prompt: Prompt) -> tuple[str, Outcome]:
        """Store a message or carry a command out. A chat's prompts are taken in order."""
        origin = prompt.meta.origin
        as_command, commands = self.command_intake, self.command_intake.commands
        if self.talk_intake.is_talk(sensor, prompt):
            return await self.talk_intake.hear(sensor, prompt), "ignored"
        prompt_id = origin.message_id or uuid.uuid4().hex
        key = message_key(sensor.name, origin.chat_id, prompt_id)
        async with self._turn(sensor, origin):
            await self.settings.current()
            if origin.message_id and await self.inbox.has(key):
                return prompt_id, "ignored"
            who, text = self.access.identify(sensor, origin), prompt.text
            work_for(who.claimant.at_intake())
            was_typed = who.role is not Role.EVENT and not prompt.meta.spoken
            typed = commands.read(text) if was_typed else None
            if typed and (pasted := commands.read_each_line(text)):
                *earlier, typed = pasted
                await as_command.obey_earlier(who, key, earlier, prompt)
            typed = typed or as_command.of_guest(who, "" if prompt.meta.spoken else text)
            await as_command.screen(who, key, text, typed)
            self.screening.check_clock(who, origin)
            await self.linked_documents.note(who, [text, *(q.text for q in prompt.meta.quotes)])
            if typed := typed or (None if prompt.meta.spoken else as_command.continued(who, text)):
                outcome = await as_command.obey(who, key, typed, prompt)
                await self.talk_intake.listening.follow()  # It may have turned listening on.
                return prompt_id, outcome
            return prompt_id, await self._store(who, key, sensor, prompt)

    async def _store(self, who: Principal, key: str, sensor: Sensor, prompt: Prompt) -> Outcome:
        limits = self.settings.value.limits
        change, came = Change(), Attachments()
        if who.group and not self.replies.is_bound(who.target):  # Only an admin gets this far.
            record(change, who.identity, "bound", who.group, for_admins=True)
        self.replies.note_speaker(change, who, bound=True)
        if who.role is not Role.EVENT:
            self.replies.participants.note_mentioned(change, who, prompt.meta.mentions)
        if blocks := [block for block in prompt.prompt if block.type != "text"]:
            places = self._workspace(who), Pictures(self.db)
            came = await read_blocks(*places, sensor.name, blocks, limits.file_bytes)
        quotes = quoted(prompt.meta.quotes, limits.message_bytes)
        text = "\n".join(filter(None, [quotes, prompt.text, *came.lines])).strip()
        lost, why = unread(prompt.meta.unread, limits.file_bytes)
        if (faults := [*came.faults, *why]) and who.role is not Role.EVENT:
            post = Post(Text.lines(faults))
            self.replies.respond(change, who.target, post, None if text else "refusal")
        if text:
            text, pictures = self.secrets.mask("\n".join([text, *lost])), tuple(came.pictures)
            if who.role is Role.EVENT:
                item = Input(key, "event", who.role, text, sensor.name, None, pictures)
            else:
                item = Input(key, "message", who.turn_role, text, who.speaker, who.target, pictures)
            files = tuple(map(self.secrets.mask, came.files))
            item = replace(
                item,
                sent_at=prompt.meta.origin.sent_at,
                files=files,
                sender=who.identity,
                outside=bool(quotes) or len(blocks) > len(came.clips),
            )
            # A message of the bot's may show an address that the model made up.
            others = quoted([q for q in prompt.meta.quotes if not q.own], limits.message_bytes)
            given = self.secrets.mask("\n".join([others, prompt.text, *came.lines]))
            links.supply(change, who.space, links.digests_in(given))
            alone = not prompt.text.strip() and 0 < len(came.clips) == len(blocks)
            early = prompt.meta.more and not came.clips
            await self._submit(change, who, item, tuple(came.clips), alone=alone, early=early)
        elif lost and who.role is not Role.EVENT:  # It starts no turn, but the next may mean it.
            note = self.secrets.mask("\n".join(lost))
            session = await self.sessions.enter(who.conversation)
            self.inbox.submit(change, session, Input(key, "report", Role.EVENT, note, "attachment"))
        elif who.role is not Role.EVENT:
            self.inbox.add_handled(change, key)
            if not faults:
                self.replies.respond(change, who.target, Post(Text("gateway.empty")), "end_turn")
        await self.db.commit(change)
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
        """Put a message into the inbox, or hold it.

        A recording waits for its transcript and a picture for its words, and what their chat sends
        meanwhile waits behind them.
        """
        lane = lane_of(who)
        session = await self.sessions.enter(who.conversation)
        ahead = self.held_messages.waiting(lane)
        if clips and sum(bool(note.clips) for note in ahead) >= MOST_WAITING:
            reason = Text("voice.too_many", limit=MOST_WAITING)
            if item.asker:
                self.inbox.add_handled(change, item.key)
                self.replies.respond(change, who.target, Post(reason), "refusal")
                await self.db.commit(change)
            raise Refusal(reason)
        if clips or ahead or early:
            held = HeldMessage(lane, session.id, item, clips, alone, early, who.identity)
            self.held_messages.hold(change, held)
        else:
            self.inbox.submit(change, session, item)

    def _workspace(self, who: Principal) -> Workspace:
        return Workspace(self.home, who.space, lambda: self.settings.value)
