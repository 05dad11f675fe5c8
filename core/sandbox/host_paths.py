"""Finds what the Docker engine calls our folders, when the bot is one of its containers."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from core.base.texts import Problem, Text

_VARIABLE = "PURRCAT_HOST_PATHS"
_MOUNTS = Path("/proc/self/mountinfo")
# An engine mounts this file from a folder that is named after the container. The host name itself
# can be changed, and the control group no longer has the id.
_OWN_ID = re.compile(rb"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ")


@dataclass(frozen=True)
class Share:
    here: Path
    on_host: Path
    writable: bool = True


@dataclass(frozen=True)
class HostPaths:
    shares: tuple[Share, ...] | None  # None if the engine sees the files as the bot does.

    @classmethod
    def find(cls, inspect: Callable[[str], list[dict[str, Any]] | None]) -> Self:
        """Read the shares from the environment, or from the bot's own container. Blocks.

        `inspect` gives a container's mounts, or None if the engine does not know it.
        """
        if given := os.environ.get(_VARIABLE, "").strip():
            return cls(tuple(_parse(pair) for pair in given.split(",") if pair.strip()))
        own = _OWN_ID.search(_MOUNTS.read_bytes()) if _MOUNTS.exists() else None
        if not own or (mounts := inspect(own[1].decode())) is None:
            return cls(None)
        return cls(
            tuple(
                Share(Path(mount["Destination"]), Path(mount["Source"]), mount["RW"])
                for mount in mounts
                if mount.get("Source")  # A tmpfs has none.
            )
        )

    def outside(self, folder: Path) -> Share:
        if self.shares is None:
            return Share(folder, folder)
        above = [share for share in self.shares if folder.is_relative_to(share.here)]
        if not above:
            raise Problem(Text("sandbox.not_on_host", path=folder))
        nearest = max(above, key=lambda share: len(share.here.parts))
        return Share(folder, nearest.on_host / folder.relative_to(nearest.here), nearest.writable)

    def pieces(self, folder: Path) -> Iterator[Share]:
        """Yield the folder, then what is mounted below it here, which the host has elsewhere."""
        yield self.outside(folder)
        yield from (share for share in self.shares or () if folder in share.here.parents)


def _parse(pair: str) -> Share:
    on_host, _, here = pair.strip().rpartition(":")
    if not (on_host.startswith("/") and here.startswith("/")):
        raise Problem(Text("sandbox.bad_host_paths", pair=pair.strip()))
    return Share(Path(here).resolve(), Path(on_host))
