"""Tells the Docker engine which folders a container gets. All of this blocks."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from core.base.texts import Problem, Text
from core.config.home import Home
from core.sandbox.folders import own_folders
from core.sandbox.sandbox import WORKSPACE, Policy

log = logging.getLogger(__name__)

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
    """What the engine calls our folders, when the bot is one of its containers."""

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


class Mounts:
    def __init__(self, home: Home, paths: HostPaths, *, selinux: bool) -> None:
        self._home, self._paths, self._selinux = home, paths, selinux
        self._reported: set[Path] = set()

    def of(self, policy: Policy) -> dict[str, list[Any]]:
        """Give the `Mounts` and `Binds` of a container's configuration.

        Only a bind can ask for an SELinux label, but a mount takes any path, even with a colon.
        """
        wanted = self._pieces(WORKSPACE, policy.workspace, writable=True)
        for folder in policy.read_only:
            wanted |= self._pieces(*folder, writable=False)
        mounts, binds = [], []
        for target, (piece, writable) in wanted.items():
            if self._selinux and self._may_relabel(piece) and ":" not in f"{piece.on_host}{target}":
                binds.append(f"{piece.on_host}:{target}:{'rw' if writable else 'ro'},z")
                continue
            place = {"Source": str(piece.on_host), "Target": str(target)}
            mounts.append({"Type": "bind", **place, "ReadOnly": not writable})
            if self._selinux:
                self._report(piece.on_host)
        return {"Mounts": mounts, "Binds": binds}

    def _pieces(self, target: str, source: Path, writable: bool) -> dict[Path, tuple[Share, bool]]:
        """Split a folder into its volumes, by target, since the engine refuses two on one."""
        source = source.resolve()
        return {
            target / piece.here.relative_to(source): (piece, writable and piece.writable)
            for piece in self._paths.pieces(source)
        }

    def _may_relabel(self, piece: Share) -> bool:
        """Say whether all the files are the bot's own. A new label is recursive and lasts, and
        locks out whichever confined service used a person's folder before."""
        root = self._home.root.resolve()
        if not any(piece.here.is_relative_to(folder) for folder in own_folders(root)):
            return False
        if self._paths.shares is not None:
            in_home = self._paths.outside(root).on_host / piece.here.relative_to(root)
            return piece.on_host == in_home
        points = (Path(mount.mountpoint) for mount in psutil.disk_partitions(all=True))
        return not any(
            point.is_relative_to(piece.here)
            or (root in point.parents and point in piece.here.parents)
            for point in points
        )

    def _report(self, folder: Path) -> None:
        if folder not in self._reported:
            self._reported.add(folder)
            log.warning(
                "The SELinux label of %s was left as it is. If commands are denied that folder,"
                " give it the type container_file_t, as docs/sandbox.md shows.",
                folder,
            )
