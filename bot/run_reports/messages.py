"""Sends the messages of `send_message` nodes, each once, to the chats that their run may reach."""

import asyncio
import dataclasses
from dataclasses import dataclass

from bot.access.participants import name_key
from bot.delivery.attachments import read_files
from bot.delivery.direct import DirectMessages, identity_in
from bot.delivery.directory import named
from bot.run_reports.cards import starter_of
from bot.run_reports.reports import Reports
from core.agent.outcome import Sources
from core.base.chat import Post, Target, inline
from core.base.conversation import OWNER_CHAT, Conversation, DirectChat, GroupChat
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.harness.execution.dependencies import HeldSlots
from core.harness.execution.job import Job
from core.harness.execution.state import RunState
from core.harness.runs.questions import confirmer_of, obtain, waiter_of
from core.harness.runs.records import OWNER, Run
from core.harness.values import as_text
from core.requests.approvals import Approval, Approvals
from core.requests.confirmations import Confirmations, Consequence, Exposure
from core.store.database import Change
from core.store.inbox import message_key
from core.workspace.workspace import Workspace

_LONGEST_SHOWN = 4000


@dataclass(frozen=True)
class _Recipient:
    identity: str  # A person's or a group's, or `OWNER`.
    conversation: Conversation
    name: str = dataclasses.field(default="", compare=False)
    is_open: bool = dataclasses.field(default=True, compare=False)  # Else an owner must agree.

    @property
    def shown(self) -> str:
        return inline(named(self.name, self.identity), 200)


@dataclass
class Messages:
    """The `Wait` of `send_message` nodes."""

    reports: Reports
    direct: DirectMessages
    approvals: Approvals
    confirmations: Confirmations
    is_work = True

    async def wait(self, run_state: RunState, job: Job, details: Json, slots: HeldSlots) -> Json:
        """Queue the message for all its recipients in one commit, unless that has been done."""
        reports, run, change = self.reports, run_state.run, Change()
        once = f"run/{run.id}/{run_state.nodes[job.node_id].life}/{job.node_id}"
        if await reports.inbox.has(key := message_key("", "", once, "message")):
            return {"sent": True}
        found = [await self._find(name, run) for name in details["to"] or ()]
        found = list({each.conversation: each for each in found}.values())
        # The owner has several chats, so one that is named need not be the run's.
        others = [r for r in found if r.conversation.space != run.space or run.role is Role.OWNER]
        post = await self._post(run, details)
        for each in (each for each in others if each.conversation.space != run.space):
            await self._get_consent(each, run, job, once, details, slots)
        is_relayed = run.exposed or run_state.is_fed_from_outside(job.node_id)
        written = as_text(job.config.get("text"))
        read = [as_text(value) for value in job.inputs.values() if value != written]
        sources = Sources(written, tuple(read)) if is_relayed else Sources()
        is_for_own_chat = details["to"] is None or len(others) < len(found)
        root = await reports.runs.root_of(run)
        if is_for_own_chat := is_for_own_chat and reports.is_heard(root):
            reports.tell(change, root, await self._mentioning(post, run.space, sources))
            await reports.note(change, run, post)
        for each in others:
            await self._send(change, each, run, post, sources, once)
        if sent := bool(others) or is_for_own_chat:
            reports.inbox.add_handled(change, key)
            await reports.db.commit(change)
        return {"sent": sent}

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """Do nothing: what is queued is sent, and the executor withdraws what was asked."""

    async def _post(self, run: Run, details: Json) -> Post:
        workspace = Workspace(self.reports.home, run.space, self.reports.settings)
        files, faults = await asyncio.to_thread(read_files, workspace, details["files"])
        if faults:
            raise Problem(Text.lines(faults))
        return await self.reports.guarded(run, Post(details["text"], files=tuple(files)))

    async def _find(self, who: str, run: Run) -> _Recipient:
        """Find a recipient, first among the run's own people. Raises `Problem`."""
        if identity_in(who).casefold() == OWNER:
            return _Recipient(OWNER, OWNER_CHAT)
        settings, is_owners = self.reports.settings(), run.role is Role.OWNER
        if not is_owners and (own := await self.direct.matching(who, run.space)):
            return self._person((await self.direct.find(who, run.space)).identity, own[0].name)
        name_of, wanted = self.direct.replies.chats.name_of, name_key(who)
        groups = [each for each in settings.groups if each == who]
        groups = groups or [each for each in settings.groups if name_key(name_of(each)) == wanted]
        found = [_Recipient(g, GroupChat(*g.split(":", 1)), name_of(g)) for g in groups]
        found += [self._person(p.identity, p.name) for p in await self.direct.matching(who, None)]
        if len(found) == 1:
            return dataclasses.replace(
                found[0], is_open=is_owners or found[0].identity == run.author
            )
        if found and is_owners:  # Nobody else is told who and what there is outside their chat.
            choices = sorted(f"- {each.shown}" for each in found)[:10]
            raise Problem(Text("direct.ambiguous", name=inline(who), choices=choices))
        raise Problem(Text("calls.unknown_recipient", name=inline(who)))

    def _person(self, identity: str, name: str) -> _Recipient:
        settings = self.reports.settings()
        chat = OWNER_CHAT if identity in settings.owners else DirectChat(settings.person(identity))
        return _Recipient(identity, chat, name)

    async def _get_consent(
        self, to: _Recipient, run: Run, job: Job, once: str, details: Json, slots: HeldSlots
    ) -> None:
        """Ask whoever has to agree to this recipient. Raises `ToolError` if they do not."""
        what, grant = Text("calls.message_to", to=to.shown), f"message {to.identity}"
        text = details["text"]
        shown = text[:_LONGEST_SHOWN] + "…" * (len(text) > _LONGEST_SHOWN)
        shown = "\n".join([shown, *details["files"]])
        if not to.is_open:
            slots.stand_aside()
            await obtain(self.approvals, run, job.node_id, once, Approval(what, grant), shown)
        elif run.exposed and job.inputs.get("to") not in (job.config.get("to"), *job.env.values()):
            way_out = [Consequence("way out", what, grant)]
            if await self.confirmations.unconfirmed(way_out, Exposure.THIS_TURN, run.space):
                slots.stand_aside()
                waiter, asker = waiter_of(run, job.node_id), confirmer_of(run)
                await self.confirmations.obtain(once, way_out, shown, waiter, asker)

    async def _send(
        self, change: Change, to: _Recipient, run: Run, post: Post, sources: Sources, once: str
    ) -> None:
        """Queue a post for another chat. Unless the run is the owner's, it says whose it is."""
        replies, chat = self.direct.replies, to.conversation
        if run.role is not Role.OWNER:
            origin = replies.chats.platform_name(run.space.key) or starter_of(run)
            signed = Text(
                "calls.signed", text=post.text, title=inline(run.title), who=inline(origin)
            )
            post = dataclasses.replace(post, text=replies.rendered(signed, chat.space))
        if to.identity == OWNER:
            replies.tell_owner(change, post)
        elif isinstance(chat, GroupChat):
            if not replies.is_bound(target := Target(chat.sensor, chat.chat_id)):
                raise Problem(Text("calls.replies_off", chat=to.shown))
            post = await self._mentioning(post, chat.space, sources)
            replies.send(change, target, post, sent_for=run.target)
        else:
            among = None if await self.direct.matching(to.identity, None) else run.space
            await self.direct.write(
                change, to.identity, post, among=among, once=once, asker=run.target
            )
            if not replies.directory.direct_chats(to.identity):
                return  # They have no conversation, and may be a stranger there.
        is_foreign = run.exposed or run.role is not Role.OWNER
        there = dataclasses.replace(run, conversation=chat, exposed=is_foreign)
        await self.reports.note(change, there, post)

    async def _mentioning(self, post: Post, space: Space, sources: Sources) -> Post:
        replies = self.direct.replies
        text = replies.rendered(post.text, space)
        mentions = await replies.mentions.find(space, text, sources)
        return dataclasses.replace(post, text=text, mentions=mentions)
