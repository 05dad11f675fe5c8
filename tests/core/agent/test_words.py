import pytest

from tests.fakes.models.provider import Say, Stall
from tests.fakes.workflows import working

NOTE = ("Memo", {"action": "add", "memo_data": {"cognition": "a fact"}})
LOOK = ("FileSystem", {"action": "list"})
SAVE = ("FileSystem", {"action": "write", "path": "notes.md", "content": "3 pm"})
READ = ("FileSystem", {"action": "read", "path": "notes.md"})
MEETING = "The meeting is at 3 pm in room 12"
SAVED = "I have saved this to your notes, and the file is there for later"
RECIPE = " ".join(f"Step {n}: fold, rest and turn the dough." for n in range(12))
STATES = "⏳ The build is waiting\n✅ The tests pass"
CODE = "```\nx()\n\nx()\n```"


def finish(summary, text=""):
    return Say(text, [("finish_task", {"summary": summary})])


@pytest.mark.parametrize(
    ("paradigm", "steps", "told"),
    [
        ("default", [Say(MEETING, [SAVE]), Say(calls=[READ]), SAVED], [MEETING, SAVED]),
        ("default", [Say("43", [LOOK]), RECIPE], ["43", RECIPE]),
        ("default", [Say("方案甲更好。", [LOOK]), "好了。"], ["方案甲更好。", "好了。"]),
        ("default", [Say("I will come at 3.", [NOTE]), "Noted."], ["I will come at 3.", "Noted."]),
        ("default", [Say("It is 43.", [LOOK]), Say(), Say()], ["It is 43."]),
        ("default", [Say("It is 24 / 6.", [LOOK]), "4"], ["It is 24 / 6.", "4"]),
        # Only the model can mark words as progress, and only one line beside calls.
        ("default", [Say("⏳ Let me look.", [LOOK]), "It is empty."], ["It is empty."]),
        ("default", [Say(STATES, [NOTE]), "Noted."], [STATES, "Noted."]),
        ("default", ["⏳ Your order is on its way."], ["⏳ Your order is on its way."]),
        ("default", [Say("⏳ It is 43.", [LOOK]), Say(), Say()], ["⏳ It is 43."]),
        # What is repeated word for word is said once.
        ("default", [Say(MEETING, [SAVE]), f"{MEETING}\n\nSaved."], [MEETING, "Saved."]),
        ("default", [Say("12", [LOOK]), Say("14", [LOOK]), "12"], ["12", "14", "12"]),
        ("default", [Say("A:\n\nOK\n\nB:", [LOOK]), "OK"], ["A:", "OK", "B:", "OK"]),
        ("default", [Say(CODE, [NOTE]), CODE], [CODE]),
        ("strict-finish", ["Paris.", finish("Paris.", "Paris.")], ["Paris."]),
        ("strict-finish", [RECIPE, finish("I gave a recipe.")], [RECIPE, "I gave a recipe."]),
        ("strict-finish", [finish("I gave a recipe.", RECIPE)], [RECIPE, "I gave a recipe."]),
        ("strict-finish", ["Paris.", Say(calls=[LOOK]), finish("Saved.")], ["Paris.", "Saved."]),
    ],
)
async def test_the_person_gets_all_that_the_model_says(bot, provider, paradigm, steps, told):
    await bot.chat.ask(f"/paradigm {paradigm}")
    provider.script(*steps)
    assert await bot.chat.ask("go") == "\n\n".join(told)


async def test_a_stopped_turn_delivers_what_was_said(bot, provider):
    provider.script(Say(MEETING, [LOOK]), Stall(""))
    receipt = await bot.chat.say("go")
    await provider.wait_for(2)
    assert await bot.chat.ask("/stop") == "Stopped."
    assert [each.text for each in await bot.chat.answers_to(receipt)] == [MEETING]


async def test_a_heartbeat_that_ends_with_nothing_to_report_gives_what_it_said_before(
    bot, provider
):
    await bot.chat.ask("/heartbeat goals Watch the calendar.")
    provider.script(Say(MEETING, [SAVE]), "NOTHING_TO_REPORT")
    await bot.chat.ask("/heartbeat now")
    assert (await bot.chat.gets(MEETING)).text.endswith(MEETING)


async def test_a_nodes_summary_is_what_its_agent_ends_with(bot, provider):
    bot.write("graphs/work.json", working())
    provider.script(Say("Let me check.", [LOOK]), "Dear team.")
    await bot.chat.ask("/run work")
    assert "Let me check" not in (await bot.chat.gets("Dear team.")).text
