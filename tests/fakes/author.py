"""Someone who writes a paradigm, uses it, and looks at what the model was sent."""

import re
import shutil

import pytest
import yaml

from tests.fakes.models.provider import Say
from tests.fakes.models.rules import text_of

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

LIST = Say(calls=[("FileSystem", {"action": "list"})])


def write(bot, name="mine", *, top=None, **stages):
    """Each stage is a hook or a list of hooks."""
    hooks = {stage: each if isinstance(each, list) else [each] for stage, each in stages.items()}
    data = {"name": name, **(top or {}), "hooks": hooks}
    bot.write(f"paradigms/{name}.yaml", yaml.safe_dump(data, sort_keys=False))


async def use(bot, sender="owner", **stages):
    write(bot, **stages)
    answer = await bot.chat.ask("/paradigm mine", sender)
    assert "uses **mine**" in answer
    return answer


def inject(content, **more):
    return {"injection": {"content": content, **more}}


def check(action, /, **given):
    return {action: {"successed_prompt": "YES", "failed_prompt": "NO", **given}}


def finish(summary):
    return Say(calls=[("finish_task", {"summary": summary})])


def tagged(tag, texts):
    return re.findall(rf"<purrcat-{tag}\b[^>]*>\n(.*?)\n</purrcat-{tag}>", "\n".join(texts), re.S)


def sent(bot, role, place=-1):
    messages = bot.provider.requests[place].body["messages"]
    return [text_of(each) for each in messages if each["role"] == role]


def system(bot, place=-1):
    return sent(bot, "system", place)[0]


def hints(bot, place=-1):
    """Those that are new in a request."""
    return tagged("hint", bot.provider.requests[place].new_texts)


def notes(bot):
    return tagged("note", bot.provider.requests[-1].new_texts)
