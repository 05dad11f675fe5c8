"""Refusals in words that the sensor does not know, put in the way of a real Synapse."""

import pytest
import pytest_asyncio

from tests.fakes.matrix.rig import direct, new_world

pytestmark = pytest.mark.asyncio(loop_scope="module")
module_fixture = pytest_asyncio.fixture(scope="module", loop_scope="module")

NEW = {"errcode": "ORG_EXAMPLE_NEW"}
ALWAYS = 10_000
QUICK = """
import sensorkit.courier, sensorkit.stalls
sensorkit.courier.Backoff.pause = lambda *_: 0.05
sensorkit.stalls.MOST_FAILURES = 2
matrix_syncing.POLL_SECONDS = 0.1
"""


@module_fixture
async def running(tmp_path_factory):
    async with new_world(tmp_path_factory.mktemp("matrix")) as world, world.sensor(QUICK) as sensor:
        await sensor.connected()
        yield world, sensor


@pytest.fixture
def sensor(running):
    return running[1]


@module_fixture
async def ann(running):
    return await running[0].person("Ann")


@module_fixture
async def room(ann):
    return await ann.open()


@pytest.fixture
def relay(running):
    yield running[0].relay
    running[0].relay.mend()


async def test_a_refused_picture_goes_as_a_file(relay, sensor, ann, room):
    relay.answer("/send/", 403, NEW, holding=b"m.image", times=ALWAYS)
    assert await sensor.deliver(("cat.png", "image/png", b"cat"), direct(room, ann)) is None
    sent = await ann.sees(room, "cat.png")
    assert (sent["msgtype"], await ann.download(sent)) == ("m.file", b"cat")


async def test_the_forms_go_on_where_a_rate_limit_stopped_them(relay, sensor, ann, room):
    relay.answer("/send/", 400, NEW, holding=b"formatted_body", times=ALWAYS)
    relay.answer("/send/", 429, {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 1}, times=3)
    before = relay.count("/send/")
    assert await sensor.deliver("**plainer**", direct(room, ann)) is None
    assert relay.count("/send/") - before == 1 + 3 + 1


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (400, NEW, "ORG_EXAMPLE_NEW"),
        (200, {}, "no event_id"),
        (500, {"errcode": "M_UNKNOWN"}, "again and again"),
        (403, "A firewall's page", "again and again"),
    ],
)
async def test_a_message_that_never_gets_through_is_given_up_and_the_next_goes(
    relay, sensor, ann, room, status, body, reason
):
    relay.answer("/send/", status, body, holding=b"taboo", times=ALWAYS)
    assert reason in await sensor.deliver("**taboo**", direct(room, ann))
    assert await sensor.deliver("next", direct(room, ann)) is None


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, NEW), (200, {}), (500, {}), (400, {"errcode": "M_RESOURCE_LIMIT_EXCEEDED"})],
)
async def test_so_is_a_file_that_cannot_be_uploaded(relay, sensor, ann, room, status, body):
    relay.answer("/media/v3/upload", status, body, times=ALWAYS)
    assert await sensor.deliver(("a.csv", "text/csv", b"a,b"), direct(room, ann))
    assert await sensor.deliver("next", direct(room, ann)) is None


async def test_the_draft_of_a_refused_answer_is_closed(relay, sensor, ann, room):
    chat = direct(room, ann)
    sensor.notify("_purrcat/draft", chat, "turn", text="So far")
    draft = await ann.sees(room, "So far")
    relay.answer("/send/", 400, NEW, holding=b"taboo", times=ALWAYS)
    await sensor.deliver_keyed("taboo", chat, "turn")
    sensor.notify("_purrcat/turn_end", chat, "turn")
    assert (await ann.sees(room, "Stopped"))["id"] == draft["id"]
