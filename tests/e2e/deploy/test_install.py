"""The package as people install it. Its dependencies are those of the environment under test."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import tests.fakes.bot

ROOT = Path(__file__).resolve().parents[3]
PLACES = {
    "bot": "bot",
    "core": "core",
    "sensors": "bot/data/sensors",
    "graphs": "bot/data/graphs",
    ".purrcat": "bot/data/.purrcat",
}


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(find_uv_bin(), "venv", "--python", sys.executable, folder, cwd=folder)
    # A folder named in a .pth file has its own .pth files ignored, so the checkout stays unseen.
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_the_wheel_has_every_file_of_the_bot_and_no_other(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {
        f"{place}/{path.relative_to(ROOT / folder)}"
        for folder, place in PLACES.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and path.name != ".DS_Store"
    }


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
async def test_an_install_works_from_an_empty_folder(
    source, request, environment, new_process, tmp_path, monkeypatch
):
    if source == "wheel":
        package = request.getfixturevalue("wheel")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD').strip()}"
    else:
        pytest.skip("This is not a git checkout")
    python = environment / "bin" / "python"
    install = find_uv_bin(), "pip", "install", "--python", python, "--no-deps", "--reinstall"
    run(*install, package, cwd=tmp_path)
    monkeypatch.setattr(tests.fakes.bot, "PURRCAT", os.fspath(environment / "bin" / "purrcat"))
    where = "import bot.bundled, core; print(bot.bundled.SENSORS, core.__file__, sep='\\n')"
    for path in run(python, "-c", where, cwd=tmp_path).splitlines():
        assert Path(path).is_relative_to(environment.resolve())

    new_process.configure(language="zh")
    await new_process.start()
    for text, word in {"你好": "echo:", "/sensors": "feishu", "/help stop": "结束"}.items():
        status, out, errors = await new_process.command("ask", text)
        assert status == 0 and word in out, errors
    assert (new_process.home.root / "core" / "SOUL.md").read_text()
    assert list(tmp_path.iterdir()) == [new_process.home.root]
