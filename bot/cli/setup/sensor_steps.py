"""Runs a step of a messenger's set-up in the sensor's own code, through `sensorkit.setup`."""

import asyncio
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from bot.cli.setup.messengers import Messenger
from bot.sensor_host import environment
from bot.sensor_protocol.manifest import Variables
from bot.sensor_protocol.setup_form import Step
from core.base.messages import Json
from core.base.processes import Capture, Child, start
from core.base.serialization import convert
from core.base.texts import Language, Problem, Text
from core.config.home import Home

T = TypeVar("T")

_SECONDS = 40  # For a step, beyond the time for which its link works.
_CAUSE_SHOWN = 1000


class Link(BaseModel):
    """What a person is to open or scan."""

    link: str = Field(pattern=r"^https?://[!-~]+$", max_length=2900)  # A QR code holds no more.
    seconds: int = Field(gt=0, le=3600)


class Grant(BaseModel):
    """What a scan gives."""

    env: Variables
    owner: str = ""


async def build(home: Home, messenger: Messenger) -> str:
    """Install the sensor's packages, if they are not there, and return its Python."""
    script = messenger.sensor.script
    assert script
    return await environment.interpreter(home, messenger.name, script, recheck=False)


async def run_step(
    messenger: Messenger,
    step: Step,
    returns: type[T],
    python: str,
    language: Language,
    values: Mapping[str, str],
    arguments: Sequence[str] = (),
    show: Callable[[Link], None] = lambda link: None,
    advise: Callable[[Text], object] = lambda advice: None,
) -> T:
    """Run a step with `values` over the manifest's defaults. Raises `Problem`.

    It runs in a throwaway home, so that it disturbs no copy of the sensor that is running."""
    sensor, module, script = messenger.sensor, messenger.form.module, messenger.sensor.script
    assert script
    defaults = dict.fromkeys(messenger.form.fields, "") | sensor.env
    sensor = replace(sensor, env=defaults | {name: each for name, each in values.items() if each})
    params = {"step": step, "language": language, "arguments": arguments}
    argv, log = (python, "-m", "sensorkit.setup", str(script.parent), module), Capture(_CAUSE_SHOWN)
    with tempfile.TemporaryDirectory(prefix="purrcat-setup-") as root:
        env = environment.variables(home := Home(Path(root)), sensor)
        (folder := environment.folder_of(home, sensor.name)).mkdir(parents=True)
        try:
            async with await start(argv, env=env, cwd=folder, stderr=log) as child:
                value = _value_of(response := await _exchange(child, params, show))
                for words in response["result"]["advice"]:
                    advise(Text("config.lines", lines=[words]))
                return convert(returns, value)
        except TimeoutError:
            raise Problem(Text("wizard.step_slow", name=messenger.label)) from None
        except EOFError:
            cause = log.text().strip()
        except (OSError, ValueError) as error:
            cause = str(error)[:_CAUSE_SHOWN]
    raise Problem(Text("wizard.step_failed", name=sensor.name, step=step, cause=cause))


async def _exchange(child: Child, params: Json, show: Callable[[Link], None]) -> Json:
    """Send the request, show the links that come, and return the response."""
    request = {"id": 1, "method": "_purrcat/setup", "params": params}
    child.stdin.write(json.dumps(request).encode() + b"\n")
    async with asyncio.timeout(_SECONDS) as deadline:
        async for line in child.stdout:
            if "id" in (message := dict(json.loads(line))):
                return message
            show(link := Link.model_validate(message["params"]))
            deadline.reschedule(asyncio.get_running_loop().time() + link.seconds + _SECONDS)
    raise EOFError


def _value_of(response: Json) -> Any:
    match response:
        case {"result": {"value": value}}:
            return value
        case {"result": {"unreachable": host, "problem": cause}}:
            raise Problem(Text("wizard.unreachable", host=host, cause=cause))
        case {"result": {"problem": words}}:
            raise Problem(Text("config.lines", lines=[words]))
    raise ValueError(response["error"]["message"])
