"""Writes jobs and results as JSON messages, for a runner in another process, and reads them back.

Only the classes of `job.py` cross, and only with values that come back as they were. A message
stays small and holds no secret: it names each secret and each large value, which go through a
storage that both sides reach. Files are named by their paths in the workspace.
"""

import asyncio
import dataclasses
import json
from typing import Any, Protocol, TypeVar, get_args

from core.base.messages import Json
from core.base.serialization import convert, dump
from core.harness.execution.job import Job, Result
from core.harness.values import parse

VERSION = 1
_LONGEST_INLINE = 16_000  # Of one field, in characters of JSON.
_RESULTS: tuple[type[Result], ...] = get_args(Result)
Sent = TypeVar("Sent", bound=Job | Result)


class Storage(Protocol):
    """Keeps what a message refers to. Each name begins with its run's id and a slash."""

    async def put(self, name: str, text: str) -> None: ...

    async def get(self, name: str) -> str: ...


async def write_job(job: Job, storage: Storage) -> str:
    """Make a job's message. Raises `TypeError` if it holds anything that cannot cross."""
    return await _write(job, (Job,), job, storage)


async def write_result(result: Result, job: Job, storage: Storage) -> str:
    """Make the message of a job's result. Raises `TypeError`, as `write_job` does."""
    return await _write(result, _RESULTS, job, storage)


async def read_job(message: str, storage: Storage) -> Job:
    """Read what `write_job` made. Raises `ValueError` for any other message."""
    return await _read(message, (Job,), storage)


async def read_result(message: str, storage: Storage) -> Result:
    """Read what `write_result` made. Raises `ValueError` for any other message."""
    return await _read(message, _RESULTS, storage)


async def _write(sent: Sent, kinds: tuple[type[Sent], ...], job: Job, storage: Storage) -> str:
    kind = type(sent).__name__
    if type(sent) not in kinds:
        raise TypeError(f"A {kind} cannot cross to or from a runner.")

    async def refer(name: str, value: Any) -> str:
        name = "/".join(map(str, (*job.key, kind, name)))
        await storage.put(name, await asyncio.to_thread(dump, value))
        return name

    fields = await asyncio.to_thread(_exact_fields, sent)
    secrets = {name: await refer(f"env/{name}", v) for name, v in fields.pop("env", {}).items()}
    bulky = await asyncio.to_thread(_by_reference, fields, has_secrets=bool(job.env))
    stored = {name: await refer(name, fields.pop(name)) for name in bulky}
    return dump(
        {"version": VERSION, "kind": kind, "fields": fields, "stored": stored, "env": secrets}
    )


def _exact_fields(sent: Job | Result) -> Json:
    try:
        fields: Json = parse(dump(sent))
        if convert(type(sent), fields) == sent:
            return fields
    except (TypeError, ValueError):
        pass  # The error could quote a secret.
    raise TypeError(f"This {type(sent).__name__} holds a value that JSON would lose or change.")


def _by_reference(fields: Json, *, has_secrets: bool) -> list[str]:
    """Name the large fields, and those into which a node may have worked a secret, in any form."""
    return [
        name
        for name, value in fields.items()
        if (has_secrets and value and isinstance(value, dict | list))
        or len(dump(value)) > _LONGEST_INLINE
    ]


async def _read(message: str, kinds: tuple[type[Sent], ...], storage: Storage) -> Sent:
    async def fetch(references: dict[Any, Any]) -> Json:
        return {
            name: await asyncio.to_thread(json.loads, await storage.get(reference))
            for name, reference in references.items()
        }

    match parse(message), {kind.__name__: kind for kind in kinds}:
        case {"version": version}, _ if version != VERSION:
            raise ValueError(f"The other side speaks version {version}, and this one {VERSION}.")
        case {"kind": str(name), "fields": {**given}, "stored": {**stored}, "env": {**env}}, known:
            fields = given | await fetch(stored) | ({"env": await fetch(env)} if env else {})
            if name in known and set(fields) <= {f.name for f in dataclasses.fields(known[name])}:
                return await asyncio.to_thread(lambda: convert(known[name], fields))
    raise ValueError("The message is not what a runner and a run may say to each other.")
