"""The bundled processes, from a Feishu group, through the real command and the real sensors."""

import io
import json
import re
from datetime import UTC, datetime, timedelta

import openpyxl

from tests.fakes.bot import eventually
from tests.fakes.builds import deliver, from_github, pipeline, workflow_run
from tests.fakes.feishu.rest import BOT
from tests.fakes.feishu.server import Feishu, mention_of
from tests.fakes.models.provider import Fail

GROUP = {"chat": "oc_team", "group": True}


class Team:
    """A group's people, and what they see."""

    def __init__(self, bot, feishu):
        self.bot, self.feishu, self._start = bot, feishu, 0

    @property
    def seen(self):
        """The group's messages since the last `turn_the_page`."""
        return [each for each in self.feishu.sent[self._start :] if each.chat == "oc_team"]

    async def turn_the_page(self):
        await self.bot.settled()
        self._start = len(self.feishu.sent)

    async def say(self, text, sender="ou_owner", **more):
        assert await self.feishu.say(text, sender, mention=True, **GROUP, **more) == 200

    async def sees(self, words):
        return await self.feishu.until(
            lambda: next((each for each in self.seen if words in each.text), None)
        )

    async def runs_have_ended(self):
        waiting = "SELECT 1 FROM webhook_deliveries UNION SELECT 1 FROM runs WHERE state != ?"
        await eventually(lambda: not self.bot.rows(waiting, "COMPLETED"))
        await self.bot.settled()


async def test_a_group_runs_each_bundled_process(new_process, provider):
    bot = new_process
    opened = {"graphs": ["approval", "batch"]}
    owners = ["feishu:ou_owner", "chat:owner"]
    bot.configure(owners=owners, groups=["feishu:oc_team"], open_to_members=opened)
    async with Feishu() as feishu:
        feishu.names |= {"ou_owner": "Olga", "ou_ann": "Ann", "ou_bob": "Bob", "ou_cat": "Cat"}
        bot.activate("feishu", enabled=True, env=feishu.env)
        bot.activate("webhook", env={"WEBHOOK_PORT": "0"})
        bot.activate("clock", enabled=True)
        await bot.start()
        await feishu.connected(timeout=240)
        await feishu.say("/status")
        team = Team(bot, feishu)
        for story in (alert_of_failed_builds, answer_each_row, decide_requests, hold_a_stand_up):
            await story(team)
            await team.turn_the_page()


async def alert_of_failed_builds(team):
    await team.say("/webhook add ci ci-alert branches=main")
    await team.sees("Added")
    told = await team.feishu.until(lambda: [s for s in team.feishu.sent if "Secret" in s.text])
    secret = re.search(r"Secret: `(\w+)`", told[0].text)[1]
    await team.turn_the_page()
    gitlab = {"X-Gitlab-Token": secret, "X-Gitlab-Event": "Pipeline Hook"}
    failure = from_github(workflow_run("failure", "Tell @Olga [of it](/agent_vm/a)"), secret, "1")
    await deliver(
        *(team.bot, "owner"),
        from_github(workflow_run("success"), secret, "2"),
        *(failure, failure),
        {"json": pipeline("success"), "headers": gitlab},
        {"json": pipeline("failed"), "headers": gitlab},
    )
    await team.runs_have_ended()
    github, gitlab = sorted(team.seen, key=lambda each: "Bob" in each.text)
    assert "](https://github.com/acme/shop/actions/runs/42)" in github.text
    assert "Failed jobs: unit\n" in gitlab.text and not github.notified


async def answer_each_row(team):
    reviews = ['=HYPERLINK("http://example.com")', "Broke, twice.\n\n太差了", "Lovely"]
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["Order", "Review"], *zip(["007", 8, 9], reviews, strict=True)):
        book.active.append(row)
    book.active["B2"].data_type = "s"
    book.save(file)
    has_credit = False

    def model(request):
        assert "Is it praise?" in request.new_texts[0]
        row = json.loads(request.new_texts[0].rpartition("\n")[2])
        if row["Review"] == "Lovely" and not has_credit:
            return Fail(400, "Not today")
        return f"=no {len(row['Review'])}"

    async def sheet(number):
        sent = await team.feishu.until(lambda: [s for s in team.seen if s.data][number:])
        cells = list(openpyxl.load_workbook(io.BytesIO(sent[0].data)).active.rows)
        assert not any(cell.data_type == "f" for row in cells for cell in row)
        return [[cell.value for cell in row] for row in cells]

    team.bot.provider.default = model
    where = {"sender": "ou_ann", "message_id": "om_sheet", **GROUP}
    await team.feishu.send_file("reviews.xlsx", file.getvalue(), **where)
    await team.say("/run batch Is it praise?", "ou_ann", parent_id="om_sheet")
    await team.sees("Rows answered: 2 of 3")
    *_, (_, _, answer, error) = await sheet(0)
    assert answer is None and "The model did not answer" in error
    has_credit, calls = True, len(team.bot.provider.requests)
    card = await team.feishu.until(lambda: [s for s in team.seen if "Retry" in s.buttons])
    await team.feishu.press(card[0], "Retry", "ou_ann")
    await team.sees("Rows answered: 3 of 3")
    rows = ([n, text, f"=no {len(text)}"] for n, text in zip(["007", 8, 9], reviews, strict=True))
    assert await sheet(1) == [["Order", "Review", "Answer"], *rows]
    assert len(team.bot.provider.requests) == calls + 1


async def decide_requests(team):
    feishu, bob = team.feishu, [mention_of(1, BOT, "PurrCat"), mention_of(2, "ou_bob", "Bob")]
    await team.say("/run approval A taxi, $48 approver=@_user_2", "ou_ann", mentions=bob)
    question = await team.sees("A taxi")
    await feishu.press(question, "Approve", "ou_ann")
    await team.sees("Only the people whom")
    await feishu.press(question, "Approve", "ou_bob")
    assert (await team.sees("**Approved** by Bob")).notified == ["<at id=ou_ann>"]
    await team.runs_have_ended()
    assert "**Approved**" in team.seen[-1].text

    await team.turn_the_page()
    await team.say("/run approval A yacht approver=Bob hours=0.001 remind_hours=0.00001", "ou_ann")
    assert (await team.sees("an answer: Request A yacht")).notified == ["<at id=ou_bob>"]
    assert "A yacht" in (await team.sees("nobody decided in time")).text


async def hold_a_stand_up(team):
    feishu = team.feishu
    cat = [mention_of(1, BOT, "PurrCat"), mention_of(2, "ou_cat", "Cat")]
    for seconds in (2, 15):  # On a busy machine the first may have passed.
        soon = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")
        await team.say(f"/cron add {soon} standup people=Ann @_user_2", mentions=cat)
        if "Scheduled" in (await team.sees("")).text:
            break
        await team.turn_the_page()
    form = await team.sees("What have you done")
    assert form.notified == ["<at id=ou_ann>", "<at id=ou_cat>"]
    await feishu.submit(form, {"Done 已完成": "The cart", "Next 接下来": "Tax"}, sender="ou_ann")
    answers = {"Done 已完成": "*All*", "Next 接下来": "Rest", "In the way 阻碍": "No card"}
    await feishu.submit(form, answers, sender="ou_cat")
    digest = await team.sees("In the way: No card")
    await team.runs_have_ended()
    assert "- Next: Tax" in digest.text and await team.sees("Thank you, Cat.")
    assert not any(": done" in each.text for each in team.seen)
    assert not any("running" in text for each in team.seen for text in each.versions)
