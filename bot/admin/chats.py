"""The route that lists the chats, with their names and their own settings."""

from aiohttp import web

from bot.admin.handlers import SETTINGS, get
from bot.operations.chats.listing import ChatListing
from core.base.messages import Json


def routes(listing: ChatListing) -> list[web.RouteDef]:
    async def chats(request: web.Request) -> list[Json]:
        own = request.app[SETTINGS].value.chat
        return [
            {
                "identity": each.identity,
                "name": each.name,
                "kind": each.kind,
                "allowed": each.is_let_in,
                "settings": own(each.space).model_dump(include={*own(each.space).given}),
            }
            for each in listing.every()
        ]

    return [get("/api/chats", chats)]
