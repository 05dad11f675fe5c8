import pytest

from tests.fakes.models.provider import Say

NOTE = ("Memo", {"action": "add", "memo_data": {"cognition": "a fact"}})
LOOK = ("FileSystem", {"action": "list"})
RECIPE = " ".join(f"Step {n}: fold, rest and turn the dough." for n in range(12))
ABOUT_IT = "I gave the person a complete recipe in my earlier message, as they had asked. " * 4
SAVE = ("FileSystem", {"action": "write", "path": "plan.md", "content": "A"})
VERDICT = "ANALYSIS: plan A is better, as it costs less."
FINDING = "方案甲更好：它的成本低三成，工期短两周，而且不依赖外部供应商，出了问题也更容易回退。"
CHART = "![c](/agent_vm/chart.png)"


def finish(summary, text=""):
    return Say(text, [("finish_task", {"summary": summary})])


@pytest.mark.parametrize(
    ("paradigm", "steps", "told"),
    [
        ("default", [Say("Let me look.", [LOOK]), "It is empty."], "It is empty."),
        ("default", [Say("It is 43.", [NOTE]), "I noted that."], "It is 43.\n\nI noted that."),
        ("default", [Say(VERDICT, [SAVE]), "Saved."], f"{VERDICT}\n\nSaved."),
        (
            "default",
            [Say(VERDICT, [SAVE]), "You will find everything in the file."],
            f"{VERDICT}\n\nYou will find everything in the file.",
        ),
        (
            "default",
            [Say("OK, I'll write all of that to plan.md now.", [SAVE]), "Saved."],
            "Saved.",
        ),
        ("default", [Say(FINDING, [LOOK]), "好了。"], f"{FINDING}\n\n好了。"),
        ("default", [Say("It is 43.", [LOOK]), Say(), Say()], "It is 43."),
        ("default", [Say(f"Here {CHART}", [LOOK]), "Done."], f"Here {CHART}\n\nDone."),
        (
            "default",
            [Say(f"Here {CHART}", [LOOK]), "It rises all year."],
            f"It rises all year.\n\n{CHART}",
        ),
        ("strict-finish", [RECIPE, finish(ABOUT_IT)], f"{RECIPE}\n\n{ABOUT_IT.strip()}"),
        ("strict-finish", [finish(ABOUT_IT, RECIPE)], f"{RECIPE}\n\n{ABOUT_IT.strip()}"),
        ("strict-finish", ["It is Paris.", finish("It is Paris, France.")], "It is Paris, France."),
        ("strict-finish", ["Paris.", Say(calls=[LOOK]), finish("Saved.")], "Paris.\n\nSaved."),
        (
            "strict-finish",
            ["It opened in 1987.", Say(calls=[LOOK]), finish("1992", "The year was 1992.")],
            "The year was 1992.",
        ),
        (
            "strict-finish",
            ["You are welcome!", "Glad to be of help.", finish("Glad")],
            "Glad to be of help.",
        ),
    ],
)
async def test_the_person_gets_the_substance_once(bot, provider, paradigm, steps, told):
    (bot.home.root / "agent_vm/chart.png").write_bytes(b"png")
    await bot.chat.ask(f"/paradigm {paradigm}")
    provider.script(*steps)
    assert await bot.chat.ask("go") == told
