"""Asks the sensor that reads an address for a document, or for a page of a listing."""

import asyncio
import base64
import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pydantic import Field, ValidationError
from yarl import URL

from bot.sensor_protocol.connection import Declined, Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Name, Params, Words
from core.base.messages import Json
from core.base.texts import Problem, Text

_SECONDS = 180
_LONGEST_REFUSAL = 2000


class SensorAway(Problem):
    """The same request may work later."""


class _Answer(Params):
    refusal: Words = ""
    later: bool = False


class _Content(_Answer):
    name: Name = ""
    content_b64: str = ""


class Listed(Params):
    name: Name
    url: str = Field(max_length=2000)
    version: Name
    parent: Name = ""
    fault: Words = Field("", max_length=_LONGEST_REFUSAL)


class More(Params):
    cursor: str = Field(min_length=1, max_length=2000)
    folder: Name = ""


class Page(_Answer):
    documents: list[Listed] = Field([], max_length=1000)
    more: list[More] = Field([], max_length=1001)
    pause: float = Field(0, ge=0, le=86_400)


A = TypeVar("A", bound=_Answer)


@dataclass(frozen=True)
class SensorDocuments:
    """Each request raises `Problem` with the sensor's own words, or `SensorAway`."""

    sensors: Mapping[str, Sensor]
    links: Mapping[str, Link]

    def readers(self) -> list[Sensor]:
        return [each for each in self.sensors.values() if each.enabled and "documents" in each.can]

    def reader_of(self, url: str) -> Sensor | None:
        """Find the sensor one of whose `links` fits an address."""
        host, _, path = place_of(url).partition("/")
        for sensor in self.readers():
            for its_host, _, its_path in (each.partition("/") for each in sensor.links):
                if fnmatch.fnmatchcase(host, its_host) and fnmatch.fnmatchcase(path, its_path):
                    return sensor
        return None

    async def read(self, url: str, asker: Json | None, most: int) -> tuple[str, bytes]:
        """Give a document's name and content. With no `asker`, the sensor checks nobody's right."""
        params = {"url": url, "asker": asker, "most_bytes": most}
        answer = await self._ask("read_document", params, _Content)
        try:
            content = base64.b64decode(answer.content_b64, validate=True)
        except ValueError:
            raise Problem(Text("linked.garbled")) from None
        if len(content) > most:
            raise Problem(Text("linked.too_large", limit=most))
        return answer.name, content

    async def page(self, url: str, cursor: str) -> Page:
        return await self._ask("list_documents", {"url": url, "cursor": cursor}, Page)

    async def _ask(self, method: str, params: Json, kind: type[A]) -> A:
        if (sensor := self.reader_of(params["url"])) is None:
            raise SensorAway(Text("libraries.no_remote"))
        away = SensorAway(Text("linked.sensor_away", name=sensor.name))
        link = self.links.get(sensor.name)
        if link is None or link.state in ("waiting", "failed"):
            raise away
        try:
            async with asyncio.timeout(_SECONDS):
                answer = kind.model_validate(await link.request(f"_purrcat/{method}", params))
        except (ConnectionError, TimeoutError):
            raise away from None
        except (Declined, ValidationError):
            raise Problem(Text("linked.garbled")) from None
        if answer.refusal:
            why = Text("linked.says", name=sensor.name, text=answer.refusal[:_LONGEST_REFUSAL])
            raise SensorAway(why) if answer.later else Problem(why)
        return answer


def place_of(url: str) -> str:
    """Give an address's host and path, which name a document whatever follows them. "" if none."""
    try:
        address = URL(url if "://" in url else f"https://{url}")
    except ValueError:
        return ""
    return f"{address.host}{address.raw_path.rstrip('/')}" if address.host else ""
