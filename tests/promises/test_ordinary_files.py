"""A file as people really save it reads as the clean one does, or a message names the cause."""

import argparse
import codecs
import contextlib
import io
import json
import re
import subprocess
from pathlib import PurePath

import pytest

from bot import bundled
from bot.cli.commands import check
from bot.sensor_host import environment
from bot.sensor_protocol.manifest import Activation, find_sensors
from core.config.document import Bounds
from core.config.home import Home
from core.config.secrets import Secrets
from core.net.detector import text_codec
from core.tools.files.text import TextContent
from tests.fakes.bot import eventually
from tests.fakes.workflows import graph, milestone, names, start

HOOKS_FILE, SCRIPT = "agent_vm/notes.txt", "sensor/bell/bell.py"
GRAPH = graph(
    {"say": ("shout", {}), "out": ("task_output", {"target_vars": names("text")})},
    "say.text > out.text",
    description="喊一声",
)
CONTENTS = {
    "settings.json": {"timezone": "Asia/Shanghai", "reply_to": "origin", "members": ["chat:小明"]},
    "model.json": {"main": {"openai:通义": {"base_url": "https://llm.example/v1", "rpm": 60}}},
    "file.json": {"default_permission": "readonly", "permissions": {"blocked": ["/srv/工资"]}},
    "chats.json": {"chat:team": {"name": "产品组", "instructions": "回答要简短。", "listen": True}},
    "webhooks.json": {"ci": {"secret": "口令口令", "graph": "构建", "chat": "owner"}},
    "mcp_config.json": {"mcpServers": {"notes": {"command": "笔记", "disabled": True}}},
    "activate_sensor.json": {"bell": {"enabled": False, "env": {"ROOM": "客厅"}}},
    "core/SOUL.md": "# 性格\n\n你是一只爱喝茶的猫。\n",
    "core/SOLO.md": "# 规则\n\n不要替主人买东西。\n",
    "core/GOAL.md": "# 目标\n\n整理旅行笔记。\n",
    "core/MEMORY.md": "# 档案\n\n- 主人住在杭州。\n",
    "core/info.json": {"city": "苏州"},
    "core/cron.json": [{"title": "站会", "trigger_time": "08:05", "repeat_rule": "everyday"}],
    "core/heartbeat.json": {"interval": 600, "active": False, "quiet_hours": "23:00至08:00"},
    "paradigms/notes.yaml": (
        "name: notes\n"
        "description: 先读笔记\n"
        "hooks:\n"
        "  on_loop_start:\n"
        "    - file_operation:\n"
        "        action: read\n"
        "        path: notes.txt\n"
    ),
    HOOKS_FILE: "周五交周报。\n周六去爬山。\n",
    "graphs/loud/graph.json": GRAPH,
    "graphs/loud/env.json": {"GREETING": "你好", "TIMES": 2},
    "nodes/shout/shout.json": {"description": "大喊", "outputs": {"text": {"type": "string"}}},
    "nodes/shout/node.py": (
        "from core.harness.base import BaseNode\n\n\n"
        "class Node(BaseNode):\n"
        "    async def execute(self, inputs, force_push_msgs, context):\n"
        '        return {"text": "开饭啦"}\n'
    ),
    "skills/report/SKILL.md": "---\nname: report\ndescription: 撰写每周总结\n---\n先列提纲。\n",
    "sensor/bell/config.json": {"description": "门铃", "type": "subscribe", "env": {"ROOM": ""}},
    SCRIPT: '"""门铃响了。"""\n\nfor sound in ("叮", "咚"):\n    print(sound)\n',
    "agent_vm/feeds.opml": (
        '<?xml version="1.0" encoding="UTF-8"?>\n<opml version="2.0">\n  <body>\n'
        '    <outline text="科技周刊" xmlUrl="https://news.example/feed?a=1&amp;b=2"/>\n'
        '    <outline text="读书" xmlUrl="https://books.example/feed"/>\n'
        "  </body>\n</opml>\n"
    ),
}
FILES = {
    name: text if isinstance(text, str) else json.dumps(text, ensure_ascii=False, indent=2) + "\n"
    for name, text in CONTENTS.items()
}


def crlf(text):
    return text.replace("\n", "\r\n")


def edit(pattern, replacement, count=0):
    return lambda text: re.sub(pattern, replacement, text, count=count, flags=re.M).encode()


def capital(match):
    return match[0].upper()


ENCODINGS = {
    "UTF-8 with a mark": lambda text: crlf(text).encode("utf-8-sig"),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + crlf(text).encode("utf-16-le"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + crlf(text).encode("utf-16-be"),
    "GBK": lambda text: crlf(text).encode("gbk"),
}
SAME = None
EVERY = dict.fromkeys((".json", ".yaml", ".md", ".txt", ".py", ".opml"), SAME)
SKILL, ENV, INFO = "skills/report/SKILL.md", "graphs/loud/env.json", "core/info.json"
SKIP = object()  # The change would make it another file.
NOT_UTF_8 = EVERY | {SCRIPT: "bell.py: .*Save it as UTF-8"}
# How it is saved, and by a file's name or else its suffix: SAME, or what the message must say.
WAYS = {
    **{way: (save, EVERY if "UTF-8" in way else NOT_UTF_8) for way, save in ENCODINGS.items()},
    "CRLF": (lambda text: crlf(text).encode(), EVERY),
    "no last newline": (lambda text: text.rstrip().encode(), EVERY),
    "blank last lines": (lambda text: f"{text}\n\n".encode(), EVERY),
    "tabs": (
        edit(r"^ +", lambda match: "\t" * (len(match[0]) // 2)),
        {".json": SAME, ".py": SAME, ".opml": SAME, ".yaml": r"line 4: .*character '\\t'"},
    ),
    "full-width colon": (
        edit(r"(?<!https)(?<!\d): ?", "：", 1),
        {".json": r"line \d: .*「：」", ".yaml": "line 2: .*ASCII colon", SKILL: SAME}
        | {".py": r"line \d: .*'：'", "chats.json": SAME},  # There it is in a chat's identity.
    ),
    "full-width comma": (edit(",$", "，", 1), {".json": r"line \d+: .*「，」", INFO: SKIP}),
    "full-width space": (
        edit("^ ", "\u3000", 1),
        {".json": "line 2: .*plain ASCII", ".yaml": "line 4: .*full-width space", ".opml": SAME},
    ),
    "curly quotes": (
        edit(r'"([^"\n]+)"(?=[:,]|/>)', r"“\1”", 1),
        {".json": r"line \d: .*「“」", ".py": r"line \d: .*'“'", ".opml": SAME},
    ),
    "a // comment": (edit(r"\n", "\n  // 备注\n", 1), {".json": "line 2: .*「/」"}),
    "a # comment": (
        edit(r"\n", "\n# 备注\n", 1),
        {".json": "line 2: .*「#」", ".yaml": SAME, ".py": SAME, SKILL: SAME},
    ),
    "trailing comma": (edit(r"\n(?=[\]}]\n\Z)", ",\n"), {".json": r"line \d+: .*no comma after"}),
    "keys in capitals": (
        edit(r'^(?:  "|    "(?=title|trigger|repeat))(?!bell)\w+(?=":)|^\w+(?=:)|xmlUrl', capital),
        {".json": SAME, ".yaml": SAME, ".opml": SAME, SKILL: SAME, INFO: SKIP, ENV: SKIP}
        | {"activate_sensor.json": SKIP},
    ),
    "choices in capitals": (
        edit(r'(?<=")(origin|readonly|everyday|subscribe|enabled)(?=")|(?<=: )read$', capital),
        dict.fromkeys(("settings.json", "file.json", "core/cron.json", "activate_sensor.json"))
        | {"sensor/bell/config.json": SAME, ".yaml": SAME},
    ),
    "PurrCat's stamp": (
        edit(r"\A\{", '{"_version": 1,'),
        {".json": SAME, "core/cron.json": SKIP, INFO: SKIP, ENV: SKIP},
    ),
}
CASES = [
    pytest.param(name, save, result, id=f"{name}, {way}")
    for way, (save, results) in WAYS.items()
    for name in FILES
    if (result := results.get(name, results.get(PurePath(name).suffix, SKIP))) is not SKIP
    and save(FILES[name]) != FILES[name].encode()
]


def put(home, name, content):
    (home.root / name).parent.mkdir(parents=True, exist_ok=True)
    (home.root / name).write_bytes(content)


def reading(home, name):
    """What `purrcat check --json` has read, or None; and its errors and warnings."""
    if name == HOOKS_FILE:
        raw = (home.root / name).read_bytes()
        return TextContent(raw, name, text_codec(raw)).plain.strip(), ""
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        status = check.run(home, argparse.Namespace(files=[str(home.root / name)], json=True))
    out.seek(0)
    return None if status else json.load(out), errors.getvalue()


@pytest.fixture(scope="module")
def clean_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    for name, text in FILES.items():
        put(home, name, text.encode())
    return home


@pytest.fixture(autouse=True)
def english_machine(monkeypatch):
    for variable in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(variable, "C.UTF-8")


def test_every_file_of_a_new_home_is_listed():
    template = bundled.HOME_TEMPLATE
    found = {p.relative_to(template).as_posix() for p in template.rglob("*") if p.is_file()}
    assert found and found - FILES.keys() == set()


@pytest.mark.parametrize(("name", "save", "cause"), CASES)
def test_it_reads_as_the_clean_file_does_or_the_cause_is_named(clean_home, name, save, cause):
    clean, warnings = reading(clean_home, name)
    assert clean and not warnings
    put(clean_home, name, save(FILES[name]))
    try:
        read, said = reading(clean_home, name)
    finally:
        put(clean_home, name, FILES[name].encode())
    if cause is SAME:
        assert (read, said) == (clean, "")
    else:
        assert read is None and PurePath(name).name in said and re.search(cause, said), said


@pytest.mark.parametrize("way", ENCODINGS)
async def test_the_service_uses_a_whole_home_saved_on_windows(new_bot, provider, way):
    needed = ("settings.json", "model.json", "activate_sensor.json")
    own = {name: json.dumps({"_version": 1} | new_bot.read(name), indent=2) for name in needed}
    for name, text in (FILES | own).items():
        put(new_bot.home, name, ENCODINGS[way](text))
    bot = await new_bot.start()

    assert [file.name for file in bot.parts.files.values() if file.problem] == []
    assert "站会" in await bot.chat.ask("/cron")
    assert (await milestone(bot.chat, await start(bot, "loud"), ": done")).text.endswith("开饭啦")
    await bot.chat.ask("/heartbeat now")
    await eventually(lambda: provider.requests)
    await bot.chat.ask("/paradigm notes")
    await bot.chat.ask("hello")
    sent = "\n".join(
        str(each["content"]) for request in provider.requests for each in request.body["messages"]
    )
    whole = [FILES[f"core/{name}.md"].strip() for name in ("SOUL", "SOLO", "GOAL")]
    for words in (*whole, FILES[HOOKS_FILE].strip(), "主人住在杭州", "苏州", "撰写每周总结"):
        assert words in sent
    assert "\r" not in sent and "\ufeff" not in sent
    assert [text for text in bot.chat.texts() if ".json" in text] == []


@pytest.mark.parametrize("way", ENCODINGS)
def test_a_sensor_saved_on_windows_is_found_or_the_cause_is_named(home, way):
    put(home, "sensor/bell/config.json", ENCODINGS[way](FILES["sensor/bell/config.json"]))
    put(home, SCRIPT, ENCODINGS[way](FILES[SCRIPT]))
    bell = find_sensors(home, Activation(), Secrets(), Bounds(), "en")["bell"]
    if "UTF-8" in way:
        assert (bell.fault, bell.type, bell.env) == ("", "subscribe", {"ROOM": ""})
    else:
        assert re.search(NOT_UTF_8[SCRIPT], bell.fault)


async def test_a_sensor_with_a_byte_order_mark_gets_its_environment(home, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    source = "# /// script\n# dependencies = []\n# ///\n" + FILES[SCRIPT]
    put(home, SCRIPT, ENCODINGS["UTF-8 with a mark"](source))
    python = await environment.interpreter(home, "bell", home.root / SCRIPT, recheck=False)
    assert python.startswith(str(tmp_path / "uv"))
    printed = subprocess.check_output([python, "-X", "utf8", home.root / SCRIPT])
    assert printed.decode() == "叮\n咚\n"
