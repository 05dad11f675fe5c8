"""Promise 1 under random kills. STORM_KILLS and STORM_SEED make it longer, or another."""

import asyncio
import contextlib
import os
import re
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.fakes.bot import eventually, is_alive
from tests.fakes.storm import PARTS, PLACES, TAG, Storm

KILLS, SEED = int(os.environ.get("STORM_KILLS", 10)), int(os.environ.get("STORM_SEED", 1))


@pytest.mark.timeout(300 + KILLS * 20)
async def test_nothing_is_lost_or_done_twice_whenever_anything_is_killed(
    new_process, provider, caplog
):
    caplog.set_level("ERROR", "asyncio")  # It warns of each write to a sensor that was killed.
    storm, bot, ever = Storm(new_process, SEED), new_process, set()
    await bot.start()
    async with storm.traffic():
        storm.misbehave(True)
        kills = Counter([await kill_something(storm, ever) for _ in range(KILLS)])
        storm.misbehave(False)
        await restart(bot, ever)  # It ends the model's last stall.
    ever.update(descendants(bot))
    assert await bot.stop() == 0

    stops = every_message_is_answered_once_and_in_order(storm)
    no_effect_is_repeated_or_lost(storm)
    reminders = Counter(text for text in bot.chat.texts() if "still waits for an answer" in text)
    assert set(reminders.values()) <= {1}
    assert ([each.reason for each in provider.rejected], storm.model.breaks) == ([], [])
    assert bot.rows("PRAGMA integrity_check") == [("ok",)]
    assert not any("Traceback" in log.read_text() for log in bot.home.state.glob("purrcat.log*"))
    await eventually(lambda: not any(map(is_alive, ever)), seconds=10)
    effects = Counter(line.split()[0] for line in storm.effects())
    runs = Counter(state for _, state in storm.runs())
    rung = sum("-rang>" in text for text in bot.chat.texts())
    print(f"\n{kills=}\n{stops=}\n{effects=}\n{runs=}\n{rung=} denied={len(storm.denied)}")
    print(f"reminded={len(reminders)} requests={storm.model.requests} processes={len(ever)}")


def descendants(bot):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(bot.process.pid).children(recursive=True)
    return []


async def restart(bot, ever):
    ever.update(descendants(bot))
    await bot.kill()
    await bot.start()


async def kill_something(storm, ever):
    bot, chance = storm.bot, storm.chance
    await asyncio.sleep(0.2 + chance.random() * 1.8)
    victim = chance.choices(["service", "starting service", "relay", "clock"], [6, 2, 1, 1])[0]
    for child in descendants(bot):
        with contextlib.suppress(psutil.Error):
            if Path("".join(child.cmdline()[-1:])).resolve().name == f"{victim}.py":
                ever.add(child)
                child.kill()
                return victim
    if victim == "starting service":
        ever.update(descendants(bot))
        await bot.kill()
        killed, starting = bot.process, asyncio.create_task(bot.start())
        await eventually(lambda: bot.process is not killed)
        await asyncio.sleep(0.3 + chance.random())
        starting.cancel()
        await restart(bot, ever)
        return victim
    await restart(bot, ever)
    return "service"


def every_message_is_answered_once_and_in_order(storm):
    """No message here is to blame for a kill, so the model answers every one."""
    stops = Counter()
    for place in PLACES:
        sent, answered = set(storm.sent[place]), []
        for end in storm.ends(place):
            tags = [tag for tag in end.meta["purrcat.answers"] if tag in sent]
            answered += tags
            why = "answered" if end.meta["purrcat.stop"] == "end_turn" else end.text[:50]
            stops.update([why] * len(tags))
            assert why == "answered" or not tags, end
            assert set(tags) <= set(TAG.findall(end.text)), end
        assert answered == storm.sent[place]
    said = [
        tag for text in storm.chat.texts() if text.startswith("answer") for tag in TAG.findall(text)
    ]
    assert [tag for tag, count in Counter(said).items() if count > 1] == []
    return stops


def no_effect_is_repeated_or_lost(storm):
    effects, runs = storm.effects(), storm.runs()
    started = Counter(tag for tag, _ in runs)
    assert [each for each, count in (effects + started).items() if count > 1] == []
    assert set(storm.commands) <= set(started) and not storm.denied & set(started)
    for tag, state in runs:
        wanted = {f"{effect} {tag}" for effect in ("before", *PARTS, "after")}
        assert state != "COMPLETED" or wanted <= set(effects)
    failed = storm.bot.rows(
        "SELECT body ->> 'error' FROM run_nodes WHERE body ->> 'state' = 'ERROR'"
    )
    assert all("may or may not have taken effect" in error for (error,) in failed)
    inputs = storm.bot.rows(
        "SELECT body FROM journal WHERE kind = 'input' AND body LIKE '%-rang>%'"
    )
    rings = Counter(tag for (body,) in inputs for tag in set(TAG.findall(body)))
    for tag, result in storm.model.results.items():
        if tag.endswith("-bash>") and not re.search("outcome is unknown|Not run", result):
            assert f"bash {tag}" in effects, result
        if tag.endswith("-alarm>") and result.startswith("Stored"):
            assert rings[tag.replace("-alarm>", "-rang>")] == 1, tag
