import asyncio
import dataclasses
import time

import pytest

from core.base.chat import Target
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role
from core.base.texts import Text
from core.requests.request import OWNERS, Answer, Answerers, Request, RequestKind, Waiter
from core.requests.requests import AlreadySettled, Requests
from core.store.database import Change, Database


@dataclasses.dataclass(frozen=True)
class Menu:
    options: tuple[str, ...]


KEPT, DELETED = RequestKind("kept", Menu, keep_settled=True), RequestKind("deleted", Menu)
TEAM = Target("chat", "team", "topic")
TOO_LATE = Text("approvals.not_open", id="a1")


@pytest.fixture
async def db(tmp_path):
    db = await Database.open(tmp_path / "state.db")
    yield db
    await db.close()


@pytest.fixture
def requests(db):
    return Requests(db, [KEPT, DELETED])


@pytest.fixture
def ask(db, requests):
    async def ask(kind=KEPT, request_id="a1", chat=TEAM, waiter="node", **fields):
        waiter = Waiter(waiter, OWNER_CHAT)
        request = Request(kind, request_id, Menu(("tea", "茶")), waiter, chat, OWNERS, **fields)
        requests.open(change := Change(), request)
        await db.commit(change)
        return request

    return ask


def noting(change, word):
    return change.sql("INSERT INTO marks VALUES (?, '')", word)


async def noted(db):
    return [key for (key,) in await db.rows("SELECT key FROM marks")]


async def test_open_requests_are_listed_by_chat_and_waiter_also_after_a_restart(db, requests, ask):
    here, owners = await ask(key="k"), await ask(KEPT, "b2", None, "run")
    other_kind = await ask(DELETED)
    await (restarted := Requests(db, [KEPT, DELETED])).start()
    for each in (requests, restarted):
        assert each.all_open(KEPT) == [here, owners] and each.all_open(DELETED) == [other_kind]
        assert list(each.open_in(KEPT, Target("chat", "team"))) == [here]
        assert list(each.open_in(KEPT, None)) == each.open_for(KEPT, "run") == [owners]
        assert await each.find_by_key(KEPT, "k") == await each.find(KEPT, "a1") == here


@pytest.mark.parametrize("kind", [KEPT, DELETED], ids=lambda kind: kind.name)
async def test_of_two_answers_at_once_the_second_stores_nothing(db, requests, ask, kind):
    request, changes = await ask(kind), []
    for word in ("tea", "茶"):
        changes.append(noting(Change(), word))
        requests.answer(changes[-1], request, Answer(word, "chat:ann"), TOO_LATE)
    first, second = await asyncio.gather(*map(db.commit, changes), return_exceptions=True)
    assert first is None and isinstance(second, AlreadySettled) and second.text is TOO_LATE
    assert await noted(db) == ["tea"] and not requests.all_open(kind)
    answered = dataclasses.replace(request, state="answered", answer=Answer("tea", "chat:ann"))
    assert await requests.find(kind, "a1") == (answered if kind is KEPT else None)


async def test_a_withdrawal_that_comes_second_loses_only_its_consequences(db, requests, ask):
    request, followed = await ask(), []
    waiting = asyncio.create_task(requests.wait(request))
    requests.answer(answering := Change(), request, Answer("tea", "chat:ann"), TOO_LATE)
    consequences = requests.withdraw(ending := noting(Change(), "turn ended"), request)
    noting(consequences, "withdrawn").then(lambda: followed.append("withdrawn"))
    await asyncio.gather(db.commit(answering), db.commit(ending))
    assert await noted(db) == ["turn ended"] and not followed
    assert (await waiting).answer.value == (await requests.wait(request)).answer.value == "tea"


async def test_only_what_is_due_expires_and_only_once(db, requests, ask):
    requests.on_expiry(KEPT, lambda change, request: noting(change, request.id))
    due = await ask(expires=time.time() - 1)
    rest = [await ask(KEPT, "b2", expires=time.time() + 3600), await ask(KEPT, "c3")]
    assert requests.all_open(KEPT) == rest
    waiting = asyncio.create_task(requests.wait(due))
    await asyncio.gather(requests.expire_due(), requests.expire_due())
    assert (await waiting).state == "expired" and await noted(db) == ["a1"]
    assert requests.all_open(KEPT) == rest


def test_answerers_are_a_least_role_and_named_people():
    starter, sender = Answerers(Role.OWNER, ("chat:ann",)), Answerers(people=("chat:ann",))
    assert starter.include("chat:ann", Role.MEMBER) and starter.include("chat:boss", Role.OWNER)
    assert not starter.include("chat:bob", Role.MEMBER)
    assert sender.include("chat:ann", Role.STRANGER) and not sender.include("chat:boss", Role.OWNER)
