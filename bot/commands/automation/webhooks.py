"""`/webhook`: lists, adds and removes the webhooks of the chat that gives it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.automation.webhooks.deliveries import Deliveries
from bot.automation.webhooks.hooks import Hooks
from bot.automation.webhooks.payloads import fixed_inputs
from bot.commands.automation.alarms import MOST_BUTTONS
from bot.commands.automation.graph_words import GraphWords
from bot.commands.framework import Chat, WrongWords, admin_command, first_word, folded
from bot.delivery.routing import Replies
from bot.sensor_host.supervisor import Supervisor
from core.alarms.alarms import require_short_inputs
from core.base.chat import Button, Post, Target, inline
from core.base.conversation import DirectChat, GroupChat
from core.base.messages import Json
from core.base.rights import OWNER_SPACE, Role
from core.base.texts import Problem, Text
from core.config.chats import OWNER_KEY
from core.config.schema import Invalid
from core.config.webhooks import Webhook, webhook_name


@dataclass(frozen=True)
class WebhookCommand:
    hooks: Hooks
    deliveries: Deliveries
    graph_words: GraphWords
    replies: Replies
    supervisor: Supervisor

    @admin_command(
        "webhook", Text("webhooks.about"), args="[add NAME [GRAPH [key=value ...]] | remove NAME]"
    )
    async def webhook(self, chat: Chat, words: str) -> Post:
        verb, rest = first_word(words)
        await self.hooks.refresh()
        if problem := self.hooks.file.problem:
            raise Problem(problem if chat.who.space == OWNER_SPACE else Text("webhooks.broken"))
        ours = self._seen_by(chat)
        match folded(verb):
            case "add" if rest:
                return await self._add(chat, *first_word(rest))
            case "remove" | "delete" if folded(rest) in ours:
                return await self._remove(chat, folded(rest))
            case "remove" | "delete" | "list" | "" if not ours:
                return Post(Text("webhooks.none"))
            case "remove" | "delete":
                names = list(ours)[:MOST_BUTTONS]
                buttons = tuple(Button(name, f"/webhook remove {name}") for name in names)
                return Post(Text("webhooks.which"), buttons)
            case "list" | "":
                lines = [await self._line(name, hook) for name, hook in ours.items()]
                return Post(Text.lines([*lines, *self._if_off()]))
        raise WrongWords

    def _seen_by(self, chat: Chat) -> Mapping[str, Webhook]:
        """Give a chat's own webhooks; in the owner's chat, all."""
        return {
            name: hook
            for name, hook in self.hooks.entries.items()
            if chat.who.space in (OWNER_SPACE, self.hooks.conversation_of(hook).space)
        }

    async def _add(self, chat: Chat, written: str, words: str) -> Post:
        who = chat.who
        try:
            name = webhook_name(written.strip("`"))
        except Invalid as invalid:
            raise Problem(invalid.text) from None
        direct = self.replies.directory.chat_with(who.identity) if who.group else who.target
        if direct is None:
            raise Problem(Text("webhooks.no_direct_chat"))
        if name not in self.hooks.entries and await self.deliveries.wait_elsewhere(name, who.space):
            raise Problem(Text("webhooks.still_waiting", name=name))
        entry: Json = {"secret": secrets.token_hex(24), "chat": _key_of(chat)}
        warnings = []
        if words:
            graph, typed = await self.graph_words.read(chat, words)
            entry |= {"graph": graph.name, "inputs": fixed_inputs(graph, typed)}
            require_short_inputs(entry["inputs"])
            warnings = self.graph_words.if_closed(chat, graph)
        entry["admin"] = "" if who.role is Role.OWNER else who.identity

        # This is worded before the file has the secret: from then on, it is masked in every text.
        self._hand_over(chat, direct, name, entry["secret"])

        def add(data: dict[str, Any]) -> None:
            if name in map(folded, data):
                raise Problem(Text("webhooks.taken", name=name))
            data[name] = {key: value for key, value in entry.items() if value}

        await self.hooks.file.edit(add)
        await self.hooks.refresh()
        chat.audit("webhook added", f"{name} in {entry['chat']}", entry.get("graph", ""))
        line = await self._line(name, self.hooks.entries[name])
        added = Text("webhooks.added_in_group" if who.group else "webhooks.added", line=line)
        return Post(Text.lines([added, *warnings, *self._if_off()]))

    def _hand_over(self, chat: Chat, direct: Target, name: str, secret: str) -> None:
        sensor = self.replies.sensors.get("webhook")
        env = sensor.env if sensor else {}
        host, port = env.get("WEBHOOK_HOST") or "127.0.0.1", env.get("WEBHOOK_PORT") or "8766"
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/hooks/{name}"
        text = Text("webhooks.secret", name=name, url=url, secret=secret)
        self.replies.send(chat.change, Target(direct.sensor, direct.chat_id), Post(text))

    async def _remove(self, chat: Chat, name: str) -> Post:
        def remove(data: dict[str, Any]) -> None:
            for written in [each for each in data if folded(each) == name]:
                del data[written]

        hook = self.hooks.entries[name]
        waiting, _ = await self.deliveries.backlog(name)
        await self.hooks.file.edit(remove)
        await self.hooks.refresh()
        self.deliveries.drop(chat.change, name)
        chat.audit("webhook removed", f"{name} in {hook.chat}", hook.graph)
        dropped = [Text("webhooks.dropped", count=waiting)] if waiting else []
        return Post(Text.lines([Text("webhooks.removed", name=name), *dropped]))

    async def _line(self, name: str, hook: Webhook) -> Text:
        place = inline(self.replies.name_of(self.hooks.conversation_of(hook)), 200)
        does = Text("webhooks.reports", chat=place)
        if hook.graph:
            does = Text("webhooks.runs", graph=inline(hook.graph), chat=place)
        waiting, _ = await self.deliveries.backlog(name)
        state: Text | str = Text("webhooks.waiting", count=waiting) if waiting else ""
        if self.hooks.place_of(hook) is None:
            state = Text("webhooks.refusing")
        return Text("webhooks.line", name=name, does=does, state=state)

    def _if_off(self) -> list[Text]:
        return [] if self.supervisor.enabled_with("webhooks") else [Text("webhooks.sensor_off")]


def _key_of(chat: Chat) -> str:
    """Name a chat as `chats.json` does."""
    match chat.who.conversation:
        case GroupChat() as group:
            return group.identity
        case DirectChat(person):
            return person
    return OWNER_KEY
