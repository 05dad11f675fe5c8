"""Switching a session's paradigm: one operation, behind the command, the protocol and the API."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.access.people import Principal
from bot.market.requirements import Requirements, needs
from core.base.chat import inline
from core.base.conversation import SensorEvents
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.paradigm.format import Dependency
from core.paradigm.library import DEFAULT, Paradigms, paradigm_key
from core.store.audit import record
from core.store.database import Change
from core.store.sessions import Session, Sessions


@dataclass(frozen=True)
class Switched:
    name: str
    missing: list[Dependency]
    notes: list[Text]  # What the person should know before they go on.


@dataclass(frozen=True)
class ParadigmSwitcher:
    paradigms: Paradigms
    sessions: Sessions
    requirements: Requirements
    settings: Callable[[], Settings]

    async def switch_for(self, change: Change, who: Principal, name: str) -> Switched:
        """Switch the session in which a person speaks. A group's is for admins, and audited."""
        if who.group and not who.manages:
            raise Problem(Text("people.paradigm_is_admins"))
        done = await self.switch(change, await self.sessions.enter(who.conversation), name)
        if who.group:
            record(change, who.identity, "switched paradigm", who.group, done.name, for_admins=True)
        return done

    async def switch(self, change: Change, session: Session, name: str) -> Switched:
        """Switch from the first turn after `change` is committed. Raises `Problem`."""
        if isinstance(session.conversation, SensorEvents):
            raise Problem(Text("paradigms.not_for_events"))
        entry = await self.paradigms.find(name)
        if entry.version is None:
            raise Problem(Text("config.not_in_use", fault=entry.problem, file=inline(entry.name)))
        missing = await self.requirements.missing_for(entry.version.paradigm)
        notes = [needs(each) for each in missing]
        if entry.problem:
            notes.append(Text("config.previous_kept", fault=entry.problem, file=inline(entry.name)))
        usual = self.settings().chat(session.space).paradigm or DEFAULT
        is_usual = paradigm_key(entry.name) == paradigm_key(usual)
        self.sessions.set_paradigm(change, session, None if is_usual else entry.name)
        return Switched(entry.name, missing, notes)
