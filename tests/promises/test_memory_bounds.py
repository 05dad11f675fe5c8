"""What the service holds in memory, and what it refuses. benchmarks/peaks.py measures the sizes."""

import aiohttp

from tests.fakes.bot import TOKEN


async def test_the_admin_socket_refuses_a_frame_of_too_many_values_and_goes_on(bot):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.ws_connect(f"{bot.url}/api/chat") as socket,
    ):
        await socket.send_json({"id": 1, "method": "initialize", "params": {"a": [[]] * 140_000}})
        assert "too many JSON values" in (await socket.receive_json())["error"]["message"]
        await socket.send_json({"id": 2, "method": "initialize", "params": {"a": "[]," * 140_000}})
        assert "result" in await socket.receive_json()
