"""Runs a `BaseSensor` subclass: `python -m sensorkit.base_sensor SCRIPT CONFIG_KEY`."""

import asyncio
import json
import logging
import os
import runpy
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from sensorkit import Delivery, Gateway, GatewayError, Json, Undeliverable, run

_PACKAGE = "src.sensor.installed"

log = logging.getLogger(__name__)


class BaseSensor:
    config_key = ""

    def __init__(self, sensor_type: str, sensor_name: str, config_dict: Json) -> None:
        self.sensor_type = sensor_type
        self.sensor_name = sensor_name
        self.config_dict = config_dict

    @property
    def is_enabled(self) -> bool:
        return bool(self.config_dict.get("enabled"))

    def observe(self, *args: Any, **kwargs: Any) -> Any:
        return self._observe(*args, **kwargs) if self.is_enabled else None

    def express(self, message: Any, **kwargs: Any) -> bool:
        return self.is_enabled and self._express(message, **kwargs)

    def _observe(self, *args: Any, **kwargs: Any) -> Any:
        return None

    def _express(self, message: Any, **kwargs: Any) -> bool:
        return False


class PushGateway:
    """What `get_gateway()` gives. Any thread may push."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()
        self._in_order = asyncio.Lock()

    def push(self, sensor: object, data: object) -> None:
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, default=str)
        if data:
            asyncio.run_coroutine_threadsafe(self._pass_on(text), self._loop).result()

    async def _pass_on(self, text: str) -> None:
        async with self._in_order:
            try:
                await self._gateway.prompt(text)
            except GatewayError as error:
                log.error("The gateway could not take a message: %s", error)


def _provide_purrcat_modules(gateway: PushGateway) -> None:
    for name in ("src", "src.sensor", "src.sensor.base", "src.sensor.gateway"):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(BaseSensor=BaseSensor, get_gateway=lambda: gateway, __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)


def _load(script: Path, config_key: str) -> BaseSensor:
    sys.path.insert(0, str(script.parent))
    # As in PurrCat, its folder is a package in `src.sensor`: `.helper` and `..base` are found.
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(script.parent)]
    name = f"{_PACKAGE}.{script.stem.replace('.', '_')}"
    defined = runpy.run_path(str(script), run_name=name).values()
    kinds = (each for each in defined if isinstance(each, type) and issubclass(each, BaseSensor))
    kind: Any = [each for each in kinds if each.config_key == config_key][-1]
    sensor: BaseSensor = kind(config_dict=json.loads(os.environ["PURRCAT_SENSOR_ENTRY"]))
    return sensor


def _observe(sensor: BaseSensor) -> None:
    """Run the sensor's `_observe`, which may loop for ever, or start threads and return."""
    try:
        sensor.observe()
    except Exception:
        log.exception("_observe failed")
        os._exit(1)  # A sensor that has gone deaf is better restarted.


async def main(gateway: Gateway) -> None:
    _provide_purrcat_modules(PushGateway(gateway))
    sensor = await asyncio.to_thread(_load, Path(sys.argv[1]), sys.argv[2])

    async def deliver(delivery: Delivery) -> None:
        try:
            sent = not delivery.text or await asyncio.to_thread(sensor.express, delivery.text)
        except Exception as error:
            log.exception("_express failed")
            raise Undeliverable(repr(error)) from None
        if sent is False:
            raise Undeliverable("_express returned False")

    gateway.on_delivery(deliver)
    threading.Thread(target=_observe, args=(sensor,), name="observe", daemon=True).start()


if __name__ == "__main__":
    run(sys.argv[2], main)
