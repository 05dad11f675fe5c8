"""`skills/<name>/`."""

import asyncio
import re
from pathlib import Path

from bot.market.kinds import Kind, checked_name
from bot.market.package import Download, Package
from bot.market.records import Shipped
from bot.market.targets.target import Advice, InstallTarget, Placement, into_folder, listing
from core.base.texts import Text
from core.config.files import text_of
from core.config.named_files import is_name, loose_key, paths_in
from core.tools.skills import Skill, parse_skill

_FILE = "SKILL.md"
_DATA = re.compile(
    r".*\.(md|txt|rst|json|ya?ml|toml|[ct]sv|xml|xsd|pdf|docx|xlsx|pptx|png|jpe?g|gif|webp|svg"
    r"|[ot]tf|woff2?|gitignore)|(.*/)?(license|notice|readme)",
    re.IGNORECASE,
)


class SkillTarget(InstallTarget):
    kind = Kind.SKILL
    _folders: tuple[tuple[str, Path], ...] = ()

    async def examine(self, download: Download) -> Package:
        path = download.pick(self.kind, lambda each: each.name.lower() == _FILE.lower())
        files = download.around(path)
        files = {_FILE: files.pop(path.name)} | files
        usual = download.name if download.is_named else path.parent.name or download.name
        skill = await asyncio.to_thread(
            self._read, usual if is_name(usual) else "skill", files[_FILE]
        )
        name = checked_name(skill.name if is_name(skill.name) else usual)
        programs = [file for file, raw in files.items() if _is_program(file, raw)]
        facts = (Text("installs.skill_runs"),) if programs else ()
        runs = await asyncio.to_thread(listing, files, programs)
        return Package(self.kind, name, files, runs, facts, skill.warnings)

    async def refresh(self) -> None:
        await self.services.skills.refresh()
        skills = await self.services.skills.current()
        self._folders = tuple((name, skill.folder) for name, skill in skills.items())

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        folder = self._folder(package.name) or self.root / "skills" / package.name
        placement = into_folder(folder, package.files, shipped, _is_part)
        if not shipped:  # Nothing tells the files of another's version from the user's own.
            placement.contents = {folder: package.files}
        return placement

    def removal(self, name: str, shipped: Shipped) -> Placement:
        folder = self._folder(name)
        return Placement({folder: None} if folder else {})

    async def advice(self, package: Package) -> Advice:
        return Advice((Text("installs.skill_ready"),))

    def _read(self, folder: str, raw: bytes) -> Skill:
        shown = f"skills/{folder}/{_FILE}"
        return parse_skill(shown, text_of(shown, raw, self.bounds), Path(folder), self.bounds)

    def _folder(self, name: str) -> Path | None:
        folders = [*self._folders, *((path.name, path) for path in paths_in(self.root / "skills"))]
        return next((path for each, path in folders if loose_key(each) == loose_key(name)), None)


def _is_program(file: str, raw: bytes) -> bool:
    return raw.startswith(b"#!") or not _DATA.fullmatch(file)


def _is_part(path: Path) -> bool:
    """Tell whether a file is the skill's own, and not of a kind that holds a user's values."""
    return path.suffix.lower() not in (".json", ".yaml", ".yml", ".toml", ".ini") and (
        path.name != ".env"
    )
