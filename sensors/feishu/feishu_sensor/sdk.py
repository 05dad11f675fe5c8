"""Loads lark-oapi's socket client and transport without its 11,000 generated modules.

They cost over 100 MiB and seconds of CPU, and the sensor uses none. This depends on the exact
version that the script pins.
"""

import importlib
import importlib.util
import sys
from types import ModuleType

DISPATCHER = "lark_oapi.event.dispatcher_handler"


def load() -> None:
    """Import what the sensor needs. Call it first, on a thread: the SDK claims the event loop."""
    package = importlib.util.find_spec("lark_oapi")
    assert package, "lark-oapi is not installed"
    sys.modules[package.name] = importlib.util.module_from_spec(package)  # `__init__` is not run.
    # This one imports every event's model, and the socket client wants it for an annotation.
    sys.modules[DISPATCHER] = ModuleType(DISPATCHER)
    vars(sys.modules[DISPATCHER])["EventDispatcherHandler"] = object
    for part in ("lark_oapi.ws.client", "lark_oapi.core.token"):
        importlib.import_module(part)
