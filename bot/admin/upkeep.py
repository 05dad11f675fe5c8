"""Routes for upkeep."""

from aiohttp import web

from bot.parts import Parts


def routes(parts: Parts) -> list[web.RouteDef]:
    return []
