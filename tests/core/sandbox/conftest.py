import shutil

import pytest

from tests.core.sandbox.rig import Rig
from tests.fakes.docker.engine import DockerEngine


@pytest.fixture
def engine(monkeypatch, tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    engine = DockerEngine()
    monkeypatch.setenv("DOCKER_HOST", engine.url)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    yield engine
    engine.close()


@pytest.fixture
def kind(request):
    """The `sandbox` setting, with whatever it needs made ready."""
    if request.param == "real-docker":
        return "docker"
    if request.param == "docker":
        request.getfixturevalue("engine")
    if request.param == "bubblewrap" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    return request.param


@pytest.fixture
async def rig(home, kind):
    rig = Rig(home, kind)
    yield rig
    await rig.sandboxes.close()
