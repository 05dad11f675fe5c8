"""Shows a chat's settings, and offers the values of one key."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from bot.commands.chats.words import KEYS, MOST_BUTTONS
from bot.commands.framework import Chat
from bot.operations.chats.editing import GRANTS, SWITCHES
from bot.operations.chats.listing import ListedChat
from core.base.chat import Button, Post, fenced, inline
from core.base.texts import Text
from core.config.budget import Budget
from core.config.settings import Settings
from core.paradigm.library import DEFAULT

_ABOUT = {
    "name": Text("chats.about_name"),
    "instructions": Text("chats.about_instructions"),
    "model": Text("chats.about_model"),
    "paradigm": Text("chats.about_paradigm"),
    "language": Text("chats.about_language"),
    "listen": Text("chats.about_listen"),
    "graphs": Text("chats.about_graphs"),
    "mcp": Text("chats.about_mcp"),
    "fetch_allow": Text("chats.about_fetch_allow"),
    "network": Text("chats.about_network"),
    "budget": Text("chats.about_budget"),
    "libraries": Text("chats.about_libraries"),
}
_LANGUAGES = {"en": "English", "zh": "中文"}
_TYPED = ("name", "instructions", "fetch_allow", "budget")  # No list can offer their values.


@dataclass(frozen=True)
class Cards:
    chat: ListedChat
    settings: Settings
    is_here: bool  # Otherwise each command names the chat.

    @property
    def title(self) -> Text | str:
        if self.chat.kind == "owner":
            return Text("chats.own_chat")
        return inline(self.chat.label, 120)

    @property
    def back(self) -> Button:
        """A button for the overview, which loses its own at the first press."""
        return Button(Text("chats.all_settings"), self.command())

    def command(self, *words: str) -> str:
        return " ".join(["/chat", *([] if self.is_here else [self.chat.identity]), *words])

    def value(self, key: str, longest: int = 200) -> Text | str:
        """Show a key's value, or else what holds while it is not set."""
        value = getattr(self.settings.chat(self.chat.space), key)
        if isinstance(value, bool):
            return _switch(value)
        if value:
            return inline(", ".join(value) if isinstance(value, list) else value, longest)
        usual = self._usual(key)
        return Text("chats.unset_so", usual=usual) if usual else Text("chats.unset")

    def overview(self) -> Post:
        keys = [key for key in KEYS if key != "listen" or self.chat.kind == "group"]
        lines = [Text("chats.line", key=key, value=self.value(key)) for key in keys]
        text = Text("chats.overview", chat=self.title, lines=lines, command=self.command())
        buttons = tuple(Button(key, self.command(key)) for key in keys)
        return Post(Text.lines([text, *self.remarks("")]), buttons)

    def key_card(self, key: str, offered: Sequence[str]) -> Post:
        command, value = self.command(key), getattr(self.settings.chat(self.chat.space), key)
        shown = f"\n{fenced(value)}" if key == "instructions" and value else self.value(key, 1500)
        how = Text("chats.how_to_list" if key in GRANTS else "chats.how_to_set", command=command)
        about = _ABOUT[key]
        text = Text("chats.key", key=key, chat=self.title, value=shown, about=about, how=how)
        typed = f"{command} add" if key in GRANTS else command
        field = Button(key, typed) if key in _TYPED else None
        return Post(text, (*self.buttons(key, offered), self.back), field=field)

    def buttons(self, key: str, offered: Sequence[str]) -> tuple[Button, ...]:
        """Offer each value that the key could take next."""
        command, entry = self.command(key), self.settings.chat(self.chat.space)
        value = getattr(entry, key)
        if key in GRANTS:
            has = {each.casefold() for each in (*value, *self._common(key))}
            adding = [("+", "add", each) for each in offered if each.casefold() not in has]
            toggles = [*(("−", "remove", each) for each in value), *adding][:MOST_BUTTONS]
            return tuple(
                Button(f"{sign} {name}"[:30], f"{command} {verb} {_word(name)}")
                for sign, verb, name in toggles
            )
        labels: dict[str, Text | str] = {each: each[-30:] for each in offered[:MOST_BUTTONS]}
        if key in SWITCHES:
            labels = {"on": _switch(True), "off": _switch(False)}
        elif key == "language":
            labels = {**_LANGUAGES}
        if key != "listen" and key in entry.given:
            labels["reset"] = Text("chats.reset")
        return tuple(Button(label, f"{command} {each}") for each, label in labels.items())

    def remarks(self, key: str) -> list[Text]:
        """Say what keeps a key, or with none any key, from having its effect."""
        remarks = [] if self.chat.is_let_in else [Text("chats.not_let_in")]
        if key == "network" and self.settings.sandbox == "host":
            remarks.append(Text("chats.host_has_network"))
        return remarks

    def _common(self, key: str) -> list[str]:
        return list(getattr(self.settings.opened_to(None), key, ()))

    def _usual(self, key: str) -> Text | str:
        settings, chat = self.settings, self.chat
        match key:
            case "name":
                return inline(chat.platform_name)
            case "model":
                return Text("chats.default_model")
            case "budget":
                usual = settings.budget or Budget(Decimal(settings.limits.chat_tokens_per_day))
                return Text("chats.no_limit") if chat.kind == "owner" else str(usual)
            case "paradigm":
                return DEFAULT
            case "language":
                return settings.language
            case "network":
                return _switch(settings.has_network(chat.space, None))
            case "graphs" | "mcp" | "libraries" if chat.kind == "owner":
                return Text("chats.all")
        return inline(", ".join(self._common(key)), 200) if key in ("graphs", "mcp") else ""


def welcome(chat: Chat, allowed: Text) -> Post:
    """Offer a group that has just been let in its settings, and above all listening."""
    set_up = Button(Text("chats.set_up_button"), "/chat")
    if chat.settings.chat(chat.who.space).listen:
        return Post(allowed, (set_up,))
    listen = Button(Text("chats.listen_button"), "/chat listen on")
    return Post(Text.lines([allowed, "", Text("chats.offer_listening")]), (listen, set_up))


def _switch(is_on: bool) -> Text:
    return Text("chats.on" if is_on else "chats.off")


def _word(name: str) -> str:
    return f'"{name}"' if " " in name or "," in name else name
