"""Whatever a sensor writes or a person types after a command gets one plain answer."""

import asyncio
import itertools
import json
import logging
import os
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.commands.families import FAMILIES
from bot.sensor_protocol.connection import Link
from tests.fakes import workflows
from tests.fakes.models.rules import not_json

# The service draws random numbers of its own while Hypothesis, in its thread, draws an example.
pytestmark = pytest.mark.filterwarnings("ignore:Do not use the `random` module")

COMMANDS = [each.name for family in FAMILIES for each in family.commands]


@pytest.fixture
async def bot(new_bot, provider, monkeypatch, caplog):
    """Any word may be taken for an address, so only the test's own two servers can be reached."""

    def own(real, place):
        def call(*arguments, **options):
            if place(arguments) not in ours:
                raise ConnectionRefusedError
            return real(*arguments, **options)

        return call

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    new_bot.configure(limits={"member_messages_per_minute": 10**6, "caption_seconds": 0})
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    ours = [("127.0.0.1", int(url.split("/")[2].split(":")[1])) for url in (provider.url, bot.url)]
    monkeypatch.setattr(socket.socket, "connect", own(socket.socket.connect, lambda a: a[1]))
    monkeypatch.setattr(socket, "getaddrinfo", own(socket.getaddrinfo, lambda a: a[:2]))
    bot.crashes = lambda: [
        record.getMessage()[-2000:] + (record.exc_text or "")
        for record in caplog.records
        if record.levelno >= logging.ERROR
    ]
    bot.forget_crashes = caplog.clear
    return bot


async def for_all(strategy, check, share=1.0):
    """Hypothesis draws in a thread, and each example runs on this loop, against one service."""
    loop = asyncio.get_running_loop()

    @settings(
        max_examples=round(settings.default.max_examples * share),
        suppress_health_check=list(HealthCheck),
        phases=["generate"],  # The service has state, so an example cannot be shrunk.
    )
    @given(strategy)
    def holds(example):
        if not failures:
            try:
                asyncio.run_coroutine_threadsafe(check(example), loop).result()
            except AssertionError as failure:
                failures.append(failure)

    failures = []
    await asyncio.to_thread(holds)
    if failures:
        raise failures[0]


ODD = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    float("nan"),
    "",
    " ",
    "\0",
    "\ud83d",
    "猫",
    "../..",
    "=",
    [],
    {},
]
ODD += ["x" * 600, [[]], [None], {"\udc00": ["\ud83d"]}]
odd = st.sampled_from(ODD)


def mostly(*values):
    """A value of the right kind, three times in four, so that the code behind the checks is met."""
    right = st.one_of(v if isinstance(v, st.SearchStrategy) else st.just(v) for v in values)
    return st.integers(0, 3).flatmap(lambda n: odd if n == 3 else right)


def some(always=None, **fields):
    return mostly(st.fixed_dictionaries(always or {}, optional=fields))


word = mostly("hi", "/help", "\ud83d", "a\0b", "../a", "aGk=", "image/png", "file:///a", "hello")
origin = some(
    {"sender_id": mostly("owner", "member", "nobody")},
    chat_id=mostly("team", "dm"),
    chat_type=mostly("direct", "group"),
    message_id=word,
    thread_id=word,
    sender_name=word,
    mentioned=mostly(True),
)
meta = some(
    {"purrcat.origin": origin},
    **{f"purrcat.{flag}": mostly(True) for flag in ("notice", "spoken", "pressed", "more")},
    **{"purrcat.quotes": st.lists(some(sender=word, text=word), max_size=2)},
    **{"purrcat.unread": st.lists(some(name=word, why=mostly("failed")), max_size=2)},
    **{"purrcat.default_chat": word},
)
block = some(
    {"type": mostly("text", "image", "audio", "file", "resource", "resource_link")},
    **dict.fromkeys(("text", "data", "mimeType", "uri", "name"), word),
    resource=some(uri=word, text=word, blob=word),
)
WORDY = ["name", "mime", "content_b64", "content", "type", "msg", "deliveryId", "error", "detail"]
WORDY += ["modeId", "graph_name", "title", "id", "url"]
params = some(
    {"prompt": mostly(st.lists(block, max_size=2))},
    _meta=meta,
    state=mostly("connected"),
    inputs=some(who=word),
    **dict.fromkeys(WORDY, word),
)


async def test_every_request_gets_one_answer_and_never_an_internal_error(bot):
    protocol, heard = bot.service.interface.protocol, []

    async def hear(line):
        heard.append(json.loads(line, parse_constant=not_json))

    link = Link(await bot.parts.supervisor.find("chat"), hear)
    methods = sorted(set(protocol.methods) - {"session/new"})

    async def check(example):
        number, given = example
        for method in [*methods, "\ud83d"]:
            heard.clear()
            line = json.dumps({"id": number, "method": method, "params": given}).encode()
            assert await protocol.receive(link, line)
            await protocol._tasks.wait()
            [answer] = heard
            assert answer["id"] == number, line
            assert ("result" in answer) != ("error" in answer), line
            assert answer.get("error", {}).get("code") != -32603, (line, bot.crashes())

    await for_all(st.tuples(st.integers() | st.text(max_size=3), params), check)
    await bot.settled()
    assert (await bot.chat.ask("still there?")).endswith("still there?")
    assert bot.crashes() == []


async def test_a_damaged_line_is_answered_or_passed_over_and_makes_nobody_an_owner(bot):
    protocol, before = bot.service.interface.protocol, bot.read("settings.json")

    async def hear(line):
        assert line.endswith(b"\n") and json.loads(line, parse_constant=not_json)

    link = Link(await bot.parts.supervisor.find("chat"), hear)
    said = {"prompt": [{"type": "text", "text": "/revoke chat:member"}]}
    said["_meta"] = {"purrcat.origin": {"sender_id": "nobody", "chat_id": "dm"}}
    whole = json.dumps({"id": 1, "method": "session/prompt", "params": said}).encode()
    scraps = [b"", b"\xff", b"\0", b'"', b"\\ud83d", b"e999", b"[" * 9000, b"9" * 9000, b"}", b"\r"]

    async def check(damages):
        for at, cut, scrap in damages:
            await protocol.receive(link, whole[:at] + scrap + whole[at + cut :])

    damage = st.tuples(st.integers(0, len(whole)), st.integers(0, 4), st.sampled_from(scraps))
    await for_all(st.lists(damage, min_size=5, max_size=10), check)
    for number in ODD:
        await protocol.receive(link, json.dumps({"id": number, "method": "initialize"}).encode())
    await protocol._tasks.wait()
    assert bot.read("settings.json") == before
    assert bot.crashes() == []


# What each command understands, so that the odd words arrive deep inside it. RUN is a run's id.
OPENINGS = {
    "help": ["run", "/new"],
    "paradigm": ["show", "default"],
    "graph": ["hello"],
    "run": ["hello", "hello who=", 'hello {"who":', "asking"],
    **{
        name: ["RUN", "RUN ask"] for name in ("task", "log", "reply", "retry", "inject", "rollback")
    },
    "cron": ["delete"],
    "feeds": ["add", "remove", "add example.invalid daily"],
    "sensor": ["set chat KEY", "set telegram TELEGRAM_BOT_TOKEN", "log", "enable", "restart"],
    "config": [
        *("timezone", "language", "members", "fetch_allow", "retention_days", "model", "file"),
        *("limits.file_bytes", "limits.approval_seconds", "heartbeat.interval", "admin.port"),
        *("file.permissions.blocked", "search.api_key", "set", "reset"),
    ],
    "install": ["yes", "skill", "graph", "mcp", "sensor", "paradigm"],
    "uninstall": ["skill", "graph", "mcp", "sensor", "paradigm"],
}
WORDS = [
    "",
    "0",
    "-1",
    "1e999",
    "nan",
    "9" * 5000,
    "²",
    "٣",
    "25:61",
    "8:05",
    "x" * 5000,
    "猫",
    "ß",
]
WORDS += ["\0", "\ud83d", "\u202e", "\u3000", "\n", "'", '"', '"a b"', "`", "\\", "%", "%s", "{0}"]
WORDS += [
    "{",
    "}",
    "{}",
    "[",
    "[" * 2000,
    '{"a":1}',
    '{"a":NaN}',
    '"\\ud83d"}',
    "=",
    "a=",
    "=b",
    ":",
]
WORDS += ["..", "../..", "~nobody-at-all", "*", "(", "OR", "${", "${UNSET}", "always", "on", "now"]
PLACES = [("owner",), ("owner",), ("member",), ("owner", "team")]
typing = st.tuples(
    st.integers(0, 99), st.lists(st.sampled_from(WORDS), max_size=3), st.sampled_from(PLACES)
)


async def test_every_command_answers_any_words_plainly_and_in_its_own_chat(bot):
    bot.write("graphs/asking.json", workflows.asking())
    runs = {place: await workflows.start(bot, "asking", *place) for place in set(PLACES)}
    files = {name: bot.read(name) for name in ("settings.json", "activate_sensor.json")}

    async def check(example):
        for name, (choice, words, place) in zip(itertools.cycle(COMMANDS), example):
            openings = [*OPENINGS.get(name, ()), ""]
            opening = openings[choice % len(openings)].replace("RUN", runs[place])
            text = " ".join([f"/{name}", opening, *words])
            bot.chat.received.clear()
            bot.chat.lines.clear()
            receipt = await bot.chat.say(text, *place)
            if name == "pair" and not receipt["accepted"]:
                continue  # Guesses are rationed.
            answers = await bot.chat.answers_to(receipt)
            about = text[:300], place, [each.text[:300] for each in answers], bot.crashes()
            here = "team" if place[1:] else f"dm-{place[0]}"
            assert answers and all(each.chat == here and each.text.strip() for each in answers), (
                about
            )
            assert "unexpectedly" not in str(about[2]) and not bot.crashes(), about
            if name == "unbind":
                await bot.chat.ask("/bind", *place)
            if name in ("config", "sensor", "sensors", "revoke"):
                for file, content in files.items():
                    bot.write(file, content)

    count = len(COMMANDS)
    await for_all(st.lists(typing, min_size=count, max_size=count), check, share=0.2)
