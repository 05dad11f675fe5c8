"""`/config`. No answer repeats what was typed before it is known not to be a secret."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.commands.chats.command import ChatCommands
from bot.commands.chats.words import after_file_name
from bot.commands.framework import Chat, at_most, first_word, folded, owner_command
from bot.operations.configuring import values
from bot.operations.configuring.editing import ConfigEditor
from bot.operations.configuring.keys import FILES, Group, Key, Keys
from bot.operations.configuring.masking import HIDDEN, hidden
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.models.registry import ModelRegistry

_MOST_LINES, _MOST_BUTTONS, _MOST_WORDS = 60, 12, 5
_LOOKING = ("get", "show", "list", "help", "?", "查看")  # Never a value: it would replace a key.
_SURE = re.compile(r"(?i)(\s(?:remove|reset)) now$")
_AT_THE_START = ("admin.host", "admin.port", "limits.line_bytes")
_PARTS = {
    "settings": Text("upkeep.part_settings"),
    "model": Text("upkeep.part_model"),
    "file": Text("upkeep.part_file"),
    "mcp": Text("upkeep.part_mcp"),
    "heartbeat": Text("upkeep.part_heartbeat"),
    "chats": Text("chats.part"),
}


@dataclass(frozen=True)
class ConfigCommand:
    files: Mapping[str, JsonFile[Any]]
    config: ConfigEditor
    models: ModelRegistry
    chats: ChatCommands

    def _redact(self, words: str) -> str:
        """Hide a secret key's value, and all the words if they name no key."""
        if not (rest := _without_verb(words)):
            return words
        if after_file_name(rest) is not None:
            return hidden(words)
        try:
            found, typed = _meant(Keys(self.files), _SURE.sub(r"\1", rest))
        except Problem:
            return HIDDEN
        if not isinstance(found, Key) or values.is_reset(typed):
            return hidden(words)
        if typed and values.shown(found, typed) != typed:
            verb, items = first_word(typed)
            if found.is_list and folded(verb) in ("add", "remove"):
                return f"{hidden(found.name)} {verb} {values.shown(found, items)}"
            return f"{hidden(found.name)} {values.shown(found, typed)}"
        return words if found.name in values.IDENTITIES else hidden(words)

    @owner_command("config", Text("upkeep.about_config"), args="[KEY [VALUE]]", redact=_redact)
    async def configure(self, chat: Chat, words: str) -> Post:
        if not (words := _without_verb(words)):
            buttons = (Button(label, f"/config {part}") for part, label in _PARTS.items())
            return Post(Text("upkeep.which_part"), tuple(buttons))
        if (about_a_chat := after_file_name(words)) is not None:
            return await self.chats.list_or_set_up(chat, about_a_chat)
        for name in FILES.values():
            await self.files[name].current()
        words, is_sure = _SURE.subn(r"\1", words)
        found, typed = _meant(Keys(self.files), words)
        if not typed:
            return _key_card(found) if isinstance(found, Key) else _group_card(found)
        if not is_sure and (question := self._question(found, typed)):
            return question
        if isinstance(found, Key):
            return await self._set(chat, found, typed)
        await self.config.remove_model(*found.keys[0].path[:2])
        chat.audit("configured", found.name, "removed")
        return Post(Text("upkeep.model_removed", name=found.name))

    def _question(self, found: Key | Group, typed: str) -> Post | None:
        """Ask before a model's keys go: they are never shown, so nobody could put them back."""
        if isinstance(found, Group):
            role, models = found.keys[0].path[0], self.files[FILES["model"]].value
            is_last = role == "main" and len(models.main) == 1
            key = "upkeep.ask_remove_last_model" if is_last else "upkeep.ask_remove_model"
            text, verb = Text(key, name=found.name), "remove"
        elif (
            found.path[-1] == "api_keys"
            and found.value
            and (values.is_reset(typed) or not values.read(found, typed, found.value))
        ):
            text, verb = Text("upkeep.ask_remove_keys", name=found.name), "reset"
        else:
            return None
        return Post(text, (Button(Text("upkeep.remove"), f"/config {found.name} {verb} now"),))

    async def _set(self, chat: Chat, key: Key, typed: str) -> Post:
        await self.config.change(key, typed, chat.who.identity)
        now = Keys(self.files).find(key.name)
        assert isinstance(now, Key)
        change = f"{values.shown(key, key.value) or '-'} → {values.shown(now, now.value) or '-'}"
        chat.audit("configured", key.name, chat.secrets.mask(change))
        lines = [Text("upkeep.set", key=key.name, value=_value(now, now.value))]
        if key.value and key.value != now.value and not key.secret:
            lines.append(Text("upkeep.was", value=_value(key, key.value)))
        if key.file == FILES["file"] and key.is_list:
            added = [rule for rule in now.value if rule not in key.value]
            loose = [rule for rule in added if not rule.startswith("/")][:_MOST_WORDS]
            lines += [Text("upkeep.relative_rule", rule=inline(rule)) for rule in loose]
        if key.name in _AT_THE_START or (key.name == "admin.token" and not now.value):
            lines.append(Text("upkeep.needs_restart"))
        if key.secret and not values.is_reset(typed) and "${" not in typed:
            lines.append(Text("upkeep.delete_message"))
        buttons = []
        if key.is_new and key.path[0] == "main" and key.path[1] in (await self.models.names())[1:]:
            lines.append(Text("upkeep.added_as_fallback"))
            buttons.append(Button(Text("upkeep.make_default"), f"/model {key.path[1]}"))
        return Post(Text.lines(lines), tuple(buttons))


def _without_verb(words: str) -> str:
    verb, rest = first_word(words)
    if folded(verb) in ("set", "设置", *_LOOKING):
        return rest
    return f"{rest} reset" if values.is_reset(verb) and rest else words


def _meant(keys: Keys, words: str) -> tuple[Key | Group, str]:
    """Find the key, whose parts may have been typed as words of their own, and the value."""
    name, typed = _split(words)
    found = keys.find(name)
    for _ in range(_MOST_WORDS):
        if isinstance(found, Key) or not typed:
            return found, typed
        if values.is_reset(typed) or folded(typed) in ("remove", "delete", "删除"):
            if not found.is_a_model:
                raise Problem(Text("upkeep.one_key_at_a_time"))
            return found, typed
        part, typed = _split(typed)
        found = keys.find(name := f"{name}.{part}")
    raise Problem(Text("upkeep.unknown_key", hint=""))


def _split(words: str) -> tuple[str, str]:
    """Split off the key. A colon ends it before a space, or if full-width and after no wire."""
    between = r"(?i)\s{0,9}[=＝]\s*|[:：]?\s+|(?<!openai)(?<!anthropic)：|[:：]$"
    name, typed = [*re.split(between, words, maxsplit=1), ""][:2]
    return name, "" if folded(typed) in _LOOKING else typed


def _key_card(key: Key) -> Post:
    if key.is_new:
        is_a_model = key.file == FILES["model"]
        return Post(Text("upkeep.how_to_add_model" if is_a_model else "upkeep.how_to_set_mcp"))
    value, default = _value(key, key.value), _value(key, key.default)
    how = Text("upkeep.how_to_list" if key.is_list else "upkeep.how_to_set", key=key.name)
    text = Text("upkeep.key", key=key.name, value=value, default=default, how=how)
    return Post(text, tuple(Button(each, f"/config {key.name} {each}") for each in key.choices))


def _group_card(group: Group) -> Post:
    """List a group's keys. Of the settings and the models, what lies deeper is behind buttons."""
    parents = [key.name.rpartition(".")[0] for key in group.keys]
    is_models = group.name.startswith("model") and not group.is_a_model
    is_outline = group.name == "settings" or is_models
    listed = [
        key
        for key, parent in zip(group.keys, parents, strict=True)
        if not (is_outline and parent) or key.path[-1] == "api_keys"
    ]
    every = [Text("upkeep.line", key=key.name, value=_value(key, key.value)) for key in listed]
    lines = at_most(_MOST_LINES, every)
    if group.is_a_model:
        hint = Text("upkeep.how_to_change_model", name=group.name)
    elif is_models:
        hint = Text("upkeep.how_to_add_model")
    elif group.name.startswith("mcp"):
        hint = Text("upkeep.how_to_set_mcp")
    else:
        hint = Text("upkeep.how_to_set", key="KEY")
    names = [key.name for key in listed if key.choices]
    names += dict.fromkeys(filter(None, parents)) if is_outline else ()
    buttons = tuple(Button(name, f"/config {name}") for name in names[:_MOST_BUTTONS])
    return Post(Text("upkeep.group", lines=lines, hint=hint) if lines else hint, buttons)


def _value(key: Key, value: object) -> Text | str:
    return inline(values.shown(key, value), 1500) or Text("upkeep.not_set")
