"""What people stored with any release opens whole. `make.py` says what each home holds."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.fakes.bot import PURRCAT, RELAY, eventually
from tests.fakes.speech import Transcriptions
from tests.fakes.web.sites import Site
from tests.fakes.workflows import milestone
from tests.homes.as_text import DAY, fingerprint, restore
from tests.homes.make import SESSIONS, feed, hosts

HERE = Path(__file__).parent
HOMES = sorted(path.parent.name for path in HERE.glob("*/facts.json"))
APPROVALS = ("turn", "node", "agent", "run", "repair")
# An upgrade that changes the tools gives each session a new prefix at its next turn.
WITH_OTHER_TOOLS, IN_MID_TURN = ("0.1.0", "schema-10"), ("turn", "agent")
each_home = pytest.mark.parametrize("name", HOMES)


class Stored:
    """A stored home under today's `purrcat serve`. Only what names a stand-in is new."""

    def __init__(self, name, bot, speech, site):
        self.name, self.bot, self.speech, self.site = name, bot, speech, site

    def restore(self, age=0):
        addresses = hosts(self.bot, self.speech, self.site)
        facts = restore(HERE / self.name, self.bot.home.root, addresses, age)
        self.buttons, self._last_requests = facts["buttons"], facts["last_requests"]
        self.bot.activate("rss", enabled=False)
        self.bot.write("model.json", self.bot.read("model.json") | self.speech.role())
        return self.bot

    def sent(self, words):
        return [each for each in self.bot.provider.requests if words.encode() in each.raw]

    def keeps_prefix(self, session):
        """Whether the session's first request begins with all of its last one before the stop."""
        before = self._last_requests[session]
        now = fingerprint(self.sent(SESSIONS[session])[0], before["count"])
        if self.name in WITH_OTHER_TOOLS and session not in IN_MID_TURN:
            return now["said"] == before["said"]
        return now == before

    def stamps(self):
        """What the commands that wait for approval have written, and in which workspace."""
        files = self.bot.home.root.rglob("stamps.txt")
        return {
            re.sub("-direct.*", "", file.parent.name): sorted(file.read_text().split())
            for file in files
        }


async def delivered(bot):
    """`bot.settled` would wait for the turns that wait for approval."""
    await eventually(lambda: not bot.rows("SELECT 1 FROM outbox"))


@pytest.fixture
async def stored(name, new_process, provider):
    async with Transcriptions() as speech, Site() as site:
        yield Stored(name, new_process, speech, site)
        await new_process.close()
    log = new_process.output
    assert not provider.rejected and not re.search("ERROR|Traceback", log), log


@each_home
async def test_sessions_go_on_after_the_same_prefix_with_their_memory_and_files(stored):
    bot = await stored.restore().start()
    await bot.chat.ask("And now?")
    await bot.chat.ask("And now?", "member")
    await bot.chat.ask("And now?", "member", "team")
    await bot.chat.ask("And now?", "member", "team", thread_id="t1")
    answers = {"owner": "Done.", "member": "At noon.", "group": "Bob has.", "thread": "Green."}
    for session, answer in answers.items():
        (request,) = stored.sent(SESSIONS[session])
        assert stored.keeps_prefix(session), session
        assert answer in [message["content"] for message in request.body["messages"]]
    assert "团子" in await bot.chat.ask("/memory 团子")
    assert "团子" not in await bot.chat.ask("/memory", "member")
    assert "pears" in await bot.chat.ask("/audit")
    assert (bot.home.root / "agent_vm/notes.txt").read_text() == "plums: 7"


@each_home
async def test_each_approval_is_answered_once_by_its_old_button(stored):
    bot = await stored.restore().start()
    chat, buttons = bot.chat, [stored.buttons[each] for each in APPROVALS]
    assert sorted((await chat.answer("/approve")).commands) == sorted(buttons)
    assert "allowed" not in await chat.ask(stored.buttons["turn"], "turn")
    assert not stored.stamps() and not stored.sent("Now the figs.")
    for button in buttons:
        assert "allowed once" in await chat.ask(button)
        assert "no longer open" in await chat.ask(button)
    await chat.gets("echo:", "dm-turn")
    await chat.gets("Ship it?", "dm-run")
    for run in ("stamp", "work", "pears"):
        await eventually(lambda run=run: any(re.search(rf"{run}.*: done", t) for t in chat.texts()))
    assert stored.stamps() == {"agent_vm": ["agent", "node"], "chat-turn": ["turn"]}
    assert len(stored.sent("Now the figs.")) == 1
    assert all(map(stored.keeps_prefix, ("turn", "agent", "repair")))
    assert not [text for text in chat.texts() if "Unanswered, it is denied" in text]


@each_home
async def test_each_question_is_answered_once_by_whom_it_was_put_to(stored):
    bot = await stored.restore().start()
    chat, buttons = bot.chat, stored.buttons
    assert "Passed on" not in await chat.ask(buttons["tea"], "guest", "team")
    await chat.ask(buttons["tea"], "member", "team")
    await chat.gets("A pot of tea for Ann", "team")
    card = await chat.gets("Hello, Ann! Tea or coffee?", "team")
    assert "Member" in card.text and not card.commands
    assert card.meta["purrcat.key"] == f"question-{buttons['tea'].split()[1]}-ask#1"
    assert "not waiting any more" in await chat.ask(buttons["tea"], "member", "team")
    await chat.ask(f"{buttons['fruit']} quinces")
    assert "quinces" in (await milestone(chat, buttons["fruit"].split()[1], ": done")).text

    assert "echo:" in await chat.ask("Eve", "guest", "team", thread_id="t2")
    assert "echo:" in await chat.ask("Eve", "member", "team", thread_id="t1")
    await chat.ask("Bob", "member", "team", thread_id="t2")
    await chat.gets("Hello, Bob!", "team")
    assert "echo:" in await chat.ask("Eve", "member", "team", thread_id="t2")

    installed = bot.home.root / "graphs/deploy.json"
    await chat.ask(buttons["install"], "member")
    assert not installed.exists()
    await chat.ask(buttons["install"])
    assert "echo deployed" in installed.read_text()
    assert "answered already" in await chat.ask(buttons["install"])


@each_home
async def test_held_messages_and_an_unsent_reply_arrive_once(stored):
    bot = await stored.restore().start()
    chat = bot.chat
    reply = await chat.gets("It opens at nine.", "dm-unsent")
    assert reply.meta["purrcat.answers"] == ["unacknowledged"]
    repeat = await chat.say("Is the shop open?", "unsent", message_id="unacknowledged")
    assert repeat["_meta"]["purrcat.outcome"] == "ignored"
    await chat.gets("And some bread.", "dm-voice")
    assert not stored.sent("image.png")
    await chat.ask("What is this?", "picture")

    await delivered(bot)
    await bot.restart()
    await chat.ask("/usage", "voice")
    await delivered(bot)
    (shown,) = stored.sent("image.png")
    assert b"data:image/png" in shown.raw and b"What is this?" in shown.raw
    heard = stored.sent("And some bread.")[-1].body["messages"]
    said = " ".join(message["content"] for message in heard if message["role"] == "user")
    assert re.findall("buy some milk|And some bread", said) == ["buy some milk", "And some bread"]
    assert len(stored.speech.requests) == 1 and not stored.sent("Is the shop open?")
    assert str(chat.lines).count("It opens at nine.") == 1


@each_home
async def test_alarms_ring_and_a_digest_holds_only_what_is_news(stored):
    bot = stored.restore()
    stored.site.serve("/feed", feed("New", "Held", "Old"))
    bot.activate("rss", enabled=True)
    await bot.start()
    assert "Renew the lease" in await bot.chat.ask("/cron")
    await eventually(lambda: len(bot.rows("SELECT 1 FROM news")) > 1)
    await bot.stop()
    bot.rows("UPDATE timetable SET due = ?1 WHERE due < ?1 + ?2", time.time(), DAY)
    bot.activate("clock", enabled=True)
    await bot.start()
    digest = await bot.chat.gets("**Feeds**", "team")
    assert re.findall(r"\[Blog\] (.*)", digest.text) == ["Held", "New"]
    rung = await bot.chat.gets("Water the fern", "team")
    assert rung.meta["purrcat.target"]["thread_id"] == "t1" and stored.keeps_prefix("thread")
    assert not stored.sent("Renew the lease")


@each_home
async def test_after_a_week_what_had_a_time_limit_has_expired_and_the_rest_waits(stored):
    bot = await stored.restore(age=7 * DAY).start()
    chat = bot.chat
    for each in APPROVALS:
        await chat.gets(f"{stored.buttons[each].split()[1]}**: denied, because nobody answered")
        assert "no longer open" in await chat.ask(stored.buttons[each])
    await chat.gets("echo:", "dm-turn")
    assert stored.sent("did not answer in time") and not stored.stamps()
    assert "has expired" in await chat.ask(stored.buttons["install"])
    assert "echo:" in await chat.ask("Bob", "member", "team", thread_id="t2")
    assert "Nothing like that" in await chat.ask("/confirm", "member", "team", thread_id="t3")
    await chat.ask(stored.buttons["tea"], "member", "team")
    await chat.gets("A pot of tea for Ann", "team")


@pytest.mark.parametrize("name", [name for name in HOMES if name != "0.1.0"])
async def test_a_late_command_and_a_refused_reply_still_wait(stored):
    bot = await stored.restore().start()
    chat, late = bot.chat, stored.buttons["late"]
    assert "/config search.api_key" in (await chat.gets("send it again", "dm-owner")).text
    assert "Nothing like that" in await chat.ask(late, "owner", "team", thread_id="t3")
    assert "Nothing like that" in await chat.ask(late, "member", "team")
    assert "Plums" in await chat.ask(late, "member", "team", thread_id="t3")
    assert "Nothing like that" in await chat.ask(late, "member", "team", thread_id="t3")
    assert bot.rows("SELECT count(*) FROM sessions WHERE title = 'Plums'") == [(1,)]
    assert await chat.ask(stored.buttons["resend"], "refused") == "Write to ann@example.com."
    await delivered(bot)
    assert "No refused message" in await chat.ask(stored.buttons["resend"], "refused")


@pytest.mark.parametrize("backup", sorted(HERE.glob("*.tar.gz")), ids=lambda path: path.name)
async def test_everything_in_a_restored_backup_goes_on(backup, new_bot, provider, caplog):
    bot = new_bot
    subprocess.run([PURRCAT, "restore", backup, "--force", "--home", bot.home.root], check=True)
    bot.write("model.json", provider.model_json())
    (bot.home.root / "sensor/chat.py").symlink_to(RELAY)
    await bot.start()
    chat = bot.chat
    await chat.until(lambda: chat.received)
    assert chat.received[0].meta["purrcat.answers"] == ["unacknowledged"]
    repeat = await chat.say("/soul Another.", message_id="unacknowledged")
    assert repeat["_meta"]["purrcat.outcome"] == "ignored"

    await chat.ask("And now?")
    history = provider.requests[-1].raw.decode()
    assert all(words in history for words in ("Remember my cat", "plums: 7", "lighthouse"))
    await chat.ask("Again?", "member", "team")
    assert b"Lunch is at noon" in provider.requests[-1].raw
    assert "团子" in await chat.ask("/memory 团子")
    assert "Water the fern" in await chat.ask("/cron")
    assert "ship" in await chat.ask("/audit installed")
    assert (bot.home.root / "agent_vm/notes.txt").read_text() == "plums: 7"

    await chat.ask("/reply tea")
    await chat.gets("A pot of tea for Ann")
    await chat.ask("/approve")
    await chat.gets("Ship it?", "dm-member")
    assert not provider.rejected and not [each for each in caplog.records if each.levelno >= 30]
