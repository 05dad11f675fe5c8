"""Compose builds and runs the bot on a real engine, as docs/deploy.md says.

The engine may have no bridge, so the bot has the host's network, and listens on its loopback.
"""

import asyncio
import contextlib
import io
import json
import os
import re
import socket
import subprocess
import uuid
from pathlib import Path

import aiohttp
import docker
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.fakes.bot import MARKETS, TOKEN, eventually
from tests.fakes.docker.compose import compose_program
from tests.fakes.models.provider import Say

ROOT = Path(__file__).resolve().parents[3]
BASE, SANDBOX = "python:3.11-slim-bookworm", "python:3.12-slim"
BUNDLED = sorted(path.parent.name for path in ROOT.glob("sensors/*/config.json"))
OVERRIDE = """
services:
  purrcat:
    build: {network: host}
    network_mode: host
    ports: !reset []
    extra_hosts: !reset []
    env_file: !override [VARIABLES]
"""
UNTIL_HEALTHY = "timeout 120 sh -c 'until python -I /app/health.py; do sleep 0.5; done'"
CHART = "import pandas; pandas.Series({'猫': 1}).plot.bar().figure.savefig('chart.png')"

pytestmark = [pytest.mark.real_docker, pytest.mark.timeout(1500)]


class Compose:
    """A project of its own, made from the checkout's compose.yaml."""

    def __init__(self, folder, name):
        self.name, self.variables = name, folder / "variables"
        (folder / "override.yaml").write_text(OVERRIDE.replace("VARIABLES", str(self.variables)))
        self._argv = [*compose_program(), "--project-name", name, "--env-file", self.variables]
        self._argv += ["--file", ROOT / "compose.yaml", "--file", folder / "override.yaml"]
        kept = re.compile(r"PATH|HOME|DOCKER_(HOST|CONFIG)")
        self._environment = {key: os.environ[key] for key in filter(kept.fullmatch, os.environ)}

    async def __call__(self, *arguments, stdin=b"", status=0):
        done = await asyncio.to_thread(
            subprocess.run,
            [*self._argv, *arguments],
            input=stdin,
            capture_output=True,
            env=self._environment,
        )
        assert status in (None, done.returncode), (done.stdout + done.stderr)[-4000:].decode()
        return done.stdout

    async def inside(self, *command, **options):
        return await self("exec", "-T", "purrcat", *command, **options)

    async def up(self):
        """Start the bot, and wait for it. The engine's own first check takes half a minute."""
        await self("up", "--detach")
        await self.inside("sh", "-c", UNTIL_HEALTHY)

    async def write(self, name, content):
        script = f"cat >.purrcat/{name}"
        await self.inside("sh", "-c", script, stdin=json.dumps(content).encode())


@pytest.fixture
def engine():
    with contextlib.closing(docker.from_env(timeout=300)) as client:
        yield client


@pytest.fixture
async def mirror(engine):
    """Stands for mirrors of Debian and of Python: it notes each path, and redirects."""

    def in_base(*command):
        return engine.containers.run(BASE, command, remove=True, network_mode="none").decode()

    sources = in_base("cat", "/etc/apt/sources.list.d/debian.sources")
    debian = re.search(r"(?m)^URIs: (.*)/debian$", sources)[1]
    usual = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    index = (os.environ.get("UV_DEFAULT_INDEX") or in_base("python", "-c", usual)).strip("/\n")

    async def redirect(request):
        server.asked.append(request.path)
        package = request.raw_path.removeprefix("/python")
        raise web.HTTPFound(index + package if package != request.raw_path else debian + package)

    app = web.Application()
    app.router.add_get("/{path:.*}", redirect)
    async with TestServer(app) as server:
        server.asked = []
        yield server


@pytest.fixture
async def compose(engine, mirror, tmp_path):
    """Configured with every mirror. The images from the mirror are known by their label."""
    compose = Compose(tmp_path, f"purrcat-test-{uuid.uuid4().hex[:8]}")
    mirrored = {image: f"localhost/{compose.name}/{image}" for image in (BASE, SANDBOX)}
    for image, tag in mirrored.items():
        recipe = io.BytesIO(f"FROM {image}\nLABEL mirrored={compose.name}".encode())
        engine.images.build(fileobj=recipe, tag=tag, rm=True)
    path = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    group = engine.containers.run(
        SANDBOX, "stat -c %g /socket", volumes=[f"{path}:/socket"], remove=True
    )
    variables = {
        "DOCKER_GID": int(group),
        "DOCKER_SOCKET": path,
        "BASE_IMAGE": mirrored[BASE],
        "PURRCAT_SANDBOX_IMAGE": mirrored[SANDBOX],
        "DEBIAN_MIRROR": mirror.make_url("/debian/"),
        "UV_DEFAULT_INDEX": mirror.make_url("/python"),
        "PURRCAT_ADMIN_HOST": "127.0.0.1",
    }
    compose.variables.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    yield compose
    await compose("down", "--volumes", "--rmi", "local")
    for tag in mirrored.values():
        engine.images.remove(tag)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def check_the_image_alone(engine, image):
    """With an empty volume, no network and no socket, it serves, and has no sandbox."""
    alone = engine.containers.run(image, detach=True, network_mode="none")
    try:
        assert alone.exec_run(["sh", "-c", UNTIL_HEALTHY]).exit_code == 0, alone.logs()
        said = alone.exec_run("purrcat doctor").output.decode()
        assert "Docker cannot be reached" in said and "installed but cannot run" in said
    finally:
        alone.remove(force=True, v=True)


async def test_the_bot_is_built_from_mirrors_runs_bash_beside_itself_and_is_restored(
    engine, mirror, compose, provider
):
    """One test, because a build is slow."""

    def containers(label):
        labels = [f"mirrored={compose.name}", label]
        return engine.containers.list(all=True, filters={"label": labels})

    async def bash(command):
        provider.script(Say(calls=[("Bash", {"command": command})]), "Done.")
        assert b"Done." in await compose.inside("purrcat", "ask", "Go on.")
        return provider.requests[-1].body["messages"][-1]["content"]

    await compose("build")
    packages = (f"/python/{name}/" for name in ("uv", "aiohttp", "hatchling", "lark-oapi"))
    suites = "/debian/dists/bookworm", "/debian-security/dists/bookworm-security"
    assert {*packages, *(f"{suite}/InRelease" for suite in suites)} <= set(mirror.asked)

    port = free_port()
    settings = {"admin": {"port": port, "token": TOKEN}}
    settings["markets"] = dict.fromkeys(MARKETS, provider.url)  # So that none is called on.
    first = "mkdir .purrcat && cat >.purrcat/settings.json"
    in_shell = "run", "--rm", "-T", "--entrypoint", "sh", "purrcat", "-c"
    await compose(*in_shell, first, stdin=json.dumps(settings).encode())
    await compose.up()
    (bot,) = containers("com.docker.compose.service=purrcat")
    await compose.write("model.json", provider.model_json())
    await compose.write("activate_sensor.json", {name: {"enabled": True} for name in BUNDLED})
    await compose.inside("purrcat", "ask", "/reload")

    async def sensors_started():
        address, headers = (
            f"http://127.0.0.1:{port}/api/status",
            {"Authorization": f"Bearer {TOKEN}"},
        )
        async with aiohttp.request("GET", address, headers=headers) as response:
            states = {each["name"]: each["state"] for each in (await response.json())["sensors"]}
        assert "restarting" not in states.values(), states
        return all(states[name] in ("running", "connected", "waiting") for name in BUNDLED)

    await eventually(sensors_started)
    assert await bash("id -u; ls /data /var/run/docker.sock 2>&1 | grep -c 'No such'") == "1000\n2"
    assert await bash(f'python -c "{CHART}" && pip list 2>&1 | grep -c pandas') == "1"
    assert "/python/matplotlib/" in mirror.asked
    assert len(containers("purrcat.sandbox")) == 1
    report = json.loads(await compose.inside("purrcat", "doctor", "--json", status=None))
    found = {each["check"]: each["message"] for each in report["findings"]}
    assert found["sandbox"] == "Commands run in docker."

    backup = await compose.inside("purrcat", "backup", "-")
    await bash("rm chart.png")
    await eventually(lambda: engine.containers.get(bot.id).health == "healthy")
    await compose("stop")
    bot.reload()
    assert bot.attrs["State"]["ExitCode"] == 0
    assert containers("purrcat.sandbox") == []
    await compose("run", "--rm", "-T", "purrcat", "restore", "--force", "-", stdin=backup)
    await compose.up()
    assert await bash("head -c 4 chart.png | tail -c 3") == "PNG"

    check_the_image_alone(engine, bot.image)
