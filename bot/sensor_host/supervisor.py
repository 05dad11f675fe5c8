"""Keeps the running sensors equal to the enabled ones."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from bot.delivery.notices import Notices
from bot.sensor_host import environment
from bot.sensor_host.process import Gateway, SensorProcess
from bot.sensor_protocol.manifest import Activation, Entry, Sensor, find_sensors, proper_name
from core.base.chat import inline
from core.base.texts import Problem, Text
from core.config.files import JsonFile, Stamp, stamp_of
from core.config.home import Home
from core.config.schema import fold_keys, suggestion
from core.config.secrets import Secrets
from core.config.settings import Settings


class UnknownSensor(Problem):
    pass


@dataclass(frozen=True)
class SensorState:
    name: str
    state: str
    detail: str = ""
    pid: int | None = None


@dataclass(repr=False)
class Supervisor:
    _home: Home
    _file: JsonFile[Activation]
    _settings: Callable[[], Settings]
    _secrets: Secrets
    _notices: Notices
    _sensors: dict[str, Sensor]  # Kept up to date here, for whoever else holds it.
    # Gives the defaults that installs put into the file.
    _written: Callable[[], Awaitable[Mapping[str, Mapping[str, str]]]]

    def __post_init__(self) -> None:
        self._processes: dict[str, SensorProcess] = {}
        self._gateway: Gateway | None = None
        self._seen: tuple[Activation, Stamp] | None = None
        self._to_restart: set[str] = set()
        self._lock = asyncio.Lock()

    async def start(self, gateway: Gateway | None, *, after_crash: bool) -> None:
        """Start the enabled sensors. With no gateway, only learn them and mask their secrets."""
        if after_crash:
            await asyncio.to_thread(environment.end_trees, self._home)
        self._gateway = gateway
        await self.reconcile()

    @property
    def problem(self) -> Text | None:
        return self._file.problem

    def restart_soon(self, name: str) -> None:
        self._to_restart.add(name)

    async def refresh(self) -> None:
        """Reconcile if a file has changed. Called every second, and cheap while none has."""
        now = await self._file.current(), stamp_of(self._home.root / "sensor")
        faulty = any(each.enabled and each.fault for each in self._sensors.values())
        names, self._to_restart = self._to_restart, set()
        if now != self._seen or faulty or names:
            await self.reconcile(names)

    async def reconcile(self, restart: Collection[str] = ()) -> None:
        """Stop and start the sensors whose entries have changed, and those that `restart` names."""
        async with self._lock:
            await self._reconcile(restart)

    async def survey(self) -> dict[str, Sensor]:
        """Read the sensors as the files have them now, whatever is running."""
        activation, settings = await self._file.current(), self._settings()
        bounds, language = settings.limits.bounds, settings.language
        written = await self._written()
        return await asyncio.to_thread(
            find_sensors, self._home, activation, self._secrets, bounds, language, written
        )

    @contextlib.asynccontextmanager
    async def paused(self, names: Collection[str]) -> AsyncIterator[None]:
        """Keep these sensors stopped, and start no other, while their files are changed."""
        async with self._lock:
            await self._stop(names)
            try:
                yield
            finally:
                await self._reconcile()

    def missing(self) -> list[str]:
        """Name the sensors that would run if they were installed."""
        sensors = self._sensors.values() if self._gateway else ()
        return [each.name for each in sensors if each.enabled and each.missing]

    async def reload(self) -> None:
        """Restart every sensor, unless the file is broken: then they all run on."""
        await self._file.current()
        if self._file.problem:
            raise Problem(self._file.problem)
        await self.reconcile(list(self._processes))

    async def close(self) -> None:
        async with self._lock:
            self._gateway = None
            await self._stop(list(self._processes))

    def states(self) -> list[SensorState]:
        states = []
        for name, sensor in self._sensors.items():
            if process := self._processes.get(name):
                states.append(SensorState(name, *process.state, process.pid))
            elif sensor.enabled:
                states.append(SensorState(name, "failed" if sensor.fault else "idle", sensor.fault))
            else:
                states.append(SensorState(name, "disabled"))
        return states

    def enabled_with(self, capability: str) -> list[str]:
        sensors = self._sensors.values()
        return [each.name for each in sensors if each.enabled and capability in each.can]

    def variables_of(self, name: str) -> list[str] | None:
        """List the names of a sensor's variables. None if no such sensor is known."""
        return list(self._sensors[name].env) if name in self._sensors else None

    def log_of(self, name: str) -> list[str]:
        return list(self._processes[name].log) if name in self._processes else []

    async def find(self, word: str) -> Sensor:
        await self.reconcile()
        name = await asyncio.to_thread(proper_name, word, self._home)
        if name not in self._sensors:
            hint = suggestion(name, self._sensors)
            raise UnknownSensor(Text("sensors.unknown", hint=hint))
        return self._sensors[name]

    async def configure(self, name: str, env: dict[str, str] | None = None, **flags: bool) -> None:
        """Change a sensor's entry, under whichever spelling of its name the file has.

        The next `refresh` acts on it, so a sensor that carries the command can acknowledge it.
        """
        await self._file.edit(self.entry_edit(name, env, **flags))

    def entry_edit(
        self, name: str, env: dict[str, str] | None = None, **flags: bool
    ) -> Callable[[dict[str, Any]], None]:
        def change(data: dict[str, Any]) -> None:
            keys = [key for key in data if proper_name(key, self._home) == name] or [name]
            for key in keys:
                entry = data[key] = fold_keys(data.get(key) or {}, Entry.known_keys())
                entry.update(flags)
                if env:
                    entry["env"] = fold_keys(entry.get("env") or {}, env) | env

        return change

    async def _reconcile(self, restart: Collection[str] = ()) -> None:
        self._seen = await self._file.current(), stamp_of(self._home.root / "sensor")
        found = await self.survey()
        for name, sensor in found.items():
            if sensor == self._sensors.get(name):
                continue
            # For one that is missing the market is asked first, and its answer is the news.
            if sensor.enabled and sensor.fault and not sensor.missing:
                self._notices.report(Text("sensors.cannot_start", name=name, cause=sensor.fault))
            if sensor.unused_keys:
                keys = inline(", ".join(sensor.unused_keys), 200)
                self._notices.report(Text("checkup.unused_keys", name=name, keys=keys))
        self._sensors.clear()
        self._sensors.update(found)
        changed = (name for name, each in self._processes.items() if each.sensor != found.get(name))
        await self._stop({*changed, *restart})
        for name, sensor in found.items():
            can_start = sensor.enabled and not sensor.fault and name not in self._processes
            if self._gateway and can_start:
                self._processes[name] = SensorProcess(
                    sensor, self._home, self._settings, self._secrets, self._notices, self._gateway
                )

    async def _stop(self, names: Collection[str]) -> None:
        stopping = [self._processes.pop(name) for name in names if name in self._processes]
        await asyncio.gather(*(process.stop() for process in stopping))
