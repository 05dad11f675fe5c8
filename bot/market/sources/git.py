"""A folder of a git repository. Nothing is checked out, so no hook, filter or submodule runs."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from bot.market.kinds import NotFound, Unreachable
from bot.market.package import Files, inner_path, too_large
from bot.market.sources.addresses import Repository, shown
from bot.market.sources.archives import unpack
from bot.sensor_host.environment import is_given
from core.base.chat import inline
from core.base.processes import Capture, start
from core.base.texts import Text
from core.config.home import write_atomically
from core.net.proxies import with_proxies

_ALSO_INHERITED = re.compile(r"SSH_AUTH_SOCK|GIT_(SSH\w*|SSL\w+|CONFIG_\w+|EXEC_PATH)")
_WANTS_LOGIN = re.compile(
    r"could not read (Username|Password)|Authentication failed|Permission denied|Host key|40[13]\b"
)
_AS_COMMITTED = b"* -export-ignore -export-subst -filter -text -ident\n"


class _Failed(Exception):
    """What git printed when it failed. Its exit status does not tell one cause from another."""


async def read_repository(
    repository: Repository, scratch: Path, limit: int, seconds: float
) -> tuple[Files, str]:
    """Fetch a repository's files, and name the folder that they were in. Raises `Problem`."""
    if not shutil.which("git"):
        raise Unreachable(Text("installs.no_git"))
    place = inline(shown(repository.url), 200)
    work = Path(await asyncio.to_thread(tempfile.mkdtemp, dir=scratch))
    try:
        async with asyncio.timeout(seconds):
            await _git(work, limit, "init", "--bare", "--template=", ".")
            await asyncio.to_thread(write_atomically, work / "info/attributes", _AS_COMMITTED)
            for ref, folder in repository.readings:
                if files := await _read(work, limit, repository.url, ref, inner_path(folder)):
                    return files, folder
    except TimeoutError:
        raise Unreachable(Text("installs.git_slow", place=place, seconds=seconds)) from None
    except _Failed as failure:
        said = re.sub(r"\w+://\S+", lambda url: shown(url[0]), str(failure))
        if _WANTS_LOGIN.search(re.sub(r"\w+://\S+|port \d+", "", said)):
            raise Unreachable(Text("installs.git_login", place=place)) from None
        cause = inline(said, 300)
        raise Unreachable(Text("installs.git_failed", place=place, cause=cause)) from None
    finally:
        await asyncio.to_thread(shutil.rmtree, work, ignore_errors=True)
    raise NotFound(Text("installs.not_in_repository", place=place))


async def _read(work: Path, limit: int, url: str, ref: str, folder: str) -> Files:
    """Fetch one folder of one ref. Empty if the repository has no such ref or folder."""
    if not re.fullmatch(r"\w[\w./@+-]*", ref):
        return {}
    try:
        try:
            await _git(work, limit, "fetch", "--no-tags", "--depth=1", "--", url, ref)
        except _Failed as failure:
            if "does not support shallow" not in str(failure):
                raise
            await _git(work, limit, "fetch", "--no-tags", "--", url, ref)
        await _git(work, limit, "archive", "--output=tree.tar", f"FETCH_HEAD:{folder}")
    except _Failed as failure:
        if re.search("find remote ref|not a valid object|not a tree", str(failure), re.IGNORECASE):
            return {}
        raise
    return await asyncio.to_thread(lambda: unpack((work / "tree.tar").read_bytes(), limit))


async def _git(work: Path, limit: int, *arguments: str) -> None:
    env = {k: v for k, v in os.environ.items() if is_given(k) or _ALSO_INHERITED.fullmatch(k)}
    if "GIT_SSH" not in env:
        env.setdefault("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
    env |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "LC_ALL": "C", "LANGUAGE": "C"}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    env = with_proxies(env)
    argv = ["git", "--git-dir=.", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *arguments]
    errors, code = Capture(4000), None
    async with await start(argv, env=env, cwd=work, stdout=Capture(0), stderr=errors) as git:
        git.stdin.close()
        while code is None:
            code = await git.wait(0.25)
            if await asyncio.to_thread(_size, work) > 2 * limit + 2**20:  # The pack and the tar.
                raise too_large(limit)
    if code:
        raise _Failed(errors.text())


def _size(work: Path) -> int:
    total = 0
    for folder, _, names in os.walk(work):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(folder, name).lstat().st_size
    return total
