"""Installs the Python packages that all sandboxes share, with each workspace's own on top."""

import asyncio
import hashlib
import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from core.base import processes
from core.base.tasks import cancel_and_wait
from core.base.texts import Problem, Text
from core.sandbox.sandbox import Python

_REQUIREMENTS = ("pandas>=2.2", "openpyxl>=3.1", "matplotlib>=3.9", "pip>=24.2")
_FONT = "noto-cjk-sans-otc==0.0.1"
# Raise this when anything that `_install` makes changes.
_EDITION = "r1"
_INSTALL_SECONDS = 900
_RETRY_SECONDS = 300


def service_python() -> Python:
    """Describe the interpreter behind the service's virtual environment."""
    return Python(os.path.realpath(sys.executable), "{}.{}".format(*sys.version_info))


class Packages:
    def __init__(self, root: Path, python: Python) -> None:
        self._python = python
        self._folder = root / f"{python.version}-{python.platform or platform.machine()}-{_EDITION}"
        self._installing: asyncio.Task[Text | None] | None = None
        self._retry_at = 0.0

    @property
    def ready(self) -> bool:
        return self._folder.is_dir()

    async def prepare(self, progress: Callable[[Text], None]) -> Text | None:
        """Wait until they are installed, or say why they are not. Installing outlasts a caller."""
        if self.ready:
            return None
        task = self._installing
        if not task or (task.done() and time.monotonic() >= self._retry_at):
            task = self._installing = asyncio.create_task(self._attempt())
        if not task.done():
            progress(Text("sandbox.preparing"))
        return await asyncio.shield(task)

    def activation(self, environment: str, mounted_at: str) -> str:
        """Write Bash that enters a virtual environment over these packages, and may make it.

        It runs in the sandbox, so the service never follows a link that a command left there.
        """
        shared = f"{mounted_at}/{self._folder.name}"
        made = hashlib.sha256(os.fsencode(self._python.executable + shared)).hexdigest()[:12]
        site = f"lib/python{self._python.version}/site-packages"
        link = f"import site; site.addsitedir({shared + '/lib'!a})"
        return f"""
export VIRTUAL_ENV={shlex.quote(environment)}
[ -e "$VIRTUAL_ENV/.{made}" ] || {{
  rm -f "$VIRTUAL_ENV"/bin/python*
  {shlex.quote(self._python.executable)} -I -m venv --without-pip "$VIRTUAL_ENV" &&
  printf '%s\\n' {shlex.quote(link)} >"$VIRTUAL_ENV/{site}/shared.pth" &&
  : >"$VIRTUAL_ENV/.{made}"
}} >/dev/null 2>&1
export PATH="$VIRTUAL_ENV/bin":{shlex.quote(shared + "/bin")}:"$PATH"
"""

    async def close(self) -> None:
        if self._installing:
            await cancel_and_wait(self._installing)

    async def _attempt(self) -> Text | None:
        try:
            await self._install()
            return None
        except Problem as problem:
            fault = problem.text
        except OSError as error:
            fault = Text("sandbox.no_packages", cause=str(error) or Text("sandbox.too_slow"))
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        return fault

    async def _install(self) -> None:
        """Install into a staging folder, which gets its name only once it is whole."""
        staging = await asyncio.to_thread(self._stage)
        try:
            await self._download(staging)
            await asyncio.to_thread(_finish, staging)
            staging.rename(self._folder)
        finally:
            await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)

    def _stage(self) -> Path:
        root = self._folder.parent
        root.mkdir(parents=True, exist_ok=True)
        for other in root.iterdir():
            if not other.name.endswith(f"-{_EDITION}"):  # Outdated, or cut short by a crash.
                shutil.rmtree(other, ignore_errors=True)
        return Path(tempfile.mkdtemp(dir=root, prefix=".", suffix=".partial"))

    async def _download(self, staging: Path) -> None:
        import uv

        target = ["--compile-bytecode"]
        if self._python.platform:
            target = ["--python-version", self._python.version]
            target += ["--python-platform", self._python.platform]
        argv = [
            *(uv.find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, *target),
            # Wheels only, so that no package's code runs outside the sandbox.
            *("--only-binary", ":all:", "--link-mode", "copy", "--target", "lib"),
            *(*_REQUIREMENTS, _FONT),
        ]
        done = await processes.run(argv, env=os.environ, cwd=staging, seconds=_INSTALL_SECONDS)
        if done.code:
            cause = " ".join(done.stderr.text().split())
            cause = re.sub(r"://[^/ ]*@", "://", cause)[-300:]  # A mirror's password.
            raise Problem(Text("sandbox.no_packages", cause=cause))


def _finish(staging: Path) -> None:
    """Add the Chinese font and the pip commands, and flush everything to the disk."""
    lib = staging / "lib"
    font = (lib / "noto_cjk_sans_otc/NotoSansCJK-Regular.ttc").rename(lib / "chinese.ttc")
    shutil.rmtree(lib / "noto_cjk_sans_otc")
    with font.open("r+b") as file:
        # Older matplotlibs read only a collection's first face, which has Japanese shapes.
        # Its header lists where each begins; Simplified Chinese is the third.
        file.seek(12)
        first, second, third = (file.read(4) for _ in range(3))
        file.seek(12)
        file.write(third + second + first)
    shutil.copyfile(Path(__file__).with_name("chinese_font.py"), lib / "chinese_font.py")
    (lib / "chinese_font.pth").write_text("import chinese_font\n")
    (staging / "bin").mkdir()
    for name in ("pip", "pip3"):
        (staging / "bin" / name).write_text('#!/bin/sh\nexec python -m pip "$@"\n')
        (staging / "bin" / name).chmod(0o755)
    os.sync()  # Or a power cut could leave the name with empty files behind it.
