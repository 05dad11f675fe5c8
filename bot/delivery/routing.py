"""Decides which chats hear what a turn, a command or the service has to say."""

import asyncio
import contextvars
import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.access.chats import Chats
from bot.access.participants import Participants
from bot.access.people import Principal
from bot.delivery.attachments import linked_files
from bot.delivery.directory import Directory, named
from bot.delivery.mentions import Mentions
from bot.delivery.offers import OwnWords, offered_in
from bot.delivery.sender import Sender, addressed
from bot.sensor_protocol.manifest import TERMINAL, Sensor
from core.agent.audience import (
    Audience,
    Draft,
    Progress,
    Thought,
    ToolEnded,
    ToolStarted,
    WindowUsed,
)
from core.agent.outcome import Outcome
from core.base.chat import Post, StopReason, Target
from core.base.conversation import (
    OWNER_CHAT,
    Conversation,
    DirectChat,
    FeedReading,
    GroupChat,
    HeartbeatRounds,
    NodeWork,
    main_conversation,
)
from core.base.messages import Json, ToolCall
from core.base.rights import Role, Space
from core.base.texts import Language, Text, render
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.requests.previews import without_links
from core.store.database import Change
from core.store.inbox import Inbox, Input
from core.store.outbox import Delivery
from core.store.sessions import Session
from core.workspace.libraries import NO_LIBRARIES
from core.workspace.workspace import Workspace

_TELLING = ("action", "command", "path", "query", "url", "name", "graph_name", "tool_name")
_LONGEST_DOING = 100


@dataclass
class Replies(Audience):
    """Turns answers and posts into deliveries. It is the `Audience` of a chat's turns."""

    home: Home
    settings: Callable[[], Settings]
    secrets: Secrets
    sensors: Mapping[str, Sensor]
    chats: Chats
    directory: Directory
    sender: Sender
    inbox: Inbox
    participants: Participants

    def __post_init__(self) -> None:
        self.mentions = Mentions(self.participants)
        self._drafted: dict[str | None, str] = {}  # The latest words of each running turn.
        self.libraries = NO_LIBRARIES  # Whose files a reply may link to. They are built later.
        self.on_answer: list[Callable[[Target, str], None]] = []  # Called once it is committed.

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        """Deliver the end of a turn. What no chat asked for, such as an alarm's, is the owner's."""
        text, stop = self.rendered(outcome.text, session.space), outcome.stop
        drafted, private = self._drafted.pop(key, ""), session.conversation.reaches_only_the_owner
        post = await self.with_linked_files(session.space, Post(outcome.text, outcome.buttons, key))
        if (
            unsent := self.rendered(post.text, session.space).removeprefix(text).strip()
        ):  # The model must know.
            self.inbox.submit(change, session, Input.report("delivery", unsent, outside=False))
        own = self.secrets.mask(outcome.answer)  # The text begins with it, and a notice follows.
        if mentions := await self.mentions.find(session.space, own, outcome.sources):
            post = dataclasses.replace(post, mentions=mentions)
        rings = outcome.rings and bool(text)
        if private and not askers and not (askers := self.directory.owner_chats(ringing=rings)):
            self.tell_owner(change, post)
            return
        everyone = stop == "end_turn" and private  # Why a turn failed is only its askers' business.
        targets = self._targets(askers, everyone=everyone)
        if rings and not targets:
            targets = [(askers[-1], ())]
        for target, answers in targets:
            shown = post
            if stop == "cancelled" and not outcome.notice and self.hears_of_stop(target):
                shown = dataclasses.replace(post, text=_stopped(drafted or text), mentions=())
            self.send(change, target, shown, stop, answers)
            for follow in self.on_answer if text and stop == "end_turn" else ():
                context = contextvars.copy_context()  # It is work for the same claimant.
                change.then(functools.partial(context.run, follow, target, text))
        for asker in askers:
            if not self.is_bound(asker) and asker.reply_to:
                self.send(change, asker, Post(""), stop, (asker.reply_to,))

    async def with_linked_files(self, space: Space, post: Post) -> Post:
        text = self.rendered(post.text, space)
        if "](" not in text and "]:" not in text:
            return post
        workspace = Workspace(self.home, space, self.settings, await self.libraries.current(space))
        files, faults = await asyncio.to_thread(linked_files, workspace, text)
        text = "\n\n".join([text, *(self.rendered(each, space) for each in faults)])
        return dataclasses.replace(post, text=text, files=(*post.files, *files))

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        for target, answers in self._targets(askers, everyone=False):
            self.send(change, target, post, None, answers)

    def remind(self, change: Change, chat: Target | None, post: Post) -> None:
        targets = [chat] if chat else self.directory.owner_chats(ringing=True)
        for target in targets:
            self.send(change, target, post)
        if not targets:
            self.tell_owner(change, post)

    def release(self, change: Change, asker: Target, post: Post) -> bool:
        if blocks := asker.sensor == TERMINAL and bool(asker.reply_to):
            self.respond(change, asker, post, "refusal")
        return blocks

    def tell_owner(self, change: Change, post: Post, *, but: Target | None = None) -> None:
        """Send to the owner's chats, other than `but`. With none, it waits for their first."""
        targets = self.directory.notice_chats()
        if not targets and not but:
            self.send(change, None, post)
        for target in targets:
            if not but or target != Target(but.sensor, but.chat_id):
                self.send(change, target, post)

    def tell_admins(self, change: Change, post: Post, *, but: Target | None = None) -> None:
        """Send to the owner's chats and every admin's, other than `but`."""
        self.tell_owner(change, post, but=but)
        settings = self.settings()
        for admin in dict.fromkeys(settings.admins):
            if admin not in settings.owners:
                self.tell_person(change, admin, post, but=but)

    def tell_person(
        self, change: Change, identity: str, post: Post, *, but: Target | None = None
    ) -> None:
        """Send to a person's direct chats, other than `but`. With none, one is opened."""
        has_one = but and self.chats.peer_in(but) == identity  # Perhaps not committed yet.
        chats_of = self.directory.direct_chats if has_one else self.directory.chats_of
        for target in chats_of(identity):
            if not but or target != Target(but.sensor, but.chat_id):
                self.send(change, target, post)

    def send(
        self,
        change: Change,
        target: Target | None,
        post: Post,
        stop: StopReason | None = None,
        answers: tuple[str, ...] = (),
        *,
        is_own: bool = False,
        sent_for: Target | None = None,
    ) -> None:
        """Queue a post. With `is_own`, any command that it quotes is one that it offers."""
        language = self.directory.language(target)
        words = functools.partial(self._rendered_in, language)
        completed = functools.partial(dataclasses.replace, language=language, sent_for=sent_for)
        buttons = tuple((words(each.label), each.command) for each in post.buttons)
        text, ends = words(post.text), [*[None] * len(post.files), stop]
        if text or ends[0]:
            field = (words(post.field.label), post.field.command) if post.field else None
            first = Delivery(target, text, buttons, post.key, None, ends[0], answers, 0, field)
            offers = self.offers([post.text, OwnWords(text if is_own else "")])
            first = dataclasses.replace(
                first, offers=offers, mentions=post.mentions, form=post.form
            )
            self.sender.post(change, completed(first))
        for (name, content), end in zip(post.files, ends[1:], strict=True):
            delivery = completed(Delivery(target, file_name=name, stop=end, answers=answers))
            self.sender.post(change, delivery, content)

    def respond(self, change: Change, target: Target, post: Post, stop: StopReason | None) -> None:
        """Send a post as the answer to the message that `target` replies to."""
        answers = (target.reply_to,) if target.reply_to else ()
        self.send(change, target, post, stop, answers, is_own=True)

    def note_speaker(self, change: Change, who: Principal, *, bound: bool | None = None) -> None:
        """Record the chat that someone spoke in, and give an owner what waited for them."""
        if who.role >= Role.MEMBER:
            self.chats.note(change, who, bound=bound)
            self.participants.note_speaker(change, who)
        if who.conversation == OWNER_CHAT:
            self.sender.release(change, Target(who.target.sensor, who.target.chat_id))

    def can_edit(self, target: Target) -> bool:
        sensor = self.sensors.get(target.sensor)
        return bool(sensor and sensor.enabled and "edit" in sensor.can)

    def hears_of_stop(self, asker: Target) -> bool:
        """Tell whether a stopped turn says so to this asker by itself, in its draft's place."""
        return bool(asker.reply_to) and self.can_edit(asker) and self.is_bound(asker)

    def editable_chats(self, target: Target | None) -> list[Target]:
        """Pick, of that chat or else the owner's, those that listen and can replace a message."""
        chats = [target] if target else self.directory.owner_chats()
        return [each for each in chats if self.can_edit(each) and self.is_bound(each)]

    def close_card(self, change: Change, target: Target, post: Post) -> Post:
        """Replace a card, which may be far up the chat, and return its first line as an answer."""
        if not self.can_edit(target):
            return post
        self.send(change, target, post)
        return Post(self.rendered(post.text, target).partition("\n")[0])

    def show(self, session: Session, askers: Sequence[Target], progress: Progress) -> None:
        draft = isinstance(progress, Draft)
        for target, answers in self._targets(askers, everyone=False):
            link = self.sender.links.get(target.sensor)
            if link and ("stream" in link.sensor.can if draft else link.sensor.tool_detail):
                meta = {"purrcat.target": addressed(target), "purrcat.answers": answers}
                if isinstance(progress, Draft):
                    if progress.exposed:  # Which links were given is looked up only for the answer.
                        progress = dataclasses.replace(progress, text=without_links(progress.text))
                    self._drafted[progress.key] = progress.text
                    link.offer("_purrcat/draft", self._draft(progress, meta, target))
                else:
                    link.offer("session/update", {"update": _update(progress), "_meta": meta})

    def _draft(self, draft: Draft, meta: Json, target: Target) -> Json:
        language = self.directory.language(target)
        stop = {"label": Text("gateway.stop").render(language), "command": "/stop"}
        tool = self.rendered(_doing(draft.call))[:_LONGEST_DOING] if draft.call else ""
        words = {
            "key": draft.key,
            "text": self.rendered(draft.text),
            "tool": without_links(tool) if draft.exposed else tool,
        }
        return words | {"_meta": meta | {"purrcat.buttons": [stop], "purrcat.language": language}}

    def name_of(self, conversation: Conversation) -> str:
        """Name a conversation's chat as an owner would."""
        match conversation:
            case HeartbeatRounds():
                return "/heartbeat"
            case NodeWork(run_space=space):
                return self.name_of(main_conversation(space))
            case DirectChat(person):
                return named(self.chats.name_of(person), person)
            case GroupChat():
                return named(self.chats.name_of(conversation.identity), conversation.identity)
            case FeedReading(chat):
                return f"/feeds: {self.name_of(chat)}"
        return named("", conversation.space.key)

    def _targets(
        self, askers: Sequence[Target], *, everyone: bool
    ) -> list[tuple[Target, tuple[str, ...]]]:
        """List each chat once, replying to its latest message, with the ids of all it sent."""
        chats: dict[tuple[str, str], list[Target]] = {}
        for asker in filter(self.is_bound, askers):
            chats.setdefault((asker.sensor, asker.chat_id), []).append(asker)
        if everyone and self.settings().reply_to == "all":
            for target in self.directory.owner_chats():
                chats.setdefault((target.sensor, target.chat_id), [target])
        return [
            (asked[-1], tuple(each.reply_to for each in asked if each.reply_to))
            for asked in chats.values()
        ]

    def is_bound(self, target: Target) -> bool:
        chat = self.chats.get(target.sensor, target.chat_id)
        return chat is None or chat.bound

    def offers(self, text: object) -> tuple[str, ...]:
        return tuple(sorted(offered_in(text, self.settings().language)))

    def rendered(self, text: Text | str, place: Target | Space | None = None) -> str:
        """Word a text in the language of a chat or a space, or else of the owner's."""
        return self._rendered_in(self.directory.language(place), text)

    def _rendered_in(self, language: Language, text: Text | str) -> str:
        return self.secrets.mask(render(text, language))


def _stopped(words: str) -> Text:
    open_fence = words.count("```") % 2
    lines: list[Text | str] = [words + "\n```" * open_fence, ""] if words.strip() else []
    return Text.lines([*lines, Text("conversation.stopped")])


def _doing(call: ToolCall) -> str:
    """Put a call as one line: its tool, and those arguments that say what it is about."""
    given = json.loads(call.arguments)
    words = (given[name] for name in _TELLING if isinstance(given.get(name), str))
    return " ".join(f"{call.name} {' '.join(words)}".split())


def _update(progress: Thought | ToolStarted | ToolEnded | WindowUsed) -> Json:
    update: Json
    match progress:
        case Thought(text):
            content = {"type": "text", "text": text}
            update = {"sessionUpdate": "agent_thought_chunk", "content": content}
        case ToolStarted(call):
            update = {"sessionUpdate": "tool_call", "toolCallId": call.id, "title": call.name}
            update |= {"status": "in_progress", "rawInput": json.loads(call.arguments)}
        case ToolEnded(call, failed):
            update = {"sessionUpdate": "tool_call_update", "toolCallId": call.id}
            update["status"] = "failed" if failed else "completed"
        case WindowUsed(tokens, window):
            update = {"sessionUpdate": "usage_update", "used": tokens, "size": window}
    return update
