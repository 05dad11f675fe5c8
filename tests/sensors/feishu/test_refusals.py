"""What Feishu refuses: a plainer form gets through, or the gateway is told and the chat goes on."""

import html
import itertools

import pytest
import pytest_asyncio

from tests.fakes.feishu import rig
from tests.fakes.feishu.cards import Refusal
from tests.fakes.feishu.server import Feishu, new_id
from tests.sensors.feishu.test_cards import VERDICTS, picker, streaming

pytestmark = pytest.mark.asyncio(loop_scope="module")
feishu, peer, chat = rig.feishu, rig.peer, rig.chat

PICTURE = ("cat.png", "image/png", b"\x89PNG cat")
LOCKED = "Failed to create card content, ext=ErrCode: 11310; ErrMsg: card action is lock"
FIGURES = (
    "Revenue was 1250000, or +12500000, then 5000000000. See /orders/123456 and"
    " 2024011512345678, 2020-2026. pi=3.14159265, e=0.02718281828"
)
EVERY_KIND = "13812345678 11010519491231002X a@b.cn"
UNKNOWN = pytest.mark.parametrize(
    "how",
    [(239999, "Something new"), (2200, "Internal error", 500), (None, "A firewall's page", 403)],
    ids=["code", "server", "firewall"],
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feishu")
    async with Feishu() as feishu, rig.Gateway(folder, feishu.env, hurried=True) as peer:
        await feishu.connected()
        yield feishu, peer


def refuse(feishu, how, part):
    """Fail every call that has `part` in its method, path or body."""
    feishu.refuses = lambda call, body: part in f"{call} {body}" and Refusal(*how)


def shown(feishu):
    return [(sent.kind, sent.text) for sent in feishu.sent]


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("Write to ann_lee@example.com.", "Write to ann_lee[at]example.com."),
        ("邮箱ann＠example.com。", "邮箱ann[at]example.com。"),
        ("[ann@example.com](mailto:ann@example.com)", "ann[at]example.com"),
        (
            "`a@b.cn` @types/node x@1.2.3 order 20260101",
            "`a[at]b.cn` @types/node x@1.2.3 order 20260101",
        ),
        ("张三-13812345678，a@b.cn，共 123456 元", "张三-138xxxx5678，a[at]b.cn，共 123456 元"),
        ("+86 138 1234 5678 or 400-820-8820", "+86 138 xxxx 5678 or 40x-xxx-8820"),
        ("[Ann](mailto:ann@example.com)", "Ann: ann[at]example.com"),
        ("加微信 wx-13812345678 或 ann@example.com", "加微信 wx-138xxxx5678 或 ann[at]example.com"),
        ("１３８１２３４５６７８，a@b.cn", "１３８xxxx５６７８，a[at]b.cn"),
        (f"Hotline 95588. {FIGURES}", f"Hotline xxxxx. {FIGURES}"),
        ("客服电话：９５５８８，工资 12500 元", "客服电话：xxxxx，工资 12500 元"),
        ("11010519491231002X 工资 12500 元 a@b.cn", f"{'x' * 18} 工资 12500 元 a[at]b.cn"),
        (f"{'字' * 45} 11010519491231002X", f"{'字' * 45} {'x' * 18}"),
    ],
)
async def test_an_audit_gets_the_least_change_that_passes(feishu, peer, chat, text, passed):
    await peer.deliver(text, chat)
    feishu.audits = True
    assert await peer.deliver(text, chat) is None
    assert shown(feishu) == [("interactive", text), ("interactive", passed)]
    assert ["audit" in sent.face.notes for sent in feishu.sent] == [False, True]
    assert "19491231" not in feishu.sent[1].face.summary


@pytest.mark.parametrize(
    "text", ["工资 95000 元", "Revenue: 13000000000 USD", "4000000000", "202401151234567890"]
)
async def test_a_figure_that_an_audit_dislikes_is_refused_and_not_spoilt(feishu, peer, chat, text):
    feishu.audits = True
    assert "230028" in await peer.deliver(text, chat)
    assert not feishu.sent


async def test_what_was_withheld_is_said_to_the_chat_and_the_gateway(feishu, peer, chat):
    feishu.audits = True
    delivery = peer.offer(EVERY_KIND, chat)
    [ack] = await peer.until(lambda: peer.acks(delivery))
    notes = feishu.sent[0].face.notes
    assert "phone numbers, ID numbers." in notes and "/resend in `purrcat chat`" in notes
    assert "phone numbers" in ack["withheld"] and "error" not in ack


async def test_a_ladder_keeps_to_the_rate_and_ends(feishu, peer, chat):
    feishu.audits, before = True, feishu.rate_limited
    for _ in range(2):
        assert "230028" in await peer.deliver(f"{EVERY_KIND} 95000 元", chat)
    assert (feishu.calls.count("POST im/v1/messages"), feishu.rate_limited) == (10, before)


async def test_a_ladder_goes_on_where_a_rate_limit_stopped_it(feishu, peer, chat):
    limited = itertools.cycle(
        [None, Refusal(230020, "This operation triggers the frequency limit")]
    )
    feishu.audits, feishu.refuses = True, lambda call, _: "POST im" in call and next(limited)
    assert await peer.deliver(EVERY_KIND, chat) is None
    assert feishu.calls.count("POST im/v1/messages") == 7


@pytest.mark.parametrize(
    ("text", "controls"),
    [
        ('{"to": "evil@example.com"}', {"buttons": VERDICTS}),
        ("Install what calls 13812345678?", {"buttons": [("Yes", "/install yes j1")]}),
        ("Is 13812345678 right?", {"field": ("Your answer", "/reply r1")}),
        ("13812345678\n\n" + "word " * 7000, {"buttons": VERDICTS}),
    ],
    ids=["approval", "button", "field", "earlier piece"],
)
async def test_nothing_is_hidden_from_someone_who_decides(feishu, peer, chat, text, controls):
    feishu.audits = True
    assert "230028" in (await peer.offer_with(text, chat, **controls))["error"]
    assert not feishu.sent


async def test_an_audit_is_passed_by_a_stream_an_edit_a_reply_and_plain_text(feishu, peer, chat):
    feishu.audits = True
    card = await streaming(feishu, peer, chat, "Ask a@b.cn")
    peer.draft(chat, "Ask a@b.cn or c@d.cn")
    await feishu.until(lambda: "c[at]d.cn" in card.text)
    await peer.post("Ask c@d.cn", chat, key="turn")
    await peer.post("Sending", chat, key="run")
    await peer.post("Sent to e@f.cn", chat, key="run")
    await feishu.say("Who?", chat=chat, group=True, message_id="om_who")
    refuse(feishu, (239999,), "interactive")
    await peer.deliver("g@h.cn", chat, reply_to="om_who")
    answer, run, plain = feishu.sent
    assert (answer.text, answer.streaming, run.text) == (
        "Ask c[at]d.cn",
        False,
        "Sent to e[at]f.cn",
    )
    assert (plain.kind, plain.reply_to) == ("text", "om_who")
    assert plain.text.startswith("g[at]h.cn\n") and "audit" in plain.text


async def test_an_audit_leaves_a_pickers_commands_and_a_cards_pictures(feishu, peer, chat):
    feishu.audits = True
    card = await picker(feishu, peer, chat, [("a@b.cn", "/reply r1 a@b.cn")])
    await feishu.press(card, "a[at]b.cn")
    await feishu.until(lambda: not card.buttons)
    assert peer.heard[0][0] == "/reply r1 a@b.cn" and "chose: a[at]b.cn" in html.unescape(
        card.face.notes
    )
    await peer.deliver("Call 95530 ![cat](/agent_vm/cat.png)", chat)
    await peer.deliver(PICTURE, chat)
    assert feishu.sent[-1].text.startswith("Call xxxxx ![cat](image_")


async def test_what_an_audit_refuses_in_any_wording_is_given_up(feishu, peer, chat):
    refuse(feishu, (230028, "The messages do NOT pass the audit"), "taboo")
    assert "230028" in await peer.deliver("taboo a@b.cn", chat)
    assert await peer.deliver("next", chat) is None


async def test_an_external_group_fails_alone_and_its_cause_is_named(feishu, peer, chat):
    feishu.external_chats.add(chat)
    error = await peer.deliver("Hello", chat)
    assert "outside your organisation" in error and error.endswith("/version")
    assert await peer.deliver("Hello", new_id("oc")) is None
    assert (peer.notices, peer.states) == ([], [])


async def test_an_address_outside_the_allowlist_is_named_and_replies_are_kept(feishu, peer, chat):
    feishu.allows_address = False
    kept = peer.offer("kept", chat)
    await feishu.until(lambda: feishu.metered > 10)
    assert peer.states == ["failed"] and not peer.acks(kept)
    feishu.allows_address = True
    assert await peer.until(lambda: peer.acks(kept)) == [{"deliveryId": kept}]
    [notice] = peer.notices
    assert "203.0.113.9" in notice and notice.endswith("/safe")
    assert (shown(feishu), peer.states[-1]) == ([("interactive", "kept")], "connected")


async def test_a_token_refused_in_new_words_shows_in_the_status_and_loses_nothing(
    feishu, peer, chat
):
    feishu.tokens.clear()
    refuse(feishu, (19999, "Something new"), "tenant_access_token")
    kept = peer.offer("kept", chat)
    await peer.until(lambda: peer.log.count("19999") > 16)
    assert peer.calls("_purrcat/status") == [{"state": "failed", "detail": "19999 Something new"}]
    feishu.refuses = lambda *_: None
    assert await peer.until(lambda: peer.acks(kept)) == [{"deliveryId": kept}]
    assert (shown(feishu), peer.states[-1]) == ([("interactive", "kept")], "connected")


async def test_a_locked_card_is_waited_for_and_no_second_one_sent(feishu, peer, chat):
    await peer.post("May I?", chat, VERDICTS, key="approval")
    feishu.refuse(230099, LOCKED, on=feishu.sent[0].id, times=4)
    await peer.post("Approved", chat, key="approval")
    await streaming(feishu, peer, other := new_id("oc"))
    feishu.refuse(230099, LOCKED, on="cardkit", times=4)
    await peer.post("Done", other, key="turn")
    assert [(sent.text, sent.buttons) for sent in feishu.sent] == [("Approved", []), ("Done", [])]


@pytest.mark.parametrize("how", [(230099, LOCKED), (239999,), (2200, "Internal error", 500)])
async def test_an_edit_that_never_passes_is_sent_anew(feishu, peer, chat, how):
    await peer.post("Running", chat, key="run")
    refuse(feishu, how, "PATCH")
    await peer.post("Done", chat, key="run")
    assert [sent.text for sent in feishu.sent] == ["Running", "Done"]


@UNKNOWN
async def test_a_card_that_never_passes_comes_as_text(feishu, peer, chat, how):
    refuse(feishu, how, "interactive")
    await peer.post("May I?", chat, VERDICTS)
    assert shown(feishu) == [("text", "May I?\nApprove: /approve a1\nDeny: /deny a1")]


@UNKNOWN
async def test_words_that_never_pass_are_given_up_and_the_chat_goes_on(feishu, peer, chat, how):
    refuse(feishu, how, "taboo")
    assert str(how[0] or how[2]) in await peer.deliver("taboo", chat)
    assert await peer.deliver("next", chat) is None
    assert shown(feishu) == [("interactive", "next")]


@UNKNOWN
@pytest.mark.parametrize("part", ["im/v1/images", "image_key"], ids=["upload", "message"])
async def test_a_picture_that_never_passes_comes_as_a_file(feishu, peer, chat, how, part):
    refuse(feishu, how, part)
    assert await peer.deliver(PICTURE, chat) is None
    assert [(sent.kind, sent.data) for sent in feishu.sent] == [("file", PICTURE[2])]


@UNKNOWN
async def test_a_file_that_never_passes_is_given_up_and_the_chat_goes_on(feishu, peer, chat, how):
    refuse(feishu, how, "im/v1/files")
    assert str(how[0] or how[2]) in await peer.deliver(("a.txt", "text/plain", b"a"), chat)
    assert await peer.deliver("next", chat) is None


async def test_a_card_whose_answers_are_all_lost_does_not_come_as_text_too(feishu, peer, chat):
    feishu.lose_answers = 7
    assert await peer.deliver("once", chat) is None
    assert shown(feishu) == [("interactive", "once")]


async def test_a_stopped_card_that_may_not_keep_its_words_loses_its_button(feishu, peer, chat):
    card = await streaming(feishu, peer, chat, "taboo")
    refuse(feishu, (239999,), "taboo")
    peer.end_turn(chat)
    await feishu.until(lambda: not card.buttons)
    assert (card.text, card.streaming) == ("Ended here.", False)
