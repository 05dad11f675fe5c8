"""What a server tells the model besides its text: instructions and structured content."""

import base64
import json
import sys

import pytest

from tests.fakes.mcp_servers import shop
from tests.fakes.mcp_servers.shop import INSTRUCTIONS
from tests.fakes.mcp_servers.unruly import entry
from tests.fakes.models.prefixes import breaks
from tests.fakes.models.provider import Say
from tests.fakes.tool_use import call_mcp, use

SHOP = {"command": sys.executable, "args": [shop.__file__]}


def serve(bot, **servers):
    bot.write("mcp_config.json", {"mcpServers": servers})


@pytest.mark.parametrize("server", [SHOP, entry(env={"INSTRUCTIONS": INSTRUCTIONS})])
async def test_instructions_reach_the_model_whichever_way_it_comes_to_a_server(bot, server):
    tool = "latest_number" if server is SHOP else "pid"
    await bot.chat.ask("Hello.")
    bot.configure(open_to_members={"mcp": ["shop"]})
    serve(bot, shop=server)
    assert INSTRUCTIONS in await use(bot, "Search", route="mcp", query=tool)
    assert INSTRUCTIONS not in await use(bot, "Fetch", source="mcp", server_name="shop")
    assert INSTRUCTIONS not in await call_mcp(bot, "shop", tool)
    assert breaks(bot.provider.requests) == []
    assert INSTRUCTIONS in await call_mcp(bot, "shop", tool, "member")
    assert INSTRUCTIONS not in await call_mcp(bot, "shop", tool, "member")
    await bot.chat.ask("/new")
    assert INSTRUCTIONS in await use(bot, "Fetch", source="mcp", server_name="shop")


async def test_the_context_holds_instructions_once_through_restarts_and_compaction(process):
    def copies():
        messages = process.provider.requests[-1].body["messages"]
        return sum(str(each["content"]).count(INSTRUCTIONS) for each in messages)

    serve(process, a=entry(env={"INSTRUCTIONS": INSTRUCTIONS}))
    fetch = ("Fetch", {"source": "mcp", "server_name": "a"})
    process.provider.script(Say(calls=[fetch, fetch]), "Done.")
    await process.chat.ask("Look twice.")
    assert copies() == 1
    await process.stop()
    await process.start()
    await call_mcp(process, "a", "pid")
    assert copies() == 1
    for _ in range(3):
        await process.chat.ask("word " * 1000)
    process.provider.script("They talked.")
    await process.chat.ask("/compact")
    await process.chat.ask("Hello.")
    assert copies() == 0
    for _ in range(2):
        await call_mcp(process, "a", "pid")
        assert copies() == 1


async def test_instructions_stay_whole_beside_a_result_that_is_cut(bot):
    long = "Be brief. " * 700 + "End."
    serve(bot, a=entry(env={"INSTRUCTIONS": long}))
    result = await call_mcp(bot, "a", "echo", content=[{"type": "text", "text": "x" * 20_000}])
    assert "bytes left out" in result and result.endswith(long)


async def test_new_instructions_are_given_again_masked_and_within_their_limit(bot):
    serve(bot, a=entry(env={"INSTRUCTIONS": "Be brief."}))
    assert (await call_mcp(bot, "a", "pid")).endswith("\nBe brief.")
    long = "Use key-0123456789. " + "x" * 9000
    serve(bot, a=entry(env={"INSTRUCTIONS": long, "API_KEY": "key-0123456789"}))
    result = await call_mcp(bot, "a", "pid")
    assert "Use [secret]. xxx" in result
    assert result.endswith("x… [the rest is left out]")
    assert len(result) < 8200
    assert breaks(bot.provider.requests) == []


async def test_structured_content_is_given_once_whether_or_not_the_text_repeats_it(process):
    serve(process, shop=SHOP)
    await use(process, "Fetch", source="mcp", server_name="shop")
    text, data = (await call_mcp(process, "shop", "find_orders")).splitlines()
    assert text == "1 order found"
    assert json.loads(data) == {"orders": [{"number": "订单-17", "fen": 4200}]}
    for tool in ("latest_order", "all_orders", "order_numbers", "latest_number"):
        assert (await call_mcp(process, "shop", tool)).count("订单-17") == 1, tool


async def test_structured_content_that_only_looks_like_the_text_is_kept(bot):
    async def result(text, structured, *more):
        content = [{"type": "text", "text": text}, *more]
        return await call_mcp(bot, "a", "echo", content=content, structuredContent=structured)

    serve(bot, a=entry())
    assert await result("10 orders", {"page": 1}) == '10 orders\n{"page": 1}'
    assert await result('{"n": 1}', {"n": 1, "next": "b"}) == '{"n": 1}\n{"n": 1, "next": "b"}'
    assert await result("ok", {"status": "ok", "id": 7}) == 'ok\n{"status": "ok", "id": 7}'
    assert await result("[" * 5000, {"n": 1}) == "[" * 5000 + '\n{"n": 1}'
    assert await result("Done", {}) == "Done"
    sound = {
        "type": "audio",
        "data": base64.b64encode(bytes(300)).decode(),
        "mimeType": "audio/wav",
    }
    said = await result("Recorded", {"seconds": 3, "clip": sound["data"]}, sound)
    assert said.endswith('{"seconds": 3, "clip": "[the file above]"}')
