"""Stores a home of this version, for later ones to open: `python -m tests.homes.make NAME`.

Run it once for each release that changes a format. A stored home is never made again. It runs
the real command against the stand-ins, and stops it while one of everything is unfinished.

`0.1.0` (commit b41ce6d) and `schema-10` (b5b3b61) were made in checkouts of those commits, with
this file's imports adapted, and the first without `leave_late_and_refused`. `0.1.0.tar.gz` is a
smaller home, as that version's `purrcat backup` wrote it.
"""

import asyncio
import base64
import sys
import tempfile
import time
from pathlib import Path

from core.config.home import Home
from tests.fakes.bot import CAPABLE, ProcessBot, eventually
from tests.fakes.models.images import picture
from tests.fakes.models.provider import Provider, Say
from tests.fakes.speech import Transcriptions, block, silence
from tests.fakes.web.sites import Site
from tests.fakes.workflows import asking, graph, milestone, names, start, working
from tests.homes.as_text import fingerprint, store

# Each session, by words that only it holds.
SESSIONS = {
    "owner": "Remember my cat",
    "member": "When is lunch?",
    "group": "Who has the key?",
    "thread": "What colour is the door?",
    "turn": "Stamp the form.",
    "agent": "Count the plums.",
    "repair": "Count the pears.",
}
MEMBERS = ["member", "turn", "run", "repair", "picture", "voice", "unsent", "refused"]


def feed(*titles):
    items = "".join(f"<item><title>{each}</title><guid>{each}</guid></item>" for each in titles)
    return f'<rss version="2.0"><channel><title>Blog</title>{items}</channel></rss>'


def commanding(command):
    nodes = {
        "do": ("command", {"command": command}),
        "out": ("task_output", {"target_vars": names("printed")}),
    }
    return graph(nodes, "do.stdout > out.printed")


async def talk(bot):
    fact = {"action": "add", "memo_data": {"user_profile": "The owner's cat is called 团子."}}
    note = {"action": "write", "path": "notes.txt", "content": "plums: 7"}
    once = {"action": "add", "name": "Renew the lease", "at": "2099-01-01T08:05"}
    daily = {"action": "add", "name": "Water the fern", "cron": "5 8 * * *"}
    calls = [("Memo", fact), ("FileSystem", note), ("Cron", once)]
    bot.provider.script(Say("Noted.", calls), "Done.", "At noon.", "Bob has.")
    await bot.chat.ask("Remember my cat, the plums and the lease.")
    await bot.chat.ask("When is lunch?", "member")
    await bot.chat.ask("Who has the key?", "member", "team")
    bot.provider.script(Say(calls=[("Cron", daily)]), "Green.")
    await bot.chat.ask("What colour is the door? And the fern!", "member", "team", thread_id="t1")


async def leave_news(bot, site):
    await bot.chat.ask(
        f"/feeds add {site.serve('/feed', feed('Old'))} daily 8:00", "member", "team"
    )
    await eventually(lambda: len(site.requests) > 3)
    site.serve("/feed", feed("Held", "Old"))
    await eventually(lambda: bot.rows("SELECT 1 FROM news"))


async def leave_approvals(bot):
    """Gives the button that allows each."""
    chat = bot.chat

    async def button(words):
        def find():
            return [each for each in chat.received if words in each.text and each.commands]

        return (await chat.until(find))[-1].commands[0]

    bot.provider.script(Say(calls=[("Bash", {"command": "echo turn >> stamps.txt"})]))
    await chat.say("Stamp the form.", "turn")
    buttons = {"turn": await button("echo turn")}
    await start(bot, "stamp")
    buttons["node"] = await button("echo node")
    bot.provider.script(Say(calls=[("Bash", {"command": "echo agent >> stamps.txt"})]))
    await start(bot, "work")
    buttons["agent"] = await button("echo agent")
    await start(bot, "ship", "run")
    buttons["run"] = await button('Run the graph "ship"')
    ended = await start(bot, "pears", "repair")
    await chat.ask(await button('Run the graph "pears"'))
    await milestone(chat, ended, ": done")
    await chat.ask(f"/inject {ended} agent Now the figs.", "repair")
    return buttons | {"repair": await button("Now the figs.")}


async def leave_questions(bot):
    """Gives the command that answers each."""
    run = await start(bot, "hello who=Ann", "member", "team")
    tea = (await milestone(bot.chat, run, " asks")).commands[0]
    fruit = f"/reply {await start(bot, 'ask')} ask"
    await bot.chat.gets("Which fruit?")
    assert "who" in await bot.chat.ask("/run hello", "member", "team", thread_id="t2")
    install = await bot.chat.answer("/install graph /agent_vm/deploy.json")
    return {"tea": tea, "fruit": fruit, "install": install.commands[0]}


async def leave_late_and_refused(bot):
    """Gives the commands that confirm the one and send the other again."""
    chat, sent_at = bot.chat, time.time() - 7200
    late = await chat.answer("/new Plums", "member", "team", thread_id="t3", sent_at=sent_at)
    await chat.ask("/config search.api_key sk-late-0123456789abcdef", sent_at=sent_at)
    chat.refuses = lambda received: "@" in received.text and "audit"
    bot.provider.script("Write to ann@example.com.")
    await chat.ask("Whom do I write to?", "refused")
    return {
        "late": late.commands[0],
        "resend": (await chat.answer("/resend", "refused")).commands[0],
    }


async def leave_messages(bot, speech):
    chat = bot.chat
    await eventually(lambda: not bot.rows("SELECT 1 FROM outbox"))
    speech.gate.clear()
    await chat.say("", "voice", blocks=[block(silence())])
    await chat.say("And some bread.", "voice")
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture()).decode()}
    meta = chat.origin("picture") | {"purrcat.more": True}
    await chat.request("session/prompt", {"sessionId": "any", "prompt": [image], "_meta": meta})
    chat.acks = False
    bot.provider.script("It opens at nine.")
    await chat.say("Is the shop open?", "unsent", message_id="unacknowledged")
    await chat.gets("It opens at nine.")


async def main(name):
    async with Provider() as provider, Transcriptions() as speech, Site() as site:
        with tempfile.TemporaryDirectory() as folder:
            bot = ProcessBot(Home(Path(folder, "home")), provider)
            bot.configure(
                sandbox="host",  # Every command then needs approval.
                members=[f"chat:{each}" for each in MEMBERS],
                fetch_allow=[site.host],
                limits={"caption_seconds": 300},
            )
            bot.write("model.json", provider.model_json() | speech.role())
            bot.activate("chat", capabilities=CAPABLE | {"edit": True})
            bot.activate("rss", enabled=True, env={"INTERVAL": "0.2"})
            bot.write("graphs/ship.json", asking())
            bot.write("graphs/ask.json", asking(prompt_message="Which fruit?", options=[]))
            bot.write("graphs/pears.json", working("Count the pears."))
            bot.write("graphs/work.json", working())
            bot.write("graphs/stamp.json", commanding("echo node >> stamps.txt"))
            bot.write("agent_vm/deploy.json", commanding("echo deployed"))
            try:
                await bot.start()
                await talk(bot)
                await leave_news(bot, site)
                buttons = await leave_approvals(bot) | await leave_questions(bot)
                buttons |= await leave_late_and_refused(bot)
                await leave_messages(bot, speech)
            finally:
                await bot.close()
            sent = {
                session: fingerprint([r for r in provider.requests if words.encode() in r.raw][-1])
                for session, words in SESSIONS.items()
            }
            facts = {"buttons": buttons, "last_requests": sent}
            store(bot.home.root, Path(__file__).with_name(name), hosts(bot, speech, site), facts)


def hosts(bot, speech, site):
    """Name the stand-ins' addresses."""
    urls = {"model": bot.provider.url, "speech": speech.url, "feed": site.url}
    urls["market"] = bot.read("settings.json")["markets"]["graphs"]
    return {name: url.split("/")[2] for name, url in urls.items()}


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
