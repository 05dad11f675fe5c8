import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from core.workspace.mount_points import make_mount_point


@pytest.mark.parametrize("own", [[], ["mine"]])
def test_calls_side_by_side_move_aside_only_what_the_chat_had(tmp_path, monkeypatch, own):
    point, rename, pauses = tmp_path / "library", Path.rename, iter(range(1, 5))
    for name in own:
        (point / name).mkdir(parents=True)

    def late(path, target):
        time.sleep(next(pauses) * 0.02)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", late)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: make_mount_point(point, empty=True), range(4)))
    assert not any(point.iterdir())
    assert [next(each.iterdir()).name for each in tmp_path.glob("library-*")] == own
