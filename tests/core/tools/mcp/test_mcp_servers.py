import asyncio
import base64
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from PIL import Image

from core.base.errors import ToolError
from core.base.rights import Role
from tests.fakes.market import install
from tests.fakes.mcp_servers import unruly
from tests.fakes.mcp_servers.remote import ForgetfulServer
from tests.fakes.mcp_servers.unruly import TOOLS, entry
from tests.fakes.tool_use import call_mcp
from tests.fakes.web.sites import Site, never
from tests.fakes.web.tools import MEMBER, OWNER, Hands, event, until

TOKEN = "token-0123456789"
ROOT = Path(unruly.__file__).parents[3]


@pytest.fixture
async def hands(home):
    async with Hands(home) as hands:
        yield hands


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


def kept(home, server, name):
    path = home.state / "mcp" / server / name
    return path.read_text() if path.exists() else ""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def pid_of(hands, server):
    return int((await hands.call(server, "pid")).text)


async def test_tools_are_loaded_in_the_background_over_all_pages(hands):
    await hands.configure(a=entry("banner"), off=entry(disabled=True))
    assert [state.state for state in hands.servers.states()] == ["connecting", "disabled"]
    await until(lambda: hands.state("a").state == "ready")
    assert hands.state("a").tools == len(TOOLS)
    assert hands.reports == []
    with pytest.raises(ToolError, match="disabled"):
        await hands.call("off", "pid")


async def test_call_waits_for_a_server_that_is_connecting_and_others_do_not(hands, home):
    await hands.configure(slow=entry("gated"), quick=entry())
    waiting = asyncio.create_task(pid_of(hands, "slow"))
    await pid_of(hands, "quick")
    await until(lambda: kept(home, "slow", "pids"))
    assert not waiting.done()
    (home.state / "mcp/slow/gate").touch()
    assert [await waiting] == json.loads(kept(home, "slow", "pids"))


async def test_server_that_hangs_on_connect_fails_the_call_and_the_next_reconnects(hands, home):
    hands.set(limits={"mcp_seconds": 0.3})
    await hands.configure(slow=entry("gated"))
    with pytest.raises(ToolError, match=r"did not answer within 0\.3 seconds"):
        await hands.call("slow", "pid")
    assert hands.state("slow").state == "failed"
    hands.set(limits={})
    (home.state / "mcp/slow/gate").touch()
    assert is_running(await pid_of(hands, "slow"))


@pytest.mark.parametrize("habits", [(), ("parent",)])
async def test_server_that_dies_in_a_call_is_not_asked_twice(hands, home, habits):
    await hands.configure(a=entry(*habits), b=entry())
    first, other = await pid_of(hands, "a"), await pid_of(hands, "b")
    family = json.loads(kept(home, "a", "pids"))
    with pytest.raises(ToolError, match=r"(?s)exit code 1.*out of cheese.*may have taken effect"):
        await hands.call("a", "die")
    assert await pid_of(hands, "a") != first
    assert await pid_of(hands, "b") == other
    assert kept(home, "a", "calls").split() == ["pid", "die", "pid"]
    await until(lambda: not any(map(is_running, family)))
    assert hands.reports == []


async def test_after_a_time_out_a_responsive_server_is_kept(hands):
    await hands.configure(a=entry())
    first = await pid_of(hands, "a")
    hands.set(limits={"mcp_seconds": 0.1})
    with pytest.raises(ToolError, match="did not answer"):
        await hands.call("a", "ignore")
    hands.set(limits={})
    assert await pid_of(hands, "a") == first


async def test_after_a_time_out_a_frozen_server_is_replaced(hands, monkeypatch):
    await hands.configure(a=entry())
    first = await pid_of(hands, "a")
    monkeypatch.setattr("core.tools.mcp.connection._CHECK_SECONDS", 0.1)
    hands.set(limits={"mcp_seconds": 0.1})
    with pytest.raises(ToolError, match="did not answer"):
        await hands.call("a", "freeze")
    hands.set(limits={})
    assert await pid_of(hands, "a") != first
    assert not is_running(first)


async def test_cancelling_a_call_leaves_the_server_to_others(hands, home):
    await hands.configure(a=entry())
    first = await pid_of(hands, "a")
    call = asyncio.create_task(hands.call("a", "ignore"))
    await until(lambda: "ignore" in kept(home, "a", "calls"))
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled()
    assert await pid_of(hands, "a") == first


async def test_edit_restarts_only_what_changed_and_a_broken_file_changes_nothing(hands, home):
    await hands.configure(same=entry(), edited=entry(), gone=entry())
    same, edited, gone = [await pid_of(hands, name) for name in ("same", "edited", "gone")]
    await hands.configure(same=entry(), edited=entry(env={"DEBUG": True, "PORT": 80}))
    environment = json.loads((await hands.call("edited", "environment")).text)
    assert (environment["DEBUG"], environment["PORT"]) == ("true", "80")
    assert not is_running(edited)
    await until(lambda: not is_running(gone))
    (home.root / "mcp_config.json").write_text('{"mcpServers": {"same": {"args": "-y x"}}}')
    assert await pid_of(hands, "same") == same
    assert "mcpServers.same.args must be a list" in str(hands.reports[0])


async def test_removing_a_server_fails_the_call_that_it_was_running(hands, home):
    await hands.configure(a=entry())
    call = asyncio.create_task(hands.call("a", "ignore"))
    await until(lambda: kept(home, "a", "calls"))
    await hands.configure()
    with pytest.raises(ToolError, match="connection was closed"):
        await call


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({}, 'either "command" or "url"'),
        ({"command": "no-such-program -y x"}, 'arguments go in "args"'),
        ({"command": __file__}, "Permission denied"),
        (entry(cwd="nowhere"), "is not a folder"),
        (entry(env={"KEY": "${UNSET}"}), "UNSET, which is not set"),
        (entry(env={"A=B": "\0"}), "cannot be started"),
        (entry("endless-list"), "more than 2000 tools"),
        ({"url": "localhost/mcp"}, "must begin with http"),
        ({"url": "http://127.0.0.1/", "headers": {"X-Key": "密钥"}}, 'header "X-Key"'),
    ],
)
async def test_bad_entry_is_reported_once_and_harms_no_other(hands, bad, cause):
    await hands.configure(bad=bad, good=entry())
    for _ in range(2):
        with pytest.raises(ToolError, match=cause):
            await hands.call("bad", "pid")
    assert is_running(await pid_of(hands, "good"))
    assert [cause in str(report) for report in hands.reports] == [True]
    assert "不可用" in hands.reports[0].render("zh")
    assert hands.servers.listing(Role.OWNER) == "bad, good"


async def test_failed_server_is_tried_again_without_a_call(hands, home):
    await hands.configure(a=entry(cwd="later"))
    await until(lambda: hands.state("a").state == "failed")
    (home.root / "later").mkdir()
    async with asyncio.timeout(90):
        while hands.state("a").state != "ready":
            await asyncio.sleep(0.1)
            await hands.servers.refresh()
    assert hands.state("a").error is None


async def test_server_gets_its_own_secrets_and_none_of_the_service(hands, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-service")
    hands.environ |= {"MY_TOKEN": TOKEN, "CITY": "Hangzhou, China"}
    await hands.configure(a=entry(env={"LOGIN": "${MY_TOKEN}", "PLACE": "${CITY}"}))
    environment = json.loads((await hands.call("a", "environment")).text)
    assert "OPENAI_API_KEY" not in environment
    assert (environment["LOGIN"], environment["PLACE"]) == ("[secret]", "Hangzhou, China")


async def test_server_is_told_the_mirrors_that_npx_and_uvx_read(hands, monkeypatch):
    mirrors = {"npm_config_registry": "http://npm.test/", "UV_DEFAULT_INDEX": "http://python.test/"}
    for name, address in mirrors.items():
        monkeypatch.setenv(name, address)
    await hands.configure(a=entry())
    assert mirrors.items() <= json.loads((await hands.call("a", "environment")).text).items()


async def test_failure_quotes_the_masked_log_to_the_owner_alone(hands, home):
    hands.set(open_to_members={"mcp": ["a"]})
    await hands.configure(a=entry("crash", "--api-key", "key-in-args", env={"API_TOKEN": TOKEN}))
    with pytest.raises(ToolError, match=r"cannot log in with \[secret\]") as failure:
        await hands.call("a", "pid")
    log = (home.state / "logs/mcp-a.log").read_text()
    for text in (failure.value, hands.state("a").error, hands.reports[0], log):
        assert "cannot log in" in str(text)
        assert TOKEN not in str(text)
        assert "key-in-args" not in str(text)
    for caller in (MEMBER, replace(MEMBER, role=Role.OWNER), replace(OWNER, role=Role.MEMBER)):
        with pytest.raises(ToolError, match=r"the owner can see why with /mcp\.$"):
            await hands.use("CallMCP", caller, server_name="a", tool_name="pid")


async def test_log_stays_small_however_much_is_printed(hands, home):
    await hands.configure(a=entry())
    await hands.call("a", "complain", text="grumble\n", times=400_000)
    await hands.call("a", "complain", text="no line end ", times=200_000)
    await hands.servers.close()
    sizes = [path.stat().st_size for path in (home.state / "logs").iterdir()]
    assert len(sizes) == 2
    assert max(sizes) <= 256 * 1024


async def test_list_of_tools_follows_the_server(hands):
    await hands.configure(telling=entry(), silent=entry())
    await hands.call("telling", "grow", tell=True)
    await until(lambda: hands.state("telling").tools == len(TOOLS) + 1)
    await hands.call("silent", "grow", tell=False)
    assert not (await hands.call("silent", "grown")).failed


async def test_list_of_tools_follows_a_server_of_the_newer_protocol(hands):
    script = str(ROOT / "tests/fakes/mcp_servers/modern.py")
    await hands.configure(a={"command": sys.executable, "args": [script]})
    assert (await hands.call("a", "grow")).text >= "2026"
    await until(lambda: hands.state("a").tools == 2)


async def test_results_of_every_kind_reach_the_model(hands):
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    picture = {"type": "image", "data": data, "mimeType": "image/png"}
    await hands.configure(a=entry())
    content = [
        picture,
        picture | {"data": data[:60]},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "周报"}},
        {"type": "resource_link", "uri": "note://2", "name": "Two"},
    ]
    output = await hands.call("a", "echo", content=content)
    assert [each.data for each in output.pictures] == [data]
    assert output.text.splitlines() == [
        "[image/png: attached, saved as /agent_vm/mcp/echo.png]",
        "[image/png: saved as /agent_vm/mcp/echo-2.png]",
        "[audio/wav: saved as /agent_vm/mcp/echo.wav]",
        "note://1:",
        "周报",
        "[Two](note://2)",
    ]
    assert len((await hands.call("a", "echo", content=[picture] * 20)).pictures) == 8
    output = await hands.call("a", "echo", content=[], structuredContent={"n": 1}, isError=True)
    assert (output.text, output.failed) == ('{"n": 1}', True)
    output = await hands.call("a", "refuse")
    assert output.failed
    assert "Not like that" in output.text
    with pytest.raises(ToolError, match="ValidationError"):
        await hands.call("a", "echo", content="not a list")


async def test_a_binary_resource_is_saved_in_the_callers_workspace_within_its_quota(hands, home):
    async def fetch(uri, raw):
        resource = {"uri": uri, "blob": base64.b64encode(raw).decode()}
        content = {"content": [{"type": "resource", "resource": resource}]}
        call = {"server_name": "a", "tool_name": "echo", "arguments": content}
        return (await hands.use("CallMCP", MEMBER, **call)).text

    hands.set(open_to_members={"mcp": ["a"]}, limits={"workspace_bytes": 100})
    hands.secrets.add(TOKEN)
    await hands.configure(a=entry())
    folder = home.workspace(MEMBER.space) / "mcp"
    assert "saved as /agent_vm/mcp/_a_b.gz]" in await fetch("x://y/..%2Fa%20b.gz?v=1", b"\xff\0")
    assert (folder / "_a_b.gz").read_bytes() == b"\xff\0"
    await fetch("x://y/env", f"KEY={TOKEN}".encode())
    assert (folder / "env.bin").read_text() == "KEY=[secret]"
    assert "not saved. This chat's workspace has no room" in await fetch("x://y/big", bytes(200))


async def test_rights_decide_between_running_asking_and_refusing(hands, home):
    hands.set(open_to_members={"mcp": ["Open"]})
    await hands.configure(open=entry(), private=entry())

    async def prepare(caller, server, tool="pid"):
        arguments = {"server_name": server, "tool_name": tool}
        return await hands.tools["CallMCP"].prepare(arguments, caller)

    assert (await prepare(OWNER, "private")).approval is None
    assert (await prepare(MEMBER, "open")).approval is None
    asked = (await prepare(MEMBER, "PRIVATE")).approval
    assert asked.grant == "mcp private.pid"
    assert str(asked.what) == 'Use the tool "pid" of the MCP server "private".'
    assert kept(home, "private", "calls") == ""
    reading = {"source": "mcp", "server_name": "private"}
    assert (await hands.tools["Fetch"].prepare(reading, MEMBER)).approval
    with pytest.raises(ToolError, match="event"):
        await prepare(event(), "open")
    assert (await prepare(OWNER, "open")).read_only
    assert not (await prepare(OWNER, "open", "echo")).read_only
    roles = (Role.OWNER, Role.MEMBER, Role.EVENT)
    assert [hands.servers.listing(role) for role in roles] == ["open, private", "open", ""]
    with pytest.raises(ToolError, match=r'"privat"\. The servers are: open\.$'):
        await prepare(MEMBER, "privat")


async def test_mistakes_get_the_way_to_correct_them(hands):
    await hands.configure(weather=entry())
    with pytest.raises(ToolError, match='Did you mean "weather"'):
        await hands.call("wether", "pid")
    with pytest.raises(ToolError, match='Did you mean "getWeather"'):
        await hands.call("weather", "get_weather")
    with pytest.raises(ToolError, match=r'lacks city.*"city":\{"type":"string"\}'):
        await hands.call("weather", "getWeather")
    given = {"server_name": "weather", "tool_name": "getWeather", "arguments": '{"city": "Xi an"}'}
    assert not (await hands.use("CallMCP", **given)).failed


@pytest.mark.parametrize("names", [["getWeather"], "getWeather", '["getWeather"]'])
async def test_fetch_gives_the_schemas_that_were_asked_for(hands, names):
    await hands.configure(a=entry())
    output = await hands.use("Fetch", source="mcp", server_name="a", tool_names=names)
    assert '"required":["city"]' in output.text
    assert "echo" not in output.text


async def test_close_ends_a_stubborn_server_and_its_children(hands, home):
    before = set(psutil.Process().children(recursive=True))
    await hands.configure(a=entry("stubborn", "parent"), b=entry("gated"))
    await hands.call("a", "pid")
    await hands.servers.close()
    await until(lambda: not any(map(is_running, json.loads(kept(home, "a", "pids")))))
    assert set(psutil.Process().children(recursive=True)) <= before
    await hands.servers.refresh()
    assert (hands.servers.states(), hands.reports) == ([], [])


SERVICE = """
import asyncio, pathlib, sys
from core.config.home import Home
from tests.fakes.mcp_servers.unruly import entry
from tests.fakes.web.tools import Hands

async def main():
    hands = Hands(Home(pathlib.Path(sys.argv[1])))
    await hands.configure()
    await hands.skills.listing()
    print([name for name in ("mcp", "anyio", "yaml", "bs4") if name in sys.modules], flush=True)
    await hands.configure(a=entry("stubborn", "parent"))
    await hands.call("a", "freeze")

asyncio.run(main())
"""


async def test_sdk_loads_on_first_use_and_no_server_survives_kill_9(home):
    service = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SERVICE, home.root, cwd=ROOT, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await service.stdout.readline() == b"[]\n"
        await until(lambda: kept(home, "a", "calls"))
        family = [child.pid for child in psutil.Process(service.pid).children(recursive=True)]
    finally:
        service.kill()
        await service.wait()
    assert set(json.loads(kept(home, "a", "pids"))) <= set(family)
    await until(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(("path", "status"), [("/mcp", 404), ("/mcp", 400), ("/events", 404)])
async def test_expired_session_fails_one_call_and_the_next_reconnects(hands, site, path, status):
    server = ForgetfulServer(site)
    server.unknown_session = status
    await hands.configure(a={"url": site.url + path})
    await hands.call("a", "pid")
    server.sessions.clear()
    with pytest.raises(ToolError, match="its session has expired"):
        await hands.call("a", "echo")
    assert (await hands.call("a", "grow")).text == "x"
    assert server.calls == ["pid", "grow"]


@pytest.mark.parametrize("path", ["/mcp", "/events"])
async def test_connection_that_breaks_in_a_call_does_not_repeat_it(hands, site, path):
    server = ForgetfulServer(site)
    await hands.configure(a={"url": site.url + path})
    with pytest.raises(ToolError, match="connection was closed"):
        await hands.call("a", "die")
    await hands.call("a", "pid")
    assert server.calls == ["die", "pid"]


async def test_event_stream_that_ends_while_idle_costs_no_call(hands, site):
    server = ForgetfulServer(site)
    await hands.configure(a={"url": f"{site.url}/events", "type": "SSE"})
    await hands.call("a", "pid")
    server.hang_up()
    await until(lambda: hands.state("a").state != "ready")
    assert (await hands.call("a", "pid")).text == "x"


@pytest.mark.parametrize("path", ["/mcp", "/events"])
async def test_headers_carry_the_key_and_no_log_does(hands, site, path, caplog):
    caplog.set_level("DEBUG")
    ForgetfulServer(site, TOKEN)
    url, hands.environ["KEY"] = f"{site.url}{path}?key=key-in-the-url", TOKEN
    await hands.configure(
        good={"url": url, "headers": {"Authorization": "Bearer ${KEY}"}}, bad={"url": url}
    )
    assert (await hands.call("good", "pid")).text == "x"
    with pytest.raises(ToolError, match=r'HTTP 401\. Check the key in "headers"'):
        await hands.call("bad", "pid")
    ours = [r.getMessage() for r in caplog.records if not r.name.startswith("aiohttp")]
    assert not any("key-in-the-url" in line or TOKEN in line for line in ours)


async def test_wrong_address_says_what_is_wrong(hands, site):
    await hands.configure(a={"url": f"{site.url}/wrong", "type": "streamable-http"})
    with pytest.raises(ToolError, match=r'HTTP 404\. Check "url"'):
        await hands.call("a", "pid")
    site.pages["/wrong"] = never
    hands.set(limits={"mcp_seconds": 0.2})
    with pytest.raises(ToolError, match="did not answer"):
        await hands.call("a", "pid")


@pytest.mark.parametrize("path", ["", "/mcp", "/events"])
async def test_message_past_the_limit_fails_its_call_alone(hands, site, path):
    ForgetfulServer(site)
    hands.set(limits={"line_bytes": 2_000_000})
    await hands.configure(a={"url": site.url + path} if path else entry())
    with pytest.raises(ToolError, match="2000000"):
        await hands.call("a", "flood", size=2_100_000)
    assert len((await hands.call("a", "flood", size=1_500_000)).text) == 1_500_000


@pytest.mark.parametrize("path", ["", "/mcp", "/events"])
async def test_message_of_too_many_values_fails_its_call_alone(hands, site, path):
    ForgetfulServer(site)
    await hands.configure(a={"url": site.url + path} if path else entry())
    with pytest.raises(ToolError, match="too many JSON values"):
        await hands.call("a", "flood", lists=140_000)
    for _ in range(2):  # Each message is weighed by itself.
        assert (await hands.call("a", "flood", lists=70_000)).text.count("[]") == 70_000


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_new_server_does_not_inherit_the_working_folder_of_its_name(bot, by_hand):
    def pasted(*arguments):
        return f"mcp {json.dumps({'mcpServers': {'a': entry(*arguments)}})}"

    await install(bot.chat, pasted())
    await call_mcp(bot, "a", "pid")
    (data := bot.home.state / "mcp/a/notes.db").write_text("mine")
    await install(bot.chat, pasted("newer"))
    assert data.exists(), "an update keeps it"
    if by_hand:
        bot.write("mcp_config.json", {"mcpServers": {}})
    else:
        assert "state/edited" in await bot.chat.ask("/uninstall mcp a")
        assert not data.exists()  # A server that is just starting may make the folder anew.
    await install(bot.chat, pasted())
    assert (await call_mcp(bot, "a", "pid")).isdigit()
    assert not data.exists()
    (kept,) = bot.home.state.glob("edited/*/state/mcp/a/notes.db")
    assert kept.read_text() == "mine"


async def test_an_uninstall_leaves_a_folder_that_another_server_uses(bot):
    bot.write("mcp_config.json", {"mcpServers": {"a.b": entry(), "a b": entry()}})
    await call_mcp(bot, "a b", "pid")
    await bot.chat.ask("/uninstall mcp a.b")
    assert list(bot.read("mcp_config.json")["mcpServers"]) == ["a b"]
    assert (bot.home.state / "mcp/a_b").is_dir()
