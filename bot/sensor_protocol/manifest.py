"""Which sensors there are, from their `config.json`, and which run, from `activate_sensor.json`."""

import difflib
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, RootModel

from bot import bundled
from bot.sensor_protocol.older_styles.source import classes_in, source_of
from bot.sensor_protocol.setup_form import SetupForm
from core.base.texts import Problem, Text
from core.config.document import Bounds, fault
from core.config.files import read_json
from core.config.home import Home
from core.config.schema import Invalid, Section, validate
from core.config.secrets import Secrets
from core.config.settings import sensor_name

ACTIVATION_FILE = "activate_sensor.json"
TERMINAL = "terminal"
_RESERVED = (TERMINAL, "owner", "event")
# PurrCat's names for what is bundled here.
_PURRCAT_NAMES = {
    "feishu-bot": "feishu",
    "rss-watcher": "rss",
    "heartbeat": "clock",
    "system-clock": "clock",
    "audio-assistant": "audio",
}

SensorType = Literal["message", "subscribe", "system"]


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name.strip()):
        raise Invalid(Text("sensors.bad_variable"))
    return name.strip()


def _variable_value(value: Any) -> Any:
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else value


def _link_pattern(given: str) -> str:
    """Read HOST/PATH, in which `*` is anything. A host alone stands for all its paths."""
    host, _, path = re.sub(r"(?i)^https?://", "", given.strip()).partition("/")
    return f"{host.lower().partition(':')[0]}/{path or '*'}"


Variables = dict[
    Annotated[str, AfterValidator(_variable_name)], Annotated[str, BeforeValidator(_variable_value)]
]


class _NotInstalled(Problem):
    pass


class Capabilities(Section):
    observe: bool = False
    express: bool = False
    ack: bool = False
    stream: bool = False
    buttons: bool = False
    edit: bool = False
    direct: bool = False
    schedule: bool = False
    feeds: bool = False
    webhooks: bool = False
    speech: bool = False
    organisation: bool = False
    documents: bool = False


class _Overridable(Section):
    name: str = ""
    description: str = ""
    description_zh: str = Field("", alias="description-zh")
    icon: str = ""
    enabled: bool = False
    env: Variables = Field(default_factory=dict)
    tool_detail: bool = False
    type: SensorType = "message"
    capabilities: Capabilities = Field(default_factory=Capabilities)
    links: list[Annotated[str, AfterValidator(_link_pattern)]] = Field([], max_length=100)


class Manifest(_Overridable):
    """A sensor's `config.json`."""

    setup: SetupForm | None = None


class Entry(_Overridable):
    """The owner's entry for a sensor, which overrides its manifest. Only it can say `trusted`."""

    trusted: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Give the further keys, which are a `BaseSensor`'s own settings."""
        extra = self.__pydantic_extra__ or {}
        return {key: value for key, value in extra.items() if not self._is_misspelt(key)}

    @property
    def model_extra(self) -> dict[str, Any]:
        """Give the misspelt keys, for the loader to warn of. The supervisor warns of the others."""
        extra = self.__pydantic_extra__ or {}
        return {key: value for key, value in extra.items() if self._is_misspelt(key)}

    def _is_misspelt(self, key: str) -> bool:
        return bool(difflib.get_close_matches(key.lower()[:100], self.known_keys(), cutoff=0.75))


class Activation(RootModel[dict[str, Entry]]):
    model_config = ConfigDict(defer_build=True)
    root: dict[str, Entry] = Field(default_factory=dict)


@dataclass(frozen=True)
class Sensor:
    """A manifest with the owner's entry laid over it. A change to it restarts the sensor."""

    name: str
    script: Path | None = None
    enabled: bool = False
    trusted: bool = False
    type: SensorType = "message"
    can: frozenset[str] = frozenset()
    links: tuple[str, ...] = ()  # The addresses whose `documents` it reads.
    tool_detail: bool = False
    env: dict[str, str] = field(default_factory=dict, repr=False)
    fault: str = ""  # Why it cannot be started.
    missing: bool = False  # The fault is that it is not installed.
    arguments: tuple[str, ...] = ()  # With which Python runs it.
    start_env: dict[str, str] = field(default_factory=dict, repr=False)  # Not the owner's to set.
    unused_keys: tuple[str, ...] = ()  # Of the owner's entry.
    setup: SetupForm | None = field(default=None, repr=False, compare=False)

    @property
    def is_bundled(self) -> bool:
        return self.script is None or self.script.is_relative_to(bundled.SENSORS)


def proper_name(name: str, home: Home) -> str:
    """Turn PurrCat's name for a bundled sensor into ours, unless one is installed under it."""
    name = sensor_name(name)
    return name if name not in _PURRCAT_NAMES or name in scripts_in(home) else _PURRCAT_NAMES[name]


def check_name(name: str) -> None:
    if name in _RESERVED or not re.fullmatch(r"\w[\w.-]*", name):
        raise Problem(Text("sensors.bad_name", name=name))


def is_taken(name: str, home: Home) -> bool:
    """Tell whether a name is reserved or has a sensor. Blocks."""
    return name in _RESERVED or name in _PURRCAT_NAMES or name in scripts_in(home)


def find_sensors(
    home: Home,
    activation: Activation,
    secrets: Secrets,
    bounds: Bounds,
    language: Literal["en", "zh"],
    written: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, Sensor]:
    """Find every sensor that is bundled, installed or named in the activation file. Blocks.

    `written` has the defaults that installs put into each entry. They are not the owner's word, so
    they hide no value that the owner has put into the manifest."""
    scripts = scripts_in(home)
    entries: dict[str, Entry] = {}
    for name, entry in sorted(activation.root.items(), key=lambda item: item[1].enabled):
        entries[proper_name(name, home)] = entry
    sensors = {}
    for name in sorted(scripts.keys() | entries.keys()):
        entry = entries.get(name) or Entry()
        defaults = (written or {}).get(name, {})
        own = {key: value for key, value in entry.env.items() if defaults.get(key) != value}
        try:
            sensors[name] = _combined(name, scripts.get(name), entry, own, secrets, bounds)
        except Problem as problem:
            why, missing = problem.text.render(language), isinstance(problem, _NotInstalled)
            sensors[name] = Sensor(name, enabled=entry.enabled, fault=why, missing=missing)
    return sensors


def scripts_in(home: Home) -> dict[str, Path]:
    """Find the bundled and installed scripts, by their sensors' names. Blocks."""
    found: dict[str, Path] = {}
    for root in (bundled.SENSORS, home.root / "sensor"):
        for path in (*root.glob("*.py"), *root.glob("*/*.py")):
            if path.parent != root and path.parent.name.startswith("."):  # An install, half done.
                continue
            name = sensor_name(path.stem)
            classes = {} if root == bundled.SENSORS else classes_in(source_of(path))
            found |= dict.fromkeys(classes, path)
            if not classes and (path.parent == root or name == sensor_name(path.parent.name)):
                found[name] = path
    return found


def script_text(script: Path, name: str) -> str:
    """Read a script as Python would, with a clear error for a wrong encoding. Blocks."""
    try:
        return importlib.util.decode_source(script.read_bytes())
    except OSError as error:
        what = Text("config.unreadable", cause=error.strerror)
    except (SyntaxError, UnicodeError):
        what = Text("config.script_encoding")
    raise Problem(fault(name, None, what))


def _combined(
    name: str,
    script: Path | None,
    entry: Entry,
    env: dict[str, str],
    secrets: Secrets,
    bounds: Bounds,
) -> Sensor:
    """Lay the owner's entry, and their own values in `env`, over the script's manifest."""
    check_name(name)
    # Only the owner's values may read the service's environment; a manifest's may not.
    chosen = secrets.resolve_all(env, ACTIVATION_FILE)
    if script is None:
        raise _NotInstalled(Text("sensors.not_installed", name=name))
    manifest = Manifest()
    if sensor_name(script.parent.name) == name:
        label = f"sensor/{script.parent.name}/config.json"
        manifest = validate(read_json(script.with_name("config.json"), label, bounds), Manifest)[0]

    is_bundled = script.is_relative_to(bundled.SENSORS)
    code = "" if is_bundled else script_text(script, script.name)
    kind, script_path = classes_in(code).get(name), script.resolve()

    given = manifest.model_dump(exclude_unset=True) | entry.model_dump(exclude_unset=True)
    declared = manifest.capabilities.model_dump(exclude_unset=True)
    declared |= entry.capabilities.model_dump(exclude_unset=True)
    declared = (kind.capabilities if kind else {}) | declared
    can = frozenset(key for key, on in (declared or {"express": True}).items() if on)
    spelling = {key.upper(): key for key in manifest.env}
    sensor = Sensor(
        name=name,
        script=script_path,
        # A file that is dropped into the home does not start by its own say-so.
        enabled=given.get("enabled", False) if is_bundled else entry.enabled,
        trusted=entry.trusted,
        type=given.get("type", "message" if "express" in can else "subscribe"),
        can=can,
        links=tuple(given.get("links", ())),
        tool_detail=given.get("tool_detail", False),
        env=manifest.env | {spelling.get(key.upper(), key): value for key, value in chosen.items()},
        setup=manifest.setup,
    )
    for secret in manifest.setup.secrets_in(sensor.env) if manifest.setup else ():
        secrets.add(secret)
    if not kind:
        return replace(sensor, arguments=(str(script_path),), unused_keys=tuple(entry.options))
    words = {key: value for key, value in entry.options.items() if isinstance(value, str)}
    options = entry.options | secrets.resolve_all(words, ACTIVATION_FILE)
    return replace(
        sensor, arguments=kind.arguments(script_path), start_env=kind.variables(options, sensor.env)
    )
