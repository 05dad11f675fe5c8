"""A Bash tool on real sandboxes, for tests."""

import asyncio
import io
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from core.base.conversation import main_conversation
from core.base.rights import OWNER_SPACE, Space, highest_role
from core.config.secrets import Secrets
from core.config.settings import Limits, Settings
from core.sandbox.folders import packages_folder
from core.sandbox.packages import Packages, service_python
from core.sandbox.sandboxes import Sandboxes
from core.tools.bash import Bash
from core.tools.tool import Caller

GROUP = Space("feishu:oc_group")
REAL_DOCKER = pytest.param("real-docker", marks=pytest.mark.real_docker)
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


async def share_packages(home, python=None):
    """Give a home the Python packages, which are prepared once for all tests on this machine."""
    shared = Path(tempfile.gettempdir()) / f"purrcat-test-packages-{os.getuid()}"
    with FileLock(f"{shared}.lock"):
        fault = await Packages(shared, python or service_python()).prepare(lambda text: None)
    assert fault is None, str(fault)
    link = packages_folder(home)
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(shared)


class Rig:
    def __init__(self, home, kind):
        self.home, self.kind = home, kind
        self.settings, self.secrets, self.told = Settings(sandbox=kind), Secrets(), []
        self.sandboxes = Sandboxes(home, lambda: self.settings, self.secrets)
        self.bash = Bash(self.sandboxes, home)
        self.workspace = home.workspace(OWNER_SPACE)

    def set(self, **values):
        self.settings = self.settings.model_copy(update=values)

    def limit(self, **limits):
        self.set(limits=Limits(**limits))

    def caller(self, space=OWNER_SPACE, session="one", role=None, **more):
        role = role or highest_role(space)
        return Caller(role, main_conversation(space), session, progress=self.told.append, **more)

    async def run(self, command, timeout=None, **caller):
        arguments = {"command": command, "timeout": timeout}
        return await (await self.bash.prepare(arguments, self.caller(**caller))).run()

    async def says(self, command, **options):
        output = await self.run(command, **options)
        assert not output.failed, output.text
        return output.text

    async def with_packages(self):
        await share_packages(self.home, (await self.sandboxes.choose()).python)


def running(marker):
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if marker in (process.info["cmdline"] or [])]


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.03)


def wheel(requires=""):
    """The bytes of `purr-1-py3-none-any.whl`, whose module prints "purring"."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("purr.py", "print('purring')")
        about = "Metadata-Version: 2.1\nName: purr\nVersion: 1\n"
        archive.writestr(
            "purr-1.dist-info/METADATA", about + (requires and f"Requires-Dist: {requires}\n")
        )
        archive.writestr("purr-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("purr-1.dist-info/RECORD", "")
    return content.getvalue()


def serve_index(site):
    """Have a site be a package index with that wheel, and return the index's address."""
    site.serve("/purr-1-py3-none-any.whl", wheel(), "application/octet-stream")
    site.serve("/simple/purr/", '<a href="/purr-1-py3-none-any.whl">purr-1-py3-none-any.whl</a>')
    return f"{site.url}/simple"
