"""Carries out a tool's or a hook's action: as whom, with whose consent, and never twice."""

import asyncio
import dataclasses
import functools
import re
from collections.abc import Awaitable, Callable, Sequence

from core.agent.turn import Turn
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Text
from core.requests.confirmations import Asker, Consequence, Exposure
from core.requests.request import Waiter
from core.store import links
from core.tools.tool import Action, Caller, Output

INTERRUPTED = (
    "This was interrupted, and its outcome is unknown: it may or may not have taken effect."
    " Check before you repeat it."
)
_LINK = re.compile(r"""https?://[^\s<>"'，。；）]+""")


def caller_of(turn: Turn) -> Caller:
    """Describe the turn as tools see it."""
    session, profile, role = turn.session, turn.profile, turn.state.role
    events = turn.inputs() if role is Role.EVENT else []
    found = [link for entry in events for link in _LINK.findall(entry.details["said"])]
    own_links = frozenset((*found, *(link.rstrip(".,;:!?)]") for link in found)))
    by_alarm = {"alarm" in entry.details for entry in turn.inputs()} == {True}
    authors = {entry.details.get("author", "") for entry in turn.inputs()}
    return Caller(
        role,
        profile.acts_for or session.conversation,
        session.id,
        links=own_links,
        progress=functools.partial(_tell_now, turn),
        taskspace=profile.taskspace,
        asker=_asker(turn).chat,
        by_alarm=by_alarm if profile.by_alarm is None else profile.by_alarm,
        run_id=profile.run_id,
        sender=turn.state.people[-1] if turn.state.people else "",
        alarm_author=authors.pop() if len(authors) == 1 else "",
        exposed=turn.journal.holds_outside_text,
        may_connect=functools.partial(_may_connect, turn, "", Exposure.NONE),
        confirm_host=functools.partial(_may_connect, turn, "", Exposure.EARLIER),
    )


def caller_showing(turn: Turn, shown: str) -> Caller:
    """Give the caller of one call, which its questions about connections show."""
    return dataclasses.replace(
        caller_of(turn),
        window=turn.state.window,
        may_connect=functools.partial(_may_connect, turn, shown, Exposure.NONE),
        confirm_host=functools.partial(_may_connect, turn, shown, Exposure.EARLIER),
    )


async def must_ask(turn: Turn, action: Action) -> bool:
    """Tell whether an action will wait for a person, who is asked one thing at a time."""
    confirmations, space = turn.engine.confirmations, turn.session.space
    doubtful = await confirmations.unconfirmed(action.consequences, turn.exposure, space)
    return bool(doubtful or action.approval)


async def authorise(turn: Turn, key: str, shown: str, action: Action) -> None:
    """Get what confirmation and approval an action needs, and record that it begins."""
    approval, confirmations = action.approval, turn.engine.confirmations
    # An owner who approves their own turn's call has seen it, and need not confirm it too.
    seen = approval and not approval.grant and turn.session.conversation.reaches_only_the_owner
    asked = seen or await _confirm(turn, key, shown, action.consequences)
    if turn.exposure is Exposure.EARLIER and not asked and not action.read_only:
        unshown = confirmations.describe(action.consequences, turn.session.space)
    else:
        unshown = ""
    if action.approval:
        await turn.save()
        unique = f"{turn.key} {turn.state.epoch} {len(turn.entries)} {key}"
        names = [str(entry.details.get("name") or "") for entry in turn.inputs()]
        async with turn.watch.waiting():
            await turn.engine.approvals.obtain(
                unique, action.approval, shown, _waiter(turn), turn.state.askers, names
            )
    if not action.read_only:
        turn.state.begun[key], turn.state.unshown = None, unshown
        await turn.save()


async def perform(turn: Turn, action: Action) -> Output:
    """Run an action that is authorised. One that never runs again cannot crash again."""
    if action.read_only and not action.asks_model:
        return await action.run()
    async with turn.watch.waiting():
        return await action.run()


async def take_output(turn: Turn, output: Output, arguments: str = "") -> Output:
    """Note the outside text and the links in a result, and fit it for the model."""
    if output.supplies_links:  # But not those that a server only gives back.
        found = await asyncio.to_thread(links.digests_in_result, output.text, arguments)
        links.supply(turn.change, turn.session.space, found)
    if output.pictures:
        pictures = await turn.engine.pictures.keep(output.pictures)
        output = dataclasses.replace(output, pictures=pictures)
    return await turn.profile.toolbox.fit(output, caller_of(turn))


async def once(
    turn: Turn, key: str, shown: str, prepare: Callable[[], Awaitable[Action]]
) -> Output:
    """Do a hook's action, as `TurnView.once` describes."""
    key, seconds = f"hook {key}", turn.engine.settings().limits.hook_seconds
    if key in turn.state.begun:
        text, failed = turn.state.begun[key] or (INTERRUPTED, True)
        return Output(text, failed=failed)
    try:
        action = await asyncio.wait_for(prepare(), seconds)
        # What a hook does is its author's choice, which no outside text has dictated.
        await authorise(turn, key, shown, dataclasses.replace(action, consequences=()))
        if action.reads_outside:
            turn.expose()
        output = await asyncio.wait_for(perform(turn, action), seconds)
    except TimeoutError:
        raise ToolError(f"The hook was stopped after {seconds:g} seconds.") from None
    output = await take_output(turn, output)
    if output.outside or output.may_echo_outside:
        turn.expose(this_turn=output.outside)
    if not action.read_only:
        turn.state.begun[key] = (output.text, output.failed)
        await turn.save()
    return output


def show_change(turn: Turn) -> None:
    """Tell the person of the lasting change that the latest call has made, or may have."""
    if turn.state.unshown:
        turn.engine.confirmations.show(turn.change, _asker(turn).chat, turn.state.unshown)
        turn.state.unshown = ""


async def _confirm(
    turn: Turn,
    key: str,
    shown: str,
    consequences: Sequence[Consequence],
    least: Exposure = Exposure.NONE,
) -> bool:
    """Have the person confirm those that need it, and tell whether any did."""
    confirmations, space = turn.engine.confirmations, turn.session.space
    if asked := await confirmations.unconfirmed(consequences, max(turn.exposure, least), space):
        await turn.save()
        unique = f"{turn.key} {turn.state.epoch} {key}"
        async with turn.watch.waiting():
            await confirmations.obtain(unique, asked, shown, _waiter(turn), _asker(turn))
    return bool(asked)


async def _may_connect(turn: Turn, shown: str, least: Exposure, host: str) -> None:
    key = f"host {len(turn.entries)}"
    await _confirm(turn, key, shown or host, [Consequence.connecting(host)], least)


def _tell_now(turn: Turn, text: Text) -> None:
    turn.tell(text)
    turn.save()


def _waiter(turn: Turn) -> Waiter:
    return Waiter(turn.session.id, turn.session.conversation)


def _asker(turn: Turn) -> Asker:
    return Asker(turn.state.askers[-1] if turn.state.askers else None, tuple(turn.state.people))
