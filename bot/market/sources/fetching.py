"""From an address to the files that it holds."""

import asyncio
import contextlib
import json
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from bot.market.kinds import ARCHIVES, Kind, NotFound, Unreachable
from bot.market.package import (
    PASTED_FILE,
    Download,
    FileCollector,
    inner_path,
    not_a_file,
    stem_of,
    too_large,
)
from bot.market.sources import addresses
from bot.market.sources.addresses import Local, Pasted, Repository, Web
from bot.market.sources.archives import is_archive, unpack
from bot.market.sources.git import read_repository
from core.base.chat import inline
from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.named_files import loose_key
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.net.client import Failed, Request, TooLarge, WebClient, WebError
from core.workspace.paths import MOUNT
from core.workspace.workspace import Workspace

_DOWNLOAD_FACTOR = 10  # A download may take so many times as long as a page.
_NUMBERED = re.compile(r"(.+)-(?:[2-9]|[0-9a-f]{8})(\.\w+)")


class Fetcher:
    def __init__(
        self, home: Home, settings: Callable[[], Settings], secrets: Secrets, scratch: Path
    ) -> None:
        self._home, self._settings, self._secrets, self._scratch = home, settings, secrets, scratch

    async def fetch(self, kind: Kind, address: Local | Pasted | Web | Repository) -> Download:
        """Get the files at an address. Raises `Problem`."""
        match address:
            case Pasted(text) if kind in (Kind.MCP, Kind.GRAPH):
                return Download({PASTED_FILE: text.encode()}, "")
            case Local(path):
                return await self._local(path)
            case Web(url):
                return await self._web(kind, url)
            case Repository():
                return await self._repository(address)
        raise Problem(Text("installs.bad_source"))

    async def get(self, url: str, *, small: bool = False) -> bytes:
        """Download a URL. Raises `NotFound` for a 404, or else `Unreachable` or `Problem`."""
        self.hide(url)
        limits, place = self._settings().limits, inline(addresses.shown(url), 200)
        limit = limits.config_bytes if small else limits.install_bytes
        seconds = limits.fetch_seconds * (1 if small else _DOWNLOAD_FACTOR)
        request = Request(url, {"Accept": "*/*"}, guarded=False, most_bytes=limit, seconds=seconds)
        try:
            response = await WebClient(self._settings).send(request)
        except TooLarge:
            raise too_large(limit) from None
        except WebError as error:  # One that is no failure quotes a bad address, with any secret.
            cause = error.cause if isinstance(error, Failed) else Text("web.invalid")
            raise Unreachable(Text("installs.no_response", place=place, cause=cause)) from None
        if response.status != 200:
            failure = NotFound if response.status in (404, 410) else Unreachable
            raise failure(Text("installs.http_status", place=place, status=response.status))
        if re.match(rb"\W{0,64}?<(!doctype html|html)", response.body[:100], re.IGNORECASE):
            raise Unreachable(Text("installs.web_page", place=place))
        return response.body

    def hide(self, url: str) -> None:
        for secret in addresses.secrets_in(url):
            self._secrets.add(secret)

    async def _web(self, kind: Kind, url: str) -> Download:
        split = urlsplit(url)
        if kind is Kind.MCP and re.search(r"/(mcp|sse)/?$", split.path):  # The server itself.
            self.hide(url)
            labels = (split.hostname or "").split(".")
            name = labels[-2] if len(labels) > 1 and not labels[-1].isdigit() else "-".join(labels)
            return Download({"mcp.json": json.dumps({name: {"url": url}}).encode()}, name)
        file = addresses.last_step(url) if split.path.strip("/") else "download"
        download = await asyncio.to_thread(self._opened, file, await self.get(url))
        folder = PurePosixPath(split.path).parent
        has_own_folder = loose_key(folder.name) == loose_key(download.name)
        if kind is Kind.SENSOR and file in download.files and has_own_folder:
            manifest = split._replace(path=str(folder / "config.json")).geturl()
            with contextlib.suppress(NotFound):
                download.files["config.json"] = await self.get(manifest)
        return download

    async def _repository(self, repository: Repository) -> Download:
        self.hide(repository.url)
        limits = self._settings().limits
        limit, seconds = limits.install_bytes, limits.fetch_seconds * _DOWNLOAD_FACTOR
        try:
            files, folder = await read_repository(repository, self._scratch, limit, seconds)
        except Unreachable as failure:
            if not repository.has_pages:
                raise
            ref, folder = repository.readings[0]
            try:
                raw = await self.get(addresses.beside(repository.url, f"archive/{ref}.tar.gz"))
            except Problem:
                raise failure from None
            files = await asyncio.to_thread(unpack, raw, limit, inner_path(folder))
        return Download(files, stem_of(addresses.last_step(folder or repository.url)))

    async def _local(self, given: str) -> Download:
        shown = inline(given, 200)
        try:
            if given.startswith(("/", "~")) and not f"{given}/".startswith(f"{MOUNT}/"):
                path = await asyncio.to_thread(lambda: Path(given).expanduser().resolve())
                if await asyncio.to_thread(_is_bare_repository, path):
                    return await self._repository(Repository(str(path)))
                return await asyncio.to_thread(self._read, path, self._read_file)
            return await asyncio.to_thread(self._from_workspace, given.removeprefix(f"{MOUNT}/"))
        except (FileNotFoundError, NotADirectoryError, RuntimeError):
            raise NotFound(Text("installs.no_path", path=shown)) from None
        except (OSError, ToolError) as error:
            cause = inline(getattr(error, "strerror", None) or error, 300)
            raise Problem(Text("installs.unreadable", path=shown, cause=cause)) from None

    def _from_workspace(self, relative: str) -> Download:
        """Read from the workspace as every tool does, since the sandbox writes there."""
        workspace = Workspace(self._home, OWNER_SPACE, self._settings)
        root = self._home.workspace(OWNER_SPACE)
        path = root / inner_path(relative)
        name = path.name
        # A file that is sent again is stored under a number, and is meant as an update.
        if relative.startswith("sensor/files/") and (again := _NUMBERED.fullmatch(name)):
            name = again[1] + again[2] if path.with_name(again[1] + again[2]).exists() else name
        return self._read(path, lambda file: workspace.read(f"./{file.relative_to(root)}"), name)

    def _read(self, path: Path, read: Callable[[Path], bytes], name: str = "") -> Download:
        if not stat.S_ISDIR(path.lstat().st_mode):
            download = self._opened(name or path.name, read(path))
            if path.name.lower() == "skill.md" and len(download.files) == 1 and not name:
                return Download(download.files, path.parent.name)
            manifest = path.with_name("config.json")
            if path.suffix == ".py" and loose_key(path.stem) == loose_key(path.parent.name):
                download.files.update({manifest.name: read(manifest)} if manifest.exists() else {})
            return download
        collector, ahead = FileCollector(self._settings().limits.install_bytes), [path]
        while ahead:
            for entry in ahead.pop().iterdir():
                if inner := collector.admit(entry.relative_to(path).as_posix()):
                    mode = entry.lstat().st_mode
                    if stat.S_ISDIR(mode):
                        ahead.append(entry)
                    elif stat.S_ISREG(mode):
                        collector.add(inner, read(entry))
                    else:
                        raise not_a_file(inner)
        return Download(collector.files, "-".join(path.name.split()))

    def _read_file(self, path: Path) -> bytes:
        limit, status = self._settings().limits.install_bytes, path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise not_a_file(path.name)
        if status.st_size > limit:
            raise too_large(limit)
        return path.read_bytes()

    def _opened(self, file: str, raw: bytes) -> Download:
        if is_archive(raw) or file.lower().endswith(ARCHIVES):
            return Download(unpack(raw, self._settings().limits.install_bytes), stem_of(file))
        return Download({inner_path(file) or "download": raw}, stem_of(file))


def _is_bare_repository(path: Path) -> bool:
    return all(os.path.lexists(path / name) for name in ("HEAD", "objects", "refs"))
