"""Entries copied from other MCP clients, with their spellings of a variable."""

import json
from pathlib import Path

import pytest

from tests.fakes.mcp_servers.remote import ForgetfulServer
from tests.fakes.mcp_servers.unruly import entry
from tests.fakes.tool_use import call_mcp
from tests.fakes.web.sites import Site

TOKEN = "token-0123456789"
FILLED = {
    "${SHOP_TOKEN}": TOKEN,
    "${env:SHOP_TOKEN}": TOKEN,  # VS Code, Cursor, Windsurf
    "${env.SHOP_TOKEN}": TOKEN,
    "${localEnv:SHOP_TOKEN}": TOKEN,
    "${SHOP_TOKEN:-none}": TOKEN,  # Claude Code
    "{env:SHOP_TOKEN}": TOKEN,  # OpenCode
    "${{ secrets.SHOP_TOKEN }}": TOKEN,  # Continue
    "$SHOP_TOKEN": TOKEN,  # Gemini CLI
    "%SHOP_TOKEN%": TOKEN,
    "$env:SHOP_TOKEN": TOKEN,  # PowerShell
    "--town=$Env:TOWN/x": "--town=Xi'an/x",
    "$$env:TOWN $${{TOWN}}": "$env:TOWN ${{TOWN}}",
    "${text:{{TOWN}} $TOWN} ${TOWN}": "{{TOWN}} $TOWN Xi'an",
    "Bearer $SHOP_TOKEN": f"Bearer {TOKEN}",
    "db://$TOWN:${env:SHOP_TOKEN}@host/$": f"db://Xi'an:{TOKEN}@host/$",
    "${NOT_SET:-http://localhost:3111}": "http://localhost:3111",
    "${NOT_SET:-${TOWN}/x}": "Xi'an/x",
    "a${NOT_SET:-}b": "ab",
    "${env:NOT_SET:8080}": "8080",
    "${userHome}${/}notes${pathSeparator}a": f"{Path.home()}/notes/a",
    "${TEMPLATE}": "${TOWN} $TOWN",
    "$${TOWN} $$TOWN": "${TOWN} $TOWN",
}
KEPT = ["pa$$word", "$2b$10$ABCDEF", "$X9QK2", "US$ 5", "q=%E5%A4%A9%20ABC%20", '{"env":{"a":1}}']
KEPT += ["{{.Names}}", "*.{md,txt}", "/items/{id}", "log(process.env.TOWN)"]
OTHERS = ["{{TOWN}}", "{{ env.TOWN }}", "{TOWN}", "$(TOWN)", "$env.TOWN", "os.environ/TOWN"]
UNKNOWN = {
    **{text: f"`{text}`" for text in OTHERS},
    "Bearer {{sk-live-0123456789}}": "`${…}`",
    "$env:NOT_SET": "NOT_SET, which is not set",
    "${input:api-key}": "`${input:api-key}`",
    "${workspaceFolder}/src": "`${workspaceFolder}`",
    "${config:python.path}": "`${config:python.path}`",
    "${user_config.api_key}": "`${user_config.api_key}`",
    "${{ inputs.key }}": "`${{ inputs.key }}`",
    "{file:~/.key}": "`{file:~/.key}`",
    "${sk-live-0123456789}": "`${…}`",
    "${env:NOT_SET}": "NOT_SET, which is not set",
    "$NOT_SET": "NOT_SET, which is not set",
    "%APPDATA%\\notes": "APPDATA, which is not set",
}


@pytest.fixture
async def bot(new_bot, monkeypatch):
    for name, value in {"SHOP_TOKEN": TOKEN, "TOWN": "Xi'an", "TEMPLATE": "${TOWN} $TOWN"}.items():
        monkeypatch.setenv(name, value)
    return await new_bot.start()


async def started_with(bot, server):
    server = server | {"env": {**server.get("env", {}), "RECORD_START": "1"}}
    bot.write("mcp_config.json", {"mcpServers": {"a": server}})
    assert (await call_mcp(bot, "a", "pid")).isdigit()
    return json.loads((bot.home.state / "mcp/a/started").read_text())


async def test_each_spelling_is_filled_in_and_other_text_is_kept(bot):
    cases = FILLED | {text: text for text in KEPT}
    env = {f"V{number}": text for number, text in enumerate(cases)}
    got = await started_with(bot, entry(*cases, env=env))
    assert dict(zip(cases, got["args"], strict=True)) == cases
    assert {text: got["env"][name] for name, text in env.items()} == cases


async def test_a_secret_in_another_spelling_is_masked_and_can_be_set_from_the_chat(bot):
    await started_with(bot, entry(env={"LOGIN": "${env:SHOP_TOKEN}"}))
    assert json.loads(await call_mcp(bot, "a", "environment"))["LOGIN"] == "[secret]"
    await bot.chat.ask("/config mcp.a.env.PLACE ${env:TOWN}")
    assert json.loads(await call_mcp(bot, "a", "environment"))["PLACE"] == "Xi'an"
    assert "cannot be filled in" in await bot.chat.ask("/config mcp.a.env.PLACE ${input:place}")


async def test_an_argument_may_name_a_variable_of_its_own_entry(bot):
    server = entry("Authorization:${AUTH_HEADER}", env={"AUTH_HEADER": "Bearer $SHOP_TOKEN"})
    assert (await started_with(bot, server))["args"] == [f"Authorization:Bearer {TOKEN}"]


async def test_a_shell_fills_in_its_own_script(bot):
    script = 'PLACE=here; exec "$@" $PLACE ${PLACE:-none} ${PLACE%re} "${TOWN}"'
    server = {"command": "/bin/sh", "args": ["-ec", script, "sh", entry()["command"]]}
    server["args"] += entry()["args"]
    assert (await started_with(bot, server))["args"] == ["here", "here", "he", "Xi'an"]


async def test_an_address_and_its_headers_are_filled_in(bot, monkeypatch):
    async with Site() as site:
        ForgetfulServer(site, TOKEN)
        monkeypatch.setenv("SHOP_HOST", site.host)
        headers = {"Authorization": "Bearer ${env:SHOP_TOKEN}"}
        server = {"url": "http://${env:SHOP_HOST}/mcp", "headers": headers}
        bot.write("mcp_config.json", {"mcpServers": {"a": server}})
        assert await call_mcp(bot, "a", "pid") == "x"


async def test_any_other_spelling_is_reported_and_its_server_is_not_started(bot):
    servers = {f"s{number}": entry(env={"V": text}) for number, text in enumerate(UNKNOWN)}
    bot.write("mcp_config.json", {"mcpServers": servers})
    assert 'its "env.V" in mcp_config.json holds' in await call_mcp(bot, "s0", "pid")
    lines = (await bot.chat.ask("/mcp")).splitlines()[1:]
    for line, cause in zip(lines, UNKNOWN.values(), strict=True):
        assert "failed" in line
        assert cause in line
    assert not (bot.home.state / "mcp").exists()
