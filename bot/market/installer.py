"""Installing and uninstalling: the one way, behind the commands, the API and the command line."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bot.market.atomic_update import PREVIOUS, AtomicUpdates, disk_failures, on_disk
from bot.market.kinds import Kind, NotFound, checked_name
from bot.market.package import Download, Package
from bot.market.records import PASTED, Origin, Record, Records
from bot.market.services import InstallServices
from bot.market.sources import addresses
from bot.market.sources.addresses import Listed, Local, Pasted
from bot.market.sources.fetching import Fetcher
from bot.market.sources.markets import Markets, Offer
from bot.market.targets.graphs import GraphTarget
from bot.market.targets.paradigms import ParadigmTarget
from bot.market.targets.sensors import SensorTarget
from bot.market.targets.servers import ServerTarget
from bot.market.targets.skills import SkillTarget
from bot.market.targets.target import Advice, Placement
from bot.sensor_protocol.manifest import ACTIVATION_FILE
from core.base.chat import Post, inline
from core.base.ids import short_id
from core.base.messages import Json
from core.base.tasks import uninterrupted
from core.base.texts import Problem, Text
from core.config.named_files import loose_key
from core.config.settings import Settings
from core.store import audit
from core.store.database import Change

log = logging.getLogger(__name__)

Effect = Literal["new", "none", "update", "replacement"]
Action = Literal["installed", "updated", "unchanged", "uninstalled"]
_HEADLINES = {
    "installed": "installs.installed",
    "updated": "installs.updated",
    "unchanged": "installs.unchanged",
    "uninstalled": "installs.uninstalled",
}


@dataclass(frozen=True)
class Staged:
    package: Package
    origin: Origin


@dataclass(frozen=True)
class Preview:
    """What an install would do. A replacement displaces what came from another source."""

    effect: Effect
    earlier: Record | None
    placement: Placement
    edited: list[str]  # The displaced files that hold work of the user's.


@dataclass(frozen=True)
class Outcome:
    action: Action
    record: Record
    remarks: tuple[Text, ...]
    warnings: tuple[Text, ...] = ()
    advice: Advice = field(default_factory=Advice)

    @property
    def post(self) -> Post:
        record = self.record
        lines = [Text(_HEADLINES[self.action], kind=record.kind.label, name=inline(record.name))]
        if self.action != "uninstalled":
            lines += [
                Text("installs.origin", source=record.origin.shown, sha256=record.sha256[:16])
            ]
        lines += [*self.advice.lines, *self.warnings[:10], *self.remarks]
        return Post(Text("config.lines", lines=lines), self.advice.buttons)


Finish = Callable[[Change, Outcome], None]  # Adds to the transaction that records the outcome.


class Installer:
    """Stages, installs and uninstalls. After a `Problem`, the home is as it was."""

    def __init__(self, services: InstallServices, scratch: Path, updates: AtomicUpdates) -> None:
        def settings() -> Settings:
            return services.settings.value

        self._services, self._updates, self._scratch = services, updates, scratch
        self._fetcher = Fetcher(services.home, settings, services.secrets, scratch)
        self.markets = Markets(settings, services.secrets, self._fetcher)
        self.records = Records(services.db)
        classes = SensorTarget, GraphTarget, ParadigmTarget, SkillTarget, ServerTarget
        self.targets = {each.kind: each(services) for each in classes}
        self._lock = asyncio.Lock()
        self._closed = False

    async def stage(self, kind: Kind, source: str) -> Staged:
        """Fetch and check. The home is not touched."""
        address = addresses.address_of(source)
        if isinstance(address, Listed):
            return await self.stage_offer(await self.markets.offer(kind, address.name))
        self._fetcher.hide(source := addresses.bare(source))
        shown = source if isinstance(address, Local) else addresses.shown(source)
        shown = PASTED if isinstance(address, Pasted) else self._services.secrets.mask(shown)
        return await self._examined(kind, self._fetcher.fetch(kind, address), Origin(shown))

    async def stage_offer(self, offer: Offer) -> Staged:
        base = self._services.secrets.mask(addresses.shown(self.markets.base(offer.kind)))
        origin = Origin(base, offer.name)
        return await self._examined(offer.kind, self.markets.download(offer), origin)

    async def stage_entry(self, entry: Json) -> Staged:
        """Stage a sensor, given its entry in the market's registry."""
        name = checked_name(str(entry.get("name") or ""))
        return await self.stage_offer(Offer(Kind.SENSOR, name, entry))

    async def preview(self, staged: Staged) -> Preview:
        package, target = staged.package, self.targets[staged.package.kind]
        await target.refresh()
        earlier = await self.records.get(package.kind, package.name)
        is_there = earlier is not None and await on_disk(target.has, package.name, earlier.shipped)
        displaces = is_there or await on_disk(target.replaces, package)
        shipped = earlier.shipped if earlier and displaces else {}
        placement = await on_disk(target.placement, package, shipped)
        edited = await on_disk(target.edited_files, placement, shipped)
        effect: Effect = "replacement" if displaces else "new"
        if earlier and is_there:
            if earlier.sha256 == package.sha256 and not (placement.contents or placement.edits):
                effect = "none"
            elif earlier.origin == staged.origin:
                effect = "update"
        return Preview(effect, earlier, placement, edited)

    async def install(
        self, staged: Staged, who: str, *, enable: bool = False, finish: Finish | None = None
    ) -> Outcome:
        """Install what was staged, on behalf of `who`. `enable` switches a sensor on with it."""
        return await self._exclusively(self._install(staged, who, enable, finish))

    async def uninstall(
        self, kind: Kind, name: str, who: str, finish: Finish | None = None
    ) -> Outcome:
        return await self._exclusively(self._uninstall(kind, name, who, finish))

    async def close(self) -> None:
        """Refuse further changes, and wait for the one that is under way."""
        self._closed = True
        async with self._lock:
            pass

    async def _examined(
        self, kind: Kind, fetching: Coroutine[None, None, Download], origin: Origin
    ) -> Staged:
        with contextlib.closing(fetching), disk_failures():
            await asyncio.to_thread(self._scratch.mkdir, mode=0o700, exist_ok=True)
            return Staged(await self.targets[kind].examine(await fetching), origin)

    async def _exclusively(self, work: Coroutine[None, None, Outcome]) -> Outcome:
        """Make one change at a time, and finish it even if whoever asked has gone."""
        with contextlib.closing(work):
            async with self._lock:
                if self._closed:
                    raise Problem(Text("service.not_ready"))
                return await uninterrupted(work)

    async def _install(
        self, staged: Staged, who: str, enable: bool, finish: Finish | None
    ) -> Outcome:
        package, preview = staged.package, await self.preview(staged)
        effect, placement = preview.effect, preview.placement
        if enable:
            merge = placement.edits.get(ACTIVATION_FILE, lambda data: None)
            switch_on = self._services.supervisor.entry_edit(package.name, enabled=True)
            placement.edits[ACTIVATION_FILE] = lambda data: (merge(data), switch_on(data))
        record = Record(
            package.kind, package.name, staged.origin, package.sha256, placement.shipped
        )
        action: Action = "updated" if preview.earlier and effect != "new" else "installed"
        action = "unchanged" if effect == "none" else action
        keep_in, remark = _keep_folder(preview.edited)
        remarks = (remark,) if effect in ("update", "replacement") or preview.edited else ()
        outcome = Outcome(action, record, remarks, package.warnings)
        return await self._apply(outcome, package, placement, keep_in, who, finish)

    async def _uninstall(self, kind: Kind, name: str, who: str, finish: Finish | None) -> Outcome:
        target, every = self.targets[kind], await self.records.every()
        await target.refresh()
        listed = (
            r for r in every if r.kind is kind and loose_key(r.origin.entry) == loose_key(name)
        )
        known = await self.records.get(kind, name) or (next(listed, None) if name else None)
        record = known or Record(kind, name, Origin(""), "", {})
        if not await on_disk(target.has, record.name, record.shipped):
            raise NotFound(Text("installs.not_installed", kind=kind.label, name=inline(name)))
        placement = await on_disk(target.removal, record.name, record.shipped)
        keep_in, remark = _keep_folder(
            await on_disk(target.edited_files, placement, record.shipped)
        )
        remarks = (remark, Text("installs.state_stays")) if kind is Kind.SENSOR else (remark,)
        outcome = Outcome("uninstalled", record, remarks)
        return await self._apply(outcome, None, placement, keep_in, who, finish)

    async def _apply(
        self,
        outcome: Outcome,
        package: Package | None,
        placement: Placement,
        keep_in: str,
        who: str,
        finish: Finish | None,
    ) -> Outcome:
        """Change the home and the records as one. With no `package`, it is an uninstall."""
        services, record = self._services, outcome.record
        target, subject = self.targets[record.kind], f"{record.kind} {record.name}"
        edited = [services.files[name].path for name in placement.edits]
        news: list[Callable[[], object]] = []
        with disk_failures():  # First, so that no crash leaves a login to the name's next holder.
            for server in placement.logins:
                await services.mcp.delete_login(server)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(lambda: [tell() for tell in news])
            stack.push_async_callback(target.refresh)
            if record.kind is Kind.SENSOR:
                await stack.enter_async_context(services.supervisor.paused(placement.sensors))
            applying = self._updates.applying(placement.contents, edited, keep_in)
            change = await stack.enter_async_context(applying)
            for name, edit in placement.edits.items():
                await services.files[name].edit(edit)
            if package:
                self.records.put(change, record)
                outcome = replace(outcome, advice=await target.advice(package))
            else:
                self.records.drop(change, record.kind, record.name)
            if outcome.action != "unchanged":
                origin = " ".join(filter(None, [record.origin.source, record.origin.entry]))
                detail = f"{origin} sha256:{record.sha256}" if record.sha256 else ""
                audit.record(change, who, outcome.action, subject, detail)
            if finish:
                finish(change, outcome)
            # The answer is stored now, and sent once the service has taken the change up.
            waiting, change.followers = change.followers, []
            change.then(lambda: news.extend(waiting))
        log.info("%s: %s, by %s", subject, outcome.action, who)
        return outcome


def _keep_folder(edited_files: list[str]) -> tuple[str, Text]:
    """Choose where displaced files go. The user's own work gets a folder to itself."""
    if not edited_files:
        return PREVIOUS, Text("installs.kept")
    folder = f"state/edited/{time.strftime('%Y%m%d-%H%M%S')}-{short_id(4)}"
    names = inline(", ".join(edited_files), 400)
    return folder, Text("installs.edits_kept", names=names, folder=folder)
