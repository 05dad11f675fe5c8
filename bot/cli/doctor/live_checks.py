"""What is checked by using it: the models, the sandbox and the MCP servers."""

import asyncio
import contextlib
import os

from bot.cli.doctor.snapshot import Finding, Level, Snapshot, unchecked
from bot.cli.setup.settings import try_sandbox
from core.base.texts import Text
from core.config.secrets import Secrets
from core.models.config import Entry, from_environment
from core.models.local_embedding import Embedding
from core.models.model import ModelError
from core.models.presets import PRESETS
from core.models.registry import ModelRegistry
from core.models.trial import Trial
from core.tools.mcp.server import Server
from core.tools.specs import SPECS

_SECONDS = 45


class _ImageMissing(Exception):
    pass


async def models(snapshot: Snapshot) -> list[Finding]:
    if snapshot.models.problem:
        return unchecked(snapshot.models)
    config, registry = snapshot.models.value, ModelRegistry(snapshot.models, snapshot.secrets)
    main = config.main or from_environment(os.environ)
    chatting = {  # An entry that serves several roles is asked once.
        (name, entry.base_url, *entry.api_keys): (name, entry)
        for role in (main, config.task, config.vision)
        for name, entry in role.items()
    }
    trials = [_try_model(snapshot.secrets, *each) for each in chatting.values()]
    embedding = Embedding(snapshot.home.embedding_models, lambda: snapshot.settings, registry)
    if name := snapshot.settings.local_embedding or next(iter(config.embedding), ""):
        trials.append(_try_embedding(embedding, name))
    try:
        findings = [each for found in await asyncio.gather(*trials) for each in found]
        tried = {name for name, _ in chatting.values()}
        findings += [
            Finding(Level.FAULT if each.is_past else Level.WARNING, each.text)
            for each in await registry.retirements()
            if each.entry not in tried
        ]
    finally:
        await registry.close()
    if not main:
        findings.insert(0, _no_model(snapshot))
    return findings + [
        Finding(Level.NOTE, Text("doctor.model_untried", name=name, role=role))
        for role, entries in (("image", config.image), ("transcription", config.transcription))
        for name in entries
    ]


def _no_model(snapshot: Snapshot) -> Finding:
    for name in (name for each in PRESETS for name in (each.key_variable, each.url_variable)):
        if name in snapshot.service_only:
            return Finding(Level.NOTE, Text("doctor.elsewhere", name=name))
    return Finding(Level.FAULT, Text("doctor.no_model"))


async def _try_model(secrets: Secrets, name: str, entry: Entry) -> list[Finding]:
    """Try each key by itself, since a good one would hide the others."""
    keys = list(dict.fromkeys(filter(None, entry.api_keys))) or [""]
    number = 0
    try:
        async with asyncio.timeout(_SECONDS), Trial(secrets) as trial:
            for number, key in enumerate(keys, 1):  # noqa: B007
                model = await trial.ask(name, entry.model_copy(update={"api_keys": [key]}), SPECS)
    except ModelError as error:
        which = Text("doctor.model_key", number=number, count=len(keys), cause=error.text)
        return [Finding(Level.FAULT, which if len(keys) > 1 else error.text)]
    except TimeoutError:
        return [Finding(Level.FAULT, Text("doctor.model_slow", name=name, seconds=_SECONDS))]
    warnings = (Finding(Level.WARNING, warning) for warning in model.warnings())
    return [Finding(Level.OK, Text("doctor.model", name=name)), *warnings]


async def _try_embedding(embedding: Embedding, name: str) -> list[Finding]:
    try:
        await asyncio.wait_for(embedding.embed(["OK"]), _SECONDS)
    except ModelError as error:
        return [Finding(Level.FAULT, error.text)]
    except TimeoutError:
        return [Finding(Level.FAULT, Text("doctor.model_slow", name=name, seconds=_SECONDS))]
    finally:
        await embedding.local.close()
    return [Finding(Level.OK, Text("doctor.model", name=name))]


async def sandbox(snapshot: Snapshot) -> list[Finding]:
    def refuse_download(text: Text) -> None:
        raise _ImageMissing

    if snapshot.settings_file.problem:
        return unchecked(snapshot.settings_file)
    settings = snapshot.settings
    try:
        verdict = await try_sandbox(snapshot.home, settings, settings.sandbox, refuse_download)
    except _ImageMissing:
        return [Finding(Level.WARNING, Text("doctor.no_image", image=settings.sandbox_image))]
    return [Finding(Level.OK, verdict)]


async def mcp_servers(snapshot: Snapshot) -> list[Finding]:
    if snapshot.servers.problem:
        return unchecked(snapshot.servers)
    given = snapshot.home, lambda: snapshot.settings, snapshot.secrets, lambda _: None
    entries = snapshot.servers.value.servers.items()
    servers = [Server(*given, name, entry) for name, entry in entries if not entry.disabled]
    findings = await asyncio.gather(*map(_try_server, servers))
    return findings or [Finding(Level.OK, Text("doctor.no_mcp"))]


async def _try_server(server: Server) -> Finding:
    server.start()
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(server.settled(), _SECONDS)
        state = server.state
    finally:
        await server.close()
    if state.state == "ready":
        return Finding(Level.OK, Text("doctor.mcp", name=server.name, tools=state.tools))
    if state.state == "login":
        return Finding(Level.FAULT, Text("mcp.unavailable", server=server.name, cause=state.error))
    if state.error:
        return Finding(Level.FAULT, Text("doctor.mcp_failed", name=server.name, cause=state.error))
    return Finding(Level.FAULT, Text("doctor.mcp_slow", name=server.name, seconds=_SECONDS))
