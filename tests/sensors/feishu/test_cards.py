"""Cards that change: streaming, replacing by key, buttons and text fields."""

import asyncio
import copy
import html
import re

import pytest

from tests.fakes.feishu import rig
from tests.fakes.feishu.server import new_id

pytestmark = pytest.mark.asyncio(loop_scope="module")
running, feishu, peer, chat = rig.running, rig.feishu, rig.peer, rig.chat

MODELS = [("Fast", "/model fast"), ("Deep", "/model deep")]
VERDICTS = [("Approve", "/approve a1"), ("Deny", "/deny a1")]
TABLE = "| a |\n|---|\n| 1 |\n\n"


async def streaming(feishu, peer, chat, text="So far", **more):
    peer.draft(chat, text, **more)
    return await feishu.until(lambda: next((s for s in feishu.sent if s.chat == chat), None))


async def picker(feishu, peer, chat, buttons=MODELS, **more):
    await feishu.say("/model", chat=chat)
    await peer.post("Which model?", chat, buttons, **more)
    peer.received.clear()
    return feishu.sent[-1]


async def test_a_turn_streams_into_one_card_that_becomes_the_answer(feishu, peer, chat):
    card = await streaming(feishu, peer, chat, "", tool="Bash cat <at id=all></at> *.md")
    assert (card.streaming, card.buttons, card.pings) == (True, ["Stop"], [])
    assert "Bash cat <at id=all></at> *.md" in html.unescape(card.text) and "*" not in card.text
    for count in range(1, 101):
        peer.draft(chat, "word " * count + "<at id=all></at>")
    await feishu.until(lambda: card.text.count("word") == 100)
    assert card.pings == [] and "Bash" not in card.text and len(card.versions) < 10
    await peer.post("The **answer**", chat, key="turn")
    peer.end_turn(chat)
    await peer.post("The **answer**", chat, key="turn")  # As after a lost acknowledgement.
    assert feishu.sent == [card]
    assert (card.text, card.streaming, card.buttons) == ("The **answer**", False, [])


async def test_a_turn_that_is_over_before_its_first_draft_costs_one_call(feishu, peer, chat):
    peer.draft(chat, "Ye")
    await peer.post("Yes", chat, key="turn")
    assert feishu.calls == ["POST im/v1/messages"]


async def test_stop_is_a_command_and_the_card_keeps_its_words(feishu, peer, chat):
    await feishu.say("/status", chat=chat, group=True)
    card = await streaming(feishu, peer, chat, tool="Bash sleep 9")
    pressing = asyncio.create_task(feishu.press(card, "Stop", "ou_ann"))
    await peer.until(lambda: len(peer.heard) == 2)
    peer.end_turn(chat)
    await feishu.until(lambda: not card.buttons)
    await pressing
    command, origin = peer.heard[1]
    assert (command, origin["sender_id"], origin["chat_type"]) == ("/stop", "ou_ann", "group")
    assert (card.text, card.face.notes, card.streaming) == ("So far", "Ended here.", False)


async def test_a_stream_of_eleven_minutes_is_given_up_and_the_answer_sent_anew(feishu, peer, chat):
    card = await streaming(feishu, peer, chat)
    feishu.skip(11 * 60)
    peer.draft(chat, "So far, and further")
    await feishu.until(lambda: not card.streaming)
    peer.draft(chat, "So far, and further still")
    await asyncio.sleep(0.5)  # Longer than a draft waits.
    await peer.post("At last", chat, key="turn")
    assert sum(call.endswith("/content") for call in feishu.calls) == 1
    shown = [(sent.text, sent.buttons) for sent in feishu.sent]
    assert shown == [("The answer is below.", []), ("At last", [])]


async def test_a_hiccup_skips_one_draft_and_opens_no_second_card(feishu, peer, chat):
    feishu.lose_answers = 1
    card = await streaming(feishu, peer, chat)
    feishu.refuse(2200, on="content", status=503)
    for number in range(200):
        peer.draft(chat, f"Later {number}")
        await asyncio.sleep(0.1)
        if "Later" in card.text:
            break
    await peer.post("Done", chat, key="turn")
    assert feishu.sent == [card] and card.text == "Done" and "Later" in card.versions[-2]


@pytest.mark.parametrize("refusal", [{"code": 300317}, {"code": 2200, "status": 503, "times": 3}])
async def test_an_answer_that_its_card_will_not_take_is_sent_anew(feishu, peer, chat, refusal):
    card = await streaming(feishu, peer, chat)
    feishu.refuse(on="cardkit", **refusal)
    await peer.post("Done", chat, key="turn")
    assert [sent.text for sent in feishu.sent] == ["The answer is below.", "Done"]
    assert not card.streaming


async def test_a_long_reply_streams_its_end_and_then_arrives_whole(feishu, peer, chat):
    text = "\n\n".join(f"{number} {'很长的一段话。' * 100}" for number in range(20)) + "\n\nEnd"
    card = await streaming(feishu, peer, chat, text)
    assert card.text.startswith("…") and card.text.endswith("End")
    await peer.post(text, chat, key="turn")
    assert len(feishu.sent) == 2 and "\n\n".join(sent.text for sent in feishu.sent) == text


async def test_without_its_scope_streaming_gives_way_to_a_plain_card(feishu, peer, chat):
    feishu.scopes.remove("cardkit:card:write")
    for count, where in enumerate((chat, new_id("oc")), 1):
        peer.draft(where, "So far")
        await feishu.until(lambda count=count: feishu.calls.count("POST cardkit/v1/cards") == count)
        await peer.post("Done", where, key="turn")
    assert [(sent.text, sent.entity) for sent in feishu.sent] == [("Done", None)] * 2
    [notice] = peer.notices
    assert "no streaming" in notice and "/auth?q=cardkit:card:write" in notice
    assert peer.states == []


async def test_a_key_replaces_its_own_chats_card_until_that_is_too_old(feishu, peer, chat):
    await peer.post("1 of 2", chat, [("Cancel", "/cancel r1")], key="run")
    await peer.post("Elsewhere", new_id("oc"), key="run")
    await peer.post("2 of 2", chat, key="run")
    assert [(sent.text, sent.buttons) for sent in feishu.sent] == [
        ("2 of 2", []),
        ("Elsewhere", []),
    ]
    feishu.skip(15 * 86400)
    await peer.post("Retried", chat, key="run")
    await peer.post("Done", chat, key="run")
    assert feishu.sent[2].versions == ["Retried", "Done"]


async def test_buttons_stand_on_the_last_card_and_go_when_the_text_shrinks(feishu, peer, chat):
    await peer.post(TABLE * 4, chat, VERDICTS, key="approval")
    assert [sent.buttons for sent in feishu.sent] == [[], ["Approve", "Deny"]]
    await peer.post("Denied", chat, key="approval")
    assert [(sent.text, sent.buttons) for sent in feishu.sent] == [("Denied", []), ("…", [])]


async def test_many_long_buttons_fit_beside_a_long_text(feishu, peer, chat):
    buttons = [(f"{number} {'选' * 150}", f"/reply r1 {'选' * 50}") for number in range(15)]
    await peer.post("word " * 5500, chat, buttons)
    assert {sent.kind for sent in feishu.sent} == {"interactive"}
    assert len(feishu.sent[-1].buttons) == 15


async def test_buttons_that_no_card_can_hold_are_spelled_out(feishu, peer, chat):
    await peer.post("Pick", chat, [(str(n), f"/n {n}") for n in range(70)], ("Other", "/n"))
    [sent] = feishu.sent
    assert sent.kind == "text" and sent.text.endswith("69: /n 69\nOther: /n …")


async def test_a_picker_pressed_twice_is_obeyed_once_and_shows_who_chose(feishu, peer, chat):
    feishu.names["ou_hal"] = "Hal <at id=all>"
    card = await picker(feishu, peer, chat)
    stale = copy.copy(card)
    await asyncio.gather(*(feishu.press(stale, "Deep", "ou_hal") for _ in range(2)))
    await feishu.until(lambda: not card.buttons)
    [(command, origin)] = peer.heard
    assert (command, origin["sender_id"], origin["chat_type"]) == (
        "/model deep",
        "ou_hal",
        "direct",
    )
    assert (card.text, card.face.notes) == ("Which model?", "✓ Hal &#60;at id=all&#62; chose: Deep")


@pytest.mark.parametrize(
    "outcome",
    [
        rig.receipt("declined"),
        {"result": {"accepted": False, "reason": "a stranger"}},
        {"error": {"code": -32000, "message": "disk full"}},
    ],
)
async def test_a_press_that_is_not_obeyed_leaves_the_buttons(feishu, peer, chat, outcome):
    card = await picker(feishu, peer, chat)
    peer.outcome = outcome
    assert (await feishu.press(card, "Fast", "ou_member")).toast
    await peer.until(lambda: peer.heard)
    assert card.buttons == ["Fast", "Deep"]
    peer.outcome = rig.receipt("obeyed")
    await feishu.press(card, "Deep")
    await feishu.until(lambda: "Deep" in card.face.notes)


async def test_a_stranger_who_presses_to_link_an_account_is_named(feishu, peer, chat):
    feishu.names["ou_phone"], peer.pairing = "Phone", True
    peer.strangers.add("ou_phone")
    await feishu.press(await picker(feishu, peer, chat), "Fast", "ou_phone")
    [(_, origin)] = await peer.until(lambda: peer.heard)
    assert origin["sender_name"] == "Phone"


async def test_a_press_is_answered_while_the_gateway_hangs_and_settled_later(feishu, peer, chat):
    card = await picker(feishu, peer, chat)
    peer.holding = True
    pressed = await feishu.press(card, "Fast")
    assert (pressed.code, pressed.toast) == (200, "Working on it…")
    await peer.until(lambda: peer.heard)
    peer.write(id=peer.received[-1]["id"], **peer.outcome)
    await feishu.until(lambda: not card.buttons)
    assert "Fast" in card.face.notes


async def test_a_verdict_that_overtakes_the_answer_to_its_press_is_not_undone(feishu, peer, chat):
    card = await picker(feishu, peer, chat, VERDICTS, key="approval")
    peer.holding = True
    pressing = asyncio.create_task(feishu.press(card, "Approve"))
    await peer.until(lambda: peer.heard)
    held = peer.received[-1]["id"]
    await peer.post("Approved by Olga", chat, key="approval")
    peer.write(id=held, **peer.outcome)
    await pressing
    assert (card.text, card.buttons) == ("Approved by Olga", [])


async def test_a_filled_field_ends_its_command(feishu, peer, chat):
    card = await picker(feishu, peer, chat, field=("Or name one", "/model"))
    assert card.face.field["placeholder"]["content"] == "Or name one"
    await feishu.fill(card, " 深度 **max**\n")
    await feishu.until(lambda: card.face.field is None)
    assert [text for text, _ in peer.heard] == ["/model 深度 **max**"]
    assert html.unescape(card.face.notes).endswith("chose: 深度 **max**")


async def test_a_chat_that_never_spoke_is_direct_only_if_it_is_a_persons(feishu, peer, chat):
    for where in (chat, "ou_default"):
        await peer.post("Which model?", where, MODELS)
    unknown, direct = feishu.sent
    assert "Write to the bot" in (await feishu.press(unknown, "Fast")).toast
    await feishu.press(direct, "Fast")
    await peer.until(lambda: peer.heard)
    assert [(o["chat_id"], o["chat_type"]) for _, o in peer.heard] == [
        ("oc_with_ou_default", "direct")
    ]


async def test_a_press_that_cannot_be_read_is_acknowledged(feishu, peer):
    assert await feishu.emit("card.action.trigger", {"action": {"value": "old"}}) == 200
    assert peer.heard == []


@pytest.mark.parametrize("streamed", [False, True])
async def test_pictures_take_their_places_in_the_card(feishu, peer, chat, streamed):
    if streamed:
        await streaming(feishu, peer, chat)
    text = "![销量图](/agent_vm/a.png) then ![成本](/agent_vm/old/a.png) [b](/agent_vm/b.png)"
    await peer.post(text, chat, key="turn")
    for name in ("a.png", "a.png", "b.png"):
        await peer.deliver((name, "image/png", b"\x89PNG"), chat)
    card, linked = feishu.sent
    shown = re.fullmatch(r"!\[销量图\]\((.+)\) then !\[成本\]\((.+)\) b \(b.png\)", card.text)
    assert shown[1] != shown[2] and linked.kind == "image"


async def test_a_picture_that_its_card_will_not_take_comes_by_itself(feishu, peer, chat):
    await peer.post("![销量图](/agent_vm/a.png)", chat)
    feishu.refuse(230099, on=feishu.sent[0].id)
    await peer.deliver(("a.png", "image/png", b"\x89PNG"), chat)
    card, picture = feishu.sent
    assert (card.text, picture.kind) == ("销量图 (a.png)", "image")


async def test_a_card_has_a_preview_and_verdicts_look_different(feishu, peer, chat):
    await peer.post("## **Approval** a1\n`rm`", chat, [*VERDICTS, ("Ever", "/approve a1 always")])
    face = feishu.sent[0].face
    assert face.summary == "Approval a1 rm"
    assert [each["type"] for each in face.buttons.values()] == ["primary", "danger", "default"]


async def test_a_press_carries_its_own_time_and_not_its_cards(feishu, peer, chat):
    card = await picker(feishu, peer, chat)
    feishu.skip(7200)
    await feishu.press(card, "Fast")
    await peer.until(lambda: peer.heard)
    assert peer.heard[0][1]["sent_at"] == pytest.approx(feishu.clock(), abs=60)
