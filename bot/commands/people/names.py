"""Names people and groups in a message, and finds whom a command's words mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.access.chats import Chats
from bot.access.participants import Participant, name_key, resembles
from bot.commands.framework import Picker, at_most
from bot.delivery.directory import named
from core.base.chat import Button, Post, inline
from core.base.texts import Text

_MOST_BUTTONS = 20


def described(name: str, identity: str) -> str:
    """Put a name, which anyone can choose, before the identity that makes it certain."""
    shown = identity[:200] if identity.isprintable() and "`" not in identity else ""
    return f"{inline(name)} {f'`{shown}`' if shown else inline(identity, 200)}".lstrip()


@dataclass
class Names:
    """The names that chats have, and those of `seen`, who are known from groups."""

    chats: Chats
    seen: Sequence[Participant] = ()
    group: str = ""  # The one that they are shown in, which sees no given name but its own.
    mentioned: Sequence[Participant] = ()  # In the command, so their names mean them alone.

    def __post_init__(self) -> None:
        self.in_groups: dict[str, list[str]] = {}  # By identity.
        for each in (*self.mentioned, *self.seen):
            if not each.is_handle:
                self.in_groups.setdefault(each.identity, []).append(each.name)

    def of(self, identity: str) -> str:
        return next(filter(None, self._all_of(identity)), "")

    def shown(self, identity: str) -> str:
        return described(self.of(identity), identity)

    def fitting(self, identities: Iterable[str], words: str) -> list[str]:
        """Pick the one whose identity the words are, or else all whose id or name they are."""
        identities, wanted = list(dict.fromkeys(identities)), _plain(words)
        if words in identities:
            return [words]
        if pointed := [each.identity for each in self.mentioned if _plain(each.name) == wanted]:
            return [each for each in identities if each in pointed]
        return [
            each
            for each in identities
            if wanted and wanted in map(_plain, (each, each.partition(":")[2], *self._all_of(each)))
        ]

    def offer_similar(self, identities: Iterable[str], command: str, words: str) -> None:
        """Raise a `Picker` of those whose names resemble the words, if there are any."""
        similar = [e for e in identities if any(resembles(words, n) for n in self._all_of(e))]
        if similar:
            raise self.choice(similar, command, Text("people.similar", name=inline(words)))

    def the_one(self, found: Sequence[str], command: str, words: str) -> str:
        """Give the only one that was found, or raise a `Picker` of them."""
        if len(found) > 1:
            raise self.choice(found, command, Text("people.ambiguous", name=inline(words)))
        return found[0]

    def choice(self, identities: Sequence[str], command: str, question: Text) -> Picker:
        identities = list(dict.fromkeys(identities))
        lines = at_most(_MOST_BUTTONS, [f"- {self.shown(each)}" for each in identities])
        buttons = (
            Button(named(self.of(each), each), f"/{command} {each}")
            for each in identities[:_MOST_BUTTONS]
        )
        return Picker(Post(Text.lines([question, *lines]), tuple(buttons)))

    def _all_of(self, identity: str) -> list[str]:
        given = self.chats.given_name(identity) if self.group in ("", identity) else ""
        return [given, *self.in_groups.get(identity, ()), self.chats.platform_name(identity)]


def _plain(name: str) -> str:
    return name_key(name[:600]).strip("`#").lstrip("@")
