"""Folders of documents, and libraries made of them without the rest of the service."""

import json

from core.base.rights import OWNER_SPACE
from core.config.chats import SettingsFile
from core.config.files import JsonFile
from core.libraries.libraries import Libraries
from core.workspace.rules import FileRules
from tests.fakes.bot import eventually
from tests.fakes.documents import scans_without_a_model


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


async def caught_up(libraries):
    """List every source now, as the passing of time would, and wait until all is indexed."""
    every = await libraries.of(OWNER_SPACE)
    for library in every:
        library.due_at, library.is_behind = 0, True
    await libraries.run_due()
    await eventually(lambda: not any(map(libraries.is_working, every)))
    return every


class Stacks:
    def __init__(self, home):
        self.home, self.told, self.open_remote = home, [], None
        self.libraries = None

    def write(self, name, content):
        (draft := self.home.root / "draft").write_text(json.dumps(content))
        draft.replace(self.home.root / name)

    async def open(self, limits=None, **libraries):
        """Start, or start again, with these libraries."""
        await self.close()
        self.write("settings.json", {"libraries": libraries, "limits": limits})
        home, tell = self.home, self.told.append
        settings = SettingsFile(home, tell)
        rules = JsonFile(home, "file.json", FileRules, tell)
        self.libraries = Libraries(home, settings, rules, scans_without_a_model(home), tell)
        self.libraries.open_remote = self.open_remote
        return await self.caught_up()

    async def caught_up(self):
        return (await caught_up(self.libraries))[0]

    async def close(self):
        if self.libraries:
            await self.libraries.close()

    async def find(self, query, count=10):
        found = await self.libraries.search(OWNER_SPACE, query, count)
        return [f"{each.path}#{each.place}".rstrip("#") for each in found]

    async def files(self):
        """What tools and sandboxes are shown."""
        (copy,) = (await self.libraries.current(OWNER_SPACE)).values()
        return {str(path.relative_to(copy)) for path in copy.rglob("*") if not path.is_dir()}
