import asyncio
import re

from core.base.conversation import OWNER_CHAT
from core.base.rights import Role
from core.tools.tool import Caller
from tests.fakes.bot import TOKEN
from tests.fakes.mcp_servers.unruly import entry


async def test_every_route_but_the_open_ones_needs_the_token(bot):
    assert await bot.api("GET", "/healthz", token=None) == (200, {"ok": True})
    routes = [
        route for route in bot.service.interface.admin.app.router.routes() if route.method != "HEAD"
    ]
    unguarded = ("/healthz", "/editor", "/editor/words.json", "/editor/{file}")
    guarded = [route for route in routes if route.resource.canonical not in unguarded]
    assert len(guarded) >= 4
    for route in guarded:
        path = re.sub(r"\{.*?\}", "x", route.resource.canonical)
        for token in (None, "wrong", TOKEN[:-1], "猫"):
            status, body = await bot.api(route.method, path, token)
            assert (status, body["error"]["code"]) == (401, "unauthorized")


async def test_an_empty_token_lets_nobody_in(bot):
    bot.configure(admin={"port": 0, "token": ""})
    assert (await bot.api("GET", "/api/status", token=" "))[0] == 401


async def test_errors_are_json_with_a_fitting_status(bot):
    for method, path, status in (("GET", "/api/nothing", 404), ("DELETE", "/api/status", 405)):
        got, body = await bot.api(method, path)
        assert got == status and set(body["error"]) == {"code", "message"}


async def test_status_and_sessions_show_what_has_happened(bot, provider):
    for text in ("plums", "more", "/new Trip"):
        await bot.chat.ask(text)
    provider.gate.clear()
    await bot.chat.say("one", "member")
    await provider.wait_for(3)
    await bot.chat.say("two", "member")
    status = (await bot.api("GET", "/api/status"))[1]
    assert (status["turns"], status["queues"]["inbox"]) == ({"running": 1, "ended": 2}, 1)
    assert status["tokens"]["calls"] == 2 and 0.4 < status["tokens"]["cached_share"] < 0.5

    listed = [s for s in (await bot.api("GET", "/api/sessions"))[1] if s["conversation"] == "owner"]
    assert [(s["title"], s["paradigm"], s["active"]) for s in listed] == [
        ("Trip", "default", True),
        ("plums", "default", False),
    ]


async def test_a_body_that_does_not_unzip_is_refused_and_is_no_error_of_the_service(bot):
    reader, writer = await asyncio.open_connection(*bot.url.removeprefix("http://").split(":"))
    head = f"POST /api/tools/uninstall HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n"
    writer.write(f"{head}Content-Encoding: gzip\r\nContent-Length: 7\r\n\r\nnot zip".encode())
    assert b" 400 " in await reader.read()
    writer.close()
    await bot.stop()
    assert not any("aiohttp" in log.read_text() for log in bot.home.state.glob("*.log"))


async def test_a_refresh_finds_the_tools_that_a_server_added_in_silence(bot):
    bot.write("mcp_config.json", {"mcpServers": {"a": entry()}})
    server = await bot.parts.mcp.find("a", Role.OWNER)
    await server.call("grow", {"tell": False}, Caller(Role.OWNER, OWNER_CHAT, "session"))
    assert "grown" not in server.known_tools
    assert await bot.api("POST", "/api/tools/mcp/refresh") == (200, {"servers": ["a"]})
    assert "grown" in server.known_tools
