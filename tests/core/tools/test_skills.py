import asyncio
import os
import re
import shutil

import pytest

from core.base.errors import ToolError
from tests.fakes.models.provider import Say
from tests.fakes.web.tools import MEMBER, Hands

CLEAN = "---\nname: weekly\ndescription: 整理本周工作\n---\n# 步骤\nRun it.\n---\nThe end.\n"


@pytest.fixture
def hands(home):
    return Hands(home)


def drop(home, folder, content, name="SKILL.md"):
    path = home.root / "skills" / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


async def fetch(hands, name):
    return (await hands.use("Fetch", MEMBER, source="skill", name=name)).text


async def test_skills_are_found_as_they_come_change_and_go(hands):
    assert await hands.skills.listing() == ""
    folder = hands.add_skill("charts", "Draw a chart")
    assert (await hands.skills.current())["charts"].folder == folder
    hands.add_skill("charts", "Draw better charts")
    async with asyncio.timeout(60):
        while await hands.skills.listing() != "- charts: Draw better charts":
            await asyncio.sleep(0.1)
    shutil.rmtree(folder)
    await hands.skills.refresh()
    assert (await hands.skills.current(), hands.reports) == ({}, [])


async def test_unchanged_skills_cost_no_visit_to_their_folders(hands, monkeypatch):
    monkeypatch.setattr("core.tools.skills._CHECK_SECONDS", 3600)
    hands.add_skill("charts", "Draw a chart")
    first = await hands.skills.current()
    monkeypatch.setattr("core.tools.skills.Skills._scan", None)
    assert await hands.skills.current() is first


async def test_fetch_gives_the_instructions_and_the_files(hands, home):
    drop(home, "weekly-main", CLEAN)
    drop(home, "weekly-main", "", "scripts/run.py")
    drop(home, "weekly-main", "", ".git/config")
    text = await fetch(hands, "Weekly")
    assert text == (
        "Skill weekly: 整理本周工作\n"
        "Its folder in the sandbox is /agent_vm/skills/weekly-main (read-only), "
        "with: scripts/run.py\n\n# 步骤\nRun it.\n---\nThe end."
    )
    assert await fetch(hands, "weekly_main") == text
    with pytest.raises(ToolError, match='Did you mean "weekly"'):
        await fetch(hands, "weakly")
    with pytest.raises(ToolError, match="There is no skill"):
        await fetch(hands, "../skills/weekly-main")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("gbk"),
        "\n\n" + CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("name:", "license: MIT\nName:").replace(": 整", ": >\n  整"),
        CLEAN.replace("name: ", "name：").replace("description: ", "description:\u00a0"),
    ],
    ids=["bom", "utf-16", "gbk", "spaces", "folded", "colons"],
)
async def test_file_reads_the_same_however_it_was_saved(hands, home, saved):
    drop(home, "weekly", saved, "skill.md")
    assert await hands.skills.listing() == "- weekly: 整理本周工作"
    assert (await fetch(hands, "weekly")).endswith("\n\n# 步骤\nRun it.\n---\nThe end.")
    assert hands.reports == []


@pytest.mark.parametrize("description", ['Use when: asked for "PDF"', "[Beta] Fill in forms"])
async def test_unquoted_description_is_read_as_meant(hands, description):
    hands.add_skill("pdf", description)
    assert await hands.skills.listing() == f"- pdf: {description}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Just Markdown", "line 1: it must begin with a line of ---"),
        ("---\nname: bad\ndescription: never closed\n", "must begin with"),
        ("---\nname: bad\n---\n", "description is missing"),
        ("---\n- a list\n---\n", "description is missing"),
        ("---\nname: bad\ndescription:\n  - a\n---\n", "line 3: the description is missing"),
        ("---\nname: bad\n\tdescription: x\n---\n", "line 3: this is not valid YAML"),
        ("---\nname: bad\nname: worse\n---\n", 'line 3: "name" is given twice'),
        ("---\n" + "k: v\n" * 20_000 + "---\n", "longer than 65536"),
        ("---\nname: good\ndescription: An impostor\n---\n", "taken by skills/good"),
        (bytes(range(256)), "not UTF-8"),
        (b"x" * (5 * 2**20 + 1), "larger than"),
    ],
    ids=range(11),
)
async def test_broken_skill_is_reported_once_and_harms_no_other(hands, home, content, cause):
    hands.add_skill("good", "Works")
    drop(home, "bad", content)
    with pytest.raises(ToolError, match=f"skills/bad/SKILL.md.*{cause}"):
        await fetch(hands, "bad")
    hands.add_skill("later", "Works too")
    await hands.skills.refresh()
    assert await hands.skills.listing() == "- good: Works\n- later: Works too"
    assert [cause in str(report) for report in hands.reports] == [True]
    assert "不会启用" in hands.reports[0].render("zh")
    assert list(hands.skills.faults) == ["bad"]
    hands.add_skill("bad", "Mended")
    assert "Mended" in await fetch(hands, "bad")
    assert hands.skills.faults == {}


async def test_breach_of_the_format_is_only_a_warning(hands, home):
    hands.add_skill("snake_case", "x" * 2000)
    drop(home, "nameless", "---\ndescription: Fine\n---\n")
    skills = await hands.skills.current()
    assert list(skills) == ["nameless", "snake_case"]
    assert len(skills["snake_case"].description) == 1024
    assert len(str(hands.reports[0]).splitlines()) == 3


async def test_things_that_are_no_skill_are_never_read(hands, home):
    outside = home.root / "notes.md"
    outside.write_text(CLEAN)
    for folder in ("link", "pipe", "copying", ".hidden", "__MACOSX"):
        (home.root / "skills" / folder).mkdir(parents=True)
    (home.root / "skills/link/SKILL.md").symlink_to(outside)
    os.mkfifo(home.root / "skills/pipe/SKILL.md")
    (home.root / "skills/README.md").touch()
    assert await hands.skills.current() == {}
    assert sorted(hands.skills.faults) == ["copying", "link", "pipe"]
    assert "copying" not in str(hands.reports[0])
    hands.add_skill("copying", "Arrived")
    assert "Arrived" in await fetch(hands, "copying")


@pytest.mark.parametrize(("count", "each"), [(12, 159), (17, 120), (51, 39), (52, 0), (1000, 0)])
async def test_every_skill_is_named_and_descriptions_share_their_room(hands, count, each):
    names = [f"skill-{number:03}" for number in range(count)]
    for name in names:
        hands.add_skill(name, "很长的描述" * 50)
    listing = await hands.skills.listing()
    assert re.findall(r"skill-\d+", listing) == names
    assert len(re.sub("[^很长的描述]", "", listing).encode()) == count * each <= 2048


async def test_search_finds_a_skill_past_the_last_that_is_named(hands, monkeypatch):
    monkeypatch.setattr("core.tools.skills._MOST_NAMED", 60)
    for number in range(60):
        hands.add_skill(f"skill-{number:02}", "很长的描述" * 50)
    hands.add_skill("zebra", "Count stripes")
    assert "skill-59, and more\nSearch" in await hands.skills.listing()
    assert '"zebra"' in (await hands.use("Search", route="skill", query="stripe")).text


def skill_file(name, body="Run it."):
    return f"---\nname: {name}\ndescription: {'Use when asked. ' * 30}\n---\n{body}\n"


async def test_all_skills_are_named_and_a_long_one_is_loaded_whole(new_process, provider):
    body = "\n".join(f"Step {number}: do the next thing." for number in range(3500))
    names = [f"skill-{number:02}" for number in range(17)]
    for name in names:
        new_process.write(f"skills/{name}/SKILL.md", skill_file(name, body))
    bot = await new_process.start()
    provider.script(Say(calls=[("Fetch", {"source": "skill", "name": names[-1]})]), Say("Read."))
    await bot.chat.ask("go")
    before = provider.requests[-1].body["messages"]
    assert re.findall(r"skill-\d+", before[0]["content"]) == names
    assert len(body) > 100_000 and before[-1]["content"].endswith(f"\n\n{body}")

    bot.write("skills/zebra/SKILL.md", skill_file("zebra"))
    await bot.chat.ask("/reload")
    await bot.chat.ask("again")
    after = provider.requests[-1].body["messages"]
    assert after[: len(before)] == before and "- zebra: " in str(after[len(before) :])


async def test_a_skill_past_the_limit_is_reported_and_kept_in_a_file(bot, provider, monkeypatch):
    for module in ("skills", "fetch"):
        monkeypatch.setattr(f"core.tools.{module}.LONGEST_SKILL", 1024)
    bot.write("skills/huge/SKILL.md", skill_file("huge", "Step. " * 4000))
    provider.script(Say(calls=[("Fetch", {"source": "skill", "name": "huge"})]), Say("Read."))
    await bot.chat.ask("go")
    assert (
        "all of it is in /agent_vm/outputs/"
        in provider.requests[-1].body["messages"][-1]["content"]
    )
    await bot.chat.gets("skills/huge/SKILL.md: the instructions are longer than 1 KB")
