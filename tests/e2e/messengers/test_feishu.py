"""From a person's Feishu message to a card, through the real command, uv and lark-oapi."""

import copy
import re

from tests.fakes.bot import eventually
from tests.fakes.feishu.cards import Refusal
from tests.fakes.feishu.server import Feishu
from tests.fakes.models.provider import Say, Stall
from tests.fakes.speech import Transcriptions, silence
from tests.fakes.terminal import terminal
from tests.fakes.workflows import asking


async def test_pair_ask_and_get_a_card_once_whatever_is_repeated_or_killed(new_process, provider):
    new_process.configure(owners=[])
    new_process.activate("feishu", enabled=True)
    new_process.write("graphs/ship.json", asking())
    async with Feishu() as feishu, Transcriptions() as endpoint:
        feishu.names |= {"ou_owner": "Olga", "ou_ann": "Ann"}
        new_process.write("model.json", new_process.read("model.json") | endpoint.role())
        bot = await new_process.start()
        await eventually(lambda: "/sensor set feishu" in bot.output, seconds=240)
        assert "FEISHU_APP_ID" in bot.output
        bot.activate("feishu", env=feishu.env)
        await feishu.connected()

        async def card_after(text, **where):
            count = len(feishu.sent)
            assert await feishu.say(text, **where) == 200
            await feishu.until(
                lambda: feishu.sent[count:] and "Stop" not in feishu.sent[-1].buttons
            )
            return feishu.sent[-1]

        assert "do not know you" in (await card_after("hello")).text
        await feishu.say(re.search(r"/pair \w{4}-\w{4}", bot.output)[0])
        await bot.settled()
        assert "my owner" in feishu.sent[-1].text

        provider.script("It is **sunny**.")
        card = await card_after("How is the weather?", message_id="om_weather")
        assert (card.kind, card.chat, card.text) == ("interactive", "oc_dm", "It is **sunny**.")
        assert await feishu.say("How is the weather?", message_id="om_weather") == 200

        group = {"chat": "oc_team", "group": True, "mention": True}
        assert "Everyone in this group" in (await card_after("/allow", **group)).text
        assert (await card_after("hi all", sender="ou_ann", **group)).chat == "oc_team"

        provider.gate.clear()
        assert await feishu.say("And tomorrow?", message_id="om_tomorrow") == 200
        await provider.wait_for(3)
        before = len(feishu.sent)
        await bot.kill()
        provider.gate.set()
        await bot.start()
        await feishu.connected(times=2)
        for repeat in ("om_weather", "om_tomorrow"):
            assert await feishu.say("again", message_id=repeat) == 200
        await bot.settled()

        [answer] = feishu.sent[before:]
        assert "And tomorrow?" in answer.text and len(feishu.sockets) == 1
        assert all(each.uuid for each in feishu.sent)
        assert sum("sunny" in each.text for each in feishu.sent) == 1

        note, before = silence(), len(feishu.sent)
        provider.script("Milk is on the list.")
        assert await feishu.speak(note) == 200
        await feishu.wait_for(before + 2)
        await bot.settled()
        heard, answer = feishu.sent[before:]
        assert "buy some milk" in heard.text and answer.text == "Milk is on the list."
        assert [request["file"] for request in endpoint.requests] == [note]
        assert "buy some milk" in "".join(provider.requests[-1].new_texts)

        for story in (stop_a_streaming_turn, approve_once_and_answer_in_a_field):
            await story(feishu, provider)
            await bot.settled()
        assert len((await bot.api("GET", "/api/tasks"))[1]) == 1
        await feishu.until(lambda: not feishu.reacted)

        await let_the_organisation_in(card_after, feishu)
        assert "**feishu**: connected" in (await card_after("/sensors")).text
        assert feishu.env["FEISHU_APP_SECRET"].encode() not in bot.everything_stored()


async def card_with(feishu, label):
    return await feishu.until(lambda: next((s for s in feishu.sent if label in s.buttons), None))


async def let_the_organisation_in(card_after, feishu):
    await card_after("/allow feishu:*")
    assert "do not know you" in (await card_after("/new", sender="ou_guest", chat="oc_g")).text
    bob = {"sender": "ou_bob", "chat": "oc_bob"}
    await card_after("/new Plums", **bob)
    await card_after("/new Pears", **bob)
    picker, count = await card_after("/sessions", **bob), len(feishu.sent)
    await feishu.press(picker, "Plums", "ou_bob")
    await feishu.wait_for(count + 1)
    assert "Plums" in feishu.sent[-1].text


async def stop_a_streaming_turn(feishu, provider):
    provider.script(Stall("Once upon a time"))
    await feishu.say("Tell a story.", message_id="om_story")
    card = await card_with(feishu, "Stop")
    await feishu.until(lambda: "Once" in card.text and "om_story" in feishu.reacted)
    await feishu.press(card, "Stop")
    await feishu.until(lambda: not (card.buttons or card.streaming or "om_story" in feishu.reacted))


async def approve_once_and_answer_in_a_field(feishu, provider):
    start = ("Task", {"action": "add", "name": "release", "graph_name": "ship"})
    provider.script(Say(calls=[start]), "It has begun.")
    await feishu.say("Start the release.", "ou_ann", "oc_team", group=True, mention=True)
    card = await card_with(feishu, "Allow once")
    stale = copy.copy(card)
    assert (await feishu.press(card, "Allow once", "ou_ann")).toast
    assert "Allow once" in card.buttons
    for _ in range(2):
        await feishu.press(stale, "Allow once")
    await feishu.until(lambda: not card.buttons)
    assert "allowed once by Olga" in card.text

    question = await feishu.until(lambda: next((s for s in feishu.sent if s.face.field), None))
    await feishu.fill(question, "On Friday", "ou_ann")
    await feishu.until(lambda: not question.face.field)
    assert "Ann" in question.text and "On Friday" in question.text


async def test_a_late_command_waits_and_a_refused_answer_ends_in_a_word(new_process, provider):
    new_process.write("graphs/ship.json", asking())
    new_process.configure(owners=["feishu:ou_owner"], members=["feishu:ou_ann"])
    async with Feishu() as feishu:
        new_process.activate("feishu", enabled=True, env=feishu.env)
        bot = await new_process.start()
        await feishu.connected(timeout=240)

        await feishu.say("/config language zh", age=3600)
        question = await card_with(feishu, "Yes, do it")
        assert "/config language zh" in question.text
        assert bot.read("settings.json").get("language") != "zh"

        provider.script("Noted.")
        meeting = {"topic": "Sync", "start_time": "1608265395000"}
        picture = {"image_key": feishu.attach("om_bundle", b"a picture", "image")}
        forwarded = [("ou_ann", "video_chat", meeting), ("ou_ann", "image", picture)]
        await feishu.forward(forwarded, "om_bundle")
        await feishu.say("See this.")
        await feishu.until(lambda: any("Noted." in s.text for s in feishu.sent))
        assert any("send it by itself" in s.text for s in feishu.sent)
        assert b"2020-12-18 12:23+08:00" in provider.requests[-1].raw

        feishu.audits = True
        provider.script("Write to ann@example.com.")
        await feishu.say("Whom do I ask?")
        await feishu.until(lambda: "Write to ann[at]example.com." in feishu.sent[-1].text)

        await feishu.send_files("", {"photos": None})
        await feishu.until(lambda: "photos is a folder" in feishu.sent[-1].text)
        await read_at_the_terminal_what_the_audit_withholds(bot, feishu, provider)

        feishu.refuses = lambda _, body: "taboo" in body and Refusal(239999, "Something new")
        provider.script("It is taboo.")
        await feishu.say("What is it?")
        await feishu.until(lambda: any("would not take my message" in s.text for s in feishu.sent))
        await feishu.until(lambda: not feishu.reacted)

        await feishu.press(question, "Yes, do it")
        await eventually(lambda: bot.read("settings.json").get("language") == "zh")


async def read_at_the_terminal_what_the_audit_withholds(bot, feishu, provider):
    async def at_the_terminal(command, expected):
        with terminal(bot, "ask", command) as screen:
            await screen.see(expected)
            await screen.status()

    provider.script("加微信 wx-13812345678 或发邮件到 ann@example.com")
    await feishu.say("Whom do I ask?", "ou_ann", "oc_ann")
    await feishu.until(lambda: "wx-138xxxx5678" in feishu.sent[-1].text)
    await bot.settled()
    [(kept,)] = await eventually(lambda: bot.rows("SELECT id FROM undelivered"))
    await at_the_terminal(f"/resend {kept}", "wx-13812345678")
    assert bot.rows("SELECT id FROM undelivered") == [(kept,)]

    call = ("Task", {"action": "add", "name": "to evil@example.com", "graph_name": "ship"})
    provider.script(Say(calls=[call]), "It was denied.")
    await feishu.say("Start it.", "ou_ann", "oc_ann")
    word = await feishu.until(
        lambda: next((s for s in feishu.sent if "your approval" in s.text), None)
    )
    assert not any("Allow once" in each.buttons for each in feishu.sent)
    await at_the_terminal(word.text.split("`")[1], "evil@example.com")
    await feishu.say("/deny")
    await bot.settled()


async def test_a_mention_brings_the_talk_that_feishu_did_not_push(new_process, provider):
    new_process.configure(owners=["feishu:ou_owner"], groups=["feishu:oc_team"])
    async with Feishu() as feishu:
        feishu.pushes_talk, feishu.names = False, {"ou_ann": "Ann"}
        new_process.activate("feishu", enabled=True, env=feishu.env)
        bot, group = await new_process.start(), {"chat": "oc_team", "group": True}
        await feishu.connected(timeout=240)
        await feishu.say("said in private", "ou_ann", age=5, **group)
        await feishu.say("/chat listen on", mention=True, **group)
        await bot.settled()
        for number in range(120):
            await feishu.say(f"point {number:03}", "ou_ann", message_id=f"om_{number}", **group)
        await feishu.recall("om_118")
        provider.script("Many points.")
        await feishu.say("Summarise today", mention=True, **group)
        await feishu.until(lambda: any("Many points" in each.text for each in feishu.sent))
    sent = provider.requests[-1].raw.decode()
    assert "Ann" in sent and "point 119" in sent and "point 118" not in sent
    assert bot.rows("SELECT count(*) FROM talk WHERE kind = 'said'") == [(119,)]
    assert b"said in private" not in bot.everything_stored()


async def test_a_form_is_filled_in_by_someone_known_only_from_another_group(new_process):
    fields = [{"name": "amount", "type": "number"}, {"name": "kind", "options": ["Food", "Taxi"]}]
    claim = asking(answered_by=["Cat"], fields=fields, options=["Pay", "Refuse"], deadline=3600)
    claim["edges"][0]["sourceHandle"] = "replies"
    new_process.write("graphs/claim.json", claim)
    new_process.configure(
        owners=["feishu:ou_owner"],
        groups=["feishu:oc_team", "feishu:oc_sales"],
        open_to_members={"graphs": ["claim"]},
    )
    async with Feishu() as feishu:
        feishu.names |= {"ou_ann": "Ann", "ou_cat": "Cat"}
        new_process.activate("feishu", enabled=True, env=feishu.env)
        bot = await new_process.start()
        await feishu.connected(timeout=240)
        await feishu.say("/tasks", "ou_cat", "oc_sales", group=True, mention=True)
        await feishu.wait_for(1)
        await feishu.say("/run claim", "ou_ann", "oc_team", group=True, mention=True)
        form = await feishu.until(lambda: next((s for s in feishu.sent if s.face.form), None))
        assert "ou_cat" in form.chat and list(form.face.submits) == ["Pay", "Refuse"]

        await bot.kill()
        await bot.start()
        await feishu.connected(times=2)
        await feishu.submit(form, {"amount": "lots", "kind": "Taxi"}, "Pay", "ou_cat")
        await feishu.until(lambda: any("must be a number" in s.text for s in feishu.sent))
        await feishu.submit(form, {"amount": "12.5", "kind": "Taxi"}, "Pay", "ou_cat")
        end = await feishu.until(lambda: next((s for s in feishu.sent if "12.5," in s.text), None))
        assert end.chat == "oc_team" and '"reply": "Pay"' in end.text and '"Taxi"' in end.text
        await feishu.until(lambda: not form.face.form)
        assert "Answered by Cat: Pay amount: 12.5" in form.text
