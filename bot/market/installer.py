"""Installing and uninstalling: the one way, behind the commands, the API and the command line."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from bot.market.atomic_update import PREVIOUS, AtomicUpdates, unwritable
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

T = TypeVar("T")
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
class Outcome:
    action: Action
    record: Record
    advice: Advice
    warnings: tuple[Text, ...] = ()
    remarks: tuple[Text, ...] = ()

    @property
    def post(self) -> Post:
        record = self.record
        lines = [Text(_HEADLINES[self.action], kind=record.kind.label, name=inline(record.name))]
        if self.action != "uninstalled":
            lines.append(
                Text("installs.origin", source=record.origin.shown, sha256=record.sha256[:16])
            )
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
        kinds = SensorTarget, GraphTarget, ParadigmTarget, SkillTarget, ServerTarget
        self.targets = {install_target.kind: install_target(services) for install_target in kinds}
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

    async def effect_of(self, staged: Staged) -> Literal["new", "none", "update", "replacement"]:
        """Say what an install would do. A replacement displaces what came from another source."""
        package, install_target = staged.package, self.targets[staged.package.kind]
        await install_target.refresh()
        record = await self.records.get(package.kind, package.name)
        is_there = await asyncio.to_thread(
            install_target.has, package.name, record.shipped if record else {}
        )
        if record and is_there:
            placement = await _blocking(install_target.placement, package, record.shipped)
            if record.sha256 == package.sha256 and not (placement.contents or placement.edits):
                return "none"
            return "update" if record.origin == staged.origin else "replacement"
        return "replacement" if await asyncio.to_thread(install_target.replaces, package) else "new"

    async def overwritten_by(self, staged: Staged) -> list[str]:
        """List the files with changes of the user's that an update would undo."""
        package, install_target = staged.package, self.targets[staged.package.kind]
        if not (record := await self.records.get(package.kind, package.name)):
            return []
        placement = await _blocking(install_target.placement, package, record.shipped)
        return await _blocking(install_target.edited_files, placement, record.shipped)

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
        try:
            await asyncio.to_thread(self._scratch.mkdir, mode=0o700, exist_ok=True)
            return Staged(await self.targets[kind].examine(await fetching), origin)
        except OSError as error:
            raise unwritable(error) from None
        finally:
            fetching.close()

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
        package, supervisor = staged.package, self._services.supervisor
        kind, name, install_target = package.kind, package.name, self.targets[package.kind]
        effect, earlier = await self.effect_of(staged), await self.records.get(kind, name)
        shipped = earlier.shipped if earlier and effect != "new" else {}
        placement = await _blocking(install_target.placement, package, shipped)
        if enable:
            merge = placement.edits.get(ACTIVATION_FILE, lambda data: None)
            switch_on = supervisor.entry_edit(name, enabled=True)
            placement.edits[ACTIVATION_FILE] = lambda data: (merge(data), switch_on(data))
        record = Record(kind, name, staged.origin, package.sha256, placement.shipped)
        action: Action = "updated" if earlier and effect != "new" else "installed"
        action = "unchanged" if effect == "none" else action
        keep_in, remark = _keep_folder(
            await _blocking(install_target.edited_files, placement, shipped)
        )

        async def conclude(change: Change) -> Outcome:
            self.records.put(change, record)
            kept = (remark,) if effect in ("update", "replacement") or keep_in != PREVIOUS else ()
            return Outcome(
                action, record, await install_target.advice(package), package.warnings, kept
            )

        return await self._swap(record, placement, keep_in, who, conclude, finish)

    async def _uninstall(self, kind: Kind, name: str, who: str, finish: Finish | None) -> Outcome:
        install_target, every = self.targets[kind], await self.records.every()
        await install_target.refresh()
        listed = (
            r for r in every if r.kind is kind and loose_key(r.origin.entry) == loose_key(name)
        )
        known = await self.records.get(kind, name) or (next(listed, None) if name else None)
        record = known or Record(kind, name, Origin(""), "", {})
        if not await asyncio.to_thread(install_target.has, record.name, record.shipped):
            raise NotFound(Text("installs.not_installed", kind=kind.label, name=inline(name)))
        placement = await _blocking(install_target.removal, record.name, record.shipped)
        keep_in, remark = _keep_folder(
            await _blocking(install_target.edited_files, placement, record.shipped)
        )

        async def conclude(change: Change) -> Outcome:
            self.records.drop(change, kind, record.name)
            lines = [remark]
            lines += [Text("installs.state_stays")] if kind is Kind.SENSOR else []
            return Outcome("uninstalled", record, Advice(), remarks=tuple(lines))

        return await self._swap(record, placement, keep_in, who, conclude, finish)

    async def _swap(
        self,
        record: Record,
        placement: Placement,
        keep_in: str,
        who: str,
        conclude: Callable[[Change], Coroutine[None, None, Outcome]],
        finish: Finish | None,
    ) -> Outcome:
        services, subject = self._services, f"{record.kind} {record.name}"
        edited = [services.files[name].path for name in placement.edits]
        news: list[Callable[[], object]] = []
        try:  # First, so that no crash leaves a login behind for whatever takes the name next.
            for server in placement.logins:
                await services.mcp.delete_login(server)
        except OSError as error:
            raise unwritable(error) from None
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(lambda: [tell() for tell in news])
            stack.push_async_callback(self.targets[record.kind].refresh)
            if record.kind is Kind.SENSOR:
                await stack.enter_async_context(services.supervisor.paused(placement.sensors))
            applying = self._updates.applying(placement.contents, edited, keep_in)
            change = await stack.enter_async_context(applying)
            for name, edit in placement.edits.items():
                await services.files[name].edit(edit)
            outcome = await conclude(change)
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


async def _blocking(work: Callable[..., T], *arguments: object) -> T:
    try:
        return await asyncio.to_thread(work, *arguments)
    except OSError as error:
        raise unwritable(error) from None
