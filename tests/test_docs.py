"""Every fenced example of the manual is run or loaded. One of an unknown kind fails."""

import argparse
import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from bot.cli.client.slash import descriptions
from bot.cli.commands import check
from bot.cli.main import parser
from bot.commands.families import FAMILIES
from bot.commands.framework import Commands
from bot.sensor_protocol.messages import TalkNews, WithMeta
from tests.fakes.bot import eventually

ROOT = Path(__file__).parent.parent
COMMANDS = Commands(FAMILIES)
# These stay inside the bot. Others, such as /install, would call on the address in the example.
LOCAL = ("/run ", "/sensor set ", "/config ", "/paradigm ", "/soul", "/reload")
# The first examples of these languages on a page, and the test that runs them.
RUN_ELSEWHERE = {
    ("graphs.md", "json"): "e2e/test_graphs.py",
    ("guide.md", "text"): "e2e/test_guide.py",  # And all the others of that language.
    ("nodes.md", "python"): "core/harness/nodes/test_reference.py",
    ("paradigms.md", "yaml"): "core/paradigm/test_actions.py",
    ("sensors.md", "python"): "e2e/test_serve.py",
    ("sensors.md", "json"): "e2e/test_serve.py",
}


class Example(NamedTuple):
    page: str
    line: int
    language: str
    text: str
    path: str  # Of the file in the home, if the line above the example is only that.
    is_first: bool

    @property
    def lines(self):
        return [line for line in self.text.replace("\\\n", " ").splitlines() if line.strip()]


def examples_in(page, source):
    seen, above = set(), ""
    for token in MarkdownIt().parse(source):
        if token.type == "inline":
            above = token.content
        elif token.type == "fence":
            named = re.fullmatch(r"`([\w./-]+\.\w+)`:", above)
            place = page, token.map[0] + 1, token.info
            yield Example(*place, token.content, named[1] if named else "", token.info not in seen)
            seen, above = seen | {token.info}, ""


def kind_of(example):
    language, text = example.language, example.text
    if example.is_first and (example.page, language) in RUN_ELSEWHERE:
        return "elsewhere"
    if (example.page, language) == ("guide.md", "text"):
        return "elsewhere"
    if example.page == "nodes.md" and example.path.startswith("nodes/"):
        return "elsewhere"
    if example.page == "sensors.md" and example.path.startswith("sensor/"):
        return "elsewhere"  # In e2e/cli/test_setup_new_messenger.py.
    if language in ("", "text") and text.startswith("> /run "):
        return "conversation"
    if language in ("", "text"):
        typed = any(re.match(r"(> )?/[a-z]+(\s|$)|purrcat ", line) for line in example.lines)
        return "typed" if typed else None if not language and text[0] in "{[" else "output"
    if language == "json" and text.startswith('"_meta"'):
        return "meta"
    if language == "json" and '"recalled"' in text:
        return "talk"
    if language == "json" and '"findings"' in text:
        return "findings"
    if language == "markdown":
        return "skill" if text.startswith("---") else "prompt" if example.path else None
    return {"sh": "shell", "json": "file", "yaml": "file"}.get(language)


PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = [each for page in PAGES for each in examples_in(page.name, page.read_text("utf-8"))]


def each(*kinds):
    chosen = [example for example in EXAMPLES if kind_of(example) in kinds]
    return pytest.mark.parametrize("example", chosen, ids=lambda e: f"{e.page}:{e.line}")


def test_every_example_is_of_a_kind_that_is_checked():
    assert len(EXAMPLES) > 30
    assert [f"{e.page}:{e.line}" for e in EXAMPLES if kind_of(e) is None] == []
    strange = examples_in("new.md", "```python\npass\n```\n```toml\na = 1\n```\n```\n{}\n```")
    assert list(map(kind_of, strange)) == [None] * 3


def test_the_tests_that_run_the_others_still_read_their_pages():
    for (page, _), test in RUN_ELSEWHERE.items():
        assert f"docs/{page}" in (ROOT / "tests" / test).read_text("utf-8")


@each("file")
def test_a_file_loads_with_no_warning(example, home, capsys):
    path = home.root / (example.path or f"example.{example.language}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(example.text, "utf-8")
    status = check.run(home, argparse.Namespace(files=[str(path)], json=True))
    assert (status, capsys.readouterr().err) == (0, "")


@each("talk")
def test_a_groups_news_is_understood_whole(example):
    read = TalkNews.model_validate_json(example.text).model_dump(exclude_unset=True)
    assert read == json.loads(example.text.replace("null", '""'))


@each("meta")
def test_a_protocol_fragment_is_understood_whole(example):
    params = json.loads(f"{{{example.text}}}")
    read = WithMeta.model_validate(params).meta.model_dump(by_alias=True)
    for name, given in params["_meta"].items():
        assert {key: read[name][key] or None for key in given} == {
            key: value or None for key, value in given.items()
        }


@each("findings")
async def test_the_doctor_prints_what_is_shown(example, new_process):
    new_process.write("model.json", {})
    printed = json.loads((await new_process.command("doctor", "--json"))[1])
    shown = json.loads(example.text)
    assert printed["ok"] == shown["ok"]
    assert [finding for finding in shown["findings"] if finding not in printed["findings"]] == []


@each("skill")
async def test_a_skill_is_offered_to_the_model(example, bot, provider):
    name = re.search(r"^name: (.+)", example.text, re.M)[1]
    bot.write(f"skills/{name}/SKILL.md", example.text)
    await bot.chat.ask("/reload")
    await bot.chat.ask("hello")
    assert name in provider.requests[0].body["messages"][0]["content"]
    assert example.text.split("---\n")[2].strip() in await bot.parts.skills.read(name)
    assert [text for text in bot.chat.texts() if "SKILL.md" in text] == []


@each("prompt")
async def test_a_persona_or_orders_reach_the_model(example, bot, provider):
    bot.write(example.path, example.text)
    await bot.chat.ask("hello" if "SOUL" in example.path else "/heartbeat now")
    await eventually(lambda: provider.requests)
    sent = provider.requests[0].body["messages"]
    assert any(example.text.strip() in message["content"] for message in sent)


def parse_purrcat(line):
    """Each `purrcat` in a line of shell, also behind sudo or Docker, as its parser takes it."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        commands += [[]] if word[0] in "|&;<>()" else []
        commands[-1] += [] if word[0] in "|&;<>()" else [word]
    for words in commands:
        joined = shlex.join(words)
        before = r"(\w+=\S+ |sudo (-Hu \S+ )?|docker (compose )?exec (-\w+ )*purrcat )*"
        program = r"(purrcat|\S*scripts/run)|docker compose run --rm purrcat"
        if found := re.match(rf"(?:{before}{program})(?: |$)", joined):
            try:
                parser().parse_args(shlex.split(joined[found.end() :]))
            except SystemExit as end:
                assert end.code == 0, line


def test_a_command_line_that_does_not_parse_is_caught():
    for line in ("purrcat bakup x", "a | sudo -Hu purrcat purrcat ask --fiel x", "purrcat check"):
        with pytest.raises(AssertionError):
            parse_purrcat(line)


@each("shell")
def test_a_command_line_parses_and_names_files_that_exist(example):
    subprocess.run(["sh", "-n"], input=example.text.encode(), check=True)
    for line in example.lines:
        parse_purrcat(line)
    ours = r"(?:(?<![\w/])|(?<=\./)|(?<=purrcat-bot/))(?:scripts|deploy|tests|benchmarks)/[\w./-]+"
    assert [path for path in re.findall(ours, example.text) if not (ROOT / path).exists()] == []


async def test_a_request_to_the_admin_api_is_answered(bot):
    lines = [
        line for e in EXAMPLES for line in e.lines if line.startswith("curl") and "8765" in line
    ]
    assert lines
    for line in lines:
        method = re.search(r"-X (\w+)", line)
        body = re.search(r"(?:-d|--json) '(.*?)'", line)
        path = re.search(r":8765(/[^\s'\"]*)", line)[1]
        verb = method[1] if method else "POST" if body else "GET"
        assert (await bot.api(verb, path, json=body and json.loads(body[1])))[0] == 200, line


@each("typed")
async def test_a_slash_command_exists_and_a_local_one_is_obeyed(example, bot):
    for line in (line.removeprefix("> ") for line in example.lines):
        if line.startswith("purrcat"):
            parse_purrcat(line)
        elif line.startswith("/"):
            assert COMMANDS.read(line).name in COMMANDS.by_name, line
        if line.startswith(LOCAL):
            receipt = await bot.chat.say(line.replace("...", "0123456789abcdef"))
            answers = [answer.text for answer in await bot.chat.answers_to(receipt)]
            assert receipt["_meta"]["purrcat.outcome"] == "obeyed", (line, answers)


def test_every_slash_command_in_running_text_exists():
    """Of those with arguments, since a bare one cannot be told from a path."""
    named = {
        (page.name, name)
        for page in PAGES
        for name in re.findall(r"(?<![\w`])`/([a-z_]+) ", page.read_text("utf-8"))
    }
    assert len(named) > 30
    commands = {(page, name) for page, name in named if COMMANDS.read(f"/{name} words")}
    assert sorted(n for n in commands if n[1] not in descriptions()) == []


@each("conversation")
async def test_a_conversation_goes_as_shown(example, new_bot):
    """Its replies are shortened, so their words must come in that order. A run's id varies."""
    new_bot.configure(language="zh" if "zh" in example.page else "en")
    chat = (await new_bot.start()).chat
    for line in example.lines:
        if line.startswith("> "):
            await chat.ask(line[2:])
        else:
            shown = re.findall(r"\w+", line.replace("ea59", ""))
            words = re.compile(".*".join(map(re.escape, shown)), re.S)
            await chat.until(lambda words=words: any(map(words.search, chat.texts())))
