import json

import pytest

from core.base.conversation import main_conversation
from core.base.rights import OWNER_SPACE, Role, Space
from core.config.files import JsonFile
from core.config.settings import Settings
from core.tools.files.tool import FileSystem
from core.tools.tool import Caller
from core.workspace.rules import FileRules
from tests.fakes.documents import scans_without_a_model


class Chat:
    """Calls the tool as the engine does, and agrees to whatever it asks."""

    def __init__(self, home, role, space):
        self.home, self.caller = (
            home,
            Caller(role, main_conversation(space), "session"),
        )
        self.root, self.settings, self.reports = home.workspace(space), Settings(), []
        self.root.mkdir(parents=True, exist_ok=True)
        self.restart()

    def restart(self):
        rules = JsonFile(self.home, "file.json", FileRules, self.reports.append)
        self.tool = FileSystem(
            self.home, lambda: self.settings, rules, scans_without_a_model(self.home)
        )

    def limit(self, **limits):
        self.settings = Settings(limits=limits)

    def rules(self, default="blocked", **permissions):
        rules = {"default_permission": default, "permissions": permissions}
        (self.home.root / "file.json").write_text(json.dumps(rules, default=str))
        self.restart()

    def has(self, files, under=None):
        for name, content in files.items():
            path = (under or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    async def prepare(self, action, path=None, **arguments):
        arguments = {"action": action, "path": path and str(path), **arguments}
        return await self.tool.prepare(json.loads(json.dumps(arguments, default=str)), self.caller)

    async def __call__(self, action, path=None, **arguments):
        return (await (await self.prepare(action, path, **arguments)).run()).text

    async def hook(self, operation, path, content=""):
        return await (await self.tool.hook_action(operation, str(path), content, self.caller)).run()


@pytest.fixture
def owner(home):
    return Chat(home, Role.OWNER, OWNER_SPACE)


@pytest.fixture
def member(home):
    return Chat(home, Role.MEMBER, Space("feishu:group"))


@pytest.fixture
def event(home):
    return Chat(home, Role.EVENT, Space("event:feed"))


@pytest.fixture
def snapshot():
    def describe(path):
        if path.is_symlink():
            return str(path.readlink())
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode)

    return lambda root: {path: describe(path) for path in root.rglob("*")}
