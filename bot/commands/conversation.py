"""`/help`, and commands about turns, sessions and replies. Each sees only its own chat."""

from dataclasses import dataclass

from bot.access.chats import Chats
from bot.commands.framework import Chat, command, folded
from bot.commands.model import answering
from bot.delivery.routing import Replies
from bot.sensor_protocol.manifest import TERMINAL
from core.agent.agent import Agent
from core.base.chat import Button, Post, Target, inline
from core.base.conversation import HEARTBEAT, OWNER_CHAT
from core.base.texts import Problem, Text
from core.harness.runs.operations import Runs
from core.harness.runs.records import State
from core.models.model import ModelError
from core.models.preferred import PreferredModel
from core.models.registry import ModelRegistry
from core.requests.approvals import APPROVAL
from core.requests.confirmations import CONFIRMATION
from core.requests.requests import Requests
from core.store.inbox import Inbox, Input
from core.store.sessions import Session

_MOST_LISTED = 10
_LONGEST_TITLE = 80


@dataclass(frozen=True)
class ConversationCommands:
    agent: Agent
    models: ModelRegistry
    requests: Requests
    chats: Chats
    runs: Runs
    replies: Replies
    inbox: Inbox

    @command("help", Text("conversation.about_help"), args="[command]")
    async def help(self, chat: Chat, words: str) -> Post:
        if name := folded(words).lstrip("/"):
            found = chat.commands.by_name.get(name) or chat.commands.nearest(name)
            if found is None:
                raise Problem(Text("commands.unknown", name=inline(name, 32)))
            return Post(Text("conversation.help_one", usage=found.usage, about=found.about))
        families = []
        for family in chat.commands.families:
            lines = [
                Text("conversation.help_line", usage=each.usage, about=each.about)
                for each in family.commands
                if each.is_open_to(chat.who)
            ]
            if lines:
                families.append(Text("conversation.help_family", title=family.title, lines=lines))
        if chat.who.target.sensor == TERMINAL:
            families.append(Text("conversation.help_terminal"))
        return Post(Text("conversation.help", families=families))

    @command("status", Text("conversation.about_status"))
    async def status(self, chat: Chat, words: str) -> Post:
        session = await chat.session()
        model: Text | str
        try:
            tokens = await self.agent.context_tokens(session)
            own = PreferredModel(self.models, lambda: chat.settings.chat(session.space).model)
            window = await chat.patiently(own.window())
            name = inline(await own.entry()) or await answering(self.models)
            model = Text("conversation.model_in_use", name=name, tokens=tokens, window=window)
        except ModelError:
            model = Text("conversation.no_model")
        doing = Text("conversation.idle")
        if self.requests.open_for(APPROVAL, session.id):
            doing = Text("conversation.awaiting_approval")
        elif asked := self.requests.open_for(CONFIRMATION, session.id):
            doing = Text("conversation.awaiting_confirmation", id=asked[0].id)
        elif session.id in self.agent.running():
            doing = Text("conversation.working", waiting=self.agent.waiting(session))
        known = self.chats.get(chat.who.target.sensor, chat.who.target.chat_id)
        replies = Text("conversation.off") if known and not known.bound else Text("conversation.on")
        return Post(
            Text(
                "conversation.status",
                session=_named(session),
                doing=doing,
                model=model,
                paradigm=inline(session.paradigm_in_use(chat.settings) or "default"),
                replies=replies,
            )
        )

    @command("stop", Text("conversation.about_stop"))
    async def stop(self, chat: Chat, words: str) -> Post:
        agent, session = self.agent, await chat.session()
        was_running = session.id in agent.running()
        stopped = await agent.stop_for(chat.who.conversation, chat.who.role, chat.who.identity)
        turn = await agent.latest_turn(session) if was_running else None
        told = self._tell_askers(chat, turn.askers if turn else [])
        if chat.who.conversation == OWNER_CHAT:
            stopped |= await agent.stop(HEARTBEAT)
        text = Text("conversation.stopped") if stopped else Text("conversation.nothing_to_stop")
        runs = await self.runs.listing(chat.who.space, (State.RUNNING,), _MOST_LISTED)
        if not runs:
            return Post("" if told else text)
        buttons = tuple(Button(run.title[:24], f"/cancel {run.id}") for run in runs)
        return Post(Text("conversation.runs_go_on", stopped=text if stopped else ""), buttons)

    def _tell_askers(self, chat: Chat, askers: list[Target]) -> bool:
        """Tell the other chats that waited of the stop. Returns whether this one has heard."""
        replies, here = self.replies, chat.who.target
        chats = {(each.sensor, each.chat_id): each for each in askers if replies.is_bound(each)}
        own = chats.pop((here.sensor, here.chat_id), None)
        for other in chats.values():
            if other.reply_to and not replies.hears_of_stop(other):
                replies.send(chat.change, other, Post(Text("conversation.stopped")))
        return bool(own and replies.hears_of_stop(own))

    @command("new", Text("conversation.about_new"), args="[title]")
    async def new(self, chat: Chat, words: str) -> Post:
        title, who = " ".join(words[:1000].split())[:_LONGEST_TITLE], chat.who
        title = chat.secrets.mask(title)
        earlier = await chat.sessions.active(who.conversation)
        groups = earlier.paradigm if earlier and who.group else None
        kept = None if who.manages else groups  # A member's `/new` must not change it.
        if groups and not kept:
            chat.audit("switched paradigm", who.group, "by /new")
        session = await chat.sessions.begin(chat.change, who.conversation, title, kept)
        if kept or not (earlier and earlier.paradigm):
            return Post(Text("conversation.begun", session=_named(session)))
        again = Button(earlier.paradigm, f"/paradigm {earlier.paradigm}")
        if usual := chat.settings.chat(who.space).paradigm:
            text = Text("chats.begun_on", session=_named(session), paradigm=inline(usual))
            return Post(text, (again,))
        return Post(Text("conversation.begun_on_default", session=_named(session)), (again,))

    @command("sessions", Text("conversation.about_sessions"))
    async def list_sessions(self, chat: Chat, words: str) -> Post:
        return await _newest(chat)

    @command("switch", Text("conversation.about_switch"), args="ID")
    async def switch(self, chat: Chat, words: str) -> Post:
        active, wanted = await chat.session(), folded(words)
        if not wanted:
            return await _newest(chat)
        every = await chat.sessions.of(chat.who.conversation)
        fitting = [each for each in every if each.id == wanted]
        fitting = fitting or [each for each in every if wanted in folded(each.title)]
        if not fitting:
            raise Problem(Text("conversation.no_such_session", name=inline(words, 40)))
        if len(fitting) > 1:
            return _picker(chat, fitting, active, len(fitting))
        if chat.who.group and fitting[0].paradigm != active.paradigm:
            chat.require_manager_in_group("people.switch_is_admins")
            chat.audit("switched paradigm", chat.who.group, fitting[0].paradigm or "default")
        chat.sessions.activate(chat.change, fitting[0])
        return Post(Text("conversation.switched", session=_named(fitting[0])))

    @command("compact", Text("conversation.about_compact"))
    async def compact(self, chat: Chat, words: str) -> Post | None:
        session, who = await chat.session(), chat.who
        item = Input(
            f"{chat.key} compact", "compact", who.turn_role, asker=who.target, sender=who.identity
        )
        self.inbox.submit(chat.change, session, item)
        if session.id in self.agent.running():
            self.replies.send(chat.change, who.target, Post(Text("conversation.compact_later")))
        return None

    @command("bind", Text("conversation.about_bind"))
    async def bind(self, chat: Chat, words: str) -> Post:
        self._set_binding(chat, bound=True)
        return Post(Text("conversation.bound"))

    @command("unbind", Text("conversation.about_unbind"))
    async def unbind(self, chat: Chat, words: str) -> Post:
        self._set_binding(chat, bound=False)
        return Post(Text("people.group_unbound" if chat.who.group else "conversation.unbound"))

    def _set_binding(self, chat: Chat, *, bound: bool) -> None:
        chat.require_manager_in_group("people.binding_is_admins")
        self.chats.note(chat.change, chat.who, bound=bound)
        if chat.who.group:
            chat.audit("bound" if bound else "unbound", chat.who.group)


def _named(session: Session) -> str:
    return f"`{session.id}` {inline(session.title)}".rstrip()


async def _newest(chat: Chat) -> Post:
    active, conversation = await chat.session(), chat.who.conversation
    newest = await chat.sessions.of(conversation, _MOST_LISTED)
    return _picker(chat, newest, active, await chat.sessions.count(conversation))


def _picker(chat: Chat, choices: list[Session], active: Session, total: int) -> Post:
    lines: list[Text | str] = []
    for session in choices[:_MOST_LISTED]:
        when = chat.short_time(session.created)
        mark = Text("conversation.active") if session is active else ""
        lines.append(Text("conversation.session", session=_named(session), when=when, mark=mark))
    if total > _MOST_LISTED:
        lines.append(Text("conversation.more_sessions", count=total - _MOST_LISTED))
    others = (session for session in choices[:_MOST_LISTED] if session is not active)
    buttons = (Button(each.title[:24] or each.id, f"/switch {each.id}") for each in others)
    return Post(Text("conversation.sessions", lines=lines), tuple(buttons))
