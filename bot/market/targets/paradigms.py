"""`paradigms/<name>.yaml`."""

import asyncio
from pathlib import Path, PurePosixPath

from bot.market.kinds import Kind, checked_name
from bot.market.package import Download, Package, stem_of
from bot.market.records import Shipped
from bot.market.requirements import install_command, needs
from bot.market.targets.target import Advice, InstallTarget, Placement, as_one_file
from core.base.chat import Button
from core.base.texts import Text
from core.config.files import text_of
from core.paradigm.format import CommandRun, FileOperation
from core.paradigm.library import DEFAULT, new_file_name, paradigm_files, paradigm_key
from core.paradigm.parsing import Version, read_paradigm

_FILE = "paradigm.yaml"
_MOST_OFFERED = 10


class ParadigmTarget(InstallTarget):
    kind = Kind.PARADIGM
    _names: tuple[str, ...] = ()

    async def examine(self, download: Download) -> Package:
        def has_hooks(path: PurePosixPath) -> bool:
            return b"hooks" in download.files[str(path)].replace(b"\0", b"").lower()

        path = await asyncio.to_thread(download.pick, self.kind, has_hooks)
        raw = download.files[str(path)]
        name = checked_name(download.name if download.is_named else stem_of(path.name))
        version = await asyncio.to_thread(self._read, path.name, raw)
        hooks = [item.hook for _, items in version.paradigm.hooks.given() for item in items]
        runs = [f"$ {hook.command}" for hook in hooks if isinstance(hook, CommandRun)]
        runs += (
            f"{hook.action} {hook.path}\n{hook.content}".strip()
            for hook in hooks
            if isinstance(hook, FileOperation) and hook.action not in ("read", "exist_check")
        )
        facts = (Text("installs.paradigm_runs"),) if runs else ()
        warnings = tuple(version.warnings)
        name = DEFAULT if paradigm_key(name) == DEFAULT else name
        return Package(self.kind, name, {_FILE: raw}, "\n".join(runs), facts, warnings)

    async def refresh(self) -> None:
        self._names = tuple(self.services.paradigms.names())

    def replaces(self, package: Package) -> bool:
        return package.name.casefold() in map(str.casefold, self._names)

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        new = self.root / "paradigms" / new_file_name(package.name)
        path = next(iter(self._files(package.name)), new)
        return as_one_file(path, package.files[_FILE], {"body": package.sha256})

    def removal(self, name: str, shipped: Shipped) -> Placement:
        return Placement(dict.fromkeys(self._files(name)))

    async def advice(self, package: Package) -> Advice:
        name = package.name
        version = await asyncio.to_thread(self._read, name, package.files[_FILE])
        missing = await self.services.requirements.missing_for(version.paradigm)
        offered = missing[:_MOST_OFFERED]
        buttons = [
            Button(Text("installs.install_it", name=each.id[:24]), install_command(each))
            for each in offered
        ]
        buttons.append(Button(Text("installs.use"), f"/paradigm {name}"))
        lines = (Text("installs.then_switch", name=name), *map(needs, offered))
        return Advice(lines, tuple(buttons), tuple(missing))

    def _read(self, file: str, raw: bytes) -> Version:
        return read_paradigm(file, text_of(file, raw, self.bounds), self.bounds)

    def _files(self, name: str) -> list[Path]:
        files = paradigm_files(self.root / "paradigms")
        return [path for each, path in files if paradigm_key(each) == paradigm_key(name)]
