"""The models of model.json, by role."""

import contextlib
import dataclasses
import functools
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from core.base.charges import Meter
from core.base.texts import Problem, Text
from core.config.files import JsonFile, Report
from core.config.schema import suggestion
from core.config.secrets import Secrets
from core.models import catalogue
from core.models.config import Entry, ModelsConfig, entry_name, from_environment
from core.models.failures import OVERFLOWS, Cause, Failure
from core.models.model import ChatRole, Delta, ModelError, NoModel, Reply, Request
from core.models.presets import DEEPSEEK
from core.models.retries import Attempts, RetryPolicy
from core.models.route import Key, Route
from core.models.served_model import Retirement, ServedModel
from core.models.splicing import ReadPicture
from core.models.transport import Transport

_LASTING = (Cause.KEY, Cause.BALANCE, Cause.NOT_FOUND)
_REPORT_PAUSE = 3600  # Seconds before the same passing fault is reported again.
_EMBEDDING_BATCH = 10  # The most that Qwen takes.


class ModelRegistry:
    def __init__(
        self,
        file: JsonFile[ModelsConfig],
        secrets: Secrets,
        environ: Mapping[str, str] = os.environ,
        policy: RetryPolicy | None = None,
        report: Report = lambda text: None,
        pictures: ReadPicture | None = None,
        meter: Meter | None = None,
    ) -> None:
        self._file, self._secrets, self._environ = file, secrets, environ
        self._policy, self._meter = policy or RetryPolicy(), meter or Meter()
        self._transport = Transport(environ, pictures)
        self._config: ModelsConfig | None = None
        self._roles: dict[str, dict[str, Route | Text]] = {}  # A text says why there is no route.
        self._routes: dict[tuple[str, str], Route | Text] = {}
        self._answering = ""  # The entry that last answered for `main`.
        self._report = report  # Hears of a fault that another key or entry is hiding.
        self._quiet_until: dict[object, float] = {}
        self.on_change: list[Callable[[], None]] = []  # Called once a new version is in use.

    async def refresh(self) -> None:
        """Take in the file's latest version, and have all its keys masked."""
        config = await self._file.current()
        if config is self._config:
            return
        # An entry that has not changed keeps its limits and what it has learnt, across roles too.
        known, self._routes, self._roles = self._routes, {}, {}
        self._answering = ""
        for role in ModelsConfig.model_fields:
            self._roles[role] = {}
            for name, entry in self._entries_in(config, role).items():
                identity = name, entry.model_dump_json(exclude_unset=True)
                if identity not in self._routes:
                    self._routes[identity] = known.get(identity) or self._route(name, entry)
                self._roles[role][name] = self._routes[identity]
        self._config = config
        for listener in self.on_change:
            listener()

    async def complete(self, request: Request) -> Reply:
        routes = await self._routes_of(request.role, request.first)
        if request.paid is None:
            request = dataclasses.replace(request, paid=self._meter.charge)

        async def ask(route: Route, key: Key) -> Reply:
            return await route.complete(request, key, is_fallback=route is not routes[0])

        if request.probe:
            once = dataclasses.replace(self._policy, tries=1)
            return await Attempts(routes, request.key_id, once).run(ask)
        attempts = Attempts(routes, request.key_id, self._policy)
        reply = await attempts.run(ask)
        if request.role == "main" and not request.first:
            self._answering = reply.message.model
        self._report_bypassed(request, attempts.failures, reply.message.model)
        if reply.finish == "complete" and not (reply.message.text or reply.message.tool_calls):
            if request.listener and reply.message.reasoning:
                request.listener(Delta("restart"))
            reply = await Attempts(routes, reply.key_id, self._policy).run(ask)
        return reply

    async def window(self, role: ChatRole = "main", first: str = "") -> int:
        """Give the default's window. A fallback's counts only for a request that overflows it."""
        default = (await self._routes_of(role, first))[0]
        await default.model.refresh()
        return default.model.window

    async def embed(self, texts: list[str]) -> tuple[str, list[list[float]]] | None:
        """Give the entry's name and a vector for each text. Two models' vectors cannot be compared,
        so there is no fallback."""
        await self.refresh()
        if not self._roles["embedding"]:
            return None
        route = next(iter(self._roles["embedding"].values()))
        if isinstance(route, Text):
            raise ModelError(route)
        vectors = []
        for start in range(0, len(texts), _EMBEDDING_BATCH):
            batch = texts[start : start + _EMBEDDING_BATCH]
            embed = functools.partial(Route.embed, texts=batch, paid=self._meter.charge)
            vectors += await Attempts([route], "", self._policy).run(embed)
        return route.name, vectors

    async def transcribe(self, audio: bytes) -> str:
        self._meter.require_budget()
        attempts = Attempts(await self._routes_of("transcription"), "", self._policy)
        return await attempts.run(
            lambda route, key: route.transcribe(audio, key, self._meter.charge)
        )

    async def answering(self) -> str:
        """Name the entry that answered last, which may be a fallback. Raises `NoModel`."""
        default = (await self._routes_of("main"))[0]
        return self._answering or default.name

    async def default_model(self) -> ServedModel:
        """Give what is known of the first usable entry of `main`. Raises `NoModel`."""
        model = (await self._routes_of("main"))[0].model
        await model.refresh()
        return model

    async def retirements(self) -> list[Retirement]:
        """List the entries of every role whose models are retired, or soon will be."""
        await self.refresh()
        day, found = catalogue.today(), {}
        for route in self._routes.values():
            if isinstance(route, Route) and route.model.retirement(day):
                await route.model.refresh()  # Its provider may know better.
                found[route.name] = route.model.retirement(day)
        return list(filter(None, found.values()))

    async def names(self, role: str = "main") -> list[str]:
        await self.refresh()
        return list(self._role(role))

    async def chat_names(self) -> list[str]:
        """List the entries that can answer a chat, with those of `main` first."""
        return list(dict.fromkeys([*await self.names(), *self._chat_entries()]))

    async def seeing(self, own: str = "") -> list[str]:
        """List the entries that may be able to see: a chat's `own` or the default, the vision
        models, and then the fallbacks."""
        await self.refresh()
        entries, main = self._chat_entries(), list(self._roles["main"])
        first = _meant(own, entries)
        names = dict.fromkeys([*([first] if first else main[:1]), *self._roles["vision"], *main])
        return [name for name in names if isinstance(each := entries[name], Route) and each.sees]

    async def find(self, name: str) -> str | None:
        """Find the full name of the chat model, of any role, that a person means by `name`."""
        await self.refresh()
        return _meant(name, self._chat_entries())

    async def choose(self, name: str) -> str:
        """Make an entry of `main` the default, and give its full name."""
        names = await self.names()
        chosen = self._require(name, names)
        if isinstance(fault := self._roles["main"][chosen], Text):
            raise Problem(fault)

        def put_first(data: Any) -> None:
            entries = data.get("main", {}).items()
            data["main"] = dict(sorted(entries, key=lambda item: entry_name(item[0]) != chosen))

        if chosen != names[0]:
            await self._file.edit(put_first)
        return chosen

    async def entry_named(self, name: str) -> tuple[str, dict[str, Entry]]:
        """Give the full name that a person means, and that entry by each role that has it.
        Raises `Problem`."""
        await self.refresh()
        found = self._require(name, [each for role in self._roles.values() for each in role])
        entries = {role: self._entries_in(self._file.value, role) for role in self._roles}
        return found, {role: each[found] for role, each in entries.items() if found in each}

    async def close(self) -> None:
        await self._transport.aclose()

    def _report_bypassed(
        self, request: Request, failures: Mapping[Route, Failure], answering: str
    ) -> None:
        """Tell the owner of each entry that was passed over, and of a key that no longer works."""
        faults: dict[object, tuple[Text, float]] = {}
        for name, route in self._role(request.role).items():
            if name == answering or request.first:
                break
            if isinstance(route, Text):
                faults[str(route)] = route, math.inf
        for route, failure in failures.items():
            is_lasting = failure.cause in _LASTING
            if is_lasting or (route.name != answering and failure.cause not in OVERFLOWS):
                pause = math.inf if is_lasting else _REPORT_PAUSE
                faults[route, failure.cause] = route.explain(failure), pause
        now = time.monotonic()
        for fault, (cause, pause) in faults.items():
            if now >= self._quiet_until.get(fault, now):
                self._quiet_until[fault] = now + pause
                self._report(Text("models.bypassed", cause=cause, model=answering))

    def _require(self, name: str, names: list[str]) -> str:
        """Find the entry that a person means. Raises `Problem`."""
        if not names:
            raise self._no_model()
        if (found := _meant(name, names)) is None:
            short = [each.partition(":")[2] for each in names]
            hint = suggestion(name.strip(), [*short, *names])
            listed = ", ".join(dict.fromkeys(names))
            raise Problem(Text("models.unknown", name=name[:80], hint=hint, names=listed))
        return found

    def _entries_in(self, config: ModelsConfig, role: str) -> dict[str, Entry]:
        entries: dict[str, Entry] = getattr(config, role)
        return entries or (from_environment(self._environ) if role == "main" else {})

    def _route(self, name: str, entry: Entry) -> Route | Text:
        for key in entry.api_keys:  # Masked even if another key makes the entry unusable.
            with contextlib.suppress(Problem):
                self._secrets.resolve(key, self._file.name)
        try:
            return Route(name, entry, self._secrets, self._transport)
        except Problem as problem:
            return problem.text

    def _role(self, role: str) -> dict[str, Route | Text]:
        if role in ("task", "vision"):
            return self._roles[role] or self._roles["main"]
        return self._roles[role]

    def _chat_entries(self) -> dict[str, Route | Text]:
        return self._roles["vision"] | self._roles["main"] | self._roles["task"]

    async def _routes_of(self, role: str, first: str = "") -> list[Route]:
        await self.refresh()
        entries = list(self._role(role).values())
        if first and (named := self._chat_entries().get(first)):
            if isinstance(named, Text):
                raise NoModel(named)
            entries = [named, *(each for each in entries if each is not named)]
        if routes := [each for each in entries if isinstance(each, Route)]:
            return routes
        raise NoModel(Text("config.lines", lines=entries)) if entries else self._no_model()

    def _no_model(self) -> NoModel:
        entry = {"api_keys": ["sk-..."], "base_url": DEEPSEEK.base_url}
        example = json.dumps({"main": {DEEPSEEK.name: entry}})
        how = Text("models.none", path=self._file.path, example=example)
        return NoModel(self._file.problem or how)


def _meant(name: str, names: Iterable[str]) -> str | None:
    """Find the entry that a name means. The wire before the colon may be left out."""
    wanted = name.strip().replace("：", ":").lower()
    return next((n for n in names if wanted in (n.lower(), n.lower().partition(":")[2])), None)
