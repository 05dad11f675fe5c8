"""/mcp: the servers' states, and logging in to those that use OAuth."""

import re
from dataclasses import dataclass

from bot.commands.framework import Chat, first_word, folded, owner_command
from bot.operations.configuring.masking import HIDDEN
from core.base.chat import Button, Post, command_word, fenced, inline
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.secrets import LOGIN_ADDRESS
from core.tools.mcp.server import Server, ServerState
from core.tools.mcp.servers import McpServers

_MOST_BUTTONS = 10
_LOGIN, _LOGOUT = ("login", "signin", "auth", "登录"), ("logout", "signout", "退出", "登出")
_STATES = {
    "connecting": Text("setup.mcp_connecting"),
    "ready": Text("setup.mcp_ready"),
    "login": Text("setup.mcp_login"),
    "failed": Text("setup.mcp_failed"),
    "disabled": Text("setup.mcp_disabled"),
}


@dataclass(frozen=True)
class McpCommand:
    mcp: McpServers
    home: Home

    def _redact(self, words: str) -> str:
        """Hide all but an action and a server's name: the rest may be a login's code."""
        known = (*_LOGIN, *_LOGOUT, *(folded(command_word(s.name)) for s in self.mcp.states()))
        return re.sub(r"\S+", lambda word: word[0] if folded(word[0]) in known else HIDDEN, words)

    @owner_command("mcp", Text("setup.about_mcp"), args="[login|logout NAME]", redact=_redact)
    async def servers(self, chat: Chat, words: str) -> Post:
        """List the servers, or log in or out. No answer repeats the words: they may hold a code."""
        await chat.step_aside()
        await self.mcp.refresh()
        action, name = first_word(words)
        if addresses := LOGIN_ADDRESS.findall(words):
            # In a Markdown link the last is whole. The address itself tells which server it is for.
            return await self._finish(chat, addresses[-1].replace("&amp;", "&"))
        if folded(action) in _LOGIN:
            return await _start(self._named(name, "login"))
        if folded(action) in _LOGOUT:
            server = self._named(name, "logout")
            outcome = await server.log_out()
            chat.audit("logged out", f"mcp {server.name}")
            return Post(outcome)
        return self._listing()

    def _listing(self) -> Post:
        if not (states := self.mcp.states()):
            return Post(Text("setup.no_mcp", path=self.home.root / "mcp_config.json"))
        buttons = [
            Button(Text("mcp.log_in", server=each.name), f"/mcp login {command_word(each.name)}")
            for each in states
            if each.state == "login"
        ]
        listing = Text("setup.mcp", lines=list(map(_line, states)))
        return Post(listing, tuple(buttons[:_MOST_BUTTONS]))

    def _named(self, words: str, action: str) -> Server:
        """Find the server that the words name. With none, the only one that has an address."""
        servers = self.mcp.remote()
        if not servers:
            raise Problem(Text("mcp.none_remote"))
        names = [command_word(server.name) for server in servers]
        exact = [server for server in servers if server.name == words]
        typed = folded(command_word(words.strip("`\"'“”")))
        alike = [server for server in servers if folded(command_word(server.name)) == typed]
        if found := exact or alike or (servers if len(servers) == 1 and not words else None):
            return found[0]
        was_pasted = "://" in words or folded(first_word(words)[0]) in map(folded, names)
        if action == "login" and was_pasted:
            raise Problem(Text("mcp.not_the_address"))
        raise Problem(Text("mcp.which_server", action=action, names=inline(", ".join(names), 1000)))

    async def _finish(self, chat: Chat, address: str) -> Post:
        server = await self.mcp.finish_login(address)
        if server.state.state == "login":
            raise Problem(Text("mcp.login_not_taken", state=_line(server.state)))
        chat.audit("logged in", f"mcp {server.name}")
        return Post(Text("mcp.logged_in", state=_line(server.state)))


def _line(server: ServerState) -> Text:
    detail: Text | str = ""
    if server.error:
        detail = Text("mcp.cause", cause=server.error)
    elif server.state == "ready" and server.tools == 1:
        detail = Text("mcp.one_tool")
    elif server.state == "ready":
        detail = Text("setup.mcp_tools", count=server.tools)
    return Text("setup.state", name=inline(server.name), state=_STATES[server.state], detail=detail)


async def _start(server: Server) -> Post:
    link, word = await (await server.login()).start(), command_word(server.name)
    name = inline(server.name)
    return Post(Text("mcp.login_link", name=name, server=word, link=link, copy=fenced(link)))
