"""The OpenAI Images wire, for the `image` role of model.json."""

import asyncio
import base64
import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import aiohttp

from core.base.charges import Charge, Cost, Meter
from core.base.json_fields import count_in, object_in, objects_in, text_in
from core.base.messages import Json, Usage
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.models.config import Entry, ModelsConfig, address_of, endpoint
from core.models.failures import Cause, Failure
from core.models.presets import OPENAI, facts_at, provider_of
from core.models.quirks import dialect_for
from core.models.transport import Transport
from core.net.client import Request, WebClient

_USUAL = dataclasses.replace(OPENAI, candidates=("gpt-image-2.6-flare", "gpt-image-2.6-sunburst"))
_KINDS = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "webp": rb"RIFF....WEBP"}


def kind_of(raw: bytes) -> str:
    """Name a picture's format: png, jpeg or webp; "" for anything else."""
    return next((kind for kind, mark in _KINDS.items() if re.match(mark, raw, re.DOTALL)), "")


class Images:
    def __init__(
        self,
        file: JsonFile[ModelsConfig],
        secrets: Secrets,
        web: WebClient,
        environ: Mapping[str, str] = os.environ,
        meter: Meter | None = None,
    ) -> None:
        self._meter = meter or Meter()
        self._file, self._secrets, self._web, self._environ = file, secrets, web, environ

    async def draw(self, fields: Json, sources: list[bytes], key: str) -> tuple[list[bytes], int]:
        """Draw pictures, and give them with their tokens. `sources` make it an edit, and `key`
        replaces the file's. Pictures are dear, so each key is tried once. Raises `Problem`."""
        entries = (await self._file.current()).image or ({_USUAL.name: Entry()} if key else {})
        if not entries:
            example = json.dumps({"image": {_USUAL.name: {"api_keys": ["sk-..."]}}})[1:-1]
            raise Problem(Text("nodes.no_image_model", example=example))
        self._meter.require_budget()
        faults = []
        # A node's own key is meant for one provider, and goes to no other.
        for name, entry in list(entries.items())[: 1 if key else None]:
            try:
                answer = await self._ask(name, entry, fields, sources, key)
            except Problem as problem:
                faults.append(problem.text)
                continue
            usage = _usage_in(answer)
            self._meter.charge(Charge(name, usage, self._cost(name, entry, usage), "image"))
            pictures = [await self._picture(each) for each in objects_in(answer.get("data"))]
            if not pictures or not all(map(kind_of, pictures)):
                raise Problem(Text("nodes.no_picture", model=name))
            return pictures, usage.prompt + usage.output
        raise Problem(Text("config.lines", lines=faults))

    def _cost(self, name: str, entry: Entry, usage: Usage) -> Cost | None:
        model = name.partition(":")[2]
        provider = provider_of(address_of(name, entry, self._secrets), model)
        prices = entry.prices or facts_at(provider, model).prices
        return prices.cost_of(usage) if prices else None

    async def _ask(
        self, name: str, entry: Entry, fields: Json, sources: list[bytes], own_key: str
    ) -> Json:
        wire, _, model = name.partition(":")
        if wire != "openai":
            raise Problem(Text("nodes.image_wire", model=name))
        base = address_of(name, entry, self._secrets)
        url = endpoint(base, "images/edits" if sources else "images/generations")
        quirks = dialect_for(name, "", OPENAI.provider).parameters  # At any host: it is their wire.
        fields = {**entry.extra_body, **fields, **quirks, "model": model}
        kind, body = await _body(fields, sources)
        filed = (self._secrets.resolve(key, self._file.name) for key in entry.api_keys)
        for given in [own_key] if own_key else list(filed) or [""]:
            key = given.removeprefix("Bearer ")
            if not (key.isascii() and key.isprintable()):
                raise Problem(Text("models.unusable_key", model=name))
            headers = {"Content-Type": kind} | ({"Authorization": f"Bearer {key}"} if key else {})
            try:
                async with contextlib.aclosing(Transport(self._environ)) as transport:
                    return await transport.fetch(url, headers, body, entry.timeout)
            except Failure as failure:
                detail = failure.detail.replace(key, "[secret]") if key else failure.detail
                fault = failure.explain(name, urlsplit(url).netloc, self._secrets.mask(detail))
                if failure.cause not in (Cause.KEY, Cause.BALANCE, Cause.BUSY):
                    break
        raise Problem(fault)

    async def _picture(self, item: Json) -> bytes:
        if not item.get("b64_json") and (url := text_in(item.get("url"))):
            return (await self._web.send(Request(url))).body
        encoded = text_in(item.get("b64_json")).rpartition(",")[2]  # Some send a data: address.
        try:
            return await asyncio.to_thread(base64.b64decode, encoded)
        except ValueError:
            return b""


def _usage_in(answer: Json) -> Usage:
    usage = object_in(answer.get("usage"))
    prompt = count_in(usage.get("input_tokens"))
    media = count_in(object_in(usage.get("input_tokens_details")).get("image_tokens"))
    output = max(count_in(usage.get("output_tokens")), count_in(usage.get("total_tokens")) - prompt)
    pictures = len(objects_in(answer.get("data")))
    return Usage(prompt, output=output, media=min(media, prompt), pictures=pictures)


async def _body(fields: Json, sources: list[bytes]) -> tuple[str, bytes]:
    if not sources:
        return "application/json", json.dumps(fields).encode()
    form = aiohttp.FormData(
        {name: str(value) for name, value in fields.items()}, quote_fields=False
    )
    name = "image" if len(sources) == 1 else "image[]"
    for number, source in enumerate(sources, 1):
        kind = kind_of(source)
        form.add_field(name, source, filename=f"{number}.{kind}", content_type=f"image/{kind}")
    payload = form()
    return payload.content_type, await payload.as_bytes()
