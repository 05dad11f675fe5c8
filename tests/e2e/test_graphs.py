"""The bundled graphs and the docs' example, through the real command."""

import asyncio
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say
from tests.fakes.web.sites import Site, never
from tests.fakes.workflows import asking, graph, milestone, run_id, start


def has_results(request):
    return any(message["role"] == "tool" for message in request.body["messages"])


async def test_hello_waits_through_a_kill_and_reply_finishes_it(new_process):
    new_process.write("model.json", {})
    bot = await new_process.start()
    run = await start(bot, "hello who=Ann")
    tea, _ = (await milestone(bot.chat, run, " asks")).commands
    await bot.kill()
    await bot.start()
    await bot.chat.ask(tea)
    assert "A pot of tea for Ann" in (await milestone(bot.chat, run, ": done")).text
    assert "A pot of tea for Ann" in (await bot.chat.gets("order.txt")).file.decode()
    assert sum(" asks:" in text for text in bot.chat.texts()) == 1


@pytest.mark.thorough
async def test_hello_runs_from_the_command_line_with_no_service(new_process):
    run = run_id((await new_process.command("ask", "/run hello who=Ann"))[1])

    async def shown(words):
        return words in (await new_process.command("ask", f"/task {run}"))[1]

    await eventually(lambda: shown("Tea or coffee?"))
    assert (await new_process.command("ask", "/reply cocoa"))[0] == 0
    await eventually(lambda: shown("For Ann: cocoa."))


async def test_a_kill_fails_a_running_command_and_an_agent_goes_on(process, provider):
    nodes = {
        "shell": ("command", {"command": "echo ran >> log.txt; sleep 600"}),
        "agent": ("agent_loop", {"messages": "Count the plums."}),
    }
    process.write("graphs/both.json", graph(nodes))
    provider.gate.clear()
    run, log = await start(process, "both"), process.home.root / "agent_vm/log.txt"
    await provider.wait_for(1)
    await eventually(lambda: log.exists() and log.read_text())
    await process.kill()
    provider.gate.set()
    await process.start()
    assert (
        "may or may not have taken effect" in (await milestone(process.chat, run, ": failed")).text
    )
    state = (await process.api("GET", f"/api/tasks/{run}/state"))[1]
    assert (state["nodes"]["agent"]["state"], log.read_text()) == ("COMPLETED", "ran\n")


async def test_draft_review_is_approved_or_redirected(process, provider):
    for reply, final in ((None, "Dear all, plums."), ("yes, but shorter", "Plums.")):
        provider.script("Dear all, plums.", "1. Too long.", *([final] if reply else []))
        run = await start(process, "draft-review a note about plums")
        question = await milestone(process.chat, run, " asks")
        assert "Dear all, plums." in question.text and "1. Too long." in question.text
        await process.chat.ask(f"/reply {reply}" if reply else question.commands[0])
        assert (await milestone(process.chat, run, ": done")).text.endswith(f"\n\n{final}")
    assert len(provider.requests) == 5 and b"yes, but shorter" in provider.requests[-1].raw


async def test_research_reads_sources_in_parallel_and_sends_a_page(process, provider):
    all_three = asyncio.Barrier(3)

    async def source(request):
        await asyncio.wait_for(all_three.wait(), 25)
        return web.Response(text="Cats purr at 25 Hz.")

    def researcher(request):
        if b"Write a report" in request.raw:
            assert request.raw.count(b"Cats purr at 25 Hz.") == 3
            summary = {
                "title": "Purring",
                "answer": "At 25 Hz.",
                "report": "# Purring\n\n**25 Hz**",
            }
            return Say(calls=[("finish_task", {"summary": summary})])
        if has_results(request):
            return request.body["messages"][-1]["content"]
        return Say(calls=[("Fetch", {"source": "web", "url": str(site.make_url("/"))})])

    app = web.Application()
    app.router.add_get("/", source)
    process.configure(fetch_allow=["127.0.0.1"])
    provider.default = researcher
    async with TestServer(app) as site:
        run = await start(process, "research How do cats purr?")
        assert (await milestone(process.chat, run, ": done")).text.endswith("At 25 Hz.")
    assert b"<strong>25 Hz</strong>" in (await process.chat.gets("Purring.html")).file
    assert provider.rejected == []


async def test_skill_eval_tries_a_skill_and_grades_it(process, provider):
    process.write(
        "skills/tea/SKILL.md", "---\nname: tea\ndescription: Brew tea.\n---\nSteep 3 min."
    )

    def agent(request):
        if not has_results(request):
            return Say(calls=[("Fetch", {"source": "skill", "name": "tea"})])
        assert b"Steep 3 min." in request.raw
        summary = {"result": "a cup", "steps": "steeped", "trouble": "no temperature"}
        if b"Grade the skill" in request.raw:
            assert b"no temperature" in request.raw
            summary = {"score": 7, "verdict": "Works.", "improvements": "Give a temperature."}
        return Say(calls=[("finish_task", {"summary": summary})])

    provider.default = agent
    run = await start(process, "skill-eval skill=tea task=make me a cup")
    done = await milestone(process.chat, run, ": done")
    assert "**score**\n7" in done.text and "Give a temperature." in done.text


async def test_the_graph_in_the_docs_passes_the_check_and_runs(process):
    page = (Path(__file__).parents[2] / "docs/graphs.md").read_text()
    process.write("graphs/greet.json", page.split("```json\n")[1].split("```")[0])
    process.write("graphs/bad.json", graph({"a": ("strng", {})}))
    assert (await process.command("check", process.home.root / "graphs/greet.json"))[0] == 0
    status, _, errors = await process.command("check", process.home.root / "graphs/bad.json")
    assert status == 1 and 'node "a"' in errors
    run = await start(process, "greet who=Ann")
    assert (await milestone(process.chat, run, ": done")).text.endswith("Hello Ann")


async def test_a_kill_repeats_a_get_but_no_post_and_no_message(new_process, provider):
    async with Site() as site:
        site.pages = {"/status": never, "/deploy": never}
        post = {"method": "POST", "url": f"{site.url}/deploy", "headers": {"X-Key": "{{ key }}"}}
        nodes = {
            "env": ("env_loader", {"exposed_keys": ["key"]}),
            "begin": ("send_message", {"text": "Deploying"}),
            "post": ("http_request", post),
            "get": ("http_request", {"url": f"{site.url}/status"}),
            "sum": ("llm_call", {"prompt": "Sum up {{ status.build }}"}),
            "end": ("send_message", {"to": "chat:team"}),
        }
        wires = "env.key > post.key", "begin.sent > post.trigger", "get.json > sum.status"
        written = graph(nodes, *wires, "sum.text > end.text", env={"key": "${DEPLOY}"})
        new_process.write("graphs/deploy.json", written)
        new_process.configure(fetch_allow=[site.host])
        new_process.environment["DEPLOY"] = "deploy-0123456789"
        bot = await new_process.start()
        run = await start(bot, "deploy")
        await eventually(lambda: len(site.requests) == 2)
        await bot.kill()
        site.serve("/status", '{"build": "green"}', "application/json")
        provider.script(lambda request: f"Asked: {request.new_texts[0]}")
        await bot.start()
        await bot.chat.gets("Asked: Sum up green", "team")
        await bot.chat.gets("may or may not have taken effect")
        assert sorted(each.path for each in site.requests) == ["/deploy", "/status", "/status"]
        site.serve("/deploy")
        await bot.chat.ask(f"/retry {run}")
        await milestone(bot.chat, run, ": done")
        assert site.requests[-1].headers["X-Key"] == "deploy-0123456789"
        assert bot.chat.texts().count("Deploying") == len(bot.chat.texts("team")) == 1


async def test_a_form_is_filled_in_from_the_command_line(new_process):
    new_process.write("graphs/claim.json", asking(options=[], fields={"amount": "number"}))
    shown = (await new_process.command("ask", "/run claim"))[1]
    assert "`amount` (a number)" in shown and "amount=…" in shown
    assert "amount: 12.5" in (await new_process.command("ask", "/reply amount=12.5"))[1]
