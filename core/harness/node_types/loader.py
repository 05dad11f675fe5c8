"""Importing a node of one's own."""

import builtins
import importlib
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from core.base.texts import Problem, Text
from core.config.document import Bounds, fault
from core.config.files import read_text
from core.harness.base import BaseNode

IMPORT_SECONDS = 30


def load_node(folder: Path, bounds: Bounds) -> type[BaseNode]:
    """Run a `node.py` from its text, since cached bytecode can miss a quick edit. Blocks."""
    path, name = folder / "node.py", f"nodes/{folder.name}/node.py"
    if not path.exists():
        raise Problem(Text("nodes.no_file", file=name))
    source = read_text(path, name, bounds)
    module = ModuleType(f"purrcat_node_{folder.name.replace('.', '_')}")
    package = module.__name__
    for stale in [each for each in list(sys.modules) if each.startswith(f"{package}.")]:
        del sys.modules[stale]
    importlib.invalidate_caches()
    # As a package, so that `from . import sibling` works.
    vars(module).update(__file__=str(path), __path__=[str(folder)], __package__=package)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
    sys.modules[package] = module
    faults: list[Text] = []

    def run() -> None:
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException as error:
            faults.append(fault(name, line_of(error, str(path)), described(error)))

    # In a thread that can be left behind, so that one that hangs holds up the others only once.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(IMPORT_SECONDS)
    if thread.is_alive():
        raise Problem(fault(name, None, Text("nodes.slow_import", seconds=IMPORT_SECONDS)))
    if faults:
        raise Problem(faults[0])
    node = vars(module).get("Node")
    if not (isinstance(node, type) and issubclass(node, BaseNode) and hasattr(node, "execute")):
        raise Problem(fault(name, None, Text("nodes.no_class")))
    return node


def described(error: BaseException) -> Text:
    return Text("nodes.raised", kind=type(error).__name__, cause=error)


def line_of(error: BaseException, file: str) -> int | None:
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == file), None)


def _import(
    name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
) -> Any:
    """Answer for PurrCat's module in this file alone, so the process gains no package `src`."""
    if level or name not in ("src.harness.node.base", "src.harness.node"):
        return builtins.__import__(name, scope, local, names, level)
    base = SimpleNamespace(BaseNode=BaseNode, __all__=["BaseNode"])
    node = SimpleNamespace(base=base, BaseNode=BaseNode)
    if names:
        return base if name.endswith(".base") else node
    return SimpleNamespace(harness=SimpleNamespace(node=node))
