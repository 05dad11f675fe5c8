"""Commands that let groups and organisations in, list who has access, and shut people out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from bot.access.chats import Chats
from bot.access.lists import LISTINGS, AccessLists, refused_organisations
from bot.access.participants import Participant
from bot.access.people import Access
from bot.commands.chats.cards import welcome
from bot.commands.framework import Chat, admin_command, at_most, folded
from bot.commands.people.names import Names
from bot.delivery.routing import Replies
from bot.operations.dismissal import Dismissal, Pick
from core.base.chat import Button, Post, inline
from core.base.conversation import DirectChat
from core.base.rights import Space
from core.base.texts import Problem, Text
from core.config.settings import Settings, identity_of, organisation_of

_MOST_LISTED = 200
_TITLES = {
    "owners": Text("people.owners"),
    "admins": Text("people.admins"),
    "members": Text("people.members"),
    "groups": Text("people.groups"),
}


@dataclass(frozen=True)
class PeopleCommands:
    access: Access
    lists: AccessLists
    chats: Chats
    replies: Replies
    dismissal: Dismissal

    @admin_command("allow", Text("people.about_allow"), args="[NAME | SENSOR:*]")
    async def allow(self, chat: Chat, words: str) -> Post:
        group, typed, names = chat.who.group, _as_identity(words), await self._names(chat)
        if group and typed != group and words:
            return await self._let_back_in(
                chat, names, chat.settings.blocked_in.get(group, []), words
            )
        if group:
            await self.lists.admit("groups", group)
            chat.audit("allowed", group, chat.who.group_name[:200])
            return welcome(chat, Text("people.allowed"))
        if typed and typed == organisation_of(typed):
            return await self._allow_organisation(chat, typed)
        blocked = [*chat.settings.blocked, *chain(*chat.settings.blocked_in.values())]
        if words:
            return await self._let_back_in(chat, names, blocked, words)
        if blocked:
            raise names.choice(blocked, "allow", Text("people.whom_back"))
        raise Problem(Text("people.allow_in_group"))

    @admin_command("users", Text("people.about_users"), private=True)
    async def users(self, chat: Chat, words: str) -> Post:
        settings, names = chat.settings, await self._names(chat)
        sections: dict[Text, list[Text | str]] = {
            _TITLES[listing]: [
                _line(names, settings, each)
                for each in getattr(settings, listing)
                if listing == "owners" or each not in settings.linked
            ]
            for listing in LISTINGS
        }
        listed = {*settings.owners, *settings.admins, *settings.members}
        others = dict.fromkeys(map(settings.person, self._colleagues()))
        optional: dict[Text, list[Text | str]] = {
            Text("people.colleagues"): [
                _line(names, settings, e) for e in others if e not in listed
            ],
            Text("people.blocked"): [f"- {names.shown(each)}" for each in settings.blocked]
            + [
                Text("people.blocked_line", who=names.shown(each), group=names.shown(group))
                for group, people in settings.blocked_in.items()
                for each in people
            ],
        }
        sections |= {title: lines for title, lines in optional.items() if lines}
        none = Text("people.nobody")
        return Post(
            Text.lines(
                Text("people.listing", title=title, lines=at_most(_MOST_LISTED, lines) or none)
                for title, lines in sections.items()
            )
        )

    @admin_command("revoke", Text("people.about_revoke"), args="ID")
    async def revoke(self, chat: Chat, words: str) -> Post:
        settings, group, names = chat.settings, chat.who.group, await self._names(chat)
        if group and words and _as_identity(words) != group:
            return await self._shut_out_of_group(chat, names, words)
        if group and group not in settings.groups:
            raise Problem(Text("people.not_listed"))
        identity = group or self._meant_in_direct_chat(chat, names, words)
        if identity in settings.groups:
            await self.lists.remove([identity])
            await self._end_work(chat, lambda space, _: space == Space(identity))
            self.replies.participants.forget(chat.change, Space(identity))
            answer = Post(Text("people.revoked", who=names.shown(identity)))
        elif identity == organisation_of(identity):
            before = self._colleagues()
            await self.lists.remove([identity])
            gone = {DirectChat(each).space for each in before if not self.access.admits(each)}
            await self._end_work(chat, lambda space, _: space in gone)
            answer = Post(Text("people.organisation_revoked", identity=identity))
        else:
            answer = await self._shut_out(chat, names, identity)
        chat.audit("revoked", identity, for_admins=True)
        return answer

    def _meant_in_direct_chat(self, chat: Chat, names: Names, words: str) -> str:
        settings = chat.settings
        listed = [*settings.members, *settings.groups, *settings.admins, *settings.owners]
        if not words:
            if others := [each for each in listed if _refusal_to_revoke(chat, each) is None]:
                raise names.choice(others, "revoke", Text("people.whom"))
            raise Problem(Text("people.nobody_else"))
        known = [*listed, *settings.linked, *self.chats.peers(), *names.in_groups]
        found, typed = names.fitting(known, words), _as_identity(words)
        if not found and typed and organisation_of(typed) in settings.members:
            found = [typed]  # One of the organisation who has not written yet.
        if not found:
            names.offer_similar(known, "revoke", words)
            raise Problem(Text("people.not_listed"))
        people = (each if each in settings.owners else settings.person(each) for each in found)
        return names.the_one(list(dict.fromkeys(people)), "revoke", words)

    async def _shut_out(self, chat: Chat, names: Names, identity: str) -> Post:
        """Take all access from a person, or from one of the owner's accounts."""
        settings = chat.settings
        if refusal := _refusal_to_revoke(chat, identity):
            raise Problem(refusal)
        accounts = [identity] if identity in settings.owners else settings.accounts(identity)
        await self.lists.remove(accounts, block=True)
        spaces = {DirectChat(each).space for each in accounts}
        for space in spaces:  # Their own name stays in the groups, for `/allow NAME`.
            self.replies.participants.forget(chat.change, space)
        await self._end_work(chat, lambda space, person: space in spaces or person in accounts)
        return Post(Text("people.person_revoked", who=names.shown(identity)))

    async def _shut_out_of_group(self, chat: Chat, names: Names, words: str) -> Post:
        """Look only among this group's people: the lists are not for a group's eyes."""
        settings, who, typed = chat.settings, chat.who, _as_identity(words)
        found = names.fitting(names.in_groups, words)
        is_of_here = organisation_of(typed) == organisation_of(who.group) != typed
        if not found and is_of_here and typed not in settings.groups:
            found = [typed]
        if not found:
            names.offer_similar(names.in_groups, "revoke", words)
            raise Problem(Text("people.not_in_this_group", name=inline(words)))
        identity = names.the_one(found, "revoke", words)
        if settings.manages(identity):
            raise Problem(Text("people.manager_stays"))
        await self.lists.block_in(who.group, identity)
        self.replies.participants.note_mentioned(chat.change, who, chat.mentions)
        chat.audit("revoked", identity, f"in {who.group}")
        accounts = settings.accounts(identity)
        await self._end_work(chat, lambda space, person: space == who.space and person in accounts)
        undo = Button(Text("people.undo"), f"/allow {identity}")
        return Post(Text("people.revoked_here", who=names.shown(identity)), (undo,))

    async def _let_back_in(
        self, chat: Chat, names: Names, blocked: Sequence[str], words: str
    ) -> Post:
        settings, group = chat.settings, chat.who.group
        if not (found := names.fitting(blocked, words)):
            names.offer_similar(blocked, "allow", words)
            key = "people.not_blocked_here" if group else "people.not_blocked"
            raise Problem(Text(key, name=inline(words)))
        people = {settings.person(each): each for each in found}
        identity = names.the_one(list(people.values()), "allow", words)
        await self.lists.unblock(settings.accounts(identity), group)
        chat.audit("allowed", identity, group and f"in {group}", for_admins=True)
        key = "people.back_here" if group else "people.back"
        if self.lists.current.is_blocked(identity):
            key = "people.still_blocked"
        return Post(Text(key, who=names.shown(identity)))

    async def _allow_organisation(self, chat: Chat, entry: str) -> Post:
        for refusal in refused_organisations([entry], self.replies.sensors):
            raise Problem(refusal)
        await self.lists.admit("members", entry)
        chat.audit("allowed", entry, for_admins=True)
        news = Text("people.organisation_allowed", identity=entry)
        self.replies.tell_admins(chat.change, Post(news), but=chat.who.target)
        return Post(news)

    async def _end_work(self, chat: Chat, pick: Pick) -> None:
        await self.dismissal.end_work(chat.change, chat.signature, pick)

    def _colleagues(self) -> list[str]:
        """List the accounts that have written, and have access by their organisation."""
        vouched = filter(self.chats.vouched_at, self.chats.peers())
        ours = (each for each in vouched if organisation_of(each) in self.lists.current.members)
        accounts = (account for each in ours for account in self.lists.current.accounts(each))
        return list(filter(self.access.admits, accounts))

    async def _names(self, chat: Chat) -> Names:
        """Read the names of this group's people, or in a direct chat those of every group's."""
        space = chat.who.space if chat.who.group else None
        seen, sensor = await self.replies.participants.of(space), chat.who.target.sensor
        mentioned = [Participant(f"{sensor}:{e.id}", e.name) for e in chat.mentions if e.id]
        return Names(self.chats, seen, chat.who.group, mentioned)


def _line(names: Names, settings: Settings, identity: str) -> Text | str:
    if identity == organisation_of(identity):
        return Text("people.organisation_line", identity=identity)
    accounts = [identity] if identity in settings.owners else settings.accounts(identity)
    return f"- {', '.join(map(names.shown, accounts))}"


def _refusal_to_revoke(chat: Chat, identity: str) -> Text | None:
    if identity == chat.who.identity or identity in chat.who.other_accounts:
        return Text("people.not_yourself")
    if chat.who.is_admin and chat.settings.manages(identity):
        return Text("people.owner_revokes")
    return None


def _as_identity(words: str) -> str:
    """Read the words as an identity. Gives "" if they are none."""
    word = words.strip("`").replace("＊", "*")
    is_one_word = len(word) <= 600 and len(word.split()) == 1 and ":" in folded(word).strip(":")
    return identity_of(word) if is_one_word and word[0] not in ":：" else ""
