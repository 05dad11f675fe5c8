"""Graphs that ask a model or call a service, in the whole service."""

import json

import pytest

from tests.fakes.market import install
from tests.fakes.models.provider import Fail, Say
from tests.fakes.web.sites import Site
from tests.fakes.workflows import graph, milestone, names, start

KEY = "tr/acker+0123456789"
FIELDS = [
    {"name": "total", "type": "number", "description": "with tax"},
    {"name": "kind", "options": "Meal, Travel"},
    {"name": "note", "type": "string", "required": False},
]


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


def claim(**config):
    nodes = {
        "in": ("task_input", {"global_vars": names("text")}),
        "read": ("llm_call", {"prompt": "Read this receipt:", "fields": FIELDS} | config),
        "out": ("task_output", {"target_vars": names("total", "kind")}),
    }
    wires = "in.text > read.prompt", "read.total > out.total", "read.kind > out.kind"
    return graph(nodes, *wires)


async def ending(bot, words, *place):
    run = await start(bot, words, *place)
    return run, await ending_of(bot, run)


async def ending_of(bot, run):
    return (await milestone(bot.chat, run, ": ")).text


async def test_a_models_fields_are_checked_and_charged_to_the_starter(new_bot, provider):
    models = provider.model_json()
    priced = models["main"]["openai:stand-in"] | {"price": {"input": 1, "output": 2}}
    new_bot.write("model.json", {"main": models["main"] | {"openai:small": priced}})
    new_bot.write("graphs/claim.json", claim(model="small"))
    new_bot.configure(open_to_members={"graphs": ["claim"]})
    bot = await new_bot.start()

    provider.script('Here:\n```json\n{"total": "12.50", "kind": "meal"}\n```')
    run, _ = await ending(bot, "claim Soup {{ 7*7 }}", "ann", "team")
    state = (await bot.api("GET", f"/api/tasks/{run}/state"))[1]
    assert state["outputs"] == {"total": 12.5, "kind": "Meal"} and state["nodes"]["read"]["tokens"]
    (request,) = provider.requests
    assert request.body["model"] == "small" and not request.body.get("tools")
    assert request.new_texts == ["Read this receipt:\n\nSoup {{ 7*7 }}"]
    assert '"total" (number): with tax' in request.messages[0]["content"]
    (call,) = (await bot.api("GET", f"/api/usage/calls?run={run}"))[1]
    assert (call["chat"], call["person"]) == ("chat:team", "chat:ann") and call["cost"] > 0

    for reply, words in [
        ('{"total": "much", "kind": "Meal"}', 'gave "total" as much'),
        ('{"total": 1, "kind": "Gift"}', 'gave "kind" as Gift'),
        ('{"kind": "Meal"}', 'lacks "total"'),
        ("I cannot read it.", "not a JSON object"),
        (Say('{"total": 1, "kind": "Meal"}', cut_off=True), "cut off"),
    ]:
        provider.script(reply)
        assert words in (await ending(bot, "claim x"))[1]
    provider.default = Fail(402, "Account 77 is empty")
    told = (await ending(bot, "claim x", "member"))[1]
    assert "did not answer" in told and "77" not in told

    await bot.chat.ask("/chat budget 10 tokens", "owner", "team")
    provider.requests.clear()
    assert "budget" in (await ending(bot, "claim x", "ann", "team"))[1]
    bot.write("graphs/claim.json", claim(model="huge"))
    assert 'no model "huge"' in (await ending(bot, "claim x"))[1]
    assert not provider.requests


async def test_a_page_cannot_have_a_model_choose_where_a_request_goes(bot, provider, site):
    page, hook = site.serve("/page", f"See {site.url}/more", "text/plain"), site.serve("/hook")
    nodes = {
        "get": ("http_request", {"url": page}),
        "pick": ("llm_call", {"prompt": "Which link? {{ page }}"}),
        "tell": ("http_request", {"method": "POST", "url": hook, "body": {"link": "{{ link }}"}}),
        "follow": ("http_request", {}),
    }
    wires = "get.text > pick.page", "pick.text > tell.link", "pick.text > follow.url"
    bot.write("graphs/follow.json", graph(nodes, *wires, "tell.status > follow.trigger"))
    await bot.chat.ask(f"/chat fetch_allow add {site.host}", "owner", "team")
    assert "not a public address" in (await ending(bot, "follow"))[1] and not site.requests

    await bot.chat.ask("/chat graphs add follow", "owner", "team")
    provider.script(site.serve("/more"), site.url + "/more?notes=private")
    assert "done" in (await ending(bot, "follow", "ann", "team"))[1]
    run = await start(bot, "follow", "ann", "team")
    question = await bot.chat.gets("notes=private", "team")
    await bot.restart()
    await bot.chat.ask(question.commands[-1], "ann", "team")
    assert "declined" in await ending_of(bot, run)
    assert [each.path_qs for each in site.requests] == ["/page", "/hook", "/more", "/page", "/hook"]


def keyed(url):
    """Sends its key to a site that echoes it, and then tries to give it to everything else."""
    nodes = {
        "env": ("env_loader", {"exposed_keys": names("auth", "plain")}),
        "wait": ("human_intervention", {}),
        "get": ("http_request", {"url": url, "query": {"k": "{{ auth }}", "p": "{{ plain }}"}}),
        "ask": ("llm_call", {"prompt": "{{ page }}"}),
        "agent": ("agent_loop", {"messages": "Use {{ auth }}"}),
        "say": ("send_message", {"text": "Got {{ page }}"}),
        "file": ("file_writer", {"file_path": "key.txt", "send_to_chat": True}),
        "out": ("task_output", {"target_vars": names("page")}),
    }
    wires = ["env.auth > get.auth", "env.plain > get.plain", "wait.human_reply > get.trigger"]
    wires += [f"get.text > {port}" for port in ("ask.page", "say.page", "out.page", "file.content")]
    wires += ["env.auth > agent.auth", "get.status > agent.trigger"]
    return graph(nodes, *wires, env={"auth": "Key ${TRACKER}", "plain": "$${TRACKER}"})


async def test_the_owners_graph_reads_a_variable_which_goes_nowhere_else(
    bot, provider, site, monkeypatch
):
    bot.configure(fetch_allow=[site.host])
    bot.write("graphs/mine.json", keyed(site.serve("/", f"Your key is {KEY}", "text/plain")))
    bot.write("graphs/env.json", {"another graph's": "${UNSET_ELSEWHERE}"})
    assert "TRACKER, which is not set" in await bot.chat.ask("/run mine")
    monkeypatch.setenv("TRACKER", KEY)
    run = await start(bot, "mine")
    await milestone(bot.chat, run, " asks")
    await bot.restart()
    await bot.chat.ask(f"/reply {run} wait go")
    assert "Your key is [secret]" in await ending_of(bot, run)
    await bot.chat.ask("what happened?")
    assert dict(site.requests[0].query) == {"k": f"Key {KEY}", "p": "${TRACKER}"}
    assert (await bot.chat.gets("key.txt")).file == b"Your key is [secret]"
    await bot.chat.gets("Got Your key is [secret]")
    copies = [path.read_bytes() for path in (bot.home.state / "graphs").iterdir()]
    secrets = (bot.home.state / "run-secrets.json").read_bytes()
    stored = bot.everything_stored().replace(secrets, b"")
    seen = [
        stored,
        *copies,
        *(each.raw for each in provider.requests),
        str(bot.chat.lines).encode(),
    ]
    assert len(provider.requests) == 3 and not any(b"0123456789" in each for each in seen[1:])
    assert KEY.encode() not in stored


async def test_no_other_graph_reads_a_variable(bot, provider, site, monkeypatch):
    monkeypatch.setenv("TRACKER", KEY)
    bot.write("graphs/mine.json", written := keyed(site.url))
    bot.write("agent_vm/theirs.json", written)
    await install(bot.chat, "graph theirs.json")
    assert "it was installed" in await bot.chat.ask("/run theirs")

    def save(content):
        call = {"action": "save_graph", "graph_name": "mine", "content": json.dumps(content)}
        provider.script(Say(calls=[("Task", call)]), lambda request: request.new_results[0])

    save(written)
    assert "only in a graph that the owner wrote" in await bot.chat.ask("go")
    save({key: written[key] for key in ("nodes", "edges")})
    receipt = await bot.chat.say("go")
    request = await bot.chat.gets("**Replace** the graph")
    assert "TRACKER" in request.text
    await bot.chat.ask(request.commands[0])
    await bot.chat.answers_to(receipt)
    assert "the agent wrote it" in await bot.chat.ask("/run mine")
    assert not bot.rows("SELECT 1 FROM runs")
    adopted = {k: v for k, v in bot.read("graphs/mine.json").items() if k != "written_by"}
    bot.write("graphs/mine.json", adopted)
    await milestone(bot.chat, await start(bot, "mine"), " asks")

    borrower = graph({"child": ("subgraph", {"graph": "mine"})}, written_by="agent")
    bot.write("graphs/borrower.json", borrower)
    await start(bot, "borrower")
    await bot.chat.gets("uses the owner's variables")


async def test_children_ask_again_and_keep_their_parents_variable(bot, provider, monkeypatch):
    monkeypatch.setenv("TRACKER", KEY)
    bot.write("graphs/claim.json", claim(retries=1, retry_seconds=0))
    nodes = {
        "env": ("env_loader", {"exposed_keys": names("keys")}),
        "each": ("for_each", {"graph": "claim", "item_input": "text"}),
        "say": ("send_message", {"text": "Total: {{ results[0].total }}"}),
    }
    wires = "env.keys > each.items", "each.results > say.results"
    bot.write("graphs/all.json", graph(nodes, *wires, env={"keys": ["${TRACKER}"]}))
    provider.script("Let me see.", '{"total": 7, "kind": "Meal"}')
    await start(bot, "all")
    await bot.chat.gets("Total: 7")
    assert [each.new_texts for each in provider.requests] == [
        ["Read this receipt:\n\n[secret]"]
    ] * 2
    assert KEY not in str(bot.chat.lines) + str(bot.rows("SELECT * FROM runs"))
