"""A real Synapse on loopback, one for the whole test run. `scripts/test-servers` installs it.

from tests.fakes.matrix.synapse import synapse  # noqa: F401

async def test_login(synapse):
    account = await synapse.register("bot")  # .user_id, .password, and .env for the sensor
"""

import hashlib
import hmac
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil
import pytest
from filelock import FileLock

PYTHON = Path(__file__).parents[3] / ".cache" / "synapse" / "bin" / "python"
SERVER_NAME = "purrcat.test"
SHARED_SECRET = "registration-secret"
UPLOAD_BYTES = 2 << 20
# No fixture outlives every xdist worker, so the server itself ends when the run's process does.
LAUNCHER = """
import os, shutil, sys, threading, time

def end_with(pid, folder):
    try:
        while True:
            os.kill(pid, 0)
            time.sleep(0.2)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

run, folder = int(sys.argv.pop(1)), sys.argv.pop(1)
threading.Thread(target=end_with, args=[run, folder], daemon=True).start()
from synapse.app.homeserver import main
main()
"""


@dataclass(frozen=True)
class Account:
    url: str
    user_id: str
    password: str

    @property
    def env(self):
        return {
            "MATRIX_HOMESERVER": self.url,
            "MATRIX_USER": self.user_id,
            "MATRIX_PASSWORD": self.password,
        }


@dataclass(frozen=True)
class Synapse:
    url: str

    async def call(self, method, path, body=None, token=None):
        """The JSON answer, which must be a success."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.request(method, self.url + path, json=body, headers=headers) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def register(self, name, admin=False):
        """A new account with no device, whose display name is `name`."""
        path = "/_synapse/admin/v1/register"
        nonce = (await self.call("GET", path))["nonce"]
        user, password = f"{name.lower()}-{uuid.uuid4().hex[:8]}", f"pw-{uuid.uuid4().hex}"
        signed = "\0".join([nonce, user, password, "admin" if admin else "notadmin"])
        mac = hmac.new(SHARED_SECRET.encode(), signed.encode(), hashlib.sha1).hexdigest()
        who = {"username": user, "displayname": name, "password": password, "admin": admin}
        made = await self.call("POST", path, {**who, "nonce": nonce, "mac": mac})
        await self.call("POST", "/_matrix/client/v3/logout", {}, made["access_token"])
        return Account(self.url, made["user_id"], password)

    async def token(self, account):
        """Log in as a new device, and return its access token."""
        who = {"type": "m.id.user", "user": account.user_id}
        login = {"type": "m.login.password", "identifier": who, "password": account.password}
        return (await self.call("POST", "/_matrix/client/v3/login", login))["access_token"]

    async def administer(self, method, path, body=None):
        token = await self.token(await self.register("admin", admin=True))
        return await self.call(method, f"/_synapse/admin{path}", body, token)


@pytest.fixture(scope="session")
def synapse():
    return running_synapse()


def running_synapse():
    """Started by whichever test or xdist worker asks first."""
    if not PYTHON.exists():
        pytest.skip("Synapse is not installed: run scripts/test-servers")
    run = psutil.Process(os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid())
    folder = Path(tempfile.gettempdir(), f"purrcat-synapse-{run.pid}-{run.create_time():.0f}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "url").exists():
            (folder / "url").write_text(_start(folder, run.pid))
    return Synapse((folder / "url").read_text())


def _start(folder, run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "config.json").write_text(json.dumps(_config(port)))
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(
            [PYTHON, "-c", LAUNCHER, str(run), folder, "--config-path", "config.json"],
            cwd=folder,
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        try:
            direct.open(f"{url}/health").close()
        except OSError:
            time.sleep(0.1)
        else:
            server.returncode = 0  # Or Popen warns that its process is still running.
            return url
    pytest.fail(f"Synapse did not start:\n{(folder / 'log').read_text()[-3000:]}")


def _config(port):
    free = {"per_second": 1000, "burst_count": 1000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    return {
        "server_name": SERVER_NAME,
        "listeners": [{**listener, "resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": "media",
        "max_upload_size": UPLOAD_BYTES,
        "signing_key": f"ed25519 a_test {'A' * 43}",
        "macaroon_secret_key": "macaroon-secret",
        "registration_shared_secret": SHARED_SECRET,
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "bcrypt_rounds": 4,
        "presence": {"enabled": False},
        "rc_message": free,
        "rc_room_creation": free,
        "rc_joins_per_room": free,
        "rc_login": dict.fromkeys(["address", "account", "failed_attempts"], free),
        "rc_joins": dict.fromkeys(["local", "remote"], free),
        "rc_invites": dict.fromkeys(["per_room", "per_user", "per_issuer"], free),
    }
