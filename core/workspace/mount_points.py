"""The folders of a workspace on which its skills and libraries are shown."""

import contextlib
import stat
import threading
import uuid
from pathlib import Path

# Calls run side by side, and one must not move aside the folder that another has just made.
_MAKING = threading.Lock()


def make_mount_point(point: Path, *, empty: bool = False) -> None:
    """Make a real folder, since a mount follows links. What else has its name is renamed, and with
    `empty` so is a folder that holds anything. Blocks."""
    with _MAKING:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISDIR(point.lstat().st_mode) or (empty and any(point.iterdir())):
                point.rename(point.with_name(f"{point.name}-{uuid.uuid4().hex[:8]}"))
        point.mkdir(exist_ok=True)
