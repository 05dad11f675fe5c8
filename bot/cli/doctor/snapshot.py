"""The home under examination, read once as the service would read it."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Any, NamedTuple

from bot.sensor_protocol.manifest import ACTIVATION_FILE, Activation, Sensor, find_sensors
from bot.service.home_lock import HomeLock
from core.alarms.file import CronFile
from core.alarms.heartbeat import HeartbeatConfig
from core.base.texts import Problem, Text
from core.config.chats import CHATS_FILE, ChatEntries
from core.config.document import Bounds
from core.config.files import EditedFile, JsonFile, Report, TextFile
from core.config.home import Home
from core.config.schema import M
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.config.webhooks import WEBHOOKS_FILE, WebhookEntries
from core.models.config import ModelsConfig
from core.models.registry import ModelRegistry
from core.paradigm.sources import InfoFile
from core.tools.mcp.config import McpConfig, locate
from core.workspace.rules import FileRules


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    WARNING = "warning"
    FAULT = "fault"


class Finding(NamedTuple):
    level: Level
    text: Text


class Snapshot:
    def __init__(self, home: Home) -> None:
        self.home, self.secrets = home, Secrets()
        self.remarks: dict[str, list[Text]] = {}  # What the loader said, by file.
        self.sensors: dict[str, Sensor] = {}
        self.service_only: set[str] = set()  # Variables that the service has and the doctor lacks.
        name = "settings.json"
        self.settings_file = JsonFile(home, name, Settings, self._reporter(name))
        self.models = self._json("model.json", ModelsConfig)
        self.servers = self._json("mcp_config.json", McpConfig)
        self.chats = self._json(CHATS_FILE, ChatEntries)
        self.activation = self._json(ACTIVATION_FILE, Activation)
        self.webhooks = self._json(WEBHOOKS_FILE, WebhookEntries)
        self.pulse = self._json("core/heartbeat.json", HeartbeatConfig)
        self.alarms = CronFile(home, self._reporter("core/cron.json"), self.bounds)
        notes = (f"core/{name}.md" for name in ("SOUL", "SOLO", "MEMORY", "GOAL"))
        self.files: list[EditedFile[Any]] = [
            *(self.settings_file, self.models, self._json("file.json", FileRules), self.servers),
            *(self.chats, self.activation, self.alarms, self.pulse, self.webhooks),
            InfoFile(home, "core/info.json", "", self._reporter("core/info.json"), self.bounds),
            *(TextFile(home, name, "", self._reporter(name), self.bounds) for name in notes),
        ]

    @property
    def settings(self) -> Settings:
        return self.settings_file.value

    def bounds(self) -> Bounds:
        return self.settings.limits.bounds

    async def read(self) -> None:
        """Read the home's files, and learn every secret so that it is masked in what is printed."""
        for file in self.files:
            await file.current()
        settings = self.settings
        self.service_only = {n for n in HomeLock(self.home).variables() if not os.environ.get(n)}
        # Such a variable stands for itself, so that the sensor which needs it is not broken.
        environ = {**os.environ, **{name: f"${{{name}}}" for name in self.service_only}}
        activation, bounds = self.activation.value, self.bounds()
        for secrets in (self.secrets, Secrets(environ)):
            self.sensors = await asyncio.to_thread(
                find_sensors, self.home, activation, secrets, bounds, settings.language
            )
        registry = ModelRegistry(self.models, self.secrets)
        await registry.refresh()
        await registry.close()
        for name, entry in self.servers.value.servers.items():
            with contextlib.suppress(Problem):
                locate(name, entry, self.home, self.secrets)
        webhooks = (hook.secret for hook in self.webhooks.value.root.values())
        for secret in (settings.admin.token, settings.search.api_key, *webhooks):
            with contextlib.suppress(Problem):
                self.secrets.resolve(secret, self.settings_file.name)

    def downgrade_unset(self, finding: Finding) -> Finding:
        """Turn a fault into a note, if it is about a variable that only the service has."""
        if (name := _unset_in(finding.text)) in self.service_only:
            return Finding(Level.NOTE, Text("doctor.elsewhere", name=name))
        return finding

    def _json(self, name: str, model: type[M]) -> JsonFile[M]:
        return JsonFile(self.home, name, model, self._reporter(name), self.bounds)

    def _reporter(self, name: str) -> Report:
        return self.remarks.setdefault(name, []).append


Check = Callable[[Snapshot], Awaitable[list[Finding]]]


def unchecked(file: EditedFile[Any]) -> list[Finding]:
    return [Finding(Level.WARNING, Text("doctor.unchecked", file=file.name))]


def _unset_in(text: Text) -> str:
    if text.key == "config.unset_variable":
        return str(text.values["name"])
    inner = (_unset_in(each) for each in text.values.values() if isinstance(each, Text))
    return next(filter(None, inner), "")
