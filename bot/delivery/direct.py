"""Writes to one person, who need never have opened a direct chat."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bot.access.participants import Participant, Participants, by_name, name_key
from bot.delivery.directory import named
from bot.delivery.routing import Replies
from core.base.chat import Post, Target, inline
from core.base.rights import Space
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.store.database import Change
from core.store.inbox import Inbox, message_key

_MOST_CHOICES = 10
_LONGEST = 600


@dataclass(frozen=True)
class DirectMessages:
    settings: Callable[[], Settings]
    participants: Participants
    replies: Replies
    inbox: Inbox

    async def write(
        self,
        change: Change,
        to: str,
        post: Post,
        *,
        among: Space | None,
        once: str,
        asker: Target | None = None,
    ) -> Target:
        """Queue a post for the person whom `find` finds, and return their chat.

        A second call with the same `once` queues nothing. Raises `Problem` if there is no way to
        them. If it is their messenger that refuses, `asker` is told later.
        """
        person = await self.find(to, among)
        chat = self.replies.directory.chat_with(person.identity)
        if chat is None or person.is_handle:
            raise Problem(Text("direct.no_way", person=_shown(person)))
        key = message_key("", person.identity, once, "direct")
        if not await self.inbox.has(key):
            self.inbox.add_handled(change, key)
            self.replies.send(change, chat, post, sent_for=asker)
        return chat

    async def find(self, who: str, among: Space | None) -> Participant:
        """Find a person by name or identity, among a chat's people or with None among all.

        Raises `Problem` for nobody, and with the choices for several.
        """
        found, wanted = await self.matching(who, among), inline(who[:_LONGEST])
        if len(found) > 1:
            choices = sorted(f"- {_shown(each)}" for each in found)[:_MOST_CHOICES]
            raise Problem(Text("direct.ambiguous", name=wanted, choices=choices))
        if not found:
            raise Problem(Text("direct.unknown", name=wanted))
        return found[0]

    async def matching(self, who: str, among: Space | None) -> list[Participant]:
        """List the people whom a name or an identity may mean, each once."""
        settings, people = self.settings(), await self.participants.of(among)
        if among is None:
            chats = self.replies.chats
            listed = (*settings.owners, *settings.admins, *settings.members, *settings.linked)
            organisations = tuple(each[:-1] for each in listed if each.endswith(":*"))
            peers = [each for each in listed if not each.endswith(":*")]
            peers += [each for each in chats.peers() if each.startswith(organisations)]
            people += [Participant(each, chats.name_of(each)) for each in peers]
        place = among.key if among else ""
        people = [each for each in people if not settings.is_blocked(each.identity, place)]
        wanted = identity_in(who[:_LONGEST].strip())
        fitting = [each for each in people if each.identity == wanted]
        fitting = fitting or list(by_name(people).get(name_key(wanted).lstrip("@"), {}).values())
        persons = {settings.person(each.identity): each for each in reversed(fitting)}
        return list(persons.values())


def identity_in(who: str) -> str:
    """Give the identity of a `Name (identity)`, and anything else as it is."""
    found = re.fullmatch(r"(?s).*\((owner|[\w-]+:[^\s()]+)\)", who[:_LONGEST])
    return found[1] if found else who


def _shown(person: Participant) -> str:
    return inline(named(person.name, person.identity), 200)
