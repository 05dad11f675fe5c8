"""Every limit has a test, and the real service survives input far past those of size and depth."""

import gzip
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from aiohttp import web

from core.config.settings import MB, Limits
from tests.fakes.market import install
from tests.fakes.models.provider import Say
from tests.fakes.web.sites import Site

TESTS = Path(__file__).parents[1]
PEAK_BYTES = 300 * MB
ENDLESS = 400  # Megabytes: more than the service may hold.


async def tool_result(bot, name, **arguments):
    bot.provider.script(Say(calls=[(name, arguments)]), "Done.")
    await bot.chat.ask(f"Use {arguments.get('url', 'it')}", "member")
    return bot.provider.requests[-1].body["messages"][-1]["content"]


async def refusal(bot, path, body):
    status, answer = await bot.api("POST", path, data=body)
    assert status in (400, 413), answer
    return answer["error"]["message"]


async def megabytes(count):
    for _ in range(count):
        yield b"a" * MB


async def endless_page(request):
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    await response.prepare(request)
    async for piece in megabytes(ENDLESS):
        await response.write(piece)
    return response


async def message_bytes(bot, site):
    for opening in ("", "/new "):
        receipt = await bot.chat.say(opening + "a" * (25 * MB), "member")
        assert not receipt["accepted"] and "limits.message_bytes" in receipt["reason"]


async def file_bytes(bot, site):
    file = {"type": "file", "name": "big.bin", "data": "AAAA" * (7 * MB)}
    assert "limits.file_bytes" in await bot.chat.ask("", "member", blocks=[file])
    bomb = site.serve("/bomb", gzip.compress(bytes(MB)) * ENDLESS, Content_Encoding="gzip")
    for url in (bomb, f"{site.url}/endless"):
        assert re.search("larger|too large", await tool_result(bot, "Fetch", source="web", url=url))


async def line_bytes(bot, site):
    async for piece in megabytes(ENDLESS):
        await bot.chat.raw(piece)
    await bot.chat.raw(b"\n")
    await bot.chat.gets("limits.line_bytes", "dm-owner")
    assert "size" in await refusal(bot, "/api/graphs/big", megabytes(ENDLESS))


async def config_bytes(bot, site):
    with (bot.home.root / "file.json").open("wb") as file:
        file.truncate(4096 * MB)  # Sparse, so it takes no room.
    await bot.chat.gets("limits.config_bytes", "dm-owner")
    laughs = "a0: &a0 ha\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20)
    )
    small_things = b"[" + b"[]," * (10 * MB) + b"[]]"
    for path, body in (
        ("/api/paradigms/big", json.dumps({"content": laughs})),
        ("/api/graphs/big", io.BytesIO(small_things)),
        ("/api/tasks/run", io.BytesIO(small_things)),
    ):
        assert "limits.config_bytes" in await refusal(bot, path, body), path


async def config_depth(bot, site):
    deep = "[" * 200_000 + "]" * 200_000
    for path, body in (
        ("/api/paradigms/deep", json.dumps({"content": f"hooks: {deep}"})),
        ("/api/graphs/deep", deep),
        ("/api/tasks/run", deep),
    ):
        assert "limits.config_depth" in await refusal(bot, path, body), path
    receipt = await bot.chat.say(f'/run hello {{"who": {deep}}}', "member")
    [answer] = await bot.chat.answers_to(receipt)
    assert bot.chat.stop_reason(receipt) == "refusal" and "unexpectedly" not in answer.text


async def graph_nodes(bot, site):
    nodes = [{"id": f"n{n}", "type": "string"} for n in range(100_000)]
    body = io.BytesIO(json.dumps({"nodes": nodes, "edges": []}).encode())
    assert "limits.graph_nodes" in await refusal(bot, "/api/graphs/wide", body)


async def install_bytes(bot, site):
    with zipfile.ZipFile(
        packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as bomb:
        bomb.writestr("SKILL.md", "---\nname: big\ndescription: Big.\n---\n")
        with bomb.open("data.bin", "w") as file:
            async for piece in megabytes(ENDLESS):
                file.write(piece)
    for url in (site.serve("/big.zip", packed.getvalue()), f"{site.url}/endless"):
        assert "limits.install_bytes" in (await install(bot.chat, f"skill {url}")).text


async def command_output_bytes(bot, site):
    result = await tool_result(bot, "Bash", command=f"yes | head -c {ENDLESS}M")
    assert "stopped" in result.lower() and len(result.encode()) <= Limits().tool_output_bytes


# A function above is tried against the real service. A name is a test elsewhere.
PROOFS = {
    "message_bytes": message_bytes,
    "file_bytes": file_bytes,
    "line_bytes": line_bytes,
    "config_bytes": config_bytes,
    "config_depth": config_depth,
    "graph_nodes": graph_nodes,
    "install_bytes": install_bytes,
    "command_output_bytes": command_output_bytes,
    "tool_output_bytes": "test_a_result_of_700_kb_is_capped_and_the_rest_is_in_a_file",
    "model_calls": "test_a_turn_has_a_limit_of_model_calls",
    "outage_hours": "test_the_wait_ends_at_its_limit_which_counts_across_a_restart",
    "member_messages_per_minute": "test_a_member_who_floods_is_told_once_and_can_still_stop",
    "chat_tokens_per_day": "test_a_chat_that_is_not_the_owners_has_a_daily_budget",
    "speaker_share": "test_a_member_spends_only_a_share_and_the_owner_is_never_silenced",
    "pairing_code_seconds": "test_a_code_expires",
    "workspace_bytes": "test_a_full_workspace_takes_no_more_but_can_be_tidied",
    "alarm_gap_seconds": "test_only_the_owner_may_fire_within_the_gap",
    "approval_seconds": "test_unanswered_it_is_denied",
    "command_seconds": "test_the_settings_cap_the_timeout",
    "command_concurrency": "test_a_speaker_has_a_share_of_the_commands_and_the_owner_a_reserve",
    "disk_reserve_bytes": "test_the_disk_keeps_a_reserve_however_many_chats_there_are",
    "sandbox_memory_bytes": "test_a_command_past_the_memory_cap_is_stopped_and_told_so",
    "sandbox_processes": "test_a_command_past_the_process_cap_is_stopped_and_told_so",
    "fetch_seconds": "test_costly_page_is_given_up_and_leaves_no_process",
    "mcp_seconds": "test_after_a_time_out_a_frozen_server_is_replaced",
    "hook_seconds": "test_a_hook_that_hangs_or_throws_fails_whatever_is_expected",
    "run_concurrency": "test_concurrency_is_capped_for_each_run_and_overall",
    "node_concurrency": "test_concurrency_is_capped_for_each_run_and_overall",
    "chat_runs": "test_a_chat_that_is_not_the_owners_has_only_so_many_unfinished_runs",
    "caption_seconds": "test_a_file_with_no_words_gets_its_turn_after_the_wait",
    "library_bytes": "test_a_full_library_takes_no_more_of_a_folder_or_of_sent_files",
    "library_scans_per_day": "test_scanned_pages_are_read_once_and_only_so_many_a_day",
}


def test_every_limit_has_a_test():
    assert PROOFS.keys() == Limits.model_fields.keys()
    sources = "".join(path.read_text() for path in TESTS.rglob("test_*.py"))
    named = (proof for proof in PROOFS.values() if isinstance(proof, str))
    assert [name for name in named if f"def {name}(" not in sources] == []


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_far_past_each_limit_the_service_refuses_in_little_memory_and_goes_on(new_process):
    new_process.configure(fetch_allow=["127.0.0.1"])
    bot = await new_process.start()
    await bot.chat.ask("/bind")
    status = Path(f"/proc/{bot.process.pid}/status")
    async with Site() as site:
        site.pages["/endless"] = endless_page
        for proof in filter(callable, PROOFS.values()):
            await proof(bot, site)
            assert (await bot.chat.ask("still there?", "member")).endswith("still there?")
            peak = int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024
            assert peak < PEAK_BYTES, proof.__name__
    assert b"Traceback" not in bot.everything_stored()
