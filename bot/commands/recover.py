"""`/recover`: tries a message again that was set aside."""

import dataclasses
from dataclasses import dataclass

from bot.access.people import Principal
from bot.commands.framework import Chat, command, folded
from core.agent.resilience.set_aside import SET_ASIDE, SetAside, buttons_for, read_input
from core.base.chat import Post
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.requests.request import Answer, Request
from core.requests.requests import Requests
from core.store.database import Database
from core.store.inbox import Inbox

_MOST_LISTED = 10


@dataclass(frozen=True)
class RecoverCommand:
    db: Database
    requests: Requests
    inbox: Inbox

    @command("recover", Text("agent.about_recover"), args="ID")
    async def recover(self, chat: Chat, words: str) -> Post | None:
        who, gone = chat.who, Text("agent.nothing_set_aside")
        kept = [
            each
            for each in self.requests.all_open(SET_ASIDE)
            if _is_for(each, who) and folded(words) in ("", each.id)
        ][-_MOST_LISTED:]
        if len(kept) > 1:
            lines = [Text("agent.set_aside_line", quote=e.body.quote, id=e.id) for e in kept]
            return Post(Text.lines(lines), buttons_for(kept))
        if not kept or not (item := await read_input(self.db, kept[0], f"{chat.key} again")):
            raise Problem(gone)
        self.requests.answer(chat.change, kept[0], Answer("again", who.identity), gone)
        session = await chat.sessions.enter(kept[0].waiter.conversation)
        if item.role is Role.EVENT:
            self.inbox.submit(chat.change, session, item)
            return Post(Text("agent.trying_again"))
        item = dataclasses.replace(item, role=min(item.role, who.turn_role), asker=who.target)
        self.inbox.submit(chat.change, session, item)
        return None


def _is_for(request: Request[SetAside], who: Principal) -> bool:
    """Tell whether this person may try it here: where it was sent, or an event as the owner."""
    if request.body.role is Role.EVENT:
        return who.turn_role is Role.OWNER
    is_here = request.waiter.conversation == who.conversation
    return is_here and who.is_among(request.answerers)
