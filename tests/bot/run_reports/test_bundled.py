"""What the bundled processes say, in both languages. tests/e2e/messengers runs them on Feishu."""

import json

from tests.fakes.bot import eventually
from tests.fakes.builds import pipeline, workflow_run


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
