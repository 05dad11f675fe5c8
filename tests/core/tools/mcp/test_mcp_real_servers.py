"""Against the servers that scripts/test-servers installs."""

import asyncio
import contextlib
import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from core.base.errors import ToolError
from tests.fakes.web.tools import OWNER, Hands

CACHE = Path(__file__).parents[4] / ".cache"
TIME = CACHE / "mcp-time/bin/mcp-server-time"
EVERYTHING = CACHE / "mcp-everything/node_modules/.bin/mcp-server-everything"
# The server would listen on every interface. This keeps it on loopback, at a free port.
ON_LOOPBACK = """
const {Server} = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
};
"""

needs_time = pytest.mark.skipif(not TIME.exists(), reason="run scripts/test-servers")
needs_everything = pytest.mark.skipif(
    not (EVERYTHING.exists() and shutil.which("node")),
    reason="install npm, and run scripts/test-servers",
)


@contextlib.asynccontextmanager
async def everything(transport, folder):
    if transport == "stdio":
        yield {"command": str(EVERYTHING), "args": ["stdio"]}
        return
    (folder / "loopback.cjs").write_text(ON_LOOPBACK)
    server = await asyncio.create_subprocess_exec(
        *("node", "--require", folder / "loopback.cjs", EVERYTHING, transport),
        stdout=asyncio.subprocess.PIPE,
        env={"PATH": os.environ["PATH"]},
    )
    try:
        async for line in server.stdout:
            if line.startswith(b"port"):
                break
        path = "sse" if transport == "sse" else "mcp"
        yield {"url": f"http://127.0.0.1:{int(line.split()[1])}/{path}"}
    finally:
        server.kill()
        await server.communicate()


@needs_time
async def test_time_server_is_found_read_and_called(home):
    async with Hands(home) as hands:
        await hands.configure(time={"command": str(TIME)})
        schemas = await hands.use("Fetch", source="mcp", server_name="time")
        assert '"target_timezone"' in schemas.text
        found = await hands.use("Search", route="local", query="convert between timezones", topk=1)
        assert 'MCP server "time", tool "convert_time"(source_timezone' in found.text
        zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}
        call = {"server_name": "time", "tool_name": "convert_time", "arguments": zones}
        action = await hands.tools["CallMCP"].prepare(call, OWNER)
        assert action.read_only
        assert "T20:00:00+08:00" in json.loads((await action.run()).text)["target"]["datetime"]
        assert (await hands.call("time", "get_current_time", timezone="Mars/Olympus")).failed
        with pytest.raises(ToolError, match='Did you mean "get_current_time"'):
            await hands.call("time", "current_time")


@needs_everything
@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
async def test_everything_server_works_over_each_transport(home, tmp_path, transport):
    async with everything(transport, tmp_path) as entry, Hands(home) as hands:
        await hands.configure(all=entry)
        schemas = await hands.use("Fetch", source="mcp", server_name="all", tool_names="echo")
        assert "Server Instructions" in schemas.instructions[0]
        weather = await hands.call("all", "get-structured-content", location="Chicago")
        assert weather.text.count("humidity") == 1
        echoes = await asyncio.gather(*(hands.call("all", "echo", message=w) for w in "你好"))
        assert [echo.text for echo in echoes] == ["Echo: 你", "Echo: 好"]
        picture = await hands.call("all", "get-tiny-image")
        assert [each.mime for each in picture.pictures] == ["image/png"]
        assert "saved as /agent_vm/mcp/get-tiny-image.png" in picture.text
        packing = {"name": "a.gz", "data": "data:text/plain;base64,aGk=", "outputType": "resource"}
        packed = await hands.call("all", "gzip-file-as-resource", **packing)
        assert "saved as /agent_vm/mcp/a.gz" in packed.text
        assert gzip.decompress((home.root / "agent_vm/mcp/a.gz").read_bytes()) == b"hi"
        assert (await hands.call("all", "get-sum", a="one", b=2)).failed
        hands.set(limits={"mcp_seconds": 0.2})
        with pytest.raises(ToolError, match="did not answer"):
            await hands.call("all", "trigger-long-running-operation", duration=60, steps=1)
        hands.set(limits={})
        assert "is 3" in (await hands.call("all", "get-sum", a=1, b=2)).text
        assert hands.reports == []
