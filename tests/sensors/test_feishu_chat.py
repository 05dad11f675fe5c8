"""Messages in and out, through one sensor process that all of these tests share."""

import asyncio
import base64
import json
import uuid

import pytest
import pytest_asyncio

from tests.fakes.feishu import Feishu, mention_of
from tests.fakes.feishu_rest import BOT
from tests.sensors.peer import FEISHU, Peer

pytestmark = pytest.mark.asyncio(loop_scope="module")

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
NOTE = b"OggS\x00\x02\xff"  # The peer takes files of up to 9 bytes.
UNHEARD = '[a message of the kind "audio", which cannot be read here]'
BOT_AND_ANN = [mention_of(1, BOT, "PurrCat"), mention_of(10, "ou_ann", "Ann")]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feishu")
    async with Feishu() as feishu, Peer(FEISHU, folder, feishu.env) as peer:
        await feishu.connected()
        yield feishu, peer


@pytest.fixture
def feishu(running):
    running[0].sent.clear()
    running[0].downloads.clear()
    return running[0]


@pytest.fixture
def peer(running):
    running[1].received.clear()
    return running[1]


@pytest.fixture
def chat():
    return f"oc_{uuid.uuid4().hex}"


def post(*rows, title=""):
    return {"message_type": "post", "content": json.dumps({"title": title, "content": rows})}


def words(text):
    return {"tag": "text", "text": text}


def brought(peer):
    """Of each person's prompt, its file's bytes, or else its text."""
    prompts = [p["prompt"] for p in peer.calls("session/prompt") if "purrcat.origin" in p["_meta"]]
    return [
        base64.b64decode(files[0]["resource"]["blob"]) if files else text["text"]
        for text, *files in prompts
    ]


async def test_a_direct_message_in_parts_becomes_one_prompt(feishu, peer):
    assert await feishu.say("你好 @_user_1", message_id="om_1", parts=3) == 200
    origin = {"message_id": "om_1", "chat_id": "oc_dm", "chat_type": "direct"}
    origin |= {"sender_id": "ou_owner", "sender_name": "", "thread_id": None, "mentioned": False}
    assert peer.heard == [("你好 @_user_1", origin)]


async def test_feishu_is_acknowledged_after_the_commit_and_no_event_waits_on_another(feishu, peer):
    peer.holding = True
    first = asyncio.create_task(feishu.say("first", sender="ou_wordy"))
    await peer.until(lambda: peer.heard)
    peer.holding = False
    held = peer.received[-1]["id"]
    assert await feishu.say("second") == 200
    assert not first.done()
    peer.write(id=held, result={"accepted": False, "reason": "too long"})
    assert await first == 200


async def test_a_message_that_could_not_be_stored_is_left_for_feishu(feishu, peer, monkeypatch):
    monkeypatch.setattr(peer, "outcome", {"error": {"code": -32000, "message": "disk full"}})
    assert await feishu.say("keep me") == 500


async def test_other_events_and_other_bots_are_acknowledged_without_a_prompt(feishu, peer):
    before = peer.log
    assert await feishu.emit("im.message.message_read_v1", {"reader": {}}) == 200
    assert await feishu.say("beep", sender_type="bot") == 200
    assert peer.log == before
    assert await feishu.emit("im.message.receive_v1", {"message": None}) == 200
    assert peer.heard == []


async def test_a_command_after_the_bots_mention_is_a_command_as_text_and_as_a_post(feishu, peer):
    at = {"tag": "at", "user_id": "@_user_1", "user_name": "PurrCat"}
    await feishu.say("/new", group=True, mention=True)
    await feishu.say("", group=True, mention=True, **post([at, words(" /new")]))
    assert [(t, o["chat_type"], o["mentioned"]) for t, o in peer.heard] == [
        ("/new", "group", True)
    ] * 2


async def test_other_people_are_named_and_do_not_count_as_the_bot(feishu, peer):
    await feishu.say("@_user_1 ask @_user_10 now", group=True, mentions=BOT_AND_ANN)
    await feishu.say("@_user_10 @_all lunch?", group=True, mentions=BOT_AND_ANN[1:])
    heard = [(text, origin["mentioned"]) for text, origin in peer.heard]
    assert heard == [("ask @Ann now", True), ("@Ann @all lunch?", False)]


async def test_every_part_of_a_post_is_passed_on(feishu, peer):
    rows = (
        [{"tag": "at", "user_id": "@_user_10"}, words(" see ")],
        [{"tag": "a", "text": "this", "href": "https://example.com"}, {"tag": "img"}],
        [{"tag": "code_block", "language": "PYTHON", "text": "x = 1\n"}],
    )
    await feishu.say("", mentions=BOT_AND_ANN, **post(*rows, title="Plan"))
    assert peer.heard[0][0] == (
        "Plan\n@Ann see \n[this](https://example.com)[a picture, which cannot be seen here]\n\n"
        "```python\nx = 1\n```"
    )


async def test_what_cannot_be_read_is_named_and_the_sensor_itself_says_nothing(feishu, peer):
    await feishu.say("", message_type="media", content='{"file_key": "k"}')
    await feishu.say("", content="{broken")
    await feishu.say("", group=True, mention=True)
    assert [text for text, _ in peer.heard] == [
        '[a message of the kind "media", which cannot be read here]',
        '[a message of the kind "text", which cannot be read here]',
        "[a mention, with no text]",
    ]
    assert feishu.sent == []


async def test_a_topic_is_one_thread_and_answers_stay_in_it(feishu, peer, chat):
    topic = {"chat": chat, "group": True, "mention": True, "thread": "omt_1"}
    await feishu.say("first", message_id="om_root", root_id="", **topic)
    await feishu.say("second", root_id="om_root", parent_id="om_root", **topic)
    assert [origin["thread_id"] for _, origin in peer.heard] == ["omt_1", "omt_1"]
    for reply_to in ("om_root", None, "om_recalled"):
        await peer.deliver("answer", chat, thread_id="omt_1", reply_to=reply_to)
    assert [(sent.chat, sent.thread) for sent in feishu.sent] == [(chat, "omt_1")] * 3


async def test_an_answer_to_a_recalled_message_still_arrives(feishu, peer, chat):
    assert await peer.deliver("**late**", chat, reply_to="om_recalled") is None
    assert [(s.chat, s.kind, s.text) for s in feishu.sent] == [(chat, "interactive", "**late**")]


async def test_six_tables_are_split_between_cards(feishu, peer, chat):
    await peer.deliver("| a |\n|---|\n| 1 |\n\n" * 6, chat)
    assert [(s.kind, s.text.count("|---|")) for s in feishu.sent] == [("interactive", 3)] * 2


@pytest.mark.parametrize("paragraph", ["很长的一段话。" * 100, '"\\' * 1000], ids=["zh", "escapes"])
async def test_a_reply_of_40_kb_is_split_between_paragraphs(feishu, peer, chat, paragraph):
    text = "\n\n".join(f"{number} {paragraph}" for number in range(20))
    await peer.deliver(text, chat)
    assert {sent.kind for sent in feishu.sent} == {"interactive"}
    assert "\n\n".join(sent.text for sent in feishu.sent) == text


async def test_a_refused_card_is_sent_as_text_and_neither_form_pings(feishu, peer, chat):
    text = '<at id=all></at> <at user_id="all">all</at>'
    await peer.deliver(text, chat)
    feishu.refuse(230099, "Failed to create card content")
    assert await peer.deliver(text, chat) is None
    card, plain = feishu.sent
    assert (card.text.replace("&#60;", "<"), card.pings) == (text, [])
    assert (plain.kind, plain.text.replace("\u200b", ""), plain.pings) == ("text", text, [])


async def test_a_burst_is_paced_and_stays_in_order(feishu, peer, chat):
    before = feishu.rate_limited
    last = [peer.offer(str(number), chat) for number in range(12)][-1]
    await peer.until(lambda: peer.acks(last))
    assert [sent.text for sent in feishu.sent] == [str(number) for number in range(12)]
    assert feishu.rate_limited - before <= 1  # A busy machine can bunch requests up.


@pytest.mark.parametrize(
    "fault",
    [
        lambda feishu: feishu.refuse(230020),
        lambda feishu: feishu.refuse(99991400, headers={"x-ogw-ratelimit-reset": "1"}),
        lambda feishu: feishu.refuse(2200, status=503),
        lambda feishu: feishu.tokens.clear(),
        lambda feishu: setattr(feishu, "lose_answers", 1),
    ],
    ids=["chat rate", "app rate", "outage", "withdrawn token", "lost answer"],
)
async def test_a_passing_fault_still_gives_exactly_one_card(feishu, peer, chat, fault):
    fault(feishu)
    assert await peer.deliver("once", chat) is None
    assert [(sent.kind, sent.text) for sent in feishu.sent] == [("interactive", "once")]


async def test_a_group_that_the_bot_has_left_is_given_up_after_one_call(feishu, peer, chat):
    feishu.left_chats.add(chat)
    before = feishu.metered
    assert "230002" in await peer.deliver("anyone?", chat)
    assert feishu.metered == before + 1


async def test_a_spent_quota_gives_one_notice_and_the_replies_are_kept(feishu, peer, chat):
    feishu.refuse(99991403, times=2)
    await asyncio.gather(peer.deliver("one", chat), peer.deliver("two", "oc_other"))
    assert sorted(sent.text for sent in feishu.sent) == ["one", "two"]
    [notice] = peer.notices
    assert "this month's API calls" in notice
    assert peer.states == ["failed", "connected"]


async def test_pictures_and_files_arrive_whole(feishu, peer, chat):
    await peer.deliver(("cat.png", "image/png", PNG), chat)
    await peer.deliver(('报告 "1".pdf', "application/pdf", b"%PDF"), chat)
    await peer.deliver(("odd.png", "image/png", b"no picture"), chat)
    assert [(sent.kind, sent.text, sent.data) for sent in feishu.sent] == [
        ("image", "", PNG),
        ("file", '报告 "1".pdf', b"%PDF"),
        ("file", "odd.png", b"no picture"),
    ]


async def test_a_file_that_cannot_go_is_explained_in_the_chat(feishu, peer, chat):
    assert "empty" in await peer.deliver(("a.txt", "text/plain", b""), chat)
    feishu.refuse(99991672, "Access denied. Required: [im:resource]", on="files", times=2)
    for _ in range(2):
        assert "im:resource" in await peer.deliver(("b.txt", "text/plain", b"b"), chat)
    assert [sent.text[:20] for sent in feishu.sent] == [f"Could not send {n}.txt" for n in "abb"]
    [notice] = peer.notices
    assert "(im:resource)" in notice


async def test_a_voice_note_is_downloaded_once_and_acknowledged_after_the_commit(feishu, peer):
    peer.holding = True
    note = asyncio.create_task(feishu.speak(NOTE, "om_note"))
    await peer.until(lambda: peer.heard)
    peer.holding = False
    held = peer.received[-1]
    repeat = asyncio.create_task(feishu.speak(NOTE, "om_note"))
    assert await feishu.say("meanwhile", chat="oc_other") == 200
    assert not note.done() and not repeat.done()
    peer.write(id=held["id"], result={"accepted": True})
    assert [await note, await repeat] == [200, 200]
    text, file = held["params"]["prompt"]
    assert (text["text"], file["mimeType"]) == ("", "audio/ogg")
    assert (brought(peer), feishu.downloads) == ([NOTE, "meanwhile"], ["om_note"])


async def test_a_slow_note_keeps_its_place_and_holds_up_no_other_chat(feishu, peer, chat):
    feishu.stalled.add("om_slow")
    burst = asyncio.gather(
        feishu.speak(NOTE, "om_slow", chat=chat),
        feishu.say("one", chat=chat),
        feishu.say("two", chat=chat),
    )
    await feishu.until(lambda: feishu.downloads)
    assert await feishu.speak(b"other") == 200
    assert await peer.deliver("answer") is None
    feishu.stalled.clear()
    assert await burst == [200] * 3
    assert brought(peer) == [b"other", NOTE, "one", "two"]


async def test_a_note_that_can_never_be_had_is_named_in_brackets(feishu, peer):
    codes = [await feishu.speak(bytes(10)), await feishu.speak(b"")]
    for content in ('{"file_key": "gone"}', '{"file_key": null}', "{broken"):
        codes.append(await feishu.say("", message_type="audio", content=content))
    for too_large_recalled_or_no_scope in (234037, 230110, 99991672):
        feishu.refuse(too_large_recalled_or_no_scope, on="resources")
        codes.append(await feishu.speak(NOTE))
    assert (codes, brought(peer)) == ([200] * 8, [UNHEARD] * 8)
    [notice] = peer.notices
    assert "(im:message)" in notice and peer.states == []


async def test_after_a_passing_failure_feishu_sends_the_note_again(feishu, peer, monkeypatch):
    feishu.refuse(2200, on="resources", status=503)
    feishu.refuse(99991400, on="resources", status=429)
    feishu.refuse(99991663, on="resources", status=200)
    assert [await feishu.speak(NOTE, "om_again") for _ in range(3)] == [500] * 3
    assert peer.heard == []
    with monkeypatch.context() as patch:
        patch.setattr(peer, "outcome", {"error": {"code": -32000, "message": "disk full"}})
        assert await feishu.speak(NOTE, "om_again") == 500
    assert await feishu.speak(NOTE, "om_again") == 200
    assert brought(peer) == [NOTE, NOTE]


async def test_in_a_group_only_a_note_that_replies_to_the_bot_is_downloaded(feishu, peer, chat):
    await peer.deliver("Which day?", chat)
    before = feishu.metered
    await feishu.speak(NOTE, chat=chat, group=True)
    assert feishu.metered == before
    await feishu.speak(NOTE, chat=chat, group=True, parent_id=feishu.sent[0].id)
    assert brought(peer) == [UNHEARD, NOTE]


async def test_a_refused_senders_notes_cost_nothing_until_one_is_accepted(
    feishu, peer, monkeypatch
):
    eve = {"sender": "ou_eve", "chat": "oc_eve"}
    with monkeypatch.context() as patch:
        patch.setattr(peer, "outcome", {"result": {"accepted": False, "reason": "stranger"}})
        assert await asyncio.gather(*(feishu.speak(NOTE, **eve) for _ in range(3))) == [200] * 3
        await feishu.say("hello", message_id="om_eve", **eve)
    await feishu.say("hello", message_id="om_eve", **eve)
    await feishu.say("overheard", sender="ou_eve", chat="oc_team", group=True)
    await feishu.speak(NOTE, **eve)
    assert len(feishu.downloads) == 1 and "sent again" in brought(peer)[-1]
    await feishu.speak(NOTE, **eve)
    assert brought(peer)[-1] == NOTE


@pytest.mark.parametrize(
    ("refusal", "shown"),
    [
        (None, ("audio", "answer.opus", 1500)),
        ((234001, "files"), ("file", "answer.ogg", 0)),
        ((230055, "messages"), ("file", "answer.ogg", 0)),
    ],
    ids=["taken", "upload refused", "message refused"],
)
async def test_a_spoken_answer_is_a_voice_message_or_a_file(feishu, peer, chat, refusal, shown):
    if refusal:
        feishu.refuse(refusal[0], on=refusal[1])
    delivery = uuid.uuid4().hex
    meta = {"purrcat.delivery_id": delivery, "purrcat.target": {"chat_id": chat}}
    file = {"name": "answer.ogg", "voice_ms": 1500, "content_b64": base64.b64encode(NOTE).decode()}
    peer.write(method="_purrcat/file", params={**file, "mime": "audio/ogg", "_meta": meta})
    assert await peer.until(lambda: peer.acks(delivery)) == [{"deliveryId": delivery}]
    assert [(s.kind, s.text, s.duration, s.data) for s in feishu.sent] == [(*shown, NOTE)]
