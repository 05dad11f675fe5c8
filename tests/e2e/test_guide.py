"""Plays the transcripts of docs/guide.md, in order, through the real command."""

import base64
import re
from pathlib import Path

import pytest

from tests.core.sandbox.rig import needs_bubblewrap
from tests.fakes.bot import eventually
from tests.fakes.builds import deliver, from_github, workflow_run
from tests.fakes.libraries import fill
from tests.fakes.models.provider import Fail, Say
from tests.fakes.speech import Transcriptions, block, silence
from tests.fakes.web.sites import Site

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guide.md").read_text("utf-8")
TRANSCRIPT = re.compile(r"```text\n(.*?)```", re.S)
FOR_A_TEAM = re.search(r"## Set it up for a team\n.*?(?=\n## )", GUIDE, re.S)[0]  # From a new home.
PROCESSES = re.search(r"## Run a team's processes\n.*?(?=\n## )", GUIDE, re.S)[0]
TRANSCRIPTS = TRANSCRIPT.findall(GUIDE.replace(FOR_A_TEAM, "").replace(PROCESSES, ""))
TIME_SERVER = ROOT / ".cache/mcp-time/bin/mcp-server-time"
STEP = re.compile(r"^([\w/]*>|\$) (.*)\n((?:(?![\w/]*> |\$ ).*\n)*)", re.M)
SPEAKERS = {">": ("ann", None), "Phone>": ("phone", None), "Bob>": ("bob", None)}
GROUPS = ("support", "dev", "sales", "team")
SPEAKERS |= {"Group>": ("ann", "team"), "Talk>": ("carol", "dev"), "Team/Bob>": ("bob", "team")}
SPEAKERS |= {f"{group.title()}>": ("ann", group) for group in GROUPS}
IDS = ("ape39", "9kex3", "7fbf08", "56gu5", "vyau9", "rf62", "bw84", "3q63", "027fbd070cc5b6a6")
IDS += ("37JM-Z4B7", "QRHP-W4H8", "k7d2", "m2x8", "p5ve")
KEY = "sk-0123456789abcdef"
FEED = '<rss version="2.0"><channel><title>Example Blog</title></channel></rss>'
SKILL = "---\nname: weekly-report\ndescription: Write the team's weekly report.\n---\nBe brief.\n"
SALES = {"uri": "sales.csv", "blob": base64.b64encode(b"tea,2\n").decode()}
REVIEWS = {"uri": "reviews.csv", "blob": base64.b64encode(b"Review\nLovely\nBroke\n").decode()}
ATTACHED = {
    " (with reviews.csv)": {"type": "resource", "resource": REVIEWS},
    " (with sales.csv)": {"type": "resource", "resource": SALES},
    "(a voice note)": block(silence()),
}


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


# What the model does, by the start of the message that it answers.
MODEL = {
    "hello": ["Hello, Ann! What can I do for you?"],
    "Remind me": [
        call("Cron", action="add", name="Deadlines", cron="30 9 * * 1-5"),
        "Done: every weekday at 09:30.",
    ],
    "Add a total": [
        call("FileSystem", action="write", path="sales-total.csv", content="tea,2\ntotal,2\n"),
        "Here it is: [sales-total.csv](/agent_vm/sales-total.csv)",
    ],
    "Remember": [
        call("Memo", action="add", memo_data={"user_profile": ["Ann is vegetarian"]}),
        "I will remember that.",
    ],
    "How many days of leave": [
        call("Search", route="library", query="days of leave"),
        "25 days a year (leave.md, Annual leave).",
    ],
    "/heartbeat now": ["The tax return is due tomorrow."],
    "(a voice note)": ["When shall I remind you?"],
    "/run draft-review": [Fail(402, "Insufficient Balance")],
    "/retry": ["The office is closed this Friday. See you on Monday.", "Say which Friday."],
    "/inject": ["The office is closed on Friday 8 January.", "Nothing to change."],
    "Tidy up": [call("Bash", command="rm *.csv"), "I would delete two CSV files."],
    "Are you there": [Fail(401, "Incorrect API key")],
}


def pattern_of(shown):
    """Its lines must come whole and in order. Ids and numbers vary, and `…` is any text."""

    def piece(text):
        if text in IDS:
            return rf"(?P<id{IDS.index(text)}>[\w-]+)" if text not in seen else r"[\w-]+"
        return ".*" if text == "…" else r"[\d,]+" if text[:1].isdigit() else re.escape(text)

    seen, lines = set(), []
    for line in shown.splitlines():
        pieces = re.split(rf"({'|'.join(IDS)}|…|\d[\d,]*)", line)
        lines.append("" if line == "…" else f"^{''.join(map(piece, pieces))}$")
        seen.update(pieces)
    return re.compile(r"(?s:.*?)".join(filter(None, lines)), re.M)


def as_seen(received):
    if received.file is not None:
        return f"(file {received.text})"
    buttons = " ".join(f"[{each['label']}]" for each in received.meta["purrcat.buttons"])
    return re.sub(r"\*\*|`", "", f"{received.text}\n{buttons}")


class Reader:
    """Does what the guide says. `names` turns its names and ids into those of this run."""

    def __init__(self, bot, names):
        self.bot, self.names = bot, names

    def real(self, text):
        return re.sub("|".join(map(re.escape, self.names)), lambda m: self.names[m[0]], text)

    def ordinary(self, text):
        for name, real in self.names.items():
            text = text if name in IDS else text.replace(real, name)
        return text

    async def step(self, prompt, typed, shown):
        pattern, before = pattern_of(shown), len(self.bot.chat.received)
        printed = await (self.shell(typed) if prompt == "$" else self.send(prompt, typed))

        def seen():
            answers = map(as_seen, self.bot.chat.received[before:])
            return self.ordinary("\n".join([printed, *answers]))

        try:
            found = await eventually(lambda: pattern.search(seen()), 30)
        except TimeoutError:
            pytest.fail(f"After {typed!r} the guide shows:\n{shown}\nThe bot said:\n{seen()}")
        self.names |= {IDS[int(name[2:])]: real for name, real in found.groupdict().items()}

    async def shell(self, typed):
        restoring = "restore" in typed
        if restoring:
            await self.bot.stop()
        status, printed, errors = await self.bot.command(*typed.split()[1:])
        assert status == 0, printed + errors
        if restoring:
            await self.bot.start()
        return printed

    async def send(self, prompt, typed):
        bot, chat = self.bot, self.bot.chat
        if prompt == ">" or (prompt == "Group>" and typed.startswith(tuple(MODEL))):
            bot.provider.script(*next((MODEL[k] for k in MODEL if typed.startswith(k)), ()))
        if typed == "/reload":
            bot.write("file.json", '{\n  "default_permission": "blocked",\n}\n')
        if typed.startswith("/install yes"):
            typed = chat.received[-1].commands[0]
        blocks = [ATTACHED[words] for words in ATTACHED if words in typed]
        text = re.sub(r" ?\(.*\)$", "", typed) if blocks else self.real(typed)
        sender, group = SPEAKERS[prompt]
        more = {"chat_name": group.title(), "mentioned": prompt != "Talk>"} if group else {}
        await chat.say(text, sender, group, blocks=blocks, **more)
        if typed.startswith("/approve"):
            await chat.gets("asks:", "dm-bob")  # Bob's run must not take the next scripted answers.
        if typed.startswith("/install yes"):
            await eventually(self.server_is_ready)
        return ""

    async def server_is_ready(self):
        return "ready" in await self.bot.chat.ask("/mcp", "ann")


@needs_bubblewrap
@pytest.mark.skipif(not TIME_SERVER.exists(), reason="run scripts/test-servers")
async def test_the_bot_says_what_the_guide_shows(new_process, provider, tmp_path):
    bot = new_process
    provider.keys.add(KEY)
    (tmp_path / "weekly-report").mkdir()
    (tmp_path / "weekly-report/SKILL.md").write_text(SKILL)
    fill(tmp_path / "handbook", {"leave.md": "# Annual leave\n25 days a year."})
    async with Site() as site, Transcriptions() as transcriptions:
        transcriptions.text = "Remind me to buy some milk"
        site.serve("/feed.xml", FEED)
        entry = {"api_keys": [provider.key], "base_url": provider.url}
        models = {"main": {"openai:deepseek-flash": entry}} | transcriptions.role()
        bot.write("model.json", models)
        bot.configure(owners=["chat:ann"], members=[], groups=[])
        bot.activate("clock", enabled=True)
        bot.environment["HOME"] = str(tmp_path)
        names = {
            "/home/ann/.purrcat": str(bot.home.root),
            "/home/ann": str(tmp_path),
            "feishu:oc_team": "chat:team",
            **{f"feishu:ou_{name}": f"chat:{name}" for name in ("ann", "bob", "phone")},
            "https://example.com": site.url,
            "https://llm.example.com/v1": provider.url,
            "api.deepseek.com": provider.url.split("/")[2],
            '"uvx"': f'"{TIME_SERVER.with_name("python")}"',
            '"mcp-server-time"': f'"{TIME_SERVER}"',
        }
        reader = Reader(await bot.start(), names)
        assert len(TRANSCRIPTS) > 20
        for transcript in TRANSCRIPTS:
            assert STEP.match(transcript), transcript
            for step in STEP.findall(transcript):
                await reader.step(*step)
            bot.write("model.json", models)  # With no fallback, for the failures further on.


def answer_from_what_is_shown(request):
    """A model that knows only what its chat lets it read."""
    shown = "\n".join([*request.new_texts, *request.new_results])
    if "five working days" in shown:
        return "Five working days (refunds.md)."
    if "release to Thursday" in shown:
        return "It moves to Thursday."
    if request.new_results:
        return "I cannot tell."
    return call("Search", route="library", query="refund")


async def test_a_lead_sets_up_three_groups_as_the_guide_shows(new_process, provider, tmp_path):
    bot, provider.default = new_process, answer_from_what_is_shown
    bot.configure(owners=["chat:ann"], members=[], groups=[])
    fill(tmp_path / "handbook", {"refunds.md": "A refund takes five working days."})
    names = {"/home/ann": str(tmp_path), **{f"feishu:oc_{each}": f"chat:{each}" for each in GROUPS}}
    reader = Reader(await bot.start(), names)
    for transcript in TRANSCRIPT.findall(FOR_A_TEAM):
        for step in STEP.findall(transcript):
            await reader.step(*step)
    assert "three lines at most" in provider.requests[0].messages[0]["content"]
    assert await bot.chat.ask("Refunds? The release?", "ann", "sales") == "I cannot tell."

    printed = (await bot.command("doctor"))[1]
    assert re.search(r"ok +chats +Support \(chat:support\): instructions, libraries\n", printed)


async def test_a_team_runs_the_bundled_processes_as_the_guide_shows(new_process):
    class WithGitHub(Reader):
        async def send(self, prompt, typed):
            if prompt != "GitHub>":
                return await super().send(prompt, typed)
            secret = bot.read("webhooks.json")["ci"]["secret"]
            await deliver(bot, "ann", from_github(workflow_run("failure"), secret, "1"))
            return ""

    new_process.configure(owners=["chat:ann"], members=[], groups=["chat:team"])
    new_process.activate("webhook", env={"WEBHOOK_PORT": "0"})
    reader = WithGitHub(bot := await new_process.start(), {"feishu:oc_team": "chat:team"})
    await bot.chat.ask("/status", "ann")
    for transcript in TRANSCRIPT.findall(PROCESSES):
        for step in STEP.findall(transcript):
            await reader.step(*step)


async def test_each_setting_that_the_guide_suggests_is_taken(bot):
    suggested = re.findall(r"`(/config [\w.]+ [^`]+)`", GUIDE)
    assert len(suggested) > 4
    for command in suggested:
        if not re.search(r"NAME|\.\.\.", command):
            receipt = await bot.chat.say(command)
            answers = [answer.text for answer in await bot.chat.answers_to(receipt)]
            assert receipt["_meta"]["purrcat.outcome"] == "obeyed", (command, answers)
