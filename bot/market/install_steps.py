"""Does one step of a chat's job. Each ends in a transaction that also answers the chat."""

import asyncio
import contextlib
import dataclasses
import io
import itertools
import zipfile
from collections.abc import Callable
from pathlib import Path

from bot.market.atomic_update import on_disk
from bot.market.catalogue import browse
from bot.market.installer import Installer, Outcome, Staged
from bot.market.jobs import Job
from bot.market.kinds import Kind, NotFound, Unreachable, which_kind
from bot.market.package import Download, Files
from bot.market.records import Origin
from bot.market.services import InstallServices
from core.base.chat import Button, Post, StopReason, fenced, inline, legible
from core.base.texts import Problem, Text
from core.config.home import write_atomically
from core.config.schema import suggestion
from core.store.database import Change

# Ends the job and answers its chat. A `Job` given here follows it if the owner agrees.
Answer = Callable[[Change, Job | None, Post, StopReason], None]

_STAGED = "staged.zip"
_LONGEST_SHOWN = 3000


@dataclasses.dataclass
class InstallStep:
    services: InstallServices
    installer: Installer
    job: Job
    folder: Path
    answer: Answer

    async def run(self, words: str) -> None:
        """Do the step and answer the chat, or raise `Problem` without having answered."""
        job, installer = self.job, self.installer
        if job.kind is None and job.step == "fetch":
            await self._fetch_by_name(words)
        elif job.kind is None:
            catalogue = await browse(installer, self.services.settings.value, words)
            await self._commit(None, catalogue.post)
        elif job.step == "remove":
            await installer.uninstall(job.kind, words, job.who, self._finish)
        elif job.step == "apply":
            await self._install(await self._read_staged(job.kind))
        else:
            staged = await self._fetch(job.kind, words)
            preview = await installer.preview(staged)
            effect, edited = preview.effect, preview.edited if preview.earlier else []
            if edited or effect == "replacement" or (staged.package.runs and effect != "none"):
                await self._ask(staged, effect, edited)
            else:
                await self._install(staged)

    async def _fetch_by_name(self, name: str) -> None:
        """Fetch from the one market that has the name, or else ask which kind is meant."""

        async def is_offered(kind: Kind) -> bool:
            with contextlib.suppress(Problem):
                return bool(await self.installer.markets.offer(kind, name))
            return False

        kinds = list(itertools.compress(Kind, await asyncio.gather(*map(is_offered, Kind))))
        if len(kinds) == 1:
            self.job = dataclasses.replace(self.job, kind=kinds[0])
            await self.run(name)
        else:
            await self._commit(None, which_kind(name, kinds or Kind))

    async def _fetch(self, kind: Kind, source: str) -> Staged:
        try:
            return await self.installer.stage(kind, source)
        except (NotFound, Unreachable) as problem:
            if not self.job.enable:
                raise
            known = (each.name for each in self.services.supervisor.states() if each.name != source)
            unknown = Text("sensors.unknown", hint=suggestion(source, known))
            raise Problem(Text("config.lines", lines=[unknown, problem.text])) from None

    async def _install(self, staged: Staged) -> None:
        job = self.job
        await self.installer.install(staged, job.who, enable=job.enable, finish=self._finish)

    def _finish(self, change: Change, outcome: Outcome) -> None:
        if outcome.record.kind is Kind.SKILL:  # The service tells of them as it takes the skill up.
            outcome = dataclasses.replace(outcome, warnings=())
        self.answer(change, None, outcome.post, "end_turn")

    async def _commit(self, following: Job | None, post: Post) -> None:
        self.answer(change := Change(), following, post, "end_turn")
        await self.services.db.commit(change)

    async def _ask(self, staged: Staged, effect: str, edited: list[str]) -> None:
        """Put the fetched files aside, and ask the owner whether to install them."""
        package, origin = staged.package, staged.origin
        await on_disk(_write_zip, self.folder / _STAGED, package.files)
        job = dataclasses.replace(
            self.job,
            step="apply",
            name=package.name,
            source=origin.source,
            entry=origin.entry,
            sha256=package.sha256,
        )
        question = await asyncio.to_thread(self._question, job, staged, effect, edited)
        await self._commit(job, question)

    def _question(self, job: Job, staged: Staged, effect: str, edited: list[str]) -> Post:
        package, limits = staged.package, self.services.settings.value.limits
        key = "installs.ask_update" if effect == "update" else "installs.ask"
        lines: list[Text | str] = [
            Text(key, kind=package.kind.label, name=inline(package.name)),
            Text("installs.origin", source=staged.origin.shown, sha256=job.sha256[:16]),
        ]
        if effect == "replacement":
            lines.append(Text("installs.replaces"))
        if edited:
            lines.append(Text("installs.overwrites", names=inline(", ".join(edited), 400)))
        lines += package.facts
        runs = package.runs[: limits.file_bytes // 4].replace("\r\n", "\n")
        runs = self.services.secrets.mask(legible(runs))
        files = []
        if runs:
            lines.append(fenced(runs[:_LONGEST_SHOWN]))
        if len(runs) > _LONGEST_SHOWN:
            is_whole = len(package.runs) <= limits.file_bytes // 4
            lines.append(Text("installs.rest_attached" if is_whole else "installs.part_attached"))
            files.append((f"{package.name}.txt", runs.encode()))
        lines.append(Text("installs.open_for", minutes=max(1, round(limits.approval_seconds / 60))))
        buttons = (
            Button(Text("installs.yes"), f"/install yes {job.id}"),
            Button(Text("installs.no"), f"/install no {job.id}"),
        )
        return Post(Text("config.lines", lines=lines), buttons, files=tuple(files))

    async def _read_staged(self, kind: Kind) -> Staged:
        """Read back the files that were asked about, and check them against the hash shown.

        They are examined again, since the home may have changed.
        """
        job, target = self.job, self.installer.targets[kind]
        files = await asyncio.to_thread(_read_zip, self.folder / _STAGED)
        package = files and await target.examine(Download(files, job.name, is_named=True))
        if not package or (package.name, package.sha256) != (job.name, job.sha256):
            raise Problem(Text("installs.staged_changed"))
        return Staged(package, Origin(job.source, job.entry))


def _write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, raw in files.items():
            archive.writestr(name, raw)
    write_atomically(path, packed.getvalue())


def _read_zip(path: Path) -> Files:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (OSError, EOFError, zipfile.BadZipFile):
        return {}
