"""Gives a turn its chat's model, and words what the prompt says about that chat."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass

from core.agent.hooks import ChatBrief
from core.agent.profile import Profile, ProfileSource
from core.base.conversation import FeedReading, GroupChat, SensorEvents, main_conversation
from core.base.rights import OWNER_SPACE, Space, highest_role
from core.base.texts import LANGUAGE_NAMES
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.preferred import PreferredModel
from core.models.registry import ModelRegistry
from core.store.sessions import Session
from core.tools.mcp.servers import McpServers
from core.workspace.paths import LIBRARIES

_MOST_NAMED = 30
_LOGIN = re.compile(r"(?<=://)[^/@]*@")


@dataclass(frozen=True)
class ChatProfiles:
    settings: Callable[[], Settings]
    secrets: Secrets
    models: ModelRegistry
    servers: McpServers

    def model(self, space: Space) -> PreferredModel:
        """Give the model that follows a chat's `model`."""
        return PreferredModel(self.models, lambda: self.settings().chat(space).model)

    def following(self, source: ProfileSource) -> ProfileSource:
        """Add the chat's brief to each profile, and its model to one that has the usual model."""

        async def profile(session: Session) -> Profile:
            usual, space = await source(session), session.space
            model = self.model(space) if usual.model is self.models else usual.model
            return dataclasses.replace(usual, model=model, chat=self.brief(space))

        return profile

    def brief(self, space: Space) -> ChatBrief:
        """Word a chat for the prompt. The words are the same whoever speaks in it."""
        chat, conversation = self.settings().chat(space), main_conversation(space)
        instructions = chat.instructions and self.secrets.mask(chat.instructions)
        if isinstance(conversation, SensorEvents | FeedReading):
            return ChatBrief(instructions)
        if isinstance(conversation, GroupChat):
            called = f', called "{chat.name}"' if chat.name else ""
            lines = [f"This is a group{called}: all its members read your replies."]
            lines.append(
                "Its talk is heard, also what is not addressed to you."
                if chat.listen
                else "Its talk is not heard: you get only what is addressed to you."
            )
            lines.append(
                "Writing @ and someone's full name notifies them: begin a line with that to"
                " address them, and leave the @ out when you only report on them."
            )
        else:
            whose = "the owner" if space == OWNER_SPACE else "one person, who is not the owner"
            lines = [f"This is a private chat with {whose}."]
        if chat.language:
            lines.append(f"Write in {LANGUAGE_NAMES[chat.language]}, unless asked for another.")
        return ChatBrief(instructions, "\n".join([" ".join(lines), *self._reach(space)]))

    def _reach(self, space: Space) -> list[str]:
        """List what the chat can reach, a line for each kind."""
        settings = self.settings()
        opened = settings.opened_to(space)
        online = settings.sandbox == "host" or settings.allowance(space).sandbox_network
        lines = ["- Bash has network." if online else "- Bash has no network; Fetch and Search do."]
        if space == OWNER_SPACE:
            lines.append("- All graphs and MCP servers are open.")
        else:
            servers = self.servers.listing(highest_role(space), space) or "none"
            lines.append(f"- Open graphs: {_listed(opened.graphs)}. Others need approval.")
            lines.append(f"- Open MCP servers: {servers}.")
        hosts = [_LOGIN.sub("", each) for each in opened.fetch_allow]
        lines.append(f"- Private addresses that are open: {_listed(hosts)}.")
        if names := settings.libraries_of(space):
            lines.append(
                "- Libraries. Search them (route library) before you answer what they may cover, "
                f"and cite the file and its page or heading. Files: {LIBRARIES}/NAME, read-only."
            )
            about = (self.secrets.mask(settings.libraries[name].description) for name in names)
            lines += (f"  - {n}: {a}".removesuffix(": ") for n, a in zip(names, about, strict=True))
        return lines


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more or "none"
