import asyncio
import random
from collections import Counter

import pytest

from core.base.backoff import Backoff
from core.base.tasks import Tasks, Workers, background, uninterrupted
from core.base.texts import Problem, Text

AT_ONCE = Backoff(0, 0)


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def fail(error):
    raise error


async def linger(events):
    events.append("began")
    try:
        await asyncio.Future()
    finally:
        await asyncio.sleep(0)
        events.append("cleaned up")


async def test_a_failure_is_logged_with_a_traceback_unless_it_explains_itself(caplog):
    tasks = Tasks()
    tasks.start(fail(KeyError("bug")))
    tasks.start(fail(Problem(Text("service.not_ready"))))
    await tasks.wait()
    bug, problem = caplog.records
    assert bug.exc_info and bug.getMessage() == "fail failed: 'bug'"
    assert not problem.exc_info and str(Text("service.not_ready")) in problem.getMessage()
    assert len(tasks) == 0


async def test_closing_waits_for_the_clean_up_and_nothing_begins_afterwards(caplog):
    tasks, events = Tasks(), []
    tasks.start(linger(events))
    await settle()
    await tasks.close()
    assert events == ["began", "cleaned up"]
    late = tasks.start(linger(events))
    await settle()
    assert late.cancelled() and len(events) == 2 and not caplog.records


async def test_a_task_may_end_by_itself_within_the_grace():
    tasks = Tasks()
    quick = tasks.start(asyncio.sleep(0.01, "done"))
    await tasks.close(grace=60)
    assert quick.result() == "done"


async def test_background_work_ends_with_its_block():
    events = []
    with pytest.raises(KeyError):
        async with background(linger(events)):
            await settle()
            raise KeyError
    assert events == ["began", "cleaned up"]


async def test_uninterrupted_work_outlasts_any_number_of_cancellations():
    gate = asyncio.Event()
    caller = asyncio.create_task(uninterrupted(gate.wait()))
    for _ in range(3):
        await settle()
        caller.cancel()
    await settle()
    assert not caller.done()
    gate.set()
    await settle()
    assert caller.cancelled()


async def test_uninterrupted_work_can_be_asked_to_end_and_its_error_hides_no_cancellation():
    asked = asyncio.Event()

    async def work():
        await asked.wait()
        raise OSError

    caller = asyncio.create_task(uninterrupted(work(), on_cancel=asked.set))
    await settle()
    caller.cancel()
    await asyncio.wait([caller])
    assert caller.cancelled()


async def test_wakes_during_a_call_make_one_more_call_and_hold_up_no_other_key():
    calls, gate = [], asyncio.Event()

    async def work(key):
        calls.append(key)
        await gate.wait()

    workers = Workers(work)
    for key in "aaab":
        workers.wake(key)
        assert key in workers
        await settle()
    assert calls == list(workers) == ["a", "b"]
    gate.set()
    await settle()
    assert calls == ["a", "b", "a"] and not list(workers)


async def test_a_call_that_raises_is_repeated_after_growing_pauses(caplog):
    seen, pauses = [], []

    class Noted(Backoff):
        def pause(self, failures):
            pauses.append(failures)
            return 0

    async def work(key):
        seen.append(workers.failures(key))
        if len(seen) == 3:
            workers.wake(key)
        elif len(seen) < 5:
            raise OSError("disk")

    workers = Workers(work, Noted(0, 0))
    workers.wake("a")
    await settle()
    assert seen == [0, 1, 2, 0, 1] and pauses == [1, 2, 1]
    assert caplog.messages == ["The work for 'a' failed: disk"] * 3


async def test_a_cancelled_key_rests_until_it_is_woken_and_a_closed_one_for_good():
    events = []
    workers = Workers(lambda key: linger(events))
    workers.wake("a")
    await settle()
    workers.wake("a")
    workers.cancel("a")
    await settle()
    assert events == ["began", "cleaned up"] and "a" not in workers
    workers.wake("a")
    await settle()
    await workers.close()
    workers.wake("a")
    await settle()
    assert events == ["began", "cleaned up"] * 2 and "a" not in workers


@pytest.mark.parametrize("seed", range(30))
async def test_no_wake_is_lost_and_no_two_calls_of_a_key_overlap(seed):
    chance, stored, busy, overlaps = random.Random(seed), Counter(), set(), []

    async def work(key):
        overlaps.extend(busy & {key})
        busy.add(key)
        try:
            found = stored[key]
            for _ in range(chance.randrange(3)):
                await asyncio.sleep(0)
            if chance.random() < 0.2:
                raise Problem(Text("service.not_ready"))
            stored[key] -= found
        finally:
            busy.remove(key)

    workers = Workers(work, AT_ONCE)
    for _ in range(100):
        key = chance.choice("abc")
        stored[key] += 1
        if chance.random() < 0.3:
            workers.cancel(key)
        workers.wake(key)
        for _ in range(chance.randrange(3)):
            await asyncio.sleep(0)
    while list(workers):
        await settle()
    await settle()
    assert not +stored and not overlaps
