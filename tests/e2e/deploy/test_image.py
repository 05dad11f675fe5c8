"""The Dockerfile's own instructions, run in bubblewrap, and the image that they leave.

This machine's programs and Python stand in for the base image, and must have its apt packages.
"""

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import string
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from docker.utils.build import exclude_paths
from uv import find_uv_bin

from tests.fakes.bot import eventually
from tests.fakes.docker.engine import DockerEngine

ROOT = Path(__file__).resolve().parents[3]
BUNDLED = sorted(path.parent.name for path in ROOT.glob("sensors/*/config.json"))
FOR_DOWNLOADS = re.compile(r"(UV|PIP|SSL_CERT)_\w+|\w+_PROXY", re.IGNORECASE)
FROM_ETC = "alternatives ca-certificates hosts ld.so.cache nsswitch.conf pip.conf resolv.conf ssl"
# Compiling every package would take longer than all the rest.
BUILD_ARGUMENTS = {"UV_COMPILE_BYTECODE": "0"}
OWN_ID = "c0" * 32

pytestmark = pytest.mark.timeout(1800)  # With nothing cached, it downloads every package.


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


class Stage:
    """Each instruction is the method of its name, so one that is not understood fails the test."""

    def __init__(self, root, context, earlier):
        self.root, self.context, self.earlier = root, context, earlier
        self.variables, self.arguments = {"PATH": "/base:/usr/sbin:/usr/bin:/bin"}, {}
        self.folder, self.ids, self.volumes = "/", ["0", "0"], []
        (root / "etc").mkdir(parents=True)
        (root / "base").mkdir()
        python = shlex.quote(os.path.realpath(sys.executable))
        (root / "base/python").write_text(f'#!/bin/sh\nexec {python} "$@"\n')
        (root / "base/python").chmod(0o755)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")

    def path(self, name):
        return self.root / Path(self.folder, name).relative_to("/")

    def bubblewrap(self, ids, *options):
        argv = [shutil.which("bwrap"), "--die-with-parent", "--unshare-user", "--unshare-pid"]
        argv += ["--uid", ids[0], "--gid", ids[1], "--bind", self.root, "/", "--tmpfs", "/tmp"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--chdir", self.folder]
        programs = ("/usr", "/bin", "/sbin", "/lib", "/lib64", os.path.realpath(sys.base_prefix))
        for path in (*programs, *(f"/etc/{name}" for name in FROM_ETC.split())):
            argv += ["--ro-bind-try", path, path]
        return [*argv, *options]

    def ARG(self, rest):
        name, has_default, default = rest.partition("=")
        if has_default and not default.startswith("$"):
            self.arguments[name] = BUILD_ARGUMENTS.get(name, default.strip('"'))

    def ENV(self, rest):
        pairs = shlex.split(string.Template(rest).substitute(self.variables))
        self.variables |= dict(pair.split("=", 1) for pair in pairs)

    def WORKDIR(self, rest):
        self.folder = rest
        self.path(".").mkdir(exist_ok=True)

    def COPY(self, rest):
        *sources, target = rest.split()
        if sources[0].startswith("--from="):
            stage = self.earlier[sources.pop(0).removeprefix("--from=")]
            sources, copy = map(stage.path, sources), os.link
        else:
            sources, copy = (self.context / source for source in sources), shutil.copy
        for source in sources:
            if source.is_dir():
                shutil.copytree(source, self.path(target), True, None, copy, dirs_exist_ok=True)
            else:
                shutil.copy(source, self.path(target))

    def RUN(self, rest):
        if apt := re.search(r"apt-get install (.*?) &&", rest):
            words = string.Template(apt[1]).substitute(self.arguments).split()
            return require_packages([word for word in words if not word.startswith("-")])
        cache = Path(run(find_uv_bin(), "cache", "dir", "--color=never").strip())
        cache.mkdir(parents=True, exist_ok=True)
        env = {name: value for name, value in os.environ.items() if FOR_DOWNLOADS.fullmatch(name)}
        env |= self.arguments | self.variables | {"UV_CACHE_DIR": "/tmp/cache"}
        # The namespace has one user. It must be the bot's, for files to be given to it.
        argv = self.bubblewrap(["1000", "1000"], "--bind", cache, "/tmp/cache")
        return run(*argv, "sh", "-c", rest, env=env)

    def USER(self, rest):
        self.ids = rest.split(":")

    def VOLUME(self, rest):
        self.volumes += rest.split()

    def EXPOSE(self, rest):
        self.port = int(rest)

    def HEALTHCHECK(self, rest):
        self.health = json.loads(rest.partition("CMD")[2])

    def ENTRYPOINT(self, rest):
        self.entrypoint = json.loads(rest)

    def CMD(self, rest):
        self.command = json.loads(rest)


def require_packages(names):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *names]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    if found.returncode or set(found.stdout.split()) != {"installed"}:
        pytest.skip(f"needs the packages {' '.join(names)}")


@pytest.fixture
def image(tmp_path):
    if not all(map(shutil.which, ("bwrap", "dpkg-query", "nsenter"))):
        pytest.skip("needs bubblewrap and nsenter, on Debian or Ubuntu")
    folder, stages = tmp_path / "image", {}
    context = folder / "context"
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    for name in exclude_paths(str(ROOT), rules):
        if (ROOT / name).is_file():
            (context / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, context / name)
            (context / name).chmod(0o600)  # As in a checkout that was made with umask 077.
    source = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text())
    try:
        for keyword, rest in (line.split(" ", 1) for line in source.splitlines() if line):
            if keyword == "FROM":
                stage = Stage(folder / str(len(stages)), context, stages)
                stages[rest.partition(" AS ")[2]] = stage
            elif stages:  # What comes before the first stage only chooses the base.
                getattr(stage, keyword)(rest)
        yield stage
    finally:
        shutil.rmtree(folder)


class Container:
    """The image, read-only, with an empty volume and a network that has only a loopback."""

    def __init__(self, image, volume, network, mounts):
        (inside,) = image.volumes
        enter = ["nsenter", "--preserve-credentials", "--user", "--net", f"--target={network}"]
        options = ["--bind", volume, inside, *mounts, "--remount-ro", "/", "--as-pid-1"]
        self._argv = [*enter, *image.bubblewrap(image.ids, *options)]
        self._variables = image.variables

    async def start(self, *command):
        return await asyncio.create_subprocess_exec(
            *self._argv,
            *command,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    async def run(self, *command):
        process = await self.start(*command)
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def passes(self, *command):
        return (await self.run(*command))[0] == 0


@pytest.fixture
def network():
    """The id of a process that holds a network namespace open."""
    holder = subprocess.Popen(
        [
            *("bwrap", "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"),
            *("sh", "-c", "echo $$; read -r line"),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with holder:
        yield int(holder.stdout.readline())


@pytest.fixture
def engine():
    with contextlib.closing(DockerEngine()) as engine:
        yield engine


@contextlib.asynccontextmanager
async def serving(image, container):
    """Runs the image's own command until it is healthy, and then stops it as an engine does."""
    process = await container.start(*image.entrypoint, *image.command)
    output = asyncio.create_task(process.stdout.read())

    async def healthy():
        assert process.returncode is None, (await output).decode()
        return await container.passes(*image.health)

    try:
        await eventually(healthy)
        (init,) = psutil.Process(process.pid).children()
        yield
        init.send_signal(signal.SIGTERM)
        assert await process.wait() == 0, (await output).decode()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


# 127.0.0.2 is to a service on 127.0.0.1 what a published port is: another address.
ASK_STATUS = """
import sys, urllib.request as web
address, headers = f"http://127.0.0.2:{sys.argv[1]}/api/status", {"Authorization": sys.argv[2]}
print(web.urlopen(web.Request(address, headers=headers)).read().decode())
"""
RUN_BASH = """
import asyncio
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.base.rights import OWNER_SPACE
from core.sandbox.sandboxes import Sandboxes
sandboxes = Sandboxes(Home.locate(), lambda: Settings(sandbox="docker"), Secrets())
print(asyncio.run(sandboxes.run(OWNER_SPACE, "echo from a sibling >note", 60)))
"""


async def test_the_image_serves_offline_from_an_empty_volume(image, network, engine, tmp_path):
    """One test, because a build is slow."""
    assert "0" not in image.ids and image.path("/data").is_dir()
    assert f":{':'.join(image.ids)}:" in image.path("/etc/passwd").read_text()
    assert run("find", image.path("/app"), "!", "-perm", "-o=r") == ""
    volume, hostname = tmp_path / "volume", tmp_path / "containers" / OWN_ID / "hostname"
    volume.mkdir()
    hostname.parent.mkdir(parents=True)
    hostname.touch()
    engine.adopt(OWN_ID, {image.volumes[0]: volume})
    mounts = ["--bind", hostname, "/etc/hostname"]
    mounts += ["--bind", engine.url.removeprefix("unix://"), "/var/run/docker.sock"]
    container, home = Container(image, volume, network, mounts), volume / ".purrcat"

    async def started(port, names):
        token = json.loads((home / "settings.json").read_text())["admin"]["token"]
        code, output = await container.run("python", "-c", ASK_STATUS, str(port), f"Bearer {token}")
        assert code == 0, output
        states = {each["name"]: each["state"] for each in json.loads(output)["sensors"]}
        assert "restarting" not in states.values(), output
        return all(states[name] in ("running", "connected", "waiting") for name in names)

    assert not await container.passes(*image.health)
    async with serving(image, container):
        await eventually(lambda: started(image.port, ["clock"]))
        code, output = await container.run("purrcat", "ask", "/sensors")
        assert code == 0 and "clock" in output, output
    assert not (home / "state/service.json").exists(), "It did not stop cleanly"
    assert not await container.passes(*image.health)

    settings = json.loads((home / "settings.json").read_text())
    assert settings["admin"]["host"] == "127.0.0.1"
    settings["admin"]["port"] = 9000
    (home / "settings.json").write_text(json.dumps(settings))
    enabled = {name: {"enabled": True} for name in BUNDLED}
    (home / "activate_sensor.json").write_text(json.dumps(enabled))
    async with serving(image, container):
        await eventually(lambda: started(9000, BUNDLED))
    assert not (volume / ".cache/uv").exists()

    code, output = await container.run("python", "-c", RUN_BASH)
    assert code == 0, output
    assert (home / "agent_vm/note").read_text() == "from a sibling\n"
    assert engine.created[-1]["User"] == ":".join(image.ids)
