"""The real service behind the real sensor, for what neither can show alone."""

import time
from dataclasses import replace

from tests.fakes.models.provider import Say
from tests.fakes.telegram.rules import bad
from tests.fakes.telegram.server import ANN, BOT, GROUP, Telegram, person
from tests.fakes.workflows import asking

MAX = person(1002, "Max")


async def test_only_an_owner_approves_and_only_once_and_a_huge_file_keeps_its_text(
    new_process, provider
):
    async with Telegram() as telegram:

        async def sees(chat, words):
            found = await telegram.until(
                lambda: [s for s in telegram.shown(chat) if words in s.text]
            )
            return found[0]

        async def runs():
            return (await new_process.api("GET", "/api/tasks"))[1]

        new_process.configure(owners=[f"telegram:{ANN['id']}"])
        new_process.activate("telegram", enabled=True, env=telegram.env)
        new_process.write("graphs/ship.json", asking())
        await new_process.start()
        provider.script("I could not read it.")
        film = telegram.file(b"", file_name="film.mkv", file_size=21 << 20)
        telegram.say("What is in this film?", document=film)
        assert "film.mkv" in (await sees(ANN["id"], "too large")).text
        await sees(ANN["id"], "could not read")
        assert "What is in this film?" in provider.requests[-1].new_texts[-1]
        await telegram.until(lambda: telegram.reactions.get((ANN["id"], 1)) == [])
        assert {"help", "stop"} <= {each["command"] for each in telegram.commands}

        await telegram.confirmed(telegram.say("/allow", chat=GROUP))
        start = ("Task", {"action": "add", "name": "release", "graph_name": "ship"})
        provider.script(Say(calls=[start]), "Started.", "Noted.")
        telegram.say(f"@{BOT['username']} Start the release.", MAX, GROUP)
        card = await sees(ANN["id"], "Approval")
        label = next(iter(card.buttons))
        await telegram.confirmed(telegram.press(replace(card, chat=GROUP), label, MAX))
        assert card.buttons and not await runs()
        presses = [telegram.press(card, label) for _ in range(2)]
        await telegram.confirmed(presses[1])
        await sees(GROUP, "Started.")
        await telegram.until(lambda: not card.buttons)
        assert "Ann" in card.text and len(await runs()) == 1


async def test_a_refused_reply_ends_in_a_word_and_a_late_command_in_a_question(
    new_process, provider
):
    async with Telegram() as telegram:

        def texts(chat):
            return "\n".join(sent.text for sent in telegram.shown(chat))

        new_process.configure(owners=[f"telegram:{ANN['id']}"], members=[f"telegram:{MAX['id']}"])
        new_process.activate("telegram", enabled=True, env=telegram.env)
        await new_process.start()
        telegram.refuses = lambda _, params: "taboo" in params.get("text", "") and bad("NEW_RULE")
        provider.script("It is taboo.", "It is four.")
        telegram.say("What is it?", MAX)
        await telegram.until(lambda: "/resend" in texts(MAX["id"]))
        telegram.say("And two and two?", MAX)
        await telegram.until(lambda: "It is four." in texts(MAX["id"]))

        telegram.say("/allow", chat=GROUP, date=int(time.time()) - 3600)
        [question] = await telegram.until(lambda: telegram.shown(GROUP))
        assert question.buttons and "Everyone" not in question.text
        question.date -= 3600  # A press is as new as ever, however old its button.
        telegram.press(question, next(iter(question.buttons)))
        await telegram.until(lambda: "Everyone" in texts(GROUP))


async def test_an_empty_file_gets_one_word_with_the_reason(new_process, provider):
    async with Telegram() as telegram:
        new_process.configure(owners=[f"telegram:{ANN['id']}"])
        new_process.activate("telegram", enabled=True, env=telegram.env)
        new_process.write("agent_vm/_blank_.txt", "")
        await new_process.start()
        provider.script("Here is [the list](/agent_vm/_blank_.txt).")
        telegram.say("Send the list.")
        await telegram.until(lambda: any("empty" in s.text for s in telegram.shown(ANN["id"])))
        await new_process.settled()
        _, word = telegram.shown(ANN["id"])
        assert word.text == "Could not send _blank_.txt: Telegram does not take empty files."
        assert new_process.rows("SELECT 1 FROM undelivered") == []
