import asyncio
import base64
import io

import pytest
from PIL import Image

from bot.delivery import sender
from core.base.backoff import Backoff
from core.store.database import Change
from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.models.provider import Say, Stall


def updates(messenger, kind="agent_message_chunk"):
    found = (line["params"] for line in messenger.lines if line.get("method") == "session/update")
    return [params for params in found if params["update"]["sessionUpdate"] == kind]


async def test_a_repeat_is_acknowledged_and_dropped_also_after_a_restart(bot, provider):
    for text in ("hello", "/new"):
        repeats = [bot.chat.say(text, message_id=text) for _ in range(3)]
        assert all(receipt["accepted"] for receipt in await asyncio.gather(*repeats))
        await bot.settled()
        await bot.restart()
        assert (await bot.chat.say(text, message_id=text))["accepted"]
    await bot.settled()
    assert (len(provider.requests), len(bot.chat.received)) == (1, 2)
    assert len(bot.rows("SELECT 1 FROM sessions")) == 2


async def test_a_chats_messages_and_commands_are_taken_in_order(bot, provider):
    await asyncio.gather(*(bot.chat.say(text) for text in ("before", "/new", "after")))
    await bot.settled()
    assert sorted(request.raw.count(b"Owner: ") for request in provider.requests) == [1, 1]


async def test_a_reply_is_repeated_in_order_under_its_id_and_holds_up_no_other(bot, monkeypatch):
    monkeypatch.setattr(sender, "_REPEATS", Backoff(0.02, 0.02))
    bot.chat.acks = False
    for text in ("/new first", "/new second"):
        await bot.chat.say(text)
    await bot.chat.say("/new other", "member")
    await bot.chat.until(lambda: len(updates(bot.chat)) > 6)
    await bot.restart()
    assert [text.split()[-1] for text in bot.chat.texts()] == ["first", "other"]
    bot.chat.acks = True
    await bot.settled()
    assert [text.split()[-1] for text in bot.chat.texts()] == ["first", "other", "second"]
    await eventually(lambda: not bot.rows("SELECT 1 FROM outbox"))


async def test_nothing_is_accepted_while_the_disk_is_full_and_nothing_is_lost(bot, provider):
    def limit(pages):
        return bot.parts.db.commit(Change().sql(f"PRAGMA max_page_count = {pages}"))

    provider.gate.clear()
    provider.script("a long answer " * 10_000)
    receipt = await bot.chat.say("first")
    await provider.wait_for(1)
    await limit(1)
    provider.gate.set()
    params = {"prompt": [{"type": "text", "text": "x" * 100_000}], "_meta": bot.chat.origin()}
    assert "has room" in (await bot.chat.call("session/prompt", params))["error"]["message"]
    await eventually(lambda: provider.active == 0)
    assert [await bot.chat.gets("has room")] == bot.chat.received

    await limit(1_000_000)
    [answer] = await bot.chat.answers_to(receipt)
    assert answer.text.startswith("a long answer") and len(provider.requests) == 1


async def test_an_oversized_message_gets_one_plain_answer(bot, provider):
    receipt = await bot.chat.say("猫" * 400_000, message_id="big")
    assert not receipt["accepted"] and "1,200,000 bytes" in receipt["reason"]
    await bot.chat.say("猫" * 400_000, message_id="big")
    await bot.settled()
    assert (bot.chat.texts(), provider.requests) == ([receipt["reason"]], [])


async def test_owners_chats_follow_one_session_and_each_bound_one_gets_the_reply(new_bot, provider):
    phone = new_bot.add_sensor("phone")
    new_bot.configure(owners=["chat:owner", "phone:me"])
    bot = await new_bot.start()
    await bot.chat.ask("one")
    await phone.ask("two", "me")
    await bot.chat.ask("/unbind")
    await phone.ask("three", "me")
    await bot.chat.ask("four")
    bot.configure(reply_to="origin")
    await phone.ask("five", "me")
    bot.configure(reply_to="all", owners=["phone:me"])
    await phone.ask("six", "me")
    await bot.settled()

    def heard(messenger):
        return [text.split()[-1] for text in messenger.texts() if text.startswith("echo")]

    assert heard(bot.chat) == ["one", "two", "four"]
    assert heard(phone) == ["two", "three", "four", "five", "six"]
    assert len(phone.texts()) == 5
    assert provider.requests[-1].raw.count(b'"role":"user"') == 6


async def test_a_sensor_without_buttons_gets_the_commands_as_text(new_bot):
    plain = new_bot.add_sensor("plain", trusted=True)
    await new_bot.start()
    assert "- Enable feishu: `/sensor enable feishu`" in await plain.ask("/sensors", None)
    assert "/sensor enable" not in await new_bot.chat.ask("/sensors")


def drafts(messenger):
    return [x["params"] for x in messenger.lines if x.get("method") == "_purrcat/draft"]


async def test_drafts_and_tool_detail_go_only_to_sensors_that_ask(new_bot, provider):
    rich = new_bot.add_sensor(
        "rich", trusted=True, tool_detail=True, capabilities=CAPABLE | {"stream": True}
    )
    bot = await new_bot.start()
    call = ("FileSystem", {"action": "list", "path": "."})
    provider.script(Say(calls=[call], reasoning="let me see"), Stall("So far"))
    await rich.say("look", None)
    draft = await rich.until(lambda: next((each for each in drafts(rich) if each["text"]), None))
    assert "FileSystem list ." in [each["tool"] for each in drafts(rich)]
    assert draft["_meta"]["purrcat.buttons"] == [{"label": "Stop", "command": "/stop"}]
    assert draft["text"] and "So far".startswith(draft["text"])
    assert updates(rich, "agent_thought_chunk")[0]["update"]["content"]["text"] == "let me see"
    assert updates(rich, "tool_call")[0]["update"]["rawInput"] == call[1]
    assert updates(rich, "tool_call_update")[0]["update"]["status"] == "completed"

    await rich.request("session/cancel", {"sessionId": rich.session["sessionId"]})
    end = await rich.until(
        lambda: [x for x in rich.lines if x.get("method") == "_purrcat/turn_end"]
    )
    assert end[0]["params"]["_meta"]["purrcat.key"] == draft["key"]

    provider.script(Say(calls=[call], reasoning="again"))
    await bot.chat.ask("look")
    assert {line.get("method") for line in bot.chat.lines} == {
        None,
        "session/update",
        "_purrcat/turn_end",
    }
    assert updates(bot.chat, "tool_call") == []


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("session/fly", {}, -32601),
        ("session/prompt", {}, -32602),
        ("session/prompt", [1], -32602),
        ("session/prompt", {"prompt": "hi"}, -32602),
        ("session/prompt", {"prompt": [{"type": "text", "text": ["hi"]}]}, -32602),
        ("session/prompt", {"prompt": [], "_meta": {"purrcat.origin": {"chat_type": "x"}}}, -32602),
        (
            "session/prompt",
            {"prompt": [], "_meta": {"purrcat.origin": {"chat_id": "\ud800"}}},
            -32602,
        ),
        ("_purrcat/upload_file", {"name": "a", "content_b64": "!!"}, -32000),
    ],
)
async def test_a_bad_call_gets_an_error_and_harms_nothing(bot, method, params, code):
    assert (await bot.chat.call(method, params))["error"]["code"] == code
    assert "a?b" in await bot.chat.ask("a\ud800b")


def png():
    Image.new("RGB", (8, 8), "red").save(picture := io.BytesIO(), "PNG")
    return picture.getvalue()


async def test_uploads_land_in_the_chats_own_workspace_and_pictures_reach_the_model(bot, provider):
    encoded = base64.b64encode(png()).decode()
    upload = {"name": "../../a b.png", "mime": "image/png", "content_b64": encoded}
    refused = await bot.chat.call(
        "_purrcat/upload_file", upload | {"_meta": bot.chat.origin("eve")}
    )
    assert "error" in refused
    stored = await bot.chat.request(
        "_purrcat/upload_file", upload | {"_meta": bot.chat.origin("member")}
    )
    assert stored["path"] == "/agent_vm/sensor/files/chat/a b.png"
    [kept] = bot.home.root.rglob("*.png")
    assert kept.is_relative_to(bot.home.root / "workspaces")

    await bot.chat.ask("this?", "member", blocks=[{"type": "resource_link", "uri": stored["path"]}])
    await bot.chat.ask("", blocks=[{"type": "image", "mimeType": "image/png", "data": encoded}])
    for request in provider.requests:
        assert b"data:image/png;base64," in request.raw and b"/agent_vm/sensor/files" in request.raw


async def test_an_oversized_file_is_refused_and_its_text_still_answered(bot):
    bot.configure(limits={"file_bytes": 10})
    block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png()).decode()}
    told, answer = await bot.chat.answers_to(await bot.chat.say("see this", blocks=[block]))
    assert "larger than 10 B" in told.text and "see this" in answer.text


async def test_workspace_files_that_a_reply_links_to_are_sent_and_no_others(bot, provider):
    workspace = bot.home.root / "agent_vm"
    for name in ("图 1.png", "notes.md", "code.txt"):
        (workspace / name).write_bytes(name.encode())
    (workspace / "way-out.json").symlink_to(bot.home.root / "model.json")
    provider.script(
        "![chart](</agent_vm/图 1.png>) [notes](notes.md) [again](sandbox:/agent_vm/notes.md)"
        " `[code](/agent_vm/code.txt)` [site](https://example.org/a.pdf) [host](/etc/resolv.conf)"
        " [out](/agent_vm/way-out.json) [up](/agent_vm/../model.json) [gone](/agent_vm/gone.txt)"
    )
    text, *files = await bot.chat.answers_to(await bot.chat.say("send them"))
    assert [(each.text, each.file.decode()) for each in files] == [
        ("图 1.png",) * 2,
        ("notes.md",) * 2,
    ]
    assert text.text.count("could not be sent") == 4
    assert "gone.txt could not be sent" in await bot.chat.ask("did it work?")


async def test_a_link_that_cites_a_place_in_a_file_sends_the_file(bot, provider):
    names = ["The rules.pdf", "b.md", "v1.2#3.txt"]
    for name in names:
        (bot.home.root / "agent_vm" / name).write_text("x")
    provider.script(
        "[1](/agent_vm/The rules.pdf#page=2) [2](/agent_vm/b.md#1.2 Sick leave)"
        " [3](/agent_vm/v1.2#3.txt) [4](/agent_vm/The%20rules.pdf#page=3)"
    )
    text, *files = await bot.chat.answers_to(await bot.chat.say("cite them"))
    assert [each.text for each in files] == names and "could not" not in text.text


async def test_a_link_may_have_bare_spaces_and_brackets_as_uploads_do(bot, provider):
    (bot.home.root / "agent_vm/销售 (1).xlsx").write_bytes(b"sheet")
    provider.script("Here (at last): [it](/agent_vm/销售 (1).xlsx) (v1.2)")
    _, file = await bot.chat.answers_to(await bot.chat.say("send it"))
    assert (file.text, file.file) == ("销售 (1).xlsx", b"sheet")


async def test_an_empty_file_is_kept_like_any_other(bot):
    block = {"type": "resource", "resource": {"uri": "empty.txt", "blob": ""}}
    assert "/agent_vm/sensor/files/chat/empty.txt" in await bot.chat.ask("", blocks=[block])
