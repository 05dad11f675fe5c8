"""`purrcat sensor new` and `purrcat sensor check`."""

import argparse
import asyncio
import json
import os
import re
import sys
from pathlib import Path

from bot import bundled
from bot.cli.commands.pair import ensure_home
from bot.cli.printing import say, settings_or_defaults
from bot.sensor_protocol.manifest import is_taken, scripts_in
from core.base.texts import Problem, Text
from core.config.home import Home, write_atomically
from core.config.settings import sensor_name

_MODEL_VARIABLE = re.compile(r"\w+_API_KEY|\w+_BASE_URL|PURRCAT_MODEL")
_LABELS = {
    True: Text("checkup.passed"),
    False: Text("checkup.failed"),
    None: Text("checkup.not_run"),
}


def run(home: Home, arguments: argparse.Namespace) -> int:
    if arguments.action == "new":
        return _new(home, sensor_name(arguments.name))
    return _check(home, arguments.path, as_json=arguments.json)


def _new(home: Home, name: str) -> int:
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,63}", name):
        raise Problem(Text("checkup.bad_name"))
    # A script named like a module would be imported in that module's place.
    if name in sys.stdlib_module_names or name == "sensorkit" or is_taken(name, home):
        raise Problem(Text("checkup.name_taken", name=name))
    ensure_home(home)
    script = home.root / "sensor" / name / f"{name}.py"
    manifest = {
        "name": name,
        "description": "Passes on the text files that are put into a folder.",
        "description-zh": "把放进某个文件夹的文本文件作为消息发送。",
        "enabled": False,
        "type": "message",
        "env": {"INBOX": "inbox"},
        "tool_detail": False,
        "capabilities": {"observe": True, "express": True, "ack": True},
    }
    try:
        if not script.with_name("config.json").exists():
            text = json.dumps(manifest, ensure_ascii=False, indent=2) + "\n"
            write_atomically(script.with_name("config.json"), text.encode())
        write_atomically(script, (bundled.SENSORS / "sensorkit" / "example.py").read_bytes())
    except OSError as error:
        raise Problem(Text("checkup.not_written", path=script, cause=error.strerror)) from None
    say(home, Text("checkup.written", path=script, name=name))
    return 0


def _script(home: Home, given: str) -> Path:
    """Find a script from its path, its folder, its config.json or its sensor's name."""
    for root in (Path(), home.root / "sensor", bundled.SENSORS):
        path = Path(os.path.normpath((root / Path(given).expanduser()).absolute()))
        folder = path.parent if path.name == "config.json" else path
        named = (p for p in folder.glob("*.py") if sensor_name(p.stem) == sensor_name(folder.name))
        only = scripts if len(scripts := list(folder.glob("*.py"))) == 1 else []
        for script in (path, *named, *only, Path(f"{path}.py")):
            if script.suffix == ".py" and script.is_file() and os.access(script, os.R_OK):
                return script
    # A `BaseSensor` is named by its `config_key`, whatever its file is called.
    if known := scripts_in(home).get(sensor_name(given)):
        return known.resolve()
    raise Problem(Text("checkup.no_script", path=given))


def _check(home: Home, given: str, *, as_json: bool) -> int:
    script = _script(home, given)
    from bot.cli.sensor_check.recording import record_run
    from bot.cli.sensor_check.source import Source
    from bot.cli.sensor_check.verdicts import judge

    # The throwaway service must find no model, or what the sensor says would start real turns.
    for variable in list(filter(_MODEL_VARIABLE.fullmatch, os.environ)):
        del os.environ[variable]
    language = settings_or_defaults(home).language
    say(home, Text("checkup.running", path=script), file=sys.stderr)
    source = Source.read(script)
    recording = asyncio.run(record_run(script, sensor_name(given), language))
    points = judge(source, recording)
    name, passed = recording.sensor.name, all(point.passed for point in points)
    if as_json:
        listed = [
            {"point": number, "title": point.title.render(language), "passed": point.passed}
            | {"details": [detail.render(language) for detail in point.details]}
            for number, point in enumerate(points, 1)
        ]
        report = {"sensor": name, "passed": passed, "points": listed, "log": recording.log}
        print(json.dumps(report, indent=2))
        return int(not passed)
    for number, point in enumerate(points, 1):
        print(f"{number}. {_LABELS[point.passed].render(language)}", point.title.render(language))
        for detail in point.details:
            print("   " + detail.render(language).replace("\n", "\n   "))
    count = sum(bool(point.passed) for point in points)
    say(home, Text("checkup.summary", name=name, passed=count, of=len(points)))
    return int(not passed)
