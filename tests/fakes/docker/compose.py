"""Finds the real Docker Compose."""

import shutil
import subprocess
from pathlib import Path

import pytest

INSTALLED = Path(__file__).resolve().parents[3] / ".cache/compose/bin/docker-compose"


def compose_program():
    program = [INSTALLED] if INSTALLED.exists() else ["docker", "compose"]
    asked = shutil.which(program[0]) and subprocess.run([*program, "version"], capture_output=True)
    if not asked or asked.returncode:
        pytest.skip("needs Docker Compose: run scripts/test-deploy")
    return program
