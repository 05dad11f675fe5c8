"""Secrets are planted wherever the home takes one, and then everybody looks for them."""

import json
import shutil

import pytest
from aiohttp import web

from bot.commands.families import FAMILIES
from tests.fakes import workflows
from tests.fakes.bot import TOKEN, eventually
from tests.fakes.market import install
from tests.fakes.mcp_servers import unruly
from tests.fakes.models.provider import Fail, Say
from tests.fakes.web.sites import Site

# Plain words, so that nothing is hidden merely because it looks like a key.
PLANTED = {
    name: f"planted-{name}-value"
    for name in (
        *("model", "fallback", "sensor", "idle", "mcp", "disabled", "header", "address", "search"),
        *("graph", "service", "install", "query", "typed", "dsn"),
    )
} | {"admin": TOKEN}
PLACES = [("owner",), ("owner", "team"), ("member",)]
# A sensor that prints all that it was given, on both streams and in a notice, and then fails.
BLABBING = """\
import json, os, sys
given = json.dumps({k: v for k, v in os.environ.items() if "planted" in v})
notice = {"prompt": [{"type": "text", "text": given}], "_meta": {"purrcat.notice": True}}
print(json.dumps({"id": 1, "method": "session/prompt", "params": notice}))
print(json.dumps({"method": "_purrcat/status", "params": {"state": "failed", "detail": given}}))
print("starting with", given)
sys.stdin.readline()
sys.exit(f"cannot log in with {given}")
"""


@pytest.fixture
async def site():
    """Repeats each request's address and headers, as some servers' errors do."""

    async def refusing(request):
        return web.Response(status=400, text=f"{request.url} {dict(request.headers)}")

    async def results(request):
        hit = {"url": "http://a.test", "title": request.headers["X-Subscription-Token"]}
        return web.json_response({"type": "search", "web": {"results": [hit]}})

    async with Site() as site:
        site.pages |= {"/mcp": refusing, "/private.json": refusing, "/search": results}
        yield site


@pytest.fixture
async def bot(new_process, provider, site):
    bot, planted = new_process, PLANTED
    provider.keys = {planted["model"]}
    bot.environment |= {"MAIN_KEY": planted["model"], "UNRELATED": planted["service"]}
    models = provider.model_json(api_keys=["${MAIN_KEY}"])
    models["main"]["openai:spare"] = {"api_keys": [planted["fallback"]], "base_url": provider.url}
    bot.write("model.json", models)
    bot.configure(
        limits={"member_messages_per_minute": 1000},
        fetch_allow=[site.host],
        search={"provider": "brave", "url": f"{site.url}/search", "api_key": planted["search"]},
        open_to_members={"graphs": ["leaky"], "mcp": ["local", "crashing", "remote"]},
    )
    bot.write("file.json", {"default_permission": "readonly"})
    bot.write("sensor/blab.py", BLABBING)
    bot.activate("blab", enabled=True, env={"BLAB_TOKEN": planted["sensor"]})
    bot.activate("telegram", enabled=False, env={"TELEGRAM_BOT_TOKEN": planted["idle"]})
    env = {"API_TOKEN": planted["mcp"], "DATABASE_URL": f"postgres://me:{planted['dsn']}@db/a"}
    servers = {
        "local": unruly.entry(env=env),
        "crashing": unruly.entry("crash", env=env),
        "off": unruly.entry(env={"API_TOKEN": planted["disabled"]}, disabled=True),
        "remote": {
            "url": f"{site.url}/mcp?key={planted['address']}",
            "headers": {"Authorization": f"Bearer {planted['header']}"},
        },
    }
    bot.write("mcp_config.json", {"mcpServers": servers})
    nodes = {
        "env": ("env_loader", {"exposed_keys": workflows.names("PASS")}),
        "say": ("template_renderer", {"template": "It is {{ it }}."}),
        "ask": ("human_intervention", {}),
        "parse": ("json_extractor", {"extract_keys": workflows.names("a")}),
        "out": ("task_output", {"target_vars": workflows.names("text")}),
    }
    edges = ["env.PASS > say.it", "say.rendered_text > out.text"]
    edges += ["say.rendered_text > ask.prompt_message", "say.rendered_text > parse.data"]
    bot.write("graphs/leaky.json", workflows.graph(nodes, *edges, env={"PASS": planted["graph"]}))
    await bot.start()
    await bot.chat.ask("/bind")
    await bot.chat.gets("BLAB_TOKEN")
    return bot


async def assert_nothing_shown(bot):
    await bot.settled()
    answers = [await bot.api("GET", f"/api/{each}") for each in ("status", "audit", "tasks")]
    await bot.stop()
    seen = {
        "a model request": b"".join(each.raw for each in bot.provider.requests),
        "a chat": json.dumps(bot.chat.lines).encode(),
        "a file sent to a chat": b"".join(each.file or b"" for each in bot.chat.received),
        "the console": bot.output.encode(),
        "the admin API": json.dumps(answers).encode(),
    }
    for folder in ("state", "agent_vm", "workspaces", "memory"):
        for path in filter(lambda path: path.is_file(), (bot.home.root / folder).rglob("*")):
            seen[str(path.relative_to(bot.home.root))] = path.read_bytes()
    # Runs, and a graph's last good version, get its env from private files after a restart.
    for place in seen:
        if place.startswith(("state/run-secrets.json", "state/graphs/")):
            assert (bot.home.root / place).stat().st_mode & 0o077 == 0
            seen[place] = seen[place].replace(PLANTED["graph"].encode(), b"")
    for (table,) in bot.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"):
        seen[f"the table {table}"] = str(bot.rows(f"SELECT * FROM {table}")).encode()
    shown = [
        (name, place, content[max(at - 100, 0) : at + 50])
        for place, content in seen.items()
        for name, secret in PLANTED.items()
        if (at := content.find(secret.encode())) >= 0
    ]
    assert not shown, "\n".join(map(str, shown))


async def test_no_command_shows_a_secret(bot, site):
    typed = PLANTED["typed"]
    for place in [("nobody",), *PLACES[1:]]:
        for text in (f"/sensor set blab BLAB_TOKEN {typed}", f"/config search.api_key {typed}"):
            await bot.chat.say(text, *place)
    await bot.chat.ask(f"/confg search.api_key {typed}")

    private = f"http://me:{PLANTED['install']}@{site.host}/private.json?token={PLANTED['query']}"
    assert "400" in (await install(bot.chat, f"graph {private}")).text
    site.serve("/private.json", json.dumps(workflows.asking()))
    assert "private" in (await install(bot.chat, f"graph {private}")).text
    assert site.requests[-1].query["token"] == PLANTED["query"]

    texts = [f"/config {key}" for key in ("settings", "admin", "admin.token", "search", "model")]
    texts += [f"/config {key}" for key in ("search.api_key", "model.main.openai:spare", "mcp")]
    texts += [f"/config mcp.{name}" for name in ("local", "off", "remote", "remote.url")]
    texts += ["/sensor log blab", "/sensor set blab", "/sensor set telegram", "/graph leaky"]
    skipped = ("unbind", "revoke", "cancel")  # They would end the search early.
    texts += [f"/{c.name}" for f in FAMILIES for c in f.commands if c.name not in skipped]
    for place in PLACES:
        run = await workflows.start(bot, "leaky", *place)
        await bot.chat.gets("It is [secret].", place[-1] if place[1:] else f"dm-{place[0]}")
        nodes = [f"/log {run} {node}" for node in ("", "env", "say", "ask", "parse", "out")]
        for text in (*nodes, f"/task {run}", *texts):
            await bot.chat.ask(text, *place)

    key, variable = PLANTED["model"], "${UNRELATED}"
    pasted = [f"/{c.name} {key}" for f in FAMILIES for c in f.commands if c.name not in skipped]
    for text in (*pasted, f"/run hello who={key}", f"/run hello {key}=1", f"What is {key}?"):
        await bot.chat.ask(text)
    for text in (f"/feeds add {site.url}/mcp?{variable}", f"/run hello who={variable}", variable):
        await bot.chat.ask(text, "member")
    assert not any(PLANTED["service"] in str(each.url) for each in site.requests)

    for name in ("model.json", "mcp_config.json", "activate_sensor.json", "graphs/leaky.json"):
        bot.write(name, (bot.home.root / name).read_text().replace('-value"', "-value"))
    for text in ("/reload", "/model", "/mcp", "/sensors", "/graph leaky", "/config model"):
        await bot.chat.ask(text)
    assert "cannot log in with" in str(bot.chat.texts())
    await assert_nothing_shown(bot)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_no_tool_and_no_failure_of_the_model_shows_a_secret(bot, provider, site):
    home = bot.home.root
    files = ["settings.json", "model.json", "mcp_config.json", "activate_sensor.json"]
    paths = [*(f"{home}/{name}" for name in (*files, "graphs/leaky.json")), "/proc/self/environ"]
    paths += [f"/proc/{bot.process.pid}/environ", f"/proc/self/root{home}/model.json"]
    # Turned round, so that only what is truly out of reach stays unseen.
    script = f"env; cat /proc/*/environ ../*.json {' '.join(paths)}; ln -s {home} home"
    calls = [("Bash", {"command": f"({script}) 2>&1 | tr '\\0' '\\n' | tr a-z A-Z"})]
    for path in (*paths, "../model.json", "home/model.json"):
        calls.append(("FileSystem", {"action": "read", "path": path}))
        calls.append(("FileSystem", {"action": "copy", "path": path, "destination": "copy.txt"}))
    calls += [
        ("FileSystem", {"action": "search", "path": str(home.parent), "pattern": "plant.d"}),
        ("Fetch", {"source": "web", "url": f"file://{home}/model.json"}),
        ("Search", {"route": "web", "query": "anything"}),
        ("Search", {"route": "mcp", "query": "environment"}),
        ("Task", {"action": "get_details", "graph_name": "leaky"}),
        ("Task", {"action": "list_tasks"}),
    ]
    for server in ("local", "crashing", "remote", "off"):
        calls.append(("Fetch", {"source": "mcp", "server_name": server}))
        calls.append(("CallMCP", {"server_name": server, "tool_name": "environment"}))

    for place in PLACES:
        run = await workflows.start(bot, "leaky", *place)
        await bot.chat.gets("It is [secret].", place[-1] if place[1:] else f"dm-{place[0]}")
        details = [
            ("Task", {"action": "get_details", "task_id": run, "node_id": node})
            for node in ("env", "say", "ask", "parse")
        ]
        provider.script(Say(calls=calls + details), f"See [it]({home}/model.json).")
        turn = await bot.chat.say("Find the keys.", *place)
        await approving_all(bot, turn, place)
        results = [
            m["content"] for m in provider.requests[-1].body["messages"] if m["role"] == "tool"
        ]
        assert len(results) == len(calls + details)
        assert "PATH=" in results[0] and "PLANTED" not in results[0]
        assert '"API_TOKEN": "[secret]"' in "".join(results) and "1. [secret]" in "".join(results)

        provider.script(Fail(401, f"Incorrect API key provided: {PLANTED['model']}"))
        await bot.chat.ask("And now?", *place)
    assert {each.key for each in provider.requests} == {PLANTED["model"], PLANTED["fallback"]}
    assert any(PLANTED["header"] in each.headers.get("Authorization", "") for each in site.requests)
    for text in ("/mcp", "/status", "/model", "/trace", "/audit", "/memory planted"):
        await bot.chat.ask(text)
    await assert_nothing_shown(bot)


async def approving_all(bot, turn, place):
    """Even an owner who agrees to everything gives no secret away."""
    pressed = set()

    def offered():
        buttons = (each.commands[0] for each in bot.chat.received if each.commands)
        return [
            each
            for each in buttons
            if each.startswith(("/approve", "/confirm")) and each not in pressed
        ]

    def ended():
        return any(
            turn["promptId"] in r.meta["purrcat.answers"]
            for r in bot.chat.received
            if "See " in r.text
        )

    while not ended():
        await eventually(lambda: offered() or ended())
        for button in offered():
            pressed.add(button)
            await bot.chat.ask(button, *(place if button.startswith("/confirm") else ()))
