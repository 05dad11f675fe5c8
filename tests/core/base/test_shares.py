import asyncio
import random
from collections import Counter

import pytest

from core.base.rights import OWNER_SPACE, Role, Space
from core.base.shares import SERVICE, Claimant, Shares, Size, current_claimant, working_for

GROUP = Space("chat:group")
OWNER = Claimant(Role.OWNER, OWNER_SPACE, "chat:olga")
OWNER_IN_GROUP = Claimant(Role.OWNER, GROUP, "chat:olga")


def member(name, space=GROUP):
    return Claimant(Role.MEMBER, space, f"chat:{name}")


def granted(shares, claimant, times=50):
    return sum(shares.claim(claimant).granted for _ in range(times))


def test_a_speaker_a_chat_and_all_members_each_leave_room_for_the_next():
    shares = Shares(Size.of(32))
    assert granted(shares, member("ann")) == 8
    assert granted(shares, member("ann", Space("elsewhere"))) == 0
    assert granted(shares, member("bob")) == 8
    assert granted(shares, member("cy")) == 0
    assert granted(shares, member("di", Space("second"))) == 8
    assert granted(shares, member("ed", Space("third"))) == 0
    assert granted(shares, OWNER_IN_GROUP) == 8


def test_the_owner_alone_may_take_everything():
    assert granted(Shares(Size.of(32)), OWNER) == 32


@pytest.mark.parametrize("total", range(1, 40))
def test_every_size_serves_members_and_from_two_on_keeps_a_reserve(total):
    size = Size.of(total)
    assert 1 <= size.per_speaker <= size.per_chat <= total - size.reserve
    assert bool(size.reserve) == (total > 1)


def test_those_who_wait_take_turns_by_chat_then_by_speaker_and_the_owner_goes_first():
    shares, order = Shares(Size.of(1)), []
    first = shares.claim(member("ann"))
    for who in [*[member("ann")] * 3, member("bob"), *[member("cy", Space("other"))] * 2, OWNER]:
        claim = shares.claim(who)
        claim.on_grant = lambda claim=claim: order.append(claim)
    first.release()
    for claim in order:
        claim.release()
    names = [claim.claimant.speaker.removeprefix("chat:") for claim in order]
    assert names == ["olga", "ann", "cy", "bob", "cy", "ann", "ann"]


def test_a_large_claim_goes_alone_and_only_the_owner_passes_it():
    shares = Shares(Size(total=100, reserve=20, per_chat=80, per_speaker=50))
    small = shares.claim(member("ann", Space("a")), 30)
    large = shares.claim(member("bob", Space("b")), 70)
    later = shares.claim(member("cy", Space("c")), 20)
    assert not large.granted
    assert not later.granted
    assert shares.claim(OWNER, 10).granted
    small.release()
    assert large.granted
    assert not later.granted


@pytest.mark.parametrize("just_granted", [False, True])
async def test_a_cancelled_waiter_takes_nothing_with_it(just_granted):
    shares = Shares(Size.of(1))
    first = shares.claim()

    async def use():
        async with shares.claim():
            pytest.fail("It was cancelled.")

    task = asyncio.create_task(use())
    await asyncio.sleep(0)
    last = shares.claim()
    if just_granted:
        first.release()
    task.cancel()
    await asyncio.wait([task])
    first.release()
    assert task.cancelled()
    assert last.granted


async def test_work_and_the_tasks_it_starts_are_counted_for_their_claimant():
    async def claimant():
        return Shares(Size.of(1)).claim().claimant

    with working_for(member("ann")):
        task = asyncio.create_task(claimant())
    assert await task == member("ann")
    assert current_claimant() == SERVICE


@pytest.mark.parametrize("seed", range(10))
def test_no_limit_is_passed_and_no_room_is_left_idle(seed):
    rng = random.Random(seed)
    size = Size.of(rng.randint(1, 12))
    shares, claims = Shares(size), []
    people = [OWNER, *(member(name, Space(chat)) for name in "abcd" for chat in "xyz")]
    for _ in range(300):
        if claims and rng.random() < 0.45:
            claims.pop(rng.randrange(len(claims))).release()
        else:
            claims.append(shares.claim(rng.choice(people)))
        held = [claim.claimant for claim in claims if claim.granted]
        others = [who for who in held if who != OWNER]
        chats, speakers = Counter(w.space for w in others), Counter(w.speaker for w in others)
        assert len(held) <= size.total
        assert len(others) <= size.total - size.reserve
        assert max(chats.values(), default=0) <= size.per_chat
        assert max(speakers.values(), default=0) <= size.per_speaker
        for who in (claim.claimant for claim in claims if not claim.granted):
            assert len(held) == size.total or (
                who != OWNER
                and (
                    len(others) == size.total - size.reserve
                    or chats[who.space] == size.per_chat
                    or speakers[who.speaker] == size.per_speaker
                )
            )
    for claim in claims:
        claim.release()
    assert granted(shares, OWNER) == size.total
