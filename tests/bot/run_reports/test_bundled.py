"""What the bundled processes say, in both languages. tests/e2e/messengers runs them on Feishu."""

import json

from tests.fakes.bot import eventually
from tests.fakes.builds import pipeline, workflow_run
from tests.fakes.runs import Clock


async def test_ci_alert_speaks_only_of_failed_builds_on_its_branches(bot):
    bot.configure(language="zh")
    script = {"status": "FAILURE", "project": "*shop*", "branch": "v2", "url": "javascript:a()"}
    quiet = [workflow_run(each) for each in (None, "success", "cancelled", "skipped")]
    quiet += [workflow_run("failure", branch="mai"), pipeline("running"), {"ref": "main"}]
    quiet += [{"object_kind": "deployment", "status": "failed", "branch": "main"}]
    payloads = [*quiet, workflow_run("timed_out", "Rename a_b\n\nWhy."), script]
    for count, payload in enumerate(payloads, 1):
        inputs = json.dumps({"payload": payload, "branches": "main, v2"})
        await bot.chat.say(f"/run ci-alert {inputs}")
        done = "SELECT id FROM runs WHERE state = 'COMPLETED'"
        await eventually(lambda: len(bot.rows(done)) == count)  # noqa: B023
    await bot.settled()
    assert [text for text in bot.chat.texts() if "构建失败" in text] == [
        "❌ **构建失败** acme/shop · Tests · main\n\n- 9f2c41d Rename a_b (Ann Lee)\n"
        "- [查看日志](https://github.com/acme/shop/actions/runs/42)",
        "❌ **构建失败** \\*shop\\* · v2",
    ]


async def test_a_stand_up_ends_at_its_deadline_and_a_request_is_rejected(bot, monkeypatch):
    clock = Clock(monkeypatch)
    bot.configure(language="zh", open_to_members={"graphs": ["approval"]})
    ann, bob = ("ann", "team"), ("bob", "team")
    for person in (ann, bob):
        await bot.chat.ask("/help", *person)
    await bot.chat.say("/run approval request=买咖啡机 approver=Bob", *ann)
    _, reject = (await bot.chat.gets("审批申请", "team")).commands
    await bot.chat.say(reject, *bob)
    verdict = await bot.chat.gets("已驳回", "team")
    assert verdict.text == "@Ann 🚫 **已驳回**，审批人：Bob。\n\n> 买咖啡机"

    for words, missing in ((" people=Ann，Bob", "\n\n未回复：Bob"), ("", "")):
        bot.chat.received.clear()
        await bot.chat.say(f"/run standup{words}", "owner", "team")
        await bot.chat.gets("做完了什么", "team")
        await bot.chat.ask("/reply done=购物车 next=[结算](a) blockers=无。", *ann)
        await bot.settled()
        clock.now += 3601
        bot.parts.executors.wakeups.wake_due()
        assert (await bot.chat.gets("已完成：", "team")).text == (
            f"**站会**\n\n**Ann**\n- 已完成：购物车\n- 接下来：\\[结算\\](a){missing}"
        )
