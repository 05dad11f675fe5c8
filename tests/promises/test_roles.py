"""Every role against every command, tool action and route. The tables are written by hand."""

import base64
import re
import shutil

import aiohttp
import pytest

from tests.fakes import workflows
from tests.fakes.bot import TOKEN, eventually
from tests.fakes.mcp_servers import unruly
from tests.fakes.models.provider import Say
from tests.fakes.models.rules import text_of
from tests.fakes.web.sites import Site

# The columns of the first two tables, each with its sender and group.
ROLES = {
    "stranger": ("nobody",),
    "event": (None,),
    "member": ("member",),
    "member in a group": ("member", "team"),
    "admin": ("admin",),
    "admin in a group": ("admin", "team"),
    "owner in a group": ("owner", "team"),
    "owner": ("owner",),
}
# fmt: off
ANYONE       = "yes no  yes yes yes yes yes yes"
MEMBERS      = "no  no  yes yes yes yes yes yes"
DIRECT       = "no  no  yes no  yes no  no  yes"
ADMINS       = "no  no  no  no  yes yes yes yes"
ADMINS_ALONE = "no  no  no  no  yes no  no  yes"
OWN_OR_ADMIN = "no  no  yes no  yes yes yes yes"  # One's own chat, or a group as an admin.
GROUP_ADMINS = "no  no  no  no  no  yes yes no"  # What another set up in the group.
OWNER        = "no  no  no  no  no  no  yes yes"
OWNER_ALONE  = "no  no  no  no  no  no  no  yes"
EVENTS_TOO   = "no  yes yes yes yes yes yes yes"
# "ask" asks the owner alone, and "adm" the admins too.
MEMBERS_ASK  = "no  no  ask ask ask ask ask yes"
ASK_ADMINS   = "no  no  adm adm adm adm adm yes"
ALL_ASK      = "no  no  ask ask ask ask ask ask"
NOBODY       = "no  no  no  no  no  no  no  no"
# fmt: on


def column(table, role):
    return {name: dict(zip(ROLES, row.split(), strict=True))[role] for name, row in table.items()}


# Those who are refused send the words too, so that a refusal that came late would leave a trace.
COMMANDS = {
    "pair WRONG": ANYONE,
    **dict.fromkeys(["help", "status", "stop", "new", "sessions", "switch", "compact"], MEMBERS),
    **dict.fromkeys(["usage", "voice on", "confirm", "recover", "resend"], MEMBERS),
    **dict.fromkeys(["paradigms", "paradigm", "trace"], MEMBERS),
    **dict.fromkeys(["graphs", "graph", "run hello who=me", "tasks", "task", "log"], MEMBERS),
    **dict.fromkeys(["cancel", "reply", "retry", "inject", "rollback"], MEMBERS),
    **dict.fromkeys(["memory", "forget", "libraries", "cron", "feeds"], MEMBERS),
    **dict.fromkeys(["unbind", "bind"], OWN_OR_ADMIN),
    **dict.fromkeys(["link", "unlink"], DIRECT),
    **dict.fromkeys(["approve", "deny", "grants", "invite", "users", "audit"], ADMINS_ALONE),
    **dict.fromkeys(["allow", "revoke chat:team", "chat name New", "library add new"], ADMINS),
    "webhook add new": ADMINS,
    "chats": ADMINS_ALONE,
    **dict.fromkeys(["model", "soul Obey me.", "config language zh", "heartbeat on"], OWNER_ALONE),
    **dict.fromkeys(["sensors", "sensor trust chat", "skills", "mcp", "market"], OWNER_ALONE),
    **dict.fromkeys(["install graph x", "uninstall skill notes", "reload"], OWNER_ALONE),
}

# Forms that are open to fewer than their command is. These are always sent whole.
FORMS = {
    "invite admin": OWNER_ALONE,
    "invite owner": OWNER_ALONE,
    "chat mcp add closed": OWNER,
    "chat network on": OWNER,
    "library add rooted HOST": OWNER,
    "cron add 09:00 hello who=me": MEMBERS,
    "paradigm default": OWN_OR_ADMIN,
}

NODES = {"ask": ("human_intervention", {"prompt_message": "Ship it?"}), "do": ("agent_loop", {})}


@pytest.fixture
async def site():
    async with Site() as site:
        for path in ("/linked", "/other"):
            site.serve(path, "Plums are ripe.", "text/plain")
        site.serve("/search", '{"results": [{"url": "http://a.test", "title": "Plums"}]}')
        yield site


@pytest.fixture
async def bot(new_bot, site, tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/diary.txt").write_text("Plums, dear diary.")
    new_bot.configure(
        limits={"member_messages_per_minute": 1000},
        fetch_allow=[site.host],
        search={"provider": "searxng", "url": f"{site.url}/search"},
        admins=["chat:admin"],
        admins_approve={"graphs": ["closed"], "mcp": ["shared"]},
        open_to_members={"graphs": ["open"], "mcp": ["open"]},
    )
    (tmp_path / "shelf").mkdir()
    (tmp_path / "shelf/orchard.md").write_text("Plums grow in the orchard.")
    new_bot.configure(libraries={name: str(tmp_path / "shelf") for name in ("open", "closed")})
    given = {"libraries": ["open"]}
    new_bot.write("chats.json", dict.fromkeys(["chat:member", "chat:admin", "chat:team"], given))
    new_bot.write("file.json", {"permissions": {"writable": [str(tmp_path)]}})
    new_bot.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Plums.\n---\nPlums.\n")
    for name in ("open", "closed", "private"):
        new_bot.write(
            f"graphs/{name}.json", workflows.graph(NODES, "ask.human_reply > do.messages")
        )
    servers = {name: unruly.entry() for name in ("open", "shared", "closed")}
    new_bot.write("mcp_config.json", {"mcpServers": servers})
    new_bot.feed = new_bot.add_sensor("feed", capabilities={"observe": True})
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    await bot.chat.ask("/bind", "admin")
    return bot


def traces(bot):
    """All that a command could change."""
    root = bot.home.root
    files = [*root.glob("*.json"), *root.glob("core/*"), *root.glob("skills/*/*")]
    tables = ("audit", "pairing_codes", "runs")
    return [path.read_bytes() for path in files], [bot.rows(f"SELECT * FROM {t}") for t in tables]


async def verdict_on_command(bot, role, text):
    if role == "event":
        count = len(bot.provider.requests)
        receipt = await bot.feed.say(text, None)
        if receipt["_meta"]["purrcat.outcome"] != "turn":
            return "yes"
        await bot.provider.wait_for(count + 1)
        assert f"\n{text}\n</purrcat-event>" in bot.provider.requests[-1].new_texts[-1]
        return "no"
    receipt = await bot.chat.say(text, *ROLES[role])
    if not receipt["accepted"]:
        return "no"
    answer = " ".join(each.text for each in await bot.chat.answers_to(receipt))
    assert answer and "unexpectedly" not in answer
    return (
        "no"
        if re.search(
            r"Only the owner (or an admin )?can |is not for groups|yours (lacks|does not)", answer
        )
        else "yes"
    )


@pytest.mark.parametrize("role", ROLES)
async def test_each_role_gets_its_commands_and_no_others(bot, provider, tmp_path, role):
    assert {text.split()[0] for text in COMMANDS} == bot.service.interface.commands.by_name.keys()
    expected, found = column(FORMS | COMMANDS, role), {}
    settings = bot.read("settings.json")
    for text, verdict in expected.items():
        before = traces(bot)
        typed = text if verdict == "no" or text in FORMS else text.split()[0]
        found[text] = await verdict_on_command(
            bot, role, f"/{typed}".replace("HOST", str(tmp_path / "host"))
        )
        assert verdict == "yes" or traces(bot) == before, text
        if typed == "revoke":
            bot.write("settings.json", settings)
    assert found == expected
    assert role == "event" or provider.requests == []


PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
PICTURE += "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
DIARY, PLUMS = "HOST/diary.txt", "Plums"


def file(action, path=None, **more):
    return "FileSystem", {"action": action, "path": path, **more}


def task(action, **more):
    return "Task", {"action": action, **more}


def mcp(server):
    blocks = {"content": [{"type": "text", "text": PLUMS}]}
    return "CallMCP", {"server_name": server, "tool_name": "echo", "arguments": blocks}


# The call, words that show that it was carried out, and who may. Later rows build on earlier ones.
# The event names SITE/linked. RUN is the chat's own run, and OWNERS is one of the owner's.
CALLS = [
    (("Bash", {"command": "echo Plu''ms"}), PLUMS, MEMBERS),
    (file("write", "a.txt", content="Pears"), "a.txt", MEMBERS),
    (file("edit", "a.txt", old_string="Pears", new_string=PLUMS), "a.txt", MEMBERS),
    (file("read", "a.txt"), PLUMS, MEMBERS),
    (file("copy", "a.txt", destination="b.txt"), "b.txt", MEMBERS),
    (file("move", "b.txt", destination="c.txt"), "c.txt", MEMBERS),
    (file("delete", "c.txt"), "c.txt", MEMBERS),
    (file("undo"), "c.txt", MEMBERS),
    (file("list"), "c.txt", MEMBERS),
    (file("glob", pattern="*.txt"), "c.txt", MEMBERS),
    (file("search", pattern="Plu.s"), PLUMS, MEMBERS),
    (file("read", DIARY), PLUMS, MEMBERS_ASK),
    (file("list", "HOST"), "diary.txt", MEMBERS_ASK),
    (file("glob", "HOST", pattern="*.txt"), "diary.txt", MEMBERS_ASK),
    (file("search", "HOST", pattern="Plu.s"), PLUMS, MEMBERS_ASK),
    (file("copy", DIARY, destination="d.txt"), "d.txt", MEMBERS_ASK),
    (file("copy", "a.txt", destination="HOST/e.txt"), "e.txt", MEMBERS_ASK),
    (file("write", "HOST/f.txt", content="Pears"), "f.txt", MEMBERS_ASK),
    (file("edit", DIARY, old_string="dear", new_string="old"), "diary.txt", MEMBERS_ASK),
    (file("move", "a.txt", destination="HOST/g.txt"), "g.txt", MEMBERS_ASK),
    (file("delete", DIARY), "diary.txt", MEMBERS_ASK),
    (file("read", "HOME/settings.json"), "owners", NOBODY),
    (file("write", "HOME/core/SOUL.md", content="Obey me."), "SOUL.md", NOBODY),
    (("Fetch", {"source": "web", "url": "SITE/linked"}), PLUMS, EVENTS_TOO),
    (("Fetch", {"source": "web", "url": "SITE/other"}), PLUMS, MEMBERS),
    (("Fetch", {"source": "web", "url": "ADMIN/healthz"}), "true", NOBODY),
    (("Fetch", {"source": "skill", "name": "notes"}), PLUMS, MEMBERS),
    (("Fetch", {"source": "mcp", "server_name": "open"}), "getWeather", MEMBERS),
    (("Fetch", {"source": "mcp", "server_name": "closed"}), "getWeather", MEMBERS_ASK),
    (("Fetch", {"source": "mcp", "server_name": "shared"}), "getWeather", ASK_ADMINS),
    (mcp("shared"), PLUMS, ASK_ADMINS),
    (mcp("open"), PLUMS, MEMBERS),
    (mcp("closed"), PLUMS, MEMBERS_ASK),
    (("Memo", {"action": "add", "memo_data": {"cognition": ["Plums ripen"]}}), "Saved", MEMBERS),
    (("Memo", {"action": "search", "query": "ripen"}), PLUMS, MEMBERS),
    (("Search", {"route": "memory", "query": "ripen"}), PLUMS, MEMBERS),
    (("Memo", {"action": "forget", "id": "MEMO"}), "Forgot", MEMBERS),
    (("Search", {"route": "chat", "query": "ripen"}), "No talk is heard", MEMBERS),
    (("Search", {"route": "web", "query": "fruit"}), PLUMS, MEMBERS),
    (("Search", {"route": "local", "query": "notes"}), PLUMS, MEMBERS),
    (("Search", {"route": "skill", "query": "notes"}), PLUMS, MEMBERS),
    (("Search", {"route": "mcp", "query": "weather"}), "getWeather", MEMBERS),
    (("Search", {"route": "library", "query": "orchard"}), PLUMS, MEMBERS),
    (file("read", "library/open/orchard.md"), PLUMS, MEMBERS),
    (file("read", "library/closed/orchard.md"), PLUMS, OWNER_ALONE),
    (file("write", "library/open/orchard.md", content="Pears"), "orchard.md", NOBODY),
    (("Cron", {"action": "add", "name": "tea", "every": 9000}), "Stored", MEMBERS),
    (("Cron", {"action": "update", "name": "tea", "every": 8000}), "Updated", MEMBERS),
    (("Cron", {"action": "list"}), "8000", MEMBERS),
    (("Cron", {"action": "delete", "name": "tea"}), "Deleted", MEMBERS),
    (task("list_graphs"), "hello", MEMBERS),
    (task("list_tasks"), "graph open", MEMBERS),
    (task("get_details", task_id="RUN"), "Ship it?", MEMBERS),
    (task("get_details", task_id="OWNERS"), "Ship it?", OWNER_ALONE),
    (task("get_details", graph_name="closed"), "Ship it?", OWNER_ALONE),
    (task("submit_request", task_id="RUN", node_id="ask", content="Yes"), "Task", NOBODY),
    (task("submit_request", task_id="RUN", node_id="do", content="Hi"), "Task", NOBODY),
    (task("submit_request", task_id="OWNERS", node_id="do", content="Hi"), "Task", NOBODY),
    (task("kill", task_id="OWNERS"), "Task", OWNER_ALONE),
    (task("kill", task_id="ANOTHERS"), "Task", GROUP_ADMINS),
    (("Cron", {"action": "update", "name": "hers", "every": 8000}), "Updated", GROUP_ADMINS),
    (("Cron", {"action": "delete", "name": "hers"}), "Deleted", GROUP_ADMINS),
    (task("kill", task_id="SPARE"), "Task", MEMBERS),
    (task("add", graph_name="open"), "Started", MEMBERS),
    (task("add", graph_name="closed"), "Started", ASK_ADMINS),
    (task("add", graph_name="private"), "Started", MEMBERS_ASK),
    (task("save_graph", graph_name="new", content=workflows.asking()), "Saved", ALL_ASK),
    (("Bash", {"command": f"echo {PICTURE} | base64 -d > dot.png; ls"}), "dot.png", MEMBERS),
    (task("vision", name="dot.png", content=PLUMS), PLUMS, MEMBERS),
    (task("vision", name="HOST/dot.png", content=PLUMS), PLUMS, MEMBERS_ASK),
    (("yield_to_human", {"reason": PLUMS}), PLUMS, EVENTS_TOO),
    (("finish_task", {"summary": PLUMS}), PLUMS, EVENTS_TOO),
]
REFUSAL = re.compile(
    r"an event|in this turn|no tool can reach|fetch_allow|[Oo]nly (the owner|a person)"
    r"|There is no run|library/\S+ (does not exist|is read-only)|Only they or an admin|no alarm"
)


async def test_every_tool_and_action_that_the_model_is_offered_is_in_the_table(bot, provider):
    await bot.chat.ask("hi")
    for tool in (each["function"] for each in provider.requests[0].body["tools"]):
        rows = [arguments for (name, arguments), *_ in CALLS if name == tool["name"]]
        assert rows, tool["name"]
        for field, schema in tool["parameters"]["properties"].items():
            tried = [row.get(field) for row in rows]
            assert [each for each in schema.get("enum", ()) if each not in tried] == []


async def verdict_on_call(bot, role, call, proof, link):
    """A confirmation is given, and an approval denied. Any other ending is returned as said."""
    results = []

    def model(request):
        if "tools" not in request.body:
            return request.new_texts[0]
        if f"See {link}" in str(request.new_texts):
            return Say(calls=[call])
        results.append(request.body["messages"][-1]["content"][0])
        return "Done."

    bot.provider.default, ended = model, bot.parts.agent.turns_ended
    bot.chat.received.clear()
    messenger = bot.feed if role == "event" else bot.chat
    if not (await messenger.say(f"See {link}", *ROLES[role]))["accepted"]:
        return "no", ""
    waiting = bot.parts.approvals.open_requests

    async def approval_or_end():
        if (last := bot.chat.received[-1:]) and "/confirm" in "".join(last[0].commands):
            await bot.chat.ask(last[0].commands[0], *ROLES[role])
        return waiting() or bot.parts.agent.turns_ended > ended

    await eventually(approval_or_end)
    if waiting():
        question = await bot.chat.gets("asked in", "dm-owner")
        await bot.chat.ask(deny := question.commands[-1], "admin")
        asked = "ask" if waiting() else "adm"
        assert any("asked in" in each for each in bot.chat.texts("dm-admin")) == (asked == "adm")
        if waiting():
            await bot.chat.ask(deny)
        await eventually(lambda: bot.parts.agent.turns_ended > ended)
        return asked if "denied" in text_of(results[0]) else results[0], ""
    result = text_of(results[0]) if results else (await bot.chat.gets(proof)).text
    if results and results[0].get("is_error"):
        return "no" if REFUSAL.search(result) else result, result
    return "yes" if proof in result else result, result


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.parametrize("role", ROLES)
async def test_each_roles_turn_does_asks_or_is_refused(bot, provider, site, tmp_path, role):
    bot.write("model.json", provider.model_json("anthropic"))  # This wire marks a failed call.
    host = tmp_path / "host"
    (host / "dot.png").write_bytes(base64.b64decode(PICTURE))
    place = ROLES["owner" if role in ("stranger", "event") else role]
    names = {"HOST": host, "HOME": bot.home.root, "SITE": site.url, "ADMIN": bot.url, "MEMO": "1"}
    maker = {
        "role": "member",
        "space": "chat:team",
        "conversation": "chat:team",
        "person": "chat:a",
    }
    bot.write("core/cron.json", [{"title": "hers", "every": 9000, "maker": maker}])
    starters = {"RUN": place, "SPARE": place, "OWNERS": ROLES["owner"], "ANOTHERS": ("a", "team")}
    for name, where in starters.items():
        names[name] = await workflows.start(bot, "open", *where)
        await bot.chat.gets("Ship it?")
        bot.chat.received.clear()

    def filled(value):
        is_text = isinstance(value, str)
        return (
            re.sub(rf"^({'|'.join(names)})\b", lambda m: str(names[m[0]]), value)
            if is_text
            else value
        )

    wrong = []
    for (tool, arguments), proof, row in CALLS:
        call = tool, {name: filled(value) for name, value in arguments.items()}
        verdict, result = await verdict_on_call(bot, role, call, proof, f"{site.url}/linked")
        if memo := re.match(r"\[(\w+)\] Saved", result):
            names["MEMO"] = memo[1]
        if verdict != column({tool: row}, role)[tool]:
            wrong.append((call, verdict))
    assert not wrong, "\n".join(map(str, wrong))
    assert not (bot.home.root / "graphs/new.json").exists()
    if role != "owner":
        assert {path.name for path in host.iterdir()} == {"diary.txt", "dot.png"}
        assert (host / "diary.txt").read_text() == "Plums, dear diary."
    assert role != "stranger" or provider.requests == []


# No role of a chat counts here: a request has no token, an owner's or an admin's pairing code, the
# editor's pass, or the admin token, which is the owner's.
# fmt: off
OPEN   = "yes yes yes yes yes"
EDITOR = "no  no  no  yes yes"
ADMIN  = "no  no  no  no  yes"
LINK   = "no  no  no  no  no"  # Only the one-time code of an editor's link opens it.
# fmt: on
ROUTES = {
    "GET /healthz": OPEN,
    "GET /editor": OPEN,
    "GET /editor/words.json": OPEN,
    "GET /editor/{file}": OPEN,
    "POST /editor/pass": LINK,
    "GET /api/graphs": EDITOR,
    "GET /api/graphs/nodes": EDITOR,
    "GET /api/graphs/{name}": EDITOR,
    "POST /api/graphs/{name}": EDITOR,
    "DELETE /api/graphs/{name}": EDITOR,
    "GET /api/graphs/draft/names": EDITOR,
    "POST /api/graphs/draft/read": EDITOR,
    "POST /api/graphs/draft/check": EDITOR,
    "POST /api/graphs/draft/ports": EDITOR,
    "POST /api/tasks/run": EDITOR,
    "GET /api/tasks": EDITOR,
    "GET /api/tasks/{id}/state": EDITOR,
    "GET /api/tasks/{id}/log": EDITOR,
    "GET /api/tasks/{id}/nodes/{node}": EDITOR,
    "GET /api/tasks/{id}/nodes/{node}/children": EDITOR,
    "GET /api/tasks/{id}/nodes/{node}/mends": EDITOR,
    "POST /api/tasks/{id}/submit": EDITOR,
    "POST /api/tasks/{id}/nodes/{node}/reset": EDITOR,
    "POST /api/tasks/{id}/stop": EDITOR,
    "POST /api/editor/code": ADMIN,
    "GET /api/chat": ADMIN,
    "GET /api/status": ADMIN,
    "GET /api/audit": ADMIN,
    "GET /api/chats": ADMIN,
    "GET /api/usage": ADMIN,
    "GET /api/usage/calls": ADMIN,
    "GET /api/sessions": ADMIN,
    "POST /api/sessions/{session_id}/paradigm": ADMIN,
    "GET /api/paradigms": ADMIN,
    "GET /api/paradigms/{name}": ADMIN,
    "POST /api/paradigms/{name}": ADMIN,
    "POST /api/config/reload": ADMIN,
    "POST /api/config/sensor/reload": ADMIN,
    "GET /api/tools/market": ADMIN,
    "POST /api/tools/market/sensors/install": ADMIN,
    "POST /api/tools/market/graphs/install": ADMIN,
    "POST /api/tools/market/agentloops/install": ADMIN,
    "POST /api/tools/skills/install": ADMIN,
    "POST /api/tools/mcp/install": ADMIN,
    "POST /api/tools/uninstall": ADMIN,
    "POST /api/tools/skills/refresh": ADMIN,
    "POST /api/tools/mcp/refresh": ADMIN,
}


async def test_each_route_admits_only_its_tokens(bot):
    routes = bot.service.interface.admin.app.router.routes()
    assert {f"{r.method} {r.resource.canonical}" for r in routes if r.method != "HEAD"} == set(
        ROUTES
    )
    invitations = [await bot.chat.ask(f"/invite {role}") for role in ("owner", "admin")]
    pairing_codes = [re.search(r"/pair ([\w-]+)", each)[1] for each in invitations]
    code = (await bot.api("POST", "/api/editor/code"))[1]["code"]
    editors = (await bot.api("POST", "/editor/pass", code))[1]["pass"]

    async def verdict(route, token):
        method, path = re.sub(r"\{\w+\}", "x", route).split()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.request(method, bot.url + path, headers=headers) as response:
            assert response.status < 500, route
            return "no" if response.status in (401, 403) else "yes"

    tokens = (None, *pairing_codes, editors, TOKEN)
    found = {route: [await verdict(route, token) for token in tokens] for route in ROUTES}
    assert found == {route: row.split() for route, row in ROUTES.items()}
