import pytest

from tests.fakes.author import LIST, check, finish, hints, inject, notes, sent, system, use, write
from tests.fakes.models.prefixes import breaks
from tests.fakes.models.provider import Say

SKILL = "---\nname: expenses\ndescription: Files a claim.\n---\nSteps."
WRITE = Say(calls=[("FileSystem", {"action": "write", "path": "a.txt", "content": "x"})])


async def test_the_default_builds_the_whole_prompt_and_costs_one_call(bot):
    bot.write("core/info.json", {"city": "Hangzhou"})
    bot.write("core/MEMORY.md", "- Likes oolong")
    bot.write("skills/expenses/SKILL.md", SKILL)
    await bot.chat.ask("hi")
    parts = "Operating rules", "You are PurrCat", "Shanghai", "expenses", "Hangzhou", "oolong"
    places = [system(bot).index(part) for part in parts]
    assert places == sorted(places)
    assert (len(bot.provider.requests), hints(bot)) == (1, [])

    await bot.chat.ask("hi", "member")
    theirs = system(bot)
    assert "Hangzhou" not in theirs and "oolong" not in theirs
    await bot.chat.ask("hi", "owner", "team")
    differing = set(system(bot).splitlines()) ^ set(theirs.splitlines())
    assert sorted(line.split(":")[0].split(",")[0] for line in differing) == [
        "This is a group",
        "This is a private chat with one person",
    ]


@pytest.mark.parametrize(
    ("file", "content", "news"),
    [
        ("core/SOUL.md", "You are a pirate.", "You are a pirate."),
        ("core/MEMORY.md", "- Likes oolong", "Likes oolong"),
        ("skills/expenses/SKILL.md", SKILL, "Files a claim."),
        ("mcp_config.json", {"mcpServers": {"ledger": {"command": "cat"}}}, "ledger"),
    ],
)
async def test_an_edit_arrives_as_one_note_with_only_its_text(bot, file, content, news):
    await bot.chat.ask("one")
    bot.write(file, content)
    await bot.chat.ask("two")
    (note,) = notes(bot)
    assert news in note and len(note) < 200
    await bot.chat.ask("three")
    assert (notes(bot), breaks(bot.provider.requests)) == ([], [])


async def test_the_homes_default_replaces_the_built_in_one_and_lends_its_prompt(bot):
    write(bot, "PARADIGM", on_build_system_prompt=[inject("First."), inject("Second.")])
    await bot.chat.ask("hi")
    assert system(bot) == "First.\n\nSecond."
    await use(bot, "member", on_loop_start=inject("Go."))
    await bot.chat.ask("hi", "member")
    assert system(bot) == "First.\n\nSecond."


async def test_a_switch_appends_what_is_added_and_withdrawn(bot):
    await bot.chat.ask("one")
    await use(bot, on_build_system_prompt=[inject("@RULES"), inject("Rhyme.")])
    await bot.chat.ask("two")
    (note,) = notes(bot)
    assert "Rhyme." in note and "no longer applies (Who you are)" in note
    assert "Operating rules" not in note and system(bot) == system(bot, 0)


async def test_a_prompts_costly_hooks_run_once_until_the_session_is_compacted(bot):
    add = {"file_operation": {"action": "add_in", "path": "n", "content": "x"}}
    read = {"file_operation": {"action": "read", "path": "n"}}
    await use(bot, on_build_system_prompt=[add, read])
    bot.provider.default = "ok"
    for _ in range(8):
        await bot.chat.ask("word " * 2000)
    assert (system(bot), notes(bot)) == ("x", [])
    await bot.chat.ask("/compact")
    await bot.chat.ask("hi")
    assert system(bot).count("x") == 2


async def test_hints_follow_their_stage_delay_and_interval_in_the_order_written(bot):
    epochs = [inject("each"), inject("third", delay=3), inject("even", interval=2)]
    await use(bot, on_loop_start=inject("start"), on_loop_epoch=epochs)
    bot.provider.script(LIST, LIST, LIST, "done", "again")
    await bot.chat.ask("one")
    await bot.chat.ask("two")
    first, even = ["start", "each"], ["each", "even"]
    assert [hints(bot, n) for n in range(5)] == [first, even, ["each", "third"], even, first]
    assert '<purrcat-hint paradigm="mine">' in sent(bot, "user")[-1]


async def test_many_hints_go_as_one_message(bot):
    await use(bot, on_loop_start=[inject(letter) for letter in "abcdefghi"])
    await bot.chat.ask("hi")
    assert hints(bot) == ["\n\n".join("abcdefghi")]


async def test_a_failed_check_with_a_prompt_holds_the_calls_back(bot):
    gate = check("tool_use_check", name="FileSystem", parameter_check="content", expect=False)
    await use(bot, on_tool_calling=gate)
    bot.provider.script(WRITE, LIST, "done")
    await bot.chat.ask("go")
    assert sent(bot, "tool", 1)[0].endswith("NO")
    assert not (bot.home.root / "agent_vm/a.txt").exists()
    assert [m["role"] for m in bot.provider.requests[2].body["messages"][-2:]] == ["tool", "user"]
    assert hints(bot) == ["YES"]


async def test_a_failed_check_without_a_prompt_holds_nothing_back(bot):
    await use(bot, on_tool_calling=check("tool_use_check", name="Bash", failed_prompt=""))
    bot.provider.script(WRITE, "done")
    await bot.chat.ask("go")
    assert (bot.home.root / "agent_vm/a.txt").read_text() == "x"


async def test_a_passed_end_check_costs_no_call_and_its_prompt_stays(bot):
    await use(bot, on_loop_end=check("tool_use_check", name="finish_task"))
    bot.provider.script(finish("One."), finish("Two."))
    assert await bot.chat.ask("one") == "One."
    await bot.chat.ask("two")
    assert (len(bot.provider.requests), hints(bot)) == (2, ["YES"])


@pytest.mark.parametrize(("top", "calls"), [({}, 4), ({"loop_end_max_retry": 1}, 2)])
async def test_replays_are_bounded_and_the_person_learns_what_is_unmet(bot, top, calls):
    met = check("tool_use_check", name="Bash", expect="fail")
    await use(bot, top=top, on_loop_end=[met, check("tool_use_check", name="Memo")])
    bot.provider.default = "Paris."
    answer = await bot.chat.ask("go")
    assert answer.count("Paris.") == 1 and "Memo" in answer and "Bash" not in answer
    failed, replay = hints(bot)
    assert (len(bot.provider.requests), failed) == (calls, "NO") and "cannot end yet" in replay


async def test_an_answer_that_was_sent_back_reaches_the_person_once(bot):
    await use(bot, on_loop_end=check("tool_use_check", name="FileSystem"))
    bot.provider.script("The capital is Paris.", WRITE, "saved")
    await bot.chat.ask("go")
    assert "".join(bot.chat.texts()).count("The capital is Paris.") == 1


async def test_keywords_are_found_in_input_and_hints_but_nowhere_else(bot):
    def word(keyword, said, **more):
        return {"keyword_check": {"keyword": keyword, "successed_prompt": said, **more}}

    heard = [word("报销", "own", type="user"), word("own", "echo"), word("model", "output")]
    heard += [word("NO", "replayed"), word("cannot end", "narrow", type="user")]
    await use(
        bot,
        top={"loop_end_max_retry": 1},
        on_input_received=heard,
        on_loop_start=check("keyword_check", keyword="报销", failed_prompt="missed"),
        on_loop_end=check("tool_use_check", name="Memo"),
    )
    bot.provider.default = "model"
    await bot.chat.ask("我要报销")
    assert hints(bot, 0) == ["missed", "own"]
    assert hints(bot, 1)[2:] == ["replayed"]


async def test_a_running_turn_keeps_its_paradigm_and_an_edit_counts_from_the_next(bot):
    await use(bot, on_loop_epoch=inject("old"))
    bot.provider.script(LIST, "done")
    bot.provider.gate.clear()
    receipt = await bot.chat.say("go")
    await bot.provider.wait_for(1)
    write(bot, on_loop_epoch=inject("new"))
    await bot.chat.ask("/paradigm strict-finish")
    bot.provider.gate.set()
    await bot.chat.answers_to(receipt)
    await bot.chat.ask("/paradigm mine")
    await bot.chat.ask("again")
    assert [hints(bot, n) for n in range(3)] == [["old"], ["old"], ["new"]]


async def test_ten_switches_keep_the_prefix(bot):
    write(bot, on_build_system_prompt=inject("Rhyme."))
    bot.provider.default = finish("ok")
    for name in ["default", "mine", "strict-finish", "plan-only", "researcher"] * 2 + ["mine"]:
        assert f"**{name}**" in await bot.chat.ask(f"/paradigm {name}")
        await bot.chat.ask("hi")
    assert len(bot.provider.requests) > 11
    assert (breaks(bot.provider.requests), bot.provider.rejected) == ([], [])


async def test_an_event_gets_no_memory_skills_files_or_commands(new_bot):
    feed = new_bot.add_sensor("feed", type="subscribe")
    bot = await new_bot.start()
    bot.write("core/MEMORY.md", "- Likes oolong")
    bot.write("skills/expenses/SKILL.md", SKILL)
    add = check("file_operation", action="write_in", path="made")
    write(bot, "PARADIGM", on_loop_start=[add, check("command_run", command="touch made")])
    await feed.say("News.", None)
    await bot.provider.wait_for(1)
    assert "oolong" not in system(bot) and "expenses" not in system(bot)
    assert hints(bot) == [] and not list(bot.home.root.rglob("made"))


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_turn_keeps_its_version_of_the_file_through_a_kill(process, deleted):
    await use(process, on_loop_epoch=inject("old"), on_loop_end=check("skill_info", skills="x"))

    async def edit_and_die(request):
        write(process, on_loop_epoch=inject("new"))
        if deleted:
            (process.home.root / "paradigms/mine.yaml").unlink()
        await process.kill()
        return "lost"

    process.provider.script("a", edit_and_die)
    process.provider.default = "b"
    receipt = await process.chat.say("go")
    await process.provider.wait_for(2)
    await process.process.wait()
    await process.start()
    await process.chat.answers_to(receipt)
    history = "\n".join(sent(process, "user"))
    assert [history.count(f"\n{each}\n") for each in ("old", "NO", "new")] == [4, 3, 0]
    await process.chat.ask("again")
    assert hints(process) == ([] if deleted else ["new"])


async def test_a_kill_in_a_replay_neither_repeats_a_hint_nor_resets_the_count(process):
    await use(process, on_loop_start=inject("start"), on_loop_end=check("skill_info", skills="x"))

    async def die(request):
        await process.kill()
        return "lost"

    process.provider.script("a", "b", die)
    process.provider.default = "c"
    receipt = await process.chat.say("go")
    await process.provider.wait_for(3)
    await process.process.wait()
    await process.start()
    await process.chat.answers_to(receipt)
    history = "\n".join(sent(process, "user"))
    assert (history.count("\nstart\n"), history.count("\nNO\n")) == (1, 3)
    assert sent(process, "assistant")[0] == "a" and len(sent(process, "assistant")) == 3
    assert breaks(process.provider.requests) == []
