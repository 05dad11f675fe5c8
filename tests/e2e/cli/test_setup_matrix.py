"""Set-up with the name of a Matrix server, whose API is somewhere else."""

import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.fakes.matrix.synapse import synapse  # noqa: F401


@contextlib.asynccontextmanager
async def website(pointer, otherwise):
    """A site that is no homeserver. Yields its address, and the methods that it was sent."""
    methods = set()

    async def serve(request):
        methods.add(request.method)
        if request.path == "/.well-known/matrix/client":
            raise web.HTTPMovedPermanently("/moved.json")
        return web.json_response(pointer) if request.path == "/moved.json" else otherwise()

    async with RawTestServer(serve) as server:
        yield str(server.make_url("")), methods


async def set_up(bot, account, address):
    bot.environment |= account.env | {"MATRIX_HOMESERVER": address}
    return await bot.command("setup", "--messenger", "matrix", "--sandbox", "host")


@pytest.mark.parametrize(
    "otherwise",
    [lambda: web.Response(status=404, text="<p>No"), lambda: web.json_response({"page": "home"})],
    ids=["not found", "catch-all"],
)
async def test_well_known_leads_set_up_to_the_api(new_process, synapse, otherwise):  # noqa: F811
    account, pointer = (
        await synapse.register("bot"),
        {"m.homeserver": {"base_url": f"{synapse.url}/"}},
    )
    async with website(pointer, otherwise) as (address, methods):
        status, out, errors = await set_up(new_process, account, address)
    assert status == 0 and account.user_id in out, errors
    saved = new_process.read("activate_sensor.json")["matrix"]["env"]
    assert saved["MATRIX_HOMESERVER"] == address and methods == {"GET"}


async def test_a_site_that_points_nowhere_is_not_sent_the_password(new_process, synapse):  # noqa: F811
    async with website({"m.homeserver": 7}, lambda: web.json_response({})) as (address, methods):
        status, _, errors = await set_up(new_process, await synapse.register("bot"), address)
    assert status == 1 and "No Matrix homeserver answers" in errors and methods == {"GET"}


async def test_a_recovery_key_that_is_added_later_keeps_the_password(new_process, synapse):  # noqa: F811
    account = await synapse.register("bot")
    new_process.activate("matrix", enabled=True, env=account.env)
    await new_process.command("setup", "--matrix-recovery-key", "EsTc ab12", "--no-check")
    saved = new_process.read("activate_sensor.json")["matrix"]["env"]
    assert saved == account.env | {"MATRIX_RECOVERY_KEY": "EsTc ab12"}
