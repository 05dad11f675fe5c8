"""A tool's errors are English for the model, and in the chat's language for a person."""

import base64
import socket

import pytest

from tests.fakes.web.sites import Site
from tests.fakes.workflows import graph, run_id


@pytest.fixture
async def bot(new_bot):
    new_bot.configure(language="zh", limits={"workspace_bytes": 10})
    return await new_bot.start()


async def test_a_feed_that_cannot_be_added(bot):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = f"/feeds add http://127.0.0.1:{closed.getsockname()[1]}/feed"
        assert "对方拒绝了连接" in await bot.chat.ask(command)
        assert "不是公网地址" in await bot.chat.ask(command, "member")
    async with Site() as site:
        assert "对方返回了 HTTP 404" in await bot.chat.ask(f"/feeds add {site.url}/gone")


async def test_a_file_that_does_not_fit(bot):
    file = {"name": "a.txt", "content_b64": base64.b64encode(b"x" * 50).decode()}
    answer = await bot.chat.call(
        "_purrcat/upload_file", file | {"_meta": bot.chat.origin("member")}
    )
    assert "工作区放不下" in answer["error"]["message"]


@pytest.mark.parametrize(
    ("path", "words"),
    [("gone.txt", "不存在"), ("bad.pdf", "已损坏"), ("../settings.json", "任何工具都不能访问")],
)
async def test_a_file_that_a_node_cannot_read(bot, path, words):
    bot.write("agent_vm/bad.pdf", "%PDF-1.7 and no more")
    bot.write("graphs/read.json", graph({"read": ("text_file_reader", {"file_path": path})}))
    run = run_id(await bot.chat.ask("/run read"))
    await bot.chat.gets(words)
    assert words in (await bot.api("GET", f"/api/tasks/{run}/state"))[1]["nodes"]["read"]["error"]
