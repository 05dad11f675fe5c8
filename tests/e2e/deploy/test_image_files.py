"""The files that deploy the bot, each before a real checker. scripts/test-deploy installs those."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from docker.utils.build import exclude_paths

from tests.fakes.docker.compose import compose_program

ROOT = Path(__file__).resolve().parents[3]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.fixture
def compose(tmp_path):
    """Gives what Compose makes of compose.yaml with this .env beside it."""
    program = compose_program()
    shutil.copy(ROOT / "compose.yaml", tmp_path)

    def configured(variables):
        (tmp_path / ".env").write_text(variables)
        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        return run(*program, "config", "--format=json", cwd=tmp_path, env=env)

    return configured


def test_the_dockerfile_passes_the_linter():
    linter = ROOT / ".cache/dockerfile-utils/node_modules/.bin/dockerfile-utils"
    if not linter.exists():
        pytest.skip("needs dockerfile-utils: run scripts/test-deploy")
    done = run(linter, "lint", "--json", ROOT / "Dockerfile")
    assert json.loads(done.stdout) == []


def test_keys_that_lie_in_the_checkout_stay_out_of_the_build(tmp_path):
    for name in (".env", "backup.tar.gz", "home/model.json", "bot/__pycache__/a.pyc", "bot/a.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert exclude_paths(str(tmp_path), rules) == {"bot", "bot/a.py"}


@pytest.mark.parametrize(("line", "port"), [("", 8765), ("PURRCAT_PORT=9000", 9000)])
def test_compose_publishes_on_loopback_only_and_joins_the_sockets_group(compose, line, port):
    done = compose(f"DOCKER_GID=998\nDEEPSEEK_API_KEY=key\n{line}\n")
    assert (done.returncode, done.stderr) == (0, "")
    service = json.loads(done.stdout)["services"]["purrcat"]
    published = [(each["host_ip"], each["published"], each["target"]) for each in service["ports"]]
    assert published == [("127.0.0.1", str(port), port)]
    assert service["group_add"] == ["998"]
    assert service["environment"]["DEEPSEEK_API_KEY"] == "key"
    assert [each["target"] for each in service["volumes"]] == ["/data", "/var/run/docker.sock"]


def test_compose_hands_the_mirrors_to_the_build_and_to_the_bot(compose):
    for_build = {"BASE_IMAGE": "a.test/python", "DEBIAN_MIRROR": "http://b.test"}
    for_bot = {"PURRCAT_SANDBOX_IMAGE": "c.test/python", "NPM_CONFIG_REGISTRY": "http://d.test"}
    for_both = {"UV_DEFAULT_INDEX": "http://e.test/simple"}
    lines = (f"{name}={value}\n" for name, value in (for_build | for_bot | for_both).items())
    service = json.loads(compose(f"DOCKER_GID=998\n{''.join(lines)}").stdout)["services"]["purrcat"]
    assert service["build"]["args"] == for_build | for_both
    assert (for_bot | for_both).items() <= service["environment"].items()


def test_compose_reaches_the_socket_under_selinux_without_relabelling_it(compose):
    service = json.loads(compose("DOCKER_GID=998").stdout)["services"]["purrcat"]
    assert "label=disable" in service["security_opt"]
    assert "selinux" not in json.dumps(service["volumes"])


def test_compose_says_what_to_do_without_the_sockets_group(compose):
    done = compose("")
    assert done.returncode and "DOCKER_GID" in done.stderr and "docs/deploy.md" in done.stderr


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    # It wants the program to exist. A bad key or value is only a warning, which names the unit.
    unit = (ROOT / "deploy/purrcat.service").read_text()
    path = tmp_path / "purrcat.service"
    path.write_text(unit.replace("/usr/local/bin/purrcat", shutil.which("true")))
    done = run("systemd-analyze", "verify", path)
    assert done.returncode == 0 and "purrcat" not in done.stdout + done.stderr, done.stderr
