"""What the markets offer, beside what is installed."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Literal, get_args

from bot.market.installer import Installer
from bot.market.kinds import Kind, kind_named
from bot.market.records import Record
from bot.market.sources.markets import Offer
from core.base.chat import Button, Post, inline
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.config.named_files import loose_key
from core.config.settings import Settings

State = Literal["update", "available", "installed"]  # In the order in which they are listed.

_MOST_OF_A_KIND, _MOST_LISTED, _MOST_BUTTONS = 6, 30, 20
_AT_ONCE = 4
_MARKS = {
    "available": "",
    "installed": Text("installs.mark_installed"),
    "update": Text("installs.mark_update"),
}


@dataclass(frozen=True)
class Item:
    kind: Kind
    name: str
    description: str
    state: State
    record: Record | None

    @property
    def line(self) -> Text:
        name, about = inline(self.name), inline(self.description, 140)
        return Text(
            "installs.item", kind=self.kind, name=name, mark=_MARKS[self.state], about=about
        )


@dataclass(frozen=True)
class Catalogue:
    items: list[Item]
    faults: dict[Kind, Text]  # Of the markets that could not be read.

    @property
    def post(self) -> Post:
        groups = [[item for item in self.items if item.kind is kind] for kind in Kind]
        is_short = len(self.items) <= _MOST_LISTED or sum(map(bool, groups)) == 1
        room = _MOST_LISTED if is_short else _MOST_OF_A_KIND
        items = [item for group in groups for item in group[:room]]
        buttons = []
        for state, label in (
            ("update", "installs.update_it"),
            ("available", "installs.install_it"),
        ):
            buttons += [
                Button(Text(label, name=item.name[:24]), f"/install {item.kind} {item.name}")
                for item in items
                if item.state == state
            ]
        lines = [item.line for item in items] or [Text("installs.nothing_found")]
        if more := len(self.items) - len(items):
            lines.append(Text("installs.more", count=more))
        text = Text("installs.market", lines=[*lines, *self.faults.values()])
        return Post(text, tuple(buttons[:_MOST_BUTTONS]))


async def browse(installer: Installer, settings: Settings, query: str) -> Catalogue:
    """List what has every word in its name or description. A word for a kind chooses that kind."""
    words = [loose_key(word) for word in query.split()[:20]]
    kinds = [kind for kind in Kind if kind in map(kind_named, words)] or list(Kind)
    words = [word for word in words if not kind_named(word)]
    records, faults = await installer.records.every(), dict[Kind, Text]()
    room = asyncio.Semaphore(_AT_ONCE)

    def fits(*texts: str) -> bool:
        text = " ".join(texts).casefold().replace("_", "-")
        return all(word in text for word in words)

    async def state_of(offer: Offer, record: Record) -> State:
        """Check for an update by the files, since a registry has no versions. A failure is none."""
        with contextlib.suppress(Problem, TimeoutError):
            async with asyncio.timeout(settings.limits.fetch_seconds), room:
                if (await installer.stage_offer(offer)).package.sha256 != record.sha256:
                    return "update"
        return "installed"

    async def items_of(kind: Kind) -> list[Item]:
        target, offers = installer.targets[kind], list[Offer]()
        try:
            offers = await installer.markets.offers(kind)
        except Problem as problem:
            faults[kind] = problem.text
        await target.refresh()
        here = await asyncio.to_thread(
            lambda: [r for r in records if r.kind is kind and target.has(r.name, r.shipped)]
        )
        from_market = {record.origin.entry: record for record in here}
        offers = await asyncio.to_thread(
            lambda: [o for o in offers if fits(o.name, o.description("en"), o.description("zh"))]
        )
        known = {offer.name: offer for offer in offers if offer.name in from_market}
        found = await asyncio.gather(*(state_of(known[name], from_market[name]) for name in known))
        states, items = dict(zip(known, found, strict=True)), []
        for offer in offers:
            about, state = (
                offer.description(settings.language_in(OWNER_SPACE)),
                states.get(offer.name, "available"),
            )
            items.append(Item(kind, offer.name, about, state, from_market.get(offer.name)))
        for record in here:
            if record.origin.entry not in states and fits(record.name):
                items.append(Item(kind, record.name, record.origin.source, "installed", record))
        return sorted(items, key=lambda item: get_args(State).index(item.state))

    groups = await asyncio.gather(*map(items_of, kinds))
    return Catalogue([item for group in groups for item in group], dict(sorted(faults.items())))
