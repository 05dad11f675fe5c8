"""Finds the people whom a question names, and where each is to be asked."""

import dataclasses
from dataclasses import dataclass

from bot.access.participants import Participant
from bot.access.people import Access
from bot.delivery.direct import DirectMessages, identity_in
from core.base.chat import inline
from core.base.conversation import OWNER_CHAT, DirectChat, GroupChat
from core.base.messages import Json
from core.base.serialization import fields_of
from core.base.texts import Problem, Text
from core.harness.execution.dependencies import HeldSlots
from core.harness.execution.job import Job
from core.harness.execution.state import RunState
from core.harness.nodes.human_intervention.node import PEOPLE
from core.harness.nodes.human_intervention.settings import ADMINS
from core.harness.runs.records import OWNER, Person, Run
from core.store.database import Change


@dataclass
class AskedPeople:
    """The `Wait` of a question that names people."""

    direct: DirectMessages
    access: Access
    is_work = False

    async def wait(self, run_state: RunState, job: Job, details: Json, slots: HeldSlots) -> Json:
        """Give each person once. Where one answer decides, the starter is left out."""
        run, settings = run_state.run, self.direct.settings()
        present = await self.direct.participants.of(run.space)
        found: dict[str, Person] = {}
        for name in details["names"]:
            # Anyone can take a name, so one that the graph's author wrote must fit one person only.
            is_strict = details["decides"] and details["written"]
            for each in await self._named(name, run, is_strict=is_strict):
                person = self._placed(each, run, present)
                found.setdefault(
                    person.identity, dataclasses.replace(person, as_admin=name == ADMINS)
                )
        people = list(found.values())
        if details["decides"]:
            is_owners = run.author in settings.owners or run.started_by == OWNER
            starter = OWNER if is_owners else settings.person(run.author)
            others = [each for each in people if each.identity != starter]
            if not (others or is_owners):
                raise Problem(Text("asking.only_starter"))
            people = others or people
        lost = [each for each in people if not self._can_reach(each)]
        faults = [Text("direct.no_way", person=inline(each.shown, 200)) for each in lost]
        if len(lost) == len(people):
            raise Problem(Text.lines(faults[:1]))
        if faults:
            run_state.remark(job.node_id, run_state.words(Text.lines(faults[:10])))
        return {PEOPLE: [fields_of(each) for each in people]}

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """Do nothing: it has begun nothing."""

    async def _named(self, name: str, run: Run, *, is_strict: bool) -> list[Participant]:
        """Find whom one entry of `answered_by` means. Raises `Problem`."""
        settings = self.direct.settings()
        if name == ADMINS or identity_in(name) == OWNER:
            return [Participant(each, "") for each in (OWNER, *settings.admins * (name == ADMINS))]
        if name == "starter" and (author := identity_in(run.started_by)):
            return [Participant(author, run.starter_name)]
        here = await self.direct.matching(name, run.space)
        found = here if here and not is_strict else await self.direct.matching(name, None)
        found = [each for each in found if not settings.is_blocked(each.identity, run.space.key)]
        if len(found) != 1:  # The choices would tell the chat who there is outside it.
            raise Problem(
                Text("asking.ambiguous" if found else "direct.unknown", name=inline(name))
            )
        if found[0].is_handle:
            raise Problem(Text("direct.no_way", person=inline(name)))
        return found

    def _placed(self, who: Participant, run: Run, present: list[Participant]) -> Person:
        settings, replies = self.direct.settings(), self.direct.replies
        is_owner = who.identity in (OWNER, *settings.owners)
        accounts = settings.owners if is_owner else settings.accounts(who.identity)
        identity, chat = OWNER if is_owner else accounts[0], run.conversation
        known = next((each for each in present if each.identity in accounts), None)
        name = (
            known.name if known else replies.chats.platform_name("".join(accounts[:1])) or who.name
        )
        if isinstance(chat, GroupChat):
            is_here = bool(known and run.target and replies.is_bound(run.target))
        else:
            is_here = chat == (OWNER_CHAT if is_owner else DirectChat(identity))
        account = known.identity if known and is_here else ""
        is_guest = not (is_owner or self.access.admits(identity))
        return Person(identity, name, is_here, account, is_guest)

    def _can_reach(self, person: Person) -> bool:
        directory = self.direct.replies.directory
        return (
            person.is_here or person.identity == OWNER or bool(directory.chats_of(person.identity))
        )
