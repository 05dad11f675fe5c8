"""Messages, files and invitations between one running sensor and people on a real Synapse."""

import base64
import uuid

import nio
import pytest
import pytest_asyncio

from tests.fakes.bot import eventually
from tests.fakes.matrix.rig import FILE_BYTES, direct, new_world
from tests.fakes.matrix.synapse import UPLOAD_BYTES

pytestmark = pytest.mark.asyncio(loop_scope="module")
module_fixture = pytest_asyncio.fixture(scope="module", loop_scope="module")
both_ways = pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])


@module_fixture
async def world(tmp_path_factory):
    async with new_world(tmp_path_factory.mktemp("matrix")) as world:
        yield world


@module_fixture
async def sensor(world):
    async with world.sensor("matrix_receiver.KEY_SECONDS = 0.5") as sensor:
        await sensor.connected()
        yield sensor


@module_fixture
async def ann(world, sensor):
    return await world.person("Ann")


@module_fixture
async def ben(world, sensor):
    return await world.person("Ben")


@module_fixture
async def rooms(ann):
    """Ann's direct chats, by whether they are encrypted."""
    return {encrypted: await ann.open(encrypted=encrypted) for encrypted in (False, True)}


@module_fixture
async def group(ann, ben):
    return await ann.open(ben, encrypted=True)


@pytest.fixture(autouse=True)
def clean_slate(world, sensor):
    sensor.strangers, sensor.pairing = set(), False
    world.relay.mend()


@both_ways
async def test_a_direct_message_is_heard_marked_as_seen_and_answered_without_a_quote(
    sensor, ann, rooms, encrypted
):
    room = rooms[encrypted]
    asked = await ann.say(room, "你好 🐱")
    heard = await sensor.hears(room, asked)
    assert (heard["text"], heard["chat_type"]) == ("你好 🐱", "direct")
    assert (heard["sender_id"], heard["sender_name"]) == (ann.id, "Ann")
    event = (await ann.client.room_get_event(room, asked)).event
    assert heard["sent_at"] == event.server_timestamp / 1000

    async def signs_are(typing):
        await ann.sync(100)
        state = ann.client.rooms[room]
        receipts = state.threaded_read_receipts.get(ann.bot_id, {}).values()
        return state.typing_users == typing and [each.event_id for each in receipts] == [asked]

    await eventually(lambda: signs_are([ann.bot_id]))
    assert await sensor.deliver("It is **sunny**.", heard["chat_id"], reply_to=asked) is None
    answer = await ann.sees(room, "sunny")
    assert answer["formatted_body"] == "<p>It is <strong>sunny</strong>.</p>"
    assert "m.relates_to" not in answer
    stored = await ann.client.room_get_event(room, answer["id"])
    assert ("sunny" not in await stored.transport_response.text()) == encrypted
    # As after a reply that ends with a file, which has no key.
    end = {"purrcat.target": {"chat_id": heard["chat_id"]}, "purrcat.answers": [asked]}
    sensor.write(method="_purrcat/turn_end", params={"_meta": end})
    await eventually(lambda: signs_are([]))


async def test_in_a_group_only_a_mention_or_a_reply_is_for_the_bot(sensor, ann, ben, group):
    talk = await sensor.hears(group, await ben.say(group, "lunch at noon?"))
    assert (talk["chat_id"], talk["chat_type"], talk["mentioned"]) == (group, "group", False)
    asked = await ann.say(group, "!new", mention=True)
    heard = await sensor.hears(group, asked)
    assert (heard["text"], heard["mentioned"]) == ("/new", True)

    await sensor.deliver("A new session.", group, reply_to=asked)
    answer = await ben.sees(group, "A new session.")
    assert answer["m.relates_to"] == {"m.in_reply_to": {"event_id": asked}}
    reply = await sensor.hears(group, await ben.say(group, "why?", reply_to=answer["id"]))
    assert reply["mentioned"]
    assert reply["quotes"] == [{"sender": "Bot", "text": "A new session.", "own": True}]


async def test_a_thread_is_named_and_answered_in(sensor, ann, group):
    root = await ann.say(group, "plans")
    asked = await ann.say(group, "well?", thread=root, mention=True)
    heard = await sensor.hears(group, asked)
    assert (heard["thread_id"], heard["quotes"]) == (root, [])
    await sensor.deliver("In the thread.", group, thread_id=root, reply_to=asked)
    relation = (await ann.sees(group, "In the thread."))["m.relates_to"]
    assert (relation["rel_type"], relation["event_id"]) == ("m.thread", root)

    assert await sensor.deliver("No such thread.", group, thread_id="$gone") is None
    assert "m.relates_to" not in await ann.sees(group, "No such thread.")


async def test_a_quoted_file_comes_along_but_overheard_and_strangers_files_are_not_fetched(
    world, sensor, ann, ben, group
):
    downloads = world.relay.count("/download/")
    shared = await ben.send_file(group, "plan.txt", b"plan")
    assert not (await sensor.hears(group, shared))["files"]
    sensor.strangers = {group}
    unknown = await sensor.hears(group, await ann.say(group, "see", mention=True, reply_to=shared))
    assert not unknown["quotes"] and world.relay.count("/download/") == downloads
    sensor.strangers = set()
    heard = await sensor.hears(group, await ann.say(group, "read", mention=True, reply_to=shared))
    assert heard["quotes"] == [{"sender": "Ben", "text": "plan.txt"}]
    assert heard["files"] == [("plan.txt", "text/plain", b"plan")]


async def test_notices_edits_other_bots_and_our_own_start_nothing(sensor, ann, rooms):
    room = rooms[False]
    first = await ann.say(room, "typo")
    await sensor.deliver("our own", direct(room, ann))
    await ann.say(room, "beep", msgtype="m.notice")
    ours = await ann.sees(room, "our own")
    await ann.send(room, {name: ours[name] for name in ours.keys() - {"id"}})  # A second PurrCat.
    await ann.say(room, "* fix", **{"m.relates_to": {"rel_type": "m.replace", "event_id": first}})
    await sensor.hears(room, await ann.say(room, "last"))
    assert [each["text"] for each in sensor.prompts(room)][-2:] == ["typo", "last"]


async def test_malformed_messages_hold_up_nothing(sensor, ann, rooms):
    room = rooms[True]
    odd = {"m.mentions": 7, "info": "x", "file": {"url": 3}, "filename": [], "formatted_body": 1}
    for content in ({"msgtype": "m.file", "body": "x"} | odd, {"msgtype": 5}, {}):
        await ann.send(room, content)
    junk = nio.ToDeviceMessage("m.room.encrypted", ann.bot_id, "*", {"ciphertext": 1})
    await ann.client.to_device(junk)
    assert (await sensor.hears(room, await ann.say(room, "still here")))["text"] == "still here"


@both_ways
async def test_files_pictures_and_voice_notes_go_both_ways(sensor, ann, rooms, encrypted):
    room = rooms[encrypted]
    chat = direct(room, ann)
    picture = await ann.send_file(room, "Look!", b"PNG", "image/png", "m.image", filename="猫.png")
    heard = await sensor.hears(room, picture)
    assert (heard["text"], heard["files"]) == ("Look!", [("猫.png", "image/png", b"PNG")])
    note = await ann.send_file(room, "v.ogg", b"OggS", "audio/ogg; codecs=opus", "m.audio")
    heard = await sensor.hears(room, note)
    assert (heard["text"], heard["files"]) == ("", [("v.ogg", "audio/ogg", b"OggS")])

    for name, mime, kind in [("图.png", "image/png", "m.image"), ("a.csv", "text/csv", "m.file")]:
        assert await sensor.deliver((name, mime, name.encode()), chat) is None
        sent = await ann.sees(room, name)
        assert (sent["msgtype"], "file" in sent) == (kind, encrypted)
        assert await ann.download(sent) == name.encode()
    voice = {"name": "say.ogg", "mime": "audio/ogg", "content_b64": base64.b64encode(b"O").decode()}
    sensor.notify("_purrcat/file", chat, None, voice_ms=1500, **voice)
    sent = await ann.sees(room, "say.ogg")
    assert sent["info"]["duration"] == 1500 and "org.matrix.msc3245.voice" in sent


async def test_an_attachment_that_cannot_be_brought_is_named_and_its_text_kept(sensor, ann, rooms):
    room, big = rooms[False], bytes(FILE_BYTES + 1)
    gone = {"msgtype": "m.file", "body": "d", "url": "mxc://purrcat.test/gone"}
    sent = [
        await ann.send_file(room, "sum it", big, filename="a"),
        await ann.send_file(room, "b", big, info={"size": 1}),
        await ann.send(room, {"body": "c", "url": "mxc://x/y", "info": {}}, "m.sticker"),
        await ann.send(room, gone),
        await ann.send(room, gone | {"body": "e", "url": "mxc://../config"}),
    ]
    heard = [await sensor.hears(room, each) for each in sent]
    assert heard[0]["text"] == "sum it" and not any(each["files"] for each in heard)
    assert {each["unread"][0]["name"]: each["unread"][0]["why"] for each in heard} == {
        "a": "too_large",
        "b": "too_large",
        "c": "unsupported",
        "d": "failed",
        "e": "failed",
    }


async def test_a_file_over_the_servers_limit_is_given_up_with_that_limit(sensor, ann, rooms):
    file = ("big.zip", "application/zip", bytes(UPLOAD_BYTES + 1))
    assert "up to 2 MB" in await sensor.deliver(file, direct(rooms[False], ann))
    assert sensor.calls("_purrcat/ack")[-1]["unfit"]


async def test_drafts_and_keyed_messages_are_edits_of_one_message(sensor, ann, rooms):
    room = rooms[True]
    chat, before = direct(room, ann), len(await ann.shown(room))
    sensor.notify("_purrcat/draft", chat, "k1", text="```\nSo far", tool="Bash: ls <b>")
    draft = await ann.sees(room, "So far")
    assert "</pre>\n<p>⏳ <code>Bash: ls &lt;b&gt;</code> <code>!stop" in draft["formatted_body"]
    await sensor.deliver_keyed("All done.", chat, "k1")
    assert (await ann.sees(room, "All done."))["id"] == draft["id"]
    reply = await sensor.hears(room, await ann.say(room, "ok", reply_to=draft["id"]))
    assert reply["quotes"][0]["text"] == "All done."

    sensor.notify("_purrcat/draft", chat, "k2", text="Half")
    await ann.sees(room, "Half")
    sensor.notify("_purrcat/turn_end", chat, "k2", stopReason="cancelled")
    await ann.sees(room, "Stopped")
    assert [each["body"] for each in await ann.shown(room)][before:] == [
        "All done.",
        "Half\n\n*Stopped.*",
    ]


async def test_a_long_reply_fits_encrypted_events_even_as_an_edit(sensor, ann, rooms):
    room = rooms[True]
    chat, before = direct(room, ann), len(await ann.shown(room))
    table = "|a|b|c|\n|-|-|-|\n" + "|&|<|>|\n" * 700
    await sensor.deliver_keyed("Working", chat, "long")
    await sensor.deliver_keyed("🐱猫" * 2000 + f"\n\n{table}\nThe end", chat, "long")
    await ann.sees(room, "The end")
    shown = "".join(each["formatted_body"] for each in (await ann.shown(room))[before:])
    assert (shown.count("🐱"), shown.count("<td>&amp;</td>")) == (2000, 700)
    assert "Working" not in shown


async def test_html_stays_text_and_nobody_is_pinged(sensor, ann, ben, group):
    await sensor.deliver(f"@room Ben {ben.id} <h1>wake up</h1>", group)
    shown = await ben.sees(group, "wake up")
    assert "&lt;h1&gt;" in shown["formatted_body"] and shown["m.mentions"] == {}
    assert "@room" not in shown["body"] + shown["formatted_body"]


async def test_the_delivery_id_is_the_transaction_id_and_an_outage_loses_nothing(
    world, sensor, ann, rooms
):
    world.relay.answer("/send/", 502, {})
    await sensor.deliver("after the outage", direct(rooms[False], ann), delivery="d-77")
    assert world.relay.count("/send/m.room.message/d-77-0") == 2
    assert (await ann.texts(rooms[False])).count("after the outage") == 1


async def test_the_servers_rate_limit_is_waited_out(world, sensor, ann, rooms):
    room, limit = rooms[False], f"/v1/users/{ann.bot_id}/override_ratelimit"
    await world.synapse.administer("POST", limit, {"messages_per_second": 1, "burst_count": 1})
    for number in range(3):
        await sensor.deliver(f"paced {number}", direct(room, ann))
    await world.synapse.administer("DELETE", limit)
    assert (await ann.texts(room))[-3:] == ["paced 0", "paced 1", "paced 2"]


async def test_a_chat_that_is_told_to_wait_for_minutes_holds_up_no_other(
    world, sensor, ann, ben, rooms
):
    room = await ann.open(ben)
    world.relay.answer("/send/", 429, {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 949_000})
    waiting = sensor.offer("later", room)
    await sensor.until(lambda: "again in 949 s" in sensor.log)
    assert await sensor.deliver("now", direct(rooms[False], ann)) is None
    assert not sensor.acks(waiting)


async def test_a_room_that_silenced_or_removed_the_bot_is_given_up(sensor, ann, ben, rooms):
    room = await ann.open(ben)
    levels = (await ann.client.room_get_state_event(room, "m.room.power_levels")).content
    await ann.client.room_put_state(room, "m.room.power_levels", levels | {"events_default": 50})
    assert "M_FORBIDDEN" in await sensor.deliver("muted", room)
    await ann.client.room_kick(room, ann.bot_id)
    assert await sensor.deliver("kicked", room)
    assert await sensor.deliver("others go on", direct(rooms[False], ann)) is None


async def test_a_restricted_account_keeps_its_replies_and_tells_the_owner(
    world, sensor, ann, rooms
):
    suspension = f"/v1/suspend/{ann.bot_id}"
    await world.synapse.administer("PUT", suspension, {"suspend": True})
    delivery = sensor.offer("kept", direct(rooms[False], ann))
    await sensor.until(lambda: sensor.notices and sensor.states[-1] == "failed")
    assert "M_USER_SUSPENDED" in sensor.notices[-1]
    await world.synapse.administer("PUT", suspension, {"suspend": False})
    assert await sensor.until(lambda: sensor.acks(delivery)) == [{"deliveryId": delivery}]
    assert sensor.states[-1] == "connected"


async def test_a_direct_chat_ends_when_a_third_is_invited(sensor, ann, ben):
    room = await ann.open()
    asked = await ann.say(room, "my diary?")
    chat = (await sensor.hears(room, asked))["chat_id"]
    await ann.client.room_invite(room, ben.id)
    for secret in ("dear diary", ("diary.txt", "text/plain", b"dear diary")):
        assert "no longer a direct chat" in await sensor.deliver(secret, chat, reply_to=asked)
    sensor.notify("_purrcat/draft", chat, "k", text="dear diary")
    heard = await sensor.hears(room, await ann.say(room, "and now?"))
    assert (heard["chat_id"], heard["chat_type"], heard["mentioned"]) == (room, "group", False)
    await sensor.until(lambda: "NotPrivate" in sensor.log)
    [excuse] = await ann.texts(room)
    assert "kept back" in excuse

    await ben.client.room_leave(room)
    assert (await sensor.hears(room, await ann.say(room, "alone again")))["chat_id"] == chat


async def test_a_room_that_anyone_may_read_is_no_direct_chat(sensor, ann):
    room = await ann.open(preset=nio.RoomPreset.public_chat)
    assert (await sensor.hears(room, await ann.say(room, "hi")))["chat_type"] == "group"
    assert await sensor.deliver("secret", direct(room, ann))


async def test_a_key_that_could_not_be_sent_is_sent_again(world, sensor, ann, ben):
    room = await ann.open(encrypted=True)
    await ann.client.room_invite(room, ben.id)
    await ben.client.join(room)
    await sensor.hears(room, await ann.say(room, "Ben is here"))
    world.relay.answer("/sendToDevice/", 502, {})
    await sensor.deliver("for both", room)
    await ben.sync()
    assert ben.events[room][-1].body == "for both"


async def test_a_message_whose_key_never_comes_gets_a_short_reply(sensor, ann, rooms):
    room = rooms[True]
    sealed = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "lost"}
    sealed |= {"sender_key": "key", "device_id": ann.client.device_id}
    path = f"/_matrix/client/v3/rooms/{room}/send/m.room.encrypted/{uuid.uuid4().hex}"
    headers = {"Authorization": f"Bearer {ann.client.access_token}"}
    sent = await ann.client.client_session.put(
        ann.client.homeserver + path, json=sealed, headers=headers
    )
    reply = await ann.sees(room, "could not decrypt")
    assert reply["m.relates_to"]["m.in_reply_to"] == await sent.json()
    assert reply["msgtype"] == "m.notice"


async def test_edits_and_redactions_in_an_encrypted_room_reach_its_talk(sensor, ann, ben, group):
    await sensor.listen(group)
    said = await ben.say(group, "at ten")
    edit = await ben.edit(group, said, "at eleven")
    await sensor.until(lambda: sensor.talk("edited"))
    await ann.client.room_redact(group, edit)
    await sensor.until(lambda: sensor.talk("edited")[1:])
    versions = [(it["message_id"], it["sender_id"], it["text"]) for it in sensor.talk("edited")]
    assert versions == [(said, ben.id, "at eleven"), (said, ben.id, "at ten")]
    await ann.client.room_redact(group, said)
    assert await sensor.until(lambda: sensor.talk("recalled")) == [said]
    await sensor.listen(None)


async def test_a_strangers_invitation_waits_until_they_are_known(sensor, ben):
    sensor.strangers = {ben.id}
    room = await ben.invite_bot()
    await ben.say(room, "before it joined")
    await sensor.looks_again(room)
    assert await ben.bot_membership(room) == "invite"
    sensor.strangers = set()
    await ben.sees(room, "!help")
    await sensor.hears(room, await ben.say(room, "after"))
    assert [each["text"] for each in sensor.prompts(room)] == ["after"]


async def test_an_open_code_lets_strangers_into_direct_chats_only_and_only_for_so_long(
    world, sensor, ann
):
    eve, joe = await world.person("Eve"), await world.person("Joe")
    sensor.strangers, sensor.pairing = {eve.id, joe.id}, True
    crowd = await eve.invite_bot(ann)
    called_direct = await eve.invite_bot(ann, direct=True)
    eves, joes = await eve.open(), await joe.open()
    assert "!pair CODE" in (await joe.shown(joes))[0]["body"]
    assert (await sensor.hears(joes, await joe.say(joes, "!pair AB-CD")))["text"] == "/pair AB-CD"
    await eve.until_bot_is(called_direct, "leave")
    assert await eve.bot_membership(eves) == "join"

    sensor.strangers, sensor.pairing = {eve.id}, False
    await eve.until_bot_is(eves, "leave")
    await sensor.looks_again(crowd)
    assert [await joe.bot_membership(joes), await eve.bot_membership(crowd)] == ["join", "invite"]
    await eve.client.room_kick(crowd, eve.bot_id)


async def test_a_file_in_a_group_reaches_its_senders_next_mention_once(sensor, ann, ben, group):
    await ann.client.room_put_state(group, "m.room.name", {"name": "Kitchen"})
    await sensor.hears(group, await ben.say(group, "hello", mention=True))
    await ben.send_file(group, "cat.png", b"cat", "image/png", "m.image")
    heard = [
        await sensor.hears(group, await who.say(group, "see?", mention=True))
        for who in (ann, ben, ben)
    ]
    assert [each["files"] for each in heard] == [[], [("cat.png", "image/png", b"cat")], []]
    assert heard[0]["chat_name"] == "Kitchen"


async def test_a_question_spells_its_command_with_a_bang_and_takes_a_reply(sensor, ann, rooms):
    room, field = rooms[True], {"label": "Name", "command": "/reply r1"}
    await sensor.deliver_keyed("Path for `/new`? `/reply r1 TEXT`", direct(room, ann), "q", field)
    asked = await ann.sees(room, "Path for")
    assert asked["body"] == "Path for `/new`? `!reply r1 TEXT`"
    heard = await sensor.hears(room, await ann.say(room, "Tom", reply_to=asked["id"]))
    assert (heard["text"], heard["quotes"]) == ("/reply r1 Tom", [])
    await sensor.deliver_keyed("Answered", direct(room, ann), "q")
    heard = await sensor.hears(room, await ann.say(room, "thanks", reply_to=asked["id"]))
    assert heard["text"] == "thanks"
