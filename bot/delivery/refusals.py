"""Handles a delivery that a messenger will not take: keeps it, and tells the chat and the owner."""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from bot.delivery.directory import Directory
from bot.delivery.offers import offered_in
from bot.sensor_protocol.messages import Ack
from core.base.chat import Target, inline
from core.base.rates import Rate
from core.base.texts import Text, render
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.store import undelivered
from core.store.database import Change
from core.store.outbox import Delivery

log = logging.getLogger(__name__)

_NOTICES_AN_HOUR = 5  # For each sensor, whose causes may differ by nothing but a request's id.


class Refusals:
    def __init__(
        self, settings: Callable[[], Settings], secrets: Secrets, directory: Directory
    ) -> None:
        self._settings, self._secrets, self._directory = settings, secrets, directory
        self._hourly = Rate(3600)

    def readdressed(self, refused: Delivery) -> Delivery | None:
        """Give what was for an owner who has no chat yet to another account, or let it wait."""
        assert refused.target
        if not self._directory.give_up_owner_at(refused.target):
            return None
        target = next(iter(self._directory.notice_chats()), None)
        return replace(refused, target=target, id=uuid.uuid4().hex)

    def handle(
        self, change: Change, refused: Delivery, ack: Ack
    ) -> tuple[Delivery, list[Delivery]]:
        """Return the delivery that takes the refused one's place, and notices for the owner.

        The first has no text if nothing is to be said. What is said of a refusal is never itself
        answered or kept, so there is no loop."""
        chat, cause = refused.target, self._rendered(ack.error)
        assert chat
        log.warning("%s refused a delivery to %r: %s", chat.sensor, chat.chat_id, cause)
        substitute, notices = self._delivery(chat, refused.fallback), []
        if ack.unfit and refused.file_name:
            name = inline(refused.file_name)
            unfit = Text("gateway.file_unfit", name=name, cause=inline(cause, 200))
            substitute = self._delivery(chat, unfit)
        elif not refused.about_refusal:
            substitute = self._keep(change, chat, refused, cause, max(ack.arrived, refused.arrived))
            notices = self._notices(chat, cause, refused.sent_for)
        elif refused.fallback:
            substitute = replace(substitute, offers=refused.offers)
        stop = refused.stop and "refusal"
        return replace(substitute, key=refused.key, stop=stop, answers=refused.answers), notices

    def keep_original(self, change: Change, delivery: Delivery, ack: Ack) -> None:
        """Keep for `/resend` a delivery that arrived with a part of it hidden."""
        assert delivery.target
        undelivered.keep(change, delivery.target, delivery, self._rendered(ack.withheld))

    def _keep(
        self, change: Change, chat: Target, refused: Delivery, cause: str, arrived: int
    ) -> Delivery:
        """Keep a refused delivery for `/resend`, and return what tells the chat of it."""
        kept_id = undelivered.keep(change, chat, refused, cause, arrived)
        # A live card is refused at each of its changes, and to say so once is enough.
        if refused.key and not refused.stop and not self._hourly.allow(("card", kept_id), 1):
            return self._delivery(chat, "")
        missing = _what_is_missing(refused, kept_id, arrived)
        if Target(chat.sensor, chat.chat_id) not in self._directory.notice_chats():
            return self._delivery(chat, missing)
        # The cause may quote the very words that were refused.
        with_cause = Text("gateway.with_cause", word=missing, cause=inline(cause, 200))
        return replace(self._delivery(chat, with_cause), fallback=self._rendered(missing, chat))

    def _notices(self, chat: Target, cause: str, sent_for: Target | None) -> list[Delivery]:
        """Tell whoever had it sent. Else tell the owner, unless they have heard enough."""
        name = inline(self._directory.chat_name(chat))
        if sent_for:
            notice = Text("direct.refused", person=name, cause=inline(cause, 200))
            return [self._delivery(sent_for, notice)]
        owners: Sequence[Target | None] = self._directory.notice_chats() or [None]
        others = [each for each in owners if each != Target(chat.sensor, chat.chat_id)]
        is_news = others and self._hourly.allow((chat.sensor, chat.chat_id, cause), 1)
        if not (is_news and self._hourly.allow(chat.sensor, _NOTICES_AN_HOUR)):
            return []
        notice = Text("gateway.refusal_notice", chat=name, cause=inline(cause, 200))
        return [self._delivery(target, notice) for target in others]

    def _delivery(self, target: Target | None, text: Text | str) -> Delivery:
        offers = tuple(sorted(offered_in(text, self._settings().language)))
        return Delivery(target, self._rendered(text, target), about_refusal=True, offers=offers)

    def _rendered(self, text: Text | str, chat: Target | None = None) -> str:
        return self._secrets.mask(render(text, self._directory.language(chat)))


def _what_is_missing(refused: Delivery, kept_id: str, arrived: int) -> Text:
    """Say what did not arrive, and how to get it."""
    if refused.file_name:
        return Text("gateway.file_refused", id=kept_id)
    if any(command.startswith("/approve ") for _, command in refused.buttons):
        return Text("gateway.approval_refused", id=kept_id)
    return Text("gateway.rest_refused" if arrived else "gateway.message_refused", id=kept_id)
