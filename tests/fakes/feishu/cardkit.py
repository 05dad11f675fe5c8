"""CardKit: cards that exist apart from a message, and stream their text."""

import copy
import json
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.feishu.cards import Refusal, parts_of

STREAM_SECONDS = 600
EDITABLE_SECONDS = 14 * 86400


@dataclass
class Entity:
    card: dict
    created: float
    streaming: bool
    sequence: int = 0
    operations: list = field(default_factory=list)  # When each was made.
    message: object = None


class CardKit:
    """A part of `Rest`."""

    def _cardkit_routes(self):
        cards, scope = "/open-apis/cardkit/v1/cards", "cardkit:card:write"
        return [
            web.post(cards, self._guarded(self._create_card, scope)),
            web.put(cards + "/{id}", self._guarded(self._replace_card, scope)),
            web.patch(cards + "/{id}/settings", self._guarded(self._set_card, scope)),
            web.put(cards + "/{id}/elements/{part}/content", self._guarded(self._stream, scope)),
        ]

    async def _create_card(self, request):
        card = self._card_in(await request.json())
        card_id = str(uuid.uuid4().int)[:19]
        self.entities[card_id] = Entity(card, self.now(), card["config"].get("streaming_mode"))
        return {"data": {"card_id": card_id}}

    async def _replace_card(self, request):
        entity, body = await self._operation(request)
        self._become(entity, self._card_in(body["card"]))
        return {}

    async def _set_card(self, request):
        entity, body = await self._operation(request)
        entity.streaming = json.loads(body["settings"])["config"]["streaming_mode"]
        return {}

    async def _stream(self, request):
        entity, body = await self._operation(request)
        if not entity.streaming:
            raise Refusal(300309, "streaming mode is closed")
        if self.now() - entity.created > STREAM_SECONDS:
            entity.streaming = False
            raise Refusal(200850, "card streaming timeout")
        card, wanted = copy.deepcopy(entity.card), request.match_info["part"]
        part = next((p for p in parts_of(card) if p.get("element_id") == wanted), None)
        if part is None or not body["content"]:
            raise Refusal(99992402, "field validation failed")
        part["content"] = body["content"]
        self._become(entity, card)
        return {}

    def _card_in(self, body):
        if body["type"] != "card_json":
            raise Refusal(99992402, "field validation failed")
        card = json.loads(body["data"])
        self._face_of(card)
        return card

    def _become(self, entity, card):
        face = self._face_of(card)
        entity.card = card
        if entity.message:
            entity.message.show(face)

    async def _operation(self, request):
        body, now = await request.json(), self.now()
        if (entity := self.entities.get(request.match_info["id"])) is None:
            raise Refusal(200740, "The card entity does not exist")
        if now - entity.created > EDITABLE_SECONDS:
            raise Refusal(200750, "The card entity has expired")
        if sum(at > now - 1 for at in entity.operations) >= 10:
            self.rate_limited += 1
            raise Refusal(230020, "This operation triggers the frequency limit")
        entity.operations.append(now)
        if entity.message and entity.message.presses:
            raise Refusal(200810, "The card is in an ongoing interaction")
        if not entity.sequence < body["sequence"] < 1 << 31:
            raise Refusal(300317, "sequence number compare failed")
        entity.sequence = body["sequence"]
        return entity, body
