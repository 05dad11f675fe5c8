import socket
import subprocess
import sys

import pytest

from benchmarks import airlock, budgets, scale, soak, table
from benchmarks.rig import BenchmarkError
from benchmarks.scenarios import Sizes

TINY = Sizes(
    warm_up=1,
    turns=2,
    history=3,
    turns_after_history=2,
    chats=3,
    turns_per_chat=2,
    restarts=1,
    rest_seconds=0.01,
    turns_before_edits=1,
    share_of_loads=0.02,
)


@pytest.mark.timeout(600)
@pytest.mark.thorough
async def test_a_tiny_run_fills_every_row_and_judges_those_that_the_peer_has():
    report = await budgets.measure([*budgets.ROWS, "many-sessions"], TINY)

    rows = report["rows"]
    assert [rows[name]["turns"] for name in ("turn", "history", "chats")] == [2, 2, 6]
    assert rows["history"]["messages_sent"] == 10
    assert "traffic" in rows["memory"]["sensors_rss_mib"]
    assert rows["prefix"] == {"kept": 3, "broken_by": []}
    assert "| 200 stored sessions " in budgets.render(report)

    size = 2 * rows["request"]["bytes"]
    verdicts = table.compare(rows, {"request": {"bytes": size}, "prefix": {"kept": 1}})
    assert verdicts == {
        "request.bytes": {"peer": size, "ratio": 0.5, "met": False},
        "prefix.kept": {"peer": 1, "ratio": None, "met": True},
    }
    assert "| 0.50x | 0.40x " in table.render(
        {"request": rows["request"] | {"tokens": None}}, verdicts
    )
    assert not budgets.is_met(report | {"verdicts": verdicts})


def test_a_figure_that_grows_faster_than_its_load_fails():
    tenth = dict.fromkeys(("start_s", "turn_ms", "status_ms", "sessions_ms", "rss_mib"), 2)
    assert scale.is_met(tenth, tenth | {"turn_ms": 20})
    assert not scale.is_met(tenth, tenth | {"turn_ms": 30})


async def test_the_peer_is_refused_without_its_vocabulary(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with pytest.raises(BenchmarkError, match="--alone"):
        await budgets.measure(["turn"], TINY, tmp_path / "nanobot")


@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are Linux's")
def test_an_enclosed_program_has_only_loopback_and_meets_us_through_the_sockets_handed_out():
    program = (
        "import socket; names = [name for _, name in socket.if_nameindex()];"
        " socket.create_connection(('127.0.0.1', 8001)).sendall(repr(names).encode())"
    )
    door, far_side = socket.socketpair()
    command = airlock.enclosed(far_side, sys.executable, "-c", program)
    with subprocess.Popen(command, pass_fds=[far_side.fileno()]), door:
        far_side.close()
        listener, *others = (
            socket.socket(fileno=number) for number in socket.recv_fds(door, 1, airlock.SOCKETS)[1]
        )
        with listener, others[0], others[1]:
            listener.bind(("127.0.0.1", 8001))
            listener.listen()
            door.send(b"!")
            with listener.accept()[0] as caller:
                assert caller.recv(1000) == b"['lo']"


def test_the_soak_forgives_a_warm_up_and_a_spike_but_no_steady_growth():
    usual = soak.Sample(memory=70, threads=9, descriptors=20, children=2)
    samples = [usual._replace(memory=50)] * 10 + [usual] * 29 + [usual._replace(descriptors=90)]
    assert soak.growing(samples) == []
    leaking = [each._replace(threads=9 + at // 4) for at, each in enumerate(samples)]
    assert soak.growing(leaking) == ["threads"]
