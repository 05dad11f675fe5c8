"""Finds the package indexes that a command may download from unasked. All of it blocks.

They are read from the machine's settings, never from a workspace, which a command can write to.
"""

import configparser
import contextlib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from yarl import URL

from core.base.json_fields import object_in, text_in
from core.net.client import WebError, web_address

_PYPI = ("https://pypi.org", "https://files.pythonhosted.org")
_PYPI_UPLOADS = ("https://upload.pypi.org", "https://test.pypi.org")
_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
)
_UPLOAD_VARIABLES = ("TWINE_REPOSITORY_URL", "UV_PUBLISH_URL")
_INDEX_KEYS = ("index-url", "extra-index-url", "index_url", "extra_index_url")


@dataclass(frozen=True)
class Indexes:
    origins: frozenset[URL]
    upload_hosts: frozenset[str | None]

    @classmethod
    def of_machine(cls, environ: Mapping[str, str]) -> Self:
        """Read pip's and uv's variables and files. A broken file names none."""
        home = Path(environ.get("HOME", "/"))
        folders = [Path(environ.get("XDG_CONFIG_HOME") or home / ".config"), Path("/etc")]
        folders += map(Path, (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
        pip = [*(each / "pip" for each in folders), Path("/etc"), home / ".pip"]
        pip += [root / "Library/Application Support/pip" for root in (home, Path("/"))]
        pip_files = [Path(environ.get("PIP_CONFIG_FILE", "")), *(each / "pip.conf" for each in pip)]
        uv_files = [
            Path(environ.get("UV_CONFIG_FILE", "")),
            *(each / "uv/uv.toml" for each in folders),
        ]

        named = [*_PYPI, *(environ.get(name, "") for name in _VARIABLES)]
        named += [*_in_ini(pip_files, _INDEX_KEYS), *_in_toml(uv_files, (*_INDEX_KEYS, "url"))]
        uploads = [*_PYPI_UPLOADS, *(environ.get(name, "") for name in _UPLOAD_VARIABLES)]
        uploads += _in_ini([home / ".pypirc"], ["repository"])
        uploads += _in_toml(uv_files, ["publish-url"])
        return cls(frozenset(_origins(named)), frozenset(url.host for url in _origins(uploads)))

    def may_take_uploads(self, origin: URL) -> bool:
        """Tell whether an upload could pass for a download. Under TLS the method is not seen."""
        return origin.scheme == "https" and origin.host in self.upload_hosts


def _in_ini(files: Iterable[Path], keys: Iterable[str]) -> Iterator[str]:
    for file in files:
        parser = configparser.RawConfigParser(strict=False)
        with contextlib.suppress(configparser.Error, ValueError):
            parser.read(file, "utf-8-sig")
            yield from (section.get(key, "") for section in parser.values() for key in keys)


def _in_toml(files: Iterable[Path], keys: Iterable[str]) -> Iterator[str]:
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            data = tomllib.loads(file.read_text("utf-8-sig"))
            for table in map(object_in, [data, data.get("pip"), *_several(data.get("index"))]):
                yield from (text_in(each) for key in keys for each in _several(table.get(key)))


def _several(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _origins(values: Iterable[str]) -> Iterator[URL]:
    for word in " ".join(values).split():
        name, _, address = word.partition("=")  # uv's indexes may have names.
        with contextlib.suppress(WebError):
            yield normal_origin(web_address(word if "://" in name else address))


def normal_origin(url: URL) -> URL:
    """Give a URL's origin, in one spelling whether or not it names the usual port."""
    return url.origin().with_port(None) if url.is_default_port() else url.origin()
