"""What the gateway does so that no messenger has to: quotes, captions, presses and cards."""

import base64

import pytest

from bot.access.pairing import Invitation, issue_code
from core.store.database import Change
from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.market import GRAPH, PARADIGM
from tests.fakes.models.provider import Say, Stall
from tests.fakes.workflows import asking, start

FILE = {"type": "resource", "resource": {"uri": "a.txt", "blob": base64.b64encode(b"x").decode()}}


async def send(chat, text, sender="owner", blocks=(), **meta):
    meta = chat.origin(sender) | {f"purrcat.{name}": value for name, value in meta.items()}
    prompt = [{"type": "text", "text": text}, *blocks]
    return await chat.request("session/prompt", {"prompt": prompt, "_meta": meta})


@pytest.fixture
async def editing(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"edit": True, "stream": True})
    new_bot.write("graphs/ship.json", asking())
    return await new_bot.start()


async def test_files_and_the_words_that_follow_make_one_turn_across_a_restart(new_bot, provider):
    new_bot.configure(limits={"caption_seconds": 300})
    bot = await new_bot.start()
    await send(bot.chat, "", blocks=[FILE], more=True)
    await send(bot.chat, "", quotes=[{"sender": "Ann", "text": "/new\nplease"}], more=True)
    await bot.restart()
    await bot.chat.ask("What are these?")
    [request] = provider.requests
    said = "\n".join(request.new_texts)
    assert said.index("a.txt") < said.index("[Quoted from Ann:]\n> /new\n> please")
    assert said.endswith("What are these?")


async def test_a_file_with_no_words_gets_its_turn_after_the_wait(new_bot):
    new_bot.configure(limits={"caption_seconds": 0.05})
    bot = await new_bot.start()
    [answer] = await bot.chat.answers_to(await send(bot.chat, "", blocks=[FILE], more=True))
    assert "a.txt" in answer.text


async def test_an_unread_attachment_is_named_and_its_text_is_still_handled(bot, provider):
    film = [{"name": "film.mp4", "why": "too_large"}]
    [alone] = await bot.chat.answers_to(await send(bot.chat, "", unread=film))
    assert "film.mp4 is too large" in alone.text and not provider.requests
    assert "up to 20 MB" in alone.text
    assert "film.mp4 is too large" in await bot.chat.ask("看看这个")
    excuse, answer = await bot.chat.answers_to(await send(bot.chat, "Watch", unread=film))
    assert "too large" in excuse.text and "Watch" in answer.text and "film.mp4" in answer.text


async def test_the_receipt_says_what_became_of_a_prompt(bot):
    receipts = [
        await bot.chat.say("hello", message_id="m1"),
        await bot.chat.say("hello", message_id="m1"),
        await bot.chat.say("chatter", "member", "team", mentioned=False),
        await bot.chat.say("/status", "member"),
        await bot.chat.say("/approve", "member"),
    ]
    outcomes = [each["_meta"]["purrcat.outcome"] for each in receipts]
    assert outcomes == ["turn", "ignored", "ignored", "obeyed", "declined"]


async def test_a_sensor_can_ask_who_is_known_and_whether_a_code_is_open(bot):
    async def standing(*place):
        return await bot.chat.request("_purrcat/standing", {"_meta": bot.chat.origin(*place)})

    assert await standing("member") == {"known": True, "pairing": False}
    assert (await standing("anyone", "team"))["known"]
    assert not (await standing("member", "elsewhere"))["known"]
    issue_code(change := Change(), Invitation("member"), 60)
    await bot.parts.db.commit(change)
    assert await standing("anyone") == {"known": False, "pairing": True}


async def test_the_handshake_lists_the_commands_for_a_menu(bot):
    menu = {each["name"]: each for each in bot.chat.hello["_meta"]["purrcat.commands"]}
    assert menu["approve"]["owners_only"] and not menu["help"]["owners_only"]
    assert menu["run"]["args"].startswith("NAME") and menu["run"]["about"]


async def test_a_question_has_a_field_and_is_replaced_by_who_answered(editing):
    chat = editing.chat
    await start(editing, "ship")
    asked = await chat.gets("Ship it?")
    command = f"{asked.meta['purrcat.field']['command']} on Friday"
    assert await chat.answers_to(await send(chat, command, pressed=True)) == []
    closed = await chat.gets("Answered by Owner: on Friday")
    assert closed.meta["purrcat.key"] == asked.meta["purrcat.key"]
    assert "Ship it?" in closed.text and "/reply" not in closed.text
    assert not closed.commands and not closed.meta["purrcat.field"]


async def test_a_cancelled_runs_question_loses_its_buttons(editing):
    run = await start(editing, "ship")
    asked = await editing.chat.gets("Ship it?")
    await editing.chat.ask(f"/cancel {run}")
    closed = await editing.chat.gets("no longer open")
    assert closed.meta["purrcat.key"] == asked.meta["purrcat.key"] and not closed.commands


@pytest.mark.parametrize("pressed", [True, False])
async def test_a_typed_decision_is_answered_below_as_well(editing, provider, pressed):
    provider.script(Say(calls=[("Task", {"action": "add", "name": "x", "graph_name": "ship"})]))
    await editing.chat.ask("/status")
    await editing.chat.say("go", "member")
    asked = await editing.chat.gets("Approval")
    [answer] = await editing.chat.answers_to(
        await send(editing.chat, asked.commands[-1], pressed=pressed)
    )
    keys = [each.meta["purrcat.key"] for each in editing.chat.received if "denied by" in each.text]
    assert "denied by Owner" in answer.text
    assert keys == [asked.meta["purrcat.key"], *([] if pressed else [None])]


async def test_words_stay_above_the_tool_and_a_stop_is_one_message_in_their_place(
    editing, provider
):
    chat = editing.chat
    provider.script(Say("Let me wait.", [("Bash", {"command": "sleep 600"})]))
    receipt = await chat.say("work")

    def at_work():
        drafts = (line["params"] for line in chat.lines if line.get("method") == "_purrcat/draft")
        return next((draft for draft in drafts if draft["tool"]), None)

    draft = await chat.until(at_work)
    assert draft["text"] == "Let me wait."
    assert await chat.answers_to(await chat.say("/stop")) == []
    [closed] = await chat.answers_to(receipt)
    assert (closed.text, closed.meta["purrcat.key"]) == ("Let me wait.\n\nStopped.", draft["key"])


@pytest.mark.parametrize("edit", [False, True])
async def test_every_chat_that_waited_hears_of_a_stop_once(new_bot, provider, edit):
    new_bot.activate("chat", capabilities=CAPABLE | {"edit": edit})
    chat = (await new_bot.start()).chat
    provider.script(Stall())
    await chat.say("think")
    await provider.wait_for(1)
    await chat.say("and this", chat_id="elsewhere")
    await chat.answers_to(await chat.say("/stop"))
    await eventually(lambda: chat.texts("elsewhere"))
    assert chat.texts("dm-owner") == chat.texts("elsewhere") == ["Stopped."]


async def test_an_approval_from_a_group_names_the_group_and_the_asker(editing, provider):
    provider.script(Say(calls=[("Task", {"action": "add", "name": "x", "graph_name": "ship"})]))
    await editing.chat.ask("/status")
    await editing.chat.say("go", "max", "team", chat_name="The *Crew*")
    asked = await editing.chat.gets("Approval")
    assert r"asked in The \*Crew\* (chat:team) by Max" in asked.text


async def test_an_anonymous_sender_cannot_pair_and_spends_no_code(bot):
    code = issue_code(change := Change(), Invitation("owner"), 60)
    await bot.parts.db.commit(change)
    assert "cannot pair you" in await bot.chat.ask(f"/pair {code}", "team", "team", anonymous=True)
    assert "my owner" in await bot.chat.ask(f"/pair {code}", "olga")


async def test_a_command_takes_the_file_that_waits_for_its_words(new_bot, provider):
    def file(name, text):
        blob = base64.b64encode(text.encode()).decode()
        return {"type": "resource", "resource": {"uri": name, "blob": blob}}

    new_bot.configure(limits={"caption_seconds": 300})
    new_bot.write("graphs/read.json", GRAPH | {"global_schema": {"file": {"type": "string"}}})
    bot = await new_bot.start()
    feeds = f'<opml><body><outline text="Plums" xmlUrl="{bot.url}/a.xml"/></body></opml>'
    for sent, command, words in [
        (file("terse.yaml", PARADIGM), "/install paradigm", "terse is installed"),
        (file("mine.opml", feeds), "/feeds add", "Plums"),
        (FILE, "/run read", "read"),
    ]:
        receipt = await send(bot.chat, "", blocks=[sent], more=True)
        assert words in await bot.chat.ask(command)
        await bot.chat.answers_to(receipt)
        assert bot.rows("SELECT * FROM voice_notes") == []
    await bot.chat.ask("hello")
    [request] = provider.requests
    assert "[Attached" not in "".join(request.new_texts)


async def test_a_command_takes_no_file_of_someone_who_shows_the_same_name(new_bot):
    new_bot.configure(limits={"caption_seconds": 300})
    bot = await new_bot.start()
    feeds = f'<opml><body><outline text="Plums" xmlUrl="{bot.url}/a.xml"/></body></opml>'
    blob = {"uri": "mine.opml", "blob": base64.b64encode(feeds.encode()).decode()}
    meta = bot.chat.origin("member", "team", sender_name="Alex") | {"purrcat.more": True}
    prompt = [{"type": "resource", "resource": blob}]
    await bot.chat.request("session/prompt", {"prompt": prompt, "_meta": meta})
    assert "Plums" not in await bot.chat.ask("/feeds add", "owner", "team", sender_name="Alex")
    assert "mine.opml" in await bot.chat.ask("What is this?", "member", "team")


async def test_a_file_stays_for_its_words_unless_its_senders_command_uses_it(new_bot, provider):
    new_bot.configure(limits={"caption_seconds": 300})
    new_bot.write("graphs/plain.json", GRAPH)
    bot = await new_bot.start()
    await send(bot.chat, "", blocks=[FILE], more=True)
    for command in ("/status", "/run plain", "/install paradigm /agent_vm/none", "/feeds add"):
        await bot.chat.ask(command)
    assert "a.txt" in await bot.chat.ask("What is this?")
