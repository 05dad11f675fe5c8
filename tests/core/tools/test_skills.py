import asyncio
import os
import shutil

import pytest

from core.tools.tool import ToolError
from tests.fakes.web_hands import MEMBER, Hands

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
    monkeypatch.setattr("core.tools.skills._scan", None)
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
        ("---\nname: bad\n\tdescription: x\n---\n", "line 3: YAML is indented with spaces"),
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


async def test_listing_keeps_to_its_budget_and_search_finds_the_rest(hands):
    for number in range(60):
        hands.add_skill(f"skill-{number:02}", "很长的描述" * 50)
    hands.add_skill("zebra", "Count stripes")
    listing = await hands.skills.listing()
    assert 1500 < len(listing.encode()) <= 2048
    assert listing.endswith('There are more: find them with Search(route="skill").')
    assert '"zebra"' in (await hands.use("Search", route="skill", query="stripe")).text
    hands.add_skill("zoo", "Past the budget")
    await hands.skills.refresh()
    assert await hands.skills.listing() == listing
