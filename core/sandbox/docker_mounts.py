"""Tells the Docker engine which folders a container gets. All of this blocks."""

import logging
from pathlib import Path
from typing import Any

import psutil

from core.config.home import Home
from core.sandbox.folders import own_folders
from core.sandbox.host_paths import HostPaths, Share
from core.sandbox.sandbox import WORKSPACE, Policy

log = logging.getLogger(__name__)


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
