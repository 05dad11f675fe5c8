"""Prints uv's own entry of uv.lock as a requirement for pip, since exporting the rest needs uv."""

import tomllib
from pathlib import Path

packages = tomllib.loads(Path("uv.lock").read_text())["package"]
uv = next(package for package in packages if package["name"] == "uv")
print(f"uv=={uv['version']}", *(f"--hash={wheel['hash']}" for wheel in uv["wheels"]))
