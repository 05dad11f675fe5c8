"""A group's talk where Feishu does not push it, or not all of it."""

import time

import pytest

from tests.fakes.feishu import rig
from tests.fakes.feishu.cards import Refusal
from tests.fakes.feishu.rest import GROUP_SCOPE

pytestmark = pytest.mark.asyncio(loop_scope="module")
running, feishu, peer, chat = rig.running, rig.feishu, rig.peer, rig.chat

HISTORY = "GET im/v1/messages"


@pytest.fixture
def group(feishu, peer, chat):
    feishu.pushes_talk, peer.outcome = False, rig.receipt("turn")
    feishu.names |= {"ou_ann": "Ann"}
    return {"chat": chat, "group": True, "sender": "ou_ann"}


def said(peer):
    return [each["text"] for each in peer.talk("said")]


async def test_a_mention_first_fetches_what_was_said_since_listening_began(feishu, peer, group):
    await peer.listen(group["chat"], since=time.time() - 600)
    for number in range(60):
        await feishu.say(f"private {number}", age=700, **group)
    for number in range(120):
        await feishu.say(f"line {number}", message_id=f"om_{number}", age=500 - number, **group)
    await feishu.say("Aside", thread="omt_1", age=30, **group)
    await feishu.say("In it", thread="omt_1", age=20, **group)
    await feishu.send_file("a.txt", b"a", age=10, parent_id="om_1", **group)
    await feishu.recall("om_7")
    await feishu.say("Summarise", mention=True, **group)

    wanted = [f"line {number}" for number in range(120) if number != 7]
    assert list(dict.fromkeys(said(peer))) == [*wanted, "Aside", "In it", ""]
    file = peer.talk("said")[-1]
    assert [file[k] for k in ("sender_name", "attachments", "reply_to")] == [
        "Ann",
        ["a.txt"],
        "om_1",
    ]
    assert peer.talk("recalled") == ["om_7"] and feishu.calls.count(HISTORY) == 3 + 1
    methods = [each.get("method") for each in peer.received]
    assert "_purrcat/talk" not in methods[methods.index("session/prompt") :]
    assert peer.prompts[0]["files"] == {"a.txt": b"a"}

    peer.received.clear()
    await feishu.say("news", **group)
    await feishu.edit("om_118", "mended")
    await feishu.recall("om_119")
    await feishu.say("And now?", mention=True, **group)
    assert said(peer) == ["news"] and peer.talk("recalled") == ["om_119"]
    assert [(each["message_id"], each["text"]) for each in peer.talk("edited")] == [
        ("om_118", "mended")
    ]
    assert feishu.calls.count(HISTORY) == 4 + 2
    assert peer.prompts[0]["files"] == {} and "unread" not in peer.prompts[0]


async def test_a_history_that_fails_or_is_too_long_is_owned_up_to(feishu, peer, group):
    await peer.listen(group["chat"], since=time.time() - 600)
    for number in range(3020):
        await feishu.say(str(number), age=500 - number / 10, **group)
    feishu.refuses = lambda call, _: call == HISTORY and Refusal(230073)
    await feishu.say("Summarise", mention=True, **group)
    feishu.refuses = lambda *_: None
    for text in ("Again", "Thanks"):
        await feishu.say(text, mention=True, **group)
    missing = [{"name": "", "why": "talk"}]
    assert [each.get("unread") for each in peer.prompts] == [missing, missing, None]
    assert said(peer) == list(map(str, range(22, 3020)))


async def test_where_talk_is_pushed_one_call_finds_the_changes_that_are_not(feishu, peer, group):
    feishu.pushes_talk, events, feishu.events = True, feishu.events, set()
    await peer.listen(group["chat"])
    await feishu.say("Aside", thread="omt_2", message_id="om_aside", **group)
    await feishu.send_picture(b"\x89PNG", "om_oops", **group)
    await feishu.recall("om_oops")
    await feishu.say("Well?", mention=True, **group)
    feishu.events = events
    assert peer.talk("recalled") == ["om_oops"] and feishu.calls.count(HISTORY) == 1
    assert peer.prompts[-1]["files"] == {} and b"om_aside" not in peer.on_disk()


async def test_a_mention_of_everyone_does_not_show_that_talk_is_pushed(feishu, peer, group):
    await peer.listen(group["chat"])
    feishu.pushes_talk = True
    await feishu.say("@_all Lunch", **group)
    feishu.pushes_talk = False
    for number in range(60):
        await feishu.say(str(number), **group)
    await feishu.say("Well?", mention=True, **group)
    assert set(map(str, range(60))) <= set(said(peer))


async def test_a_missing_scope_is_reported_when_listening_begins(feishu, peer, chat):
    feishu.scopes -= {GROUP_SCOPE}
    await peer.listen(chat)
    [obstacle] = await peer.until(lambda: peer.calls("_purrcat/cannot_listen"))
    assert obstacle["chat_id"] == chat and f"/auth?q={GROUP_SCOPE}" in obstacle["text"]
