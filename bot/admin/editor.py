"""The editor's page, which holds no data, and the routes by which it signs in."""

import asyncio
from pathlib import Path
from typing import get_args

from aiohttp import web

from bot.admin.editor_passes import Passes, bearer_of
from bot.admin.handlers import SETTINGS, ApiError, get, post
from core.base.messages import Json
from core.base.texts import Language, Text, catalogue

_PAGE = Path(__file__).with_name("editor_page")
_KINDS = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes(passes: Passes) -> list[web.RouteDef]:
    """Make the routes that need no token."""

    async def file(request: web.Request) -> web.Response:
        found = await asyncio.to_thread(_read, request.match_info.get("file") or "index.html")
        if found is None:
            raise web.HTTPNotFound
        return web.Response(body=found[0], content_type=found[1], charset="utf-8", headers=_HEADERS)

    async def words(request: web.Request) -> web.Response:
        catalogues = {language: catalogue(language, "editor") for language in get_args(Language)}
        body = {"language": request.app[SETTINGS].value.language, **catalogues}
        return web.json_response(body, headers=_HEADERS)

    async def sign_in(request: web.Request) -> Json:
        if not passes.spend(bearer_of(request)):
            raise ApiError(401, "unauthorized", Text("editor.stale_link"))
        return {"pass": passes.new_pass()}

    return [
        get("/editor", file),
        get("/editor/words.json", words),
        post("/editor/pass", sign_in),
        get(r"/editor/{file:(?:\w+/)?[\w.]*}", file),
    ]


def _read(name: str) -> tuple[bytes, str] | None:
    """Read one of the page's files. Its name is looked up, and never made into a path."""
    for path in _PAGE.rglob("*"):
        if path.relative_to(_PAGE).as_posix() == name and path.suffix in _KINDS:
            return path.read_bytes(), _KINDS[path.suffix]
    return None
