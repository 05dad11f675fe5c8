"""The bundled check, run by a Python that has no pytest, as the sandbox's has none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CODER = yaml.safe_load(
    (Path(__file__).parents[3] / "core/paradigm/bundled/coder.yaml").read_bytes()
)
CASE = "import unittest\nclass T(unittest.TestCase):\n def test(self): assert {}\n"
PLAIN = "def test_it(): assert {}\n"
IMPORTS = "from app import ONE\n" + PLAIN.format("ONE == 1")


def check(folder, files, flags="-S"):
    files = files | {".bin/python3": f'#!/bin/sh\nexec "{sys.executable}" {flags} "$@"'}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    (folder / ".bin/python3").chmod(0o700)
    command = CODER["hooks"]["on_loop_end"][0]["command_run"]["command"]
    env = {"PATH": f"{folder}/.bin:{os.defpath}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        ["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("test", [CASE, PLAIN], ids=["unittest", "plain"])
@pytest.mark.parametrize("path", ["test_a.py", "tests/test_a.py", "test/unit/a_test.py"])
def test_the_usual_layouts_pass_and_fail_by_their_tests(tmp_path, path, test):
    others = {"skills/x/test_b.py": PLAIN.format(False), "more/test_a.py": CASE.format(True)}
    assert check(tmp_path, others | {path: test.format(True)}).returncode == 0
    failed = check(tmp_path, {path: test.format(False)})
    assert failed.returncode == 1 and "AssertionError" in failed.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": "ONE = 1", "tests/test_a.py": IMPORTS},
        {"src/app/__init__.py": "ONE = 1", "tests/test_a.py": IMPORTS},
        {"tests/app.py": "ONE = 1", "tests/test_a.py": IMPORTS},
        {"p/__init__.py": "", "p/app.py": "ONE = 1", "p/test_a.py": IMPORTS.replace("app", ".app")},
    ],
)
def test_tests_find_the_code(tmp_path, files):
    assert check(tmp_path, files).returncode == 0


@pytest.mark.parametrize(
    "test",
    [
        "import pytest\ndef test_it(): pass",
        "def test_it(tmp_path): pass",
        "class TestIt:\n def test_it(self): pass",
    ],
)
@pytest.mark.thorough
def test_tests_that_need_pytest_say_so_and_pass_once_it_is_there(tmp_path, test):
    without = check(tmp_path, {"tests/test_a.py": test})
    said = "tests/test_a.py needs pytest, which is not installed in the sandbox.\n"
    assert (without.returncode, without.stderr) == (1, said)
    assert check(tmp_path, {}, flags="").returncode == 0


@pytest.mark.parametrize(
    ("files", "words"), [({}, "No tests were found"), ({"test_a.py": "raise SystemExit"}, "exits")]
)
def test_running_no_test_is_a_failure(tmp_path, files, words):
    done = check(tmp_path, files)
    assert done.returncode == 1 and words in done.stderr
