"""`/model`: show the model, make another the default, or replace one that is retired."""

import contextlib
import re
from dataclasses import dataclass

from bot.commands.framework import Chat, first_word, folded, owner_command
from bot.operations.configuring.editing import ConfigEditor
from bot.operations.configuring.masking import looks_secret
from bot.operations.retired_models import switch_buttons
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.config.budget import money
from core.config.chats import ChatConfig
from core.models.registry import ModelRegistry
from core.models.trial import Trial

_NAME = re.compile(r"(?!NEW$)[\w.:/@+~-]{1,200}", re.ASCII)  # NEW is what our own advice shows.


@dataclass(frozen=True)
class ModelCommand:
    models: ModelRegistry
    config: ConfigEditor
    chats: ChatConfig

    @owner_command("model", Text("setup.about_model"), args="[NAME | replace OLD NEW]")
    async def model(self, chat: Chat, words: str) -> Post:
        action, rest = first_word(words)
        if folded(action) in ("replace", "替换"):
            return await self._replace(chat, rest.split())
        if words:
            post = Post(Text("setup.model_chosen", name=inline(await self.models.choose(words))))
        else:
            post = await chat.patiently(_overview(self.models))
        if own := self.chats.of(chat.who.space).model:
            text = Text.lines([post.text, Text("chats.has_own_model", name=inline(own))])
            return Post(text, post.buttons)
        return post

    async def _replace(self, chat: Chat, names: list[str]) -> Post:
        if len(names) != 2 or not _NAME.fullmatch(names[1]) or any(map(looks_secret, names)):
            raise Problem(Text("setup.how_to_replace"))
        old, new = await self.config.replace_model(*names)
        with contextlib.suppress(Problem):  # The owner hears of a chat that names no model.
            await self.chats.rename_model(old, new)
        chat.audit("configured", f"model.{old}", f"{old} → {new}")
        lines = [Text("setup.model_replaced", old=inline(old), new=inline(new))]
        _, by_role = await self.models.entry_named(new)
        async with Trial(chat.secrets) as trial:
            served = await chat.patiently(trial.look_up(new, next(iter(by_role.values()))))
        if served and served.is_unlisted:
            lines.append(Text("setup.model_unlisted", name=new))
        return Post(Text.lines(lines))


async def answering(models: ModelRegistry) -> Text | str:
    """Name the entry that answered last, and say so if it is a fallback. Raises `NoModel`."""
    name, default = await models.answering(), (await models.names())[0]
    if name == default:
        return inline(name)
    return Text("setup.model_is_fallback", name=inline(name), default=inline(default))


async def _overview(models: ModelRegistry) -> Post:
    served = await models.default_model()  # With no model, this raises how to add one.
    default, *others = await models.names()
    lines = [Text("setup.model", name=inline(default))]
    if await models.answering() != default:
        lines.append(Text("setup.model_answering", name=await answering(models)))
    else:
        lines.append(Text("setup.model_window", window=served.window))
        prices = served.prices
        if prices and prices.input is not None and prices.output is not None:
            fresh, output = (money(each, prices.currency) for each in (prices.input, prices.output))
            lines.append(Text("setup.model_prices", input=fresh, output=output))
    lines.append(Text("setup.other_models") if others else Text("setup.no_other_model"))
    buttons = [Button(name, f"/model {name}") for name in others]
    for retirement in await models.retirements():
        lines.append(retirement.text)
        buttons += switch_buttons(retirement)
    return Post(Text.lines(lines), tuple(buttons))
