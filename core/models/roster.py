"""The models of model.json, by role."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from core.config.files import JsonFile, Report
from core.config.schema import Invalid, suggestion
from core.config.secrets import Secrets
from core.models.config import Entry, ModelsConfig, entry_name, from_environment
from core.models.failures import Cause
from core.models.messages import Transcript, UserMessage
from core.models.model import ChatRole, Delta, ModelError, NoModel, Reply, Request
from core.models.presets import DEEPSEEK
from core.models.retries import Attempts, Patience
from core.models.route import Key, Route
from core.models.transport import Transport
from core.texts import Problem, Text

_LASTING = (Cause.KEY, Cause.BALANCE, Cause.NOT_FOUND)
_EMBEDDING_BATCH = 10  # The most that Qwen takes.


class Roster:
    def __init__(
        self,
        file: JsonFile[ModelsConfig],
        secrets: Secrets,
        environ: Mapping[str, str] = os.environ,
        patience: Patience | None = None,
        report: Report = lambda text: None,
    ) -> None:
        self._file, self._secrets, self._environ = file, secrets, environ
        self._patience = patience or Patience()
        self._transport = Transport(environ)
        self._config: ModelsConfig | None = None
        self._roles: dict[str, dict[str, Route | Text]] = {}  # A text says why there is no route.
        self._routes: dict[tuple[str, str], Route | Text] = {}
        self._serving: dict[tuple[str, str], Route] = {}
        self._report = report  # Hears of a lasting fault that another key or entry is hiding.
        self._reported: set[tuple[Route, Cause]] = set()

    async def refresh(self) -> None:
        """Take in the file's latest version, and have all its keys masked."""
        config = await self._file.current()
        if config is self._config:
            return
        # An entry that has not changed keeps its limits and what it has learnt, across roles too.
        known, self._routes, self._roles, self._serving = self._routes, {}, {}, {}
        for role in ModelsConfig.model_fields:
            entries: dict[str, Entry] = getattr(config, role)
            if role == "main":
                entries = entries or from_environment(self._environ)
            self._roles[role] = {}
            for name, entry in entries.items():
                identity = name, entry.model_dump_json()
                if identity not in self._routes:
                    self._routes[identity] = known.get(identity) or self._route(name, entry)
                self._roles[role][name] = self._routes[identity]
        self._config = config

    async def complete(self, request: Request) -> Reply:
        async def ask(route: Route, key: Key) -> Reply:
            self._serving[request.role, request.first] = route
            return await route.complete(request, key)

        routes = await self._routes_of(request.role, request.first)
        attempts = Attempts(routes, request.key_id, self._patience)
        reply = await attempts.run(ask)
        for route, failure in attempts.failures.items():
            if failure.cause in _LASTING and (route, failure.cause) not in self._reported:
                self._reported.add((route, failure.cause))
                answering = reply.message.model
                self._report(Text("models.bypassed", cause=route.explain(failure), model=answering))
        if reply.finish == "complete" and not (reply.message.text or reply.message.tool_calls):
            if request.listener and reply.message.reasoning:
                request.listener(Delta("restart"))
            wasted = reply.usage
            reply = await Attempts(routes, reply.key_id, self._patience).run(ask)
            reply = dataclasses.replace(reply, wasted=wasted)
        return reply

    async def window(self, role: ChatRole = "main", first: str = "") -> int:
        """The default's, or that of a fallback with a smaller one while it is answering."""
        default = (await self._routes_of(role, first))[0]
        return min(default.window, self._serving.get((role, first), default).window)

    async def embed(self, texts: list[str]) -> tuple[str, list[list[float]]] | None:
        """The entry's name and a vector for each text. Two models' vectors cannot be compared,
        so there is no fallback."""
        await self.refresh()
        if not self._roles["embedding"]:
            return None
        route = next(iter(self._roles["embedding"].values()))
        if isinstance(route, Text):
            raise ModelError(route)

        async def batch(part: list[str]) -> list[list[float]]:
            attempts = Attempts([route], "", self._patience)
            return await attempts.run(lambda chosen, key: chosen.embed(part, key))

        vectors = []
        for start in range(0, len(texts), _EMBEDDING_BATCH):
            vectors += await batch(texts[start : start + _EMBEDDING_BATCH])
        return route.name, vectors

    async def transcribe(self, audio: bytes) -> str:
        attempts = Attempts(await self._routes_of("transcription"), "", self._patience)
        return await attempts.run(lambda route, key: route.transcribe(audio, key))

    async def answering(self) -> str:
        """The entry that was asked last, which may be a fallback."""
        default = (await self._routes_of("main"))[0]
        return self._serving.get(("main", ""), default).name

    async def names(self, role: str = "main") -> list[str]:
        return list(await self._entries_of(role))

    async def find(self, name: str) -> str | None:
        """The full name of the chat model, of whichever role, that a person means by `name`."""
        return _meant(name, await self._chat_entries())

    async def choose(self, name: str) -> str:
        """Make an entry of `main` the default, and give its full name."""
        names = await self.names()
        if not names:
            raise self._no_model()
        if (chosen := _meant(name, names)) is None:
            short = [each.partition(":")[2] for each in names]
            hint = suggestion(name.strip(), [*short, *names])
            raise Problem(Text("models.unknown", name=name[:80], hint=hint, names=", ".join(names)))
        if isinstance(fault := self._roles["main"][chosen], Text):
            raise Problem(fault)

        def put_first(data: Any) -> None:
            entries = data.get("main", {}).items()
            data["main"] = dict(sorted(entries, key=lambda item: entry_name(item[0]) != chosen))

        if chosen != names[0]:
            await self._file.edit(put_first)
        return chosen

    async def check(self, name: str, entry: Entry) -> None:
        """Make one small call to an entry that need not be in the file. Raises `ModelError`."""
        small = entry.model_copy(update={"max_output": 64, "timeout": min(entry.timeout, 60)})
        try:
            route = self._route(entry_name(name), small)
        except Invalid as invalid:
            route = invalid.text
        if isinstance(route, Text):
            raise ModelError(route)
        request = Request(Transcript("", messages=[UserMessage("Say OK.")]))
        brief = Patience(2, 5, self._patience.backoff)
        await Attempts([route], "", brief).run(lambda chosen, key: chosen.complete(request, key))

    async def close(self) -> None:
        await self._transport.close()

    def _route(self, name: str, entry: Entry) -> Route | Text:
        for key in entry.api_keys:  # Masked even if another key makes the entry unusable.
            with contextlib.suppress(Problem):
                self._secrets.resolve(key, self._file.name)
        try:
            return Route(name, entry, self._secrets, self._transport)
        except Problem as problem:
            return problem.text

    async def _entries_of(self, role: str) -> dict[str, Route | Text]:
        await self.refresh()
        if role in ("task", "vision"):
            return self._roles[role] or self._roles["main"]
        return self._roles[role]

    async def _chat_entries(self) -> dict[str, Route | Text]:
        await self.refresh()
        return self._roles["vision"] | self._roles["main"] | self._roles["task"]

    async def _routes_of(self, role: str, first: str = "") -> list[Route]:
        entries = list((await self._entries_of(role)).values())
        if first and (named := (await self._chat_entries()).get(first)):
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
    """The wire before the colon may be left out."""
    wanted = name.strip().replace("：", ":").lower()
    return next((n for n in names if wanted in (n.lower(), n.lower().partition(":")[2])), None)
