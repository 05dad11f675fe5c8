"""Text in, and cards and files out."""

import asyncio
import base64
import uuid

import pytest

from tests.fakes.feishu import rig
from tests.fakes.feishu.rest import BOT
from tests.fakes.feishu.server import mention_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
running, feishu, peer, chat = rig.running, rig.feishu, rig.peer, rig.chat

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
NOTE = b"OggS\x00\x02\xff"
BOT_AND_ANN = [mention_of(1, BOT, "PurrCat"), mention_of(10, "ou_ann", "Ann")]


async def test_a_direct_message_in_parts_becomes_one_prompt(feishu, peer):
    sent = feishu.clock() - 3600
    assert await feishu.say("你好 @_user_1", message_id="om_1", parts=3, age=3600) == 200
    origin = {"message_id": "om_1", "chat_id": "oc_dm", "chat_type": "direct"}
    origin |= {"sender_id": "ou_owner", "sender_name": "", "thread_id": None, "mentioned": False}
    origin["colleague"] = True
    unsaid = {"chat_name": "", "anonymous": False, "sent_at": pytest.approx(sent, abs=60)}
    assert peer.heard == [("你好 @_user_1", origin | unsaid)]


async def test_feishu_is_acknowledged_after_the_commit_and_no_chat_waits_on_another(feishu, peer):
    peer.holding = True
    first = asyncio.create_task(feishu.say("first", sender="ou_wordy"))
    await peer.until(lambda: peer.heard)
    peer.holding = False
    held = peer.received[-1]["id"]
    assert await feishu.say("second", chat="oc_other") == 200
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
    post = {"title": "", "content": [[at, {"tag": "text", "text": " /new"}]]}
    await feishu.send("post", post, group=True, mention=True)
    assert [(t, o["chat_type"], o["mentioned"]) for t, o in peer.heard] == [
        ("/new", "group", True)
    ] * 2


async def test_other_people_are_named_and_do_not_count_as_the_bot(feishu, peer):
    await feishu.say("@_user_1 ask @_user_10 now", group=True, mentions=BOT_AND_ANN)
    await feishu.say("@_user_10 @_all lunch?", group=True, mentions=BOT_AND_ANN[1:])
    heard = [(text, origin["mentioned"]) for text, origin in peer.heard]
    assert heard == [("ask @Ann now", True), ("@Ann @all lunch?", False)]


async def test_a_bare_mention_and_a_location_are_put_into_words(feishu, peer):
    await feishu.say("", group=True, mention=True)
    await feishu.send("location", {"name": "Bund", "latitude": "31.2", "longitude": "121.5"})
    assert [text for text, _ in peer.heard] == [
        "[a mention, with no text]",
        "[location: Bund, latitude 31.2, longitude 121.5]",
    ]


async def test_the_asker_is_quoted_in_a_group_and_not_in_a_direct_chat(feishu, peer, chat):
    await feishu.say("hi", message_id="om_alone", chat=chat)
    await feishu.say("hi", message_id="om_among", chat="oc_team", group=True, mention=True)
    await peer.deliver("hello", chat, reply_to="om_alone")
    await peer.deliver("hello", "oc_team", reply_to="om_among")
    assert [sent.reply_to for sent in feishu.sent] == [None, "om_among"]


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ("[a.csv](/agent_vm/out/a.csv)", "a.csv"),
        ("![The trend](sandbox:/agent_vm/%E5%9B%BE.png)", "The trend (图.png)"),
        ("![](</agent_vm/my plot (1).png>)", "my plot (1).png"),
        ("\\[a\\](/agent_vm/a.csv)", "\\[a\\](/agent_vm/a.csv)"),
        ("`[a](/agent_vm/a.csv)`", "`[a](/agent_vm/a.csv)`"),
    ],
)
async def test_a_link_to_a_workspace_file_shows_its_name(feishu, peer, chat, link, shown):
    await peer.deliver(f"See {link} (now).", chat)
    assert feishu.sent[0].text == f"See {shown} (now)."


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


@pytest.mark.parametrize(("why", "code"), [("left_chats", 230002), ("out_of_audience", 230013)])
async def test_a_chat_out_of_reach_is_given_up_after_one_call(feishu, peer, chat, why, code):
    getattr(feishu, why).add(chat)
    assert str(code) in await peer.deliver("anyone?", chat)
    assert [call for call in feishu.calls if "reactions" not in call] == ["POST im/v1/messages"]
    assert await peer.deliver("still here", "oc_other") is None


async def test_what_only_the_owner_can_mend_is_explained_and_replies_are_kept(feishu, peer):
    page, deliveries = f"{feishu.env['FEISHU_DOMAIN']}/app/{feishu.env['FEISHU_APP_ID']}", []
    for fault in ({"published": False}, {"scopes": set()}, {"quota": 0}):
        told = len(peer.notices)
        vars(feishu).update(fault)
        deliveries += [peer.offer("kept", f"oc_{told}_{number}") for number in range(2)]
        await peer.until(lambda told=told: len(peer.notices) > told and peer.states)
    assert peer.states[-1] == "failed"
    vars(feishu).update(published=True, scopes={"im:message:send_as_bot"}, quota=None)
    await peer.until(lambda: all(map(peer.acks, deliveries)))
    assert [sent.text for sent in feishu.sent] == ["kept"] * 6
    unpublished, scope, quota = peer.notices
    assert "not published" in unpublished and f"{page}/version" in unpublished
    assert "cannot write" in scope and f"{page}/auth?q=im:message:send_as_bot" in scope
    assert (
        "ran out of its monthly API calls" in quota
        and page in quota
        and "FEISHU_STREAM off" in quota
    )
    assert peer.states[-1] == "connected"


async def test_pictures_and_files_arrive_whole(feishu, peer, chat):
    await peer.deliver(("cat.png", "image/png", PNG), chat)
    await peer.deliver(('报告 "1".pdf', "application/pdf", b"%PDF"), chat)
    await peer.deliver(("odd.png", "image/png", b"no picture"), chat)
    assert [(sent.kind, sent.text, sent.data) for sent in feishu.sent] == [
        ("image", "", PNG),
        ("file", '报告 "1".pdf', b"%PDF"),
        ("file", "odd.png", b"no picture"),
    ]


async def test_a_file_that_cannot_go_is_refused_with_its_cause(feishu, peer, chat):
    assert "empty" in await peer.deliver(("a.txt", "text/plain", b""), chat)
    feishu.scopes.remove("im:resource")
    for _ in range(2):
        assert "im:resource" in await peer.deliver(("b.txt", "text/plain", b"b"), chat)
    assert not feishu.sent, "the service tells the chat"
    assert [ack.get("unfit") for ack in peer.calls("_purrcat/ack")[-3:]] == [True, None, None]
    [notice] = peer.notices
    assert "/auth?q=im:resource" in notice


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
