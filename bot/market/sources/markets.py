"""The markets: what each `registry.json` offers, and the files of one offer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

from bot.market.kinds import Kind, NotFound, Unreachable, checked_name
from bot.market.package import Download, as_file
from bot.market.sources import addresses
from bot.market.sources.addresses import Listed, Local, Pasted, Repository, Web
from bot.market.sources.fetching import Fetcher
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Language, Problem, Text
from core.config.document import parse_json
from core.config.files import text_of
from core.config.named_files import is_name, loose_key
from core.config.schema import suggestion
from core.config.secrets import Secrets
from core.config.settings import Settings

_LINKS = ("graph-link", "source_url", "skill-single-link")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Offer:
    kind: Kind
    name: str
    entry: Json = field(repr=False)

    def description(self, language: Language) -> str:
        keys = [f"description-{language}", f"desc-{language}", "description", "desc"]
        return self.first_of(*keys, "description-zh")[:2000]

    def first_of(self, *keys: str) -> str:
        values = (self.entry.get(key) for key in keys)
        return next((v for v in values if v and isinstance(v, str)), "")


class Markets:
    def __init__(
        self, settings: Callable[[], Settings], secrets: Secrets, fetcher: Fetcher
    ) -> None:
        self._settings, self._secrets, self._fetcher = settings, secrets, fetcher

    def base(self, kind: Kind) -> str:
        given = self._secrets.expand(
            getattr(self._settings().markets, kind.market), "settings.json"
        )
        self._fetcher.hide(given)
        try:
            split = urlsplit(given)
            if split.scheme in ("http", "https") and split.hostname:
                path = split.path.removesuffix("registry.json").rstrip("/")
                return addresses.raw_file(split._replace(path=path).geturl())
        except ValueError:
            pass
        raise Problem(Text("installs.bad_market_address", key=kind.market))

    async def offers(self, kind: Kind) -> list[Offer]:
        """List a market's offers, without the entries that lack a usable name. Raises `Problem`."""
        name, bounds = "registry.json", self._settings().limits.bounds
        url = addresses.beside(self.base(kind), name)

        def read(raw: bytes) -> list[Offer]:
            return _offers(kind, parse_json(name, text_of(name, raw, bounds), bounds).data)

        try:
            return await asyncio.to_thread(read, await self._fetcher.get(url, small=True))
        except Problem as problem:
            text = Text("installs.market_down", key=kind.market, cause=problem.text)
            raise Unreachable(text) from None

    async def offer(self, kind: Kind, name: str) -> Offer:
        offers = await self.offers(kind)
        for offer in sorted(offers, key=lambda each: each.name != name):
            if loose_key(offer.name) == loose_key(name):
                return offer
        hint = await asyncio.to_thread(suggestion, name, [offer.name for offer in offers])
        raise NotFound(Text("installs.not_offered", kind=kind.label, name=inline(name), hint=hint))

    async def download(self, offer: Offer) -> Download:
        kind, name, get = offer.kind, checked_name(offer.name), self._fetcher.get
        base, manifest = self.base(kind), as_file(offer.entry)
        match kind:
            case Kind.SENSOR:
                script = await get(addresses.beside(base, f"sensors/{name}/{name}.py"))
                files = {f"{name}.py": script, "config.json": manifest}
            case Kind.PARADIGM:
                paradigm = await get(addresses.beside(base, f"agentloops/{name}.yaml"))
                files = {f"{name}.yaml": paradigm}
            case Kind.MCP:
                files = {f"{name}.json": manifest}
            case _:
                files = (await self._fetcher.fetch(kind, linked(offer, base))).files
        return Download(files, name, is_named=True)


def _offers(kind: Kind, registry: Any) -> list[Offer]:
    entries = registry.get(kind.market) if isinstance(registry, dict) else None
    if isinstance(entries, list):
        pairs = [(each.get("name"), each) for each in entries if isinstance(each, dict)]
    elif isinstance(entries, dict):  # The first version of the format.
        pairs = [(name, each) for name, each in entries.items() if isinstance(each, dict)]
    else:
        raise Problem(Text("installs.no_entries", key=kind.market))
    return [
        Offer(kind, name, each) for name, each in pairs if isinstance(name, str) and is_name(name)
    ]


def linked(offer: Offer, base: str) -> Local | Web | Repository:
    if not (link := offer.first_of(*_LINKS).strip()):
        if offer.kind is Kind.GRAPH:
            return Web(addresses.beside(base, f"graphs/{offer.name}.json"))
        raise Problem(Text("installs.bad_link", name=inline(offer.name)))
    address = addresses.address_of(link)
    is_here = urlsplit(base).hostname in _THIS_MACHINE
    if isinstance(address, Listed | Local) and not link.startswith(("/", "file:")):
        address = addresses.address_of(urljoin(addresses.beside(base, ""), link))
    if offer.kind is Kind.GRAPH and isinstance(address, Repository):
        folder = addresses.raw_file(link) if "://" in link else link
        if folder != link:  # Its one file needs neither git nor the rest of the repository.
            return Web(addresses.beside(folder, "graph.json"))
    on_disk = isinstance(address, Local) or link.lower().removeprefix("git+").startswith("file:")
    if isinstance(address, Listed | Pasted) or (on_disk and not is_here):
        raise Problem(Text("installs.bad_link", name=inline(offer.name)))
    return address
