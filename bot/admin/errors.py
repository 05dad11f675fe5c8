"""Every failure of the admin API, as `{"error": {"code", "message"}}` with a fitting status."""

import json
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel

from core.config.document import Bounds, parse_json
from core.config.encoding import plain_text
from core.config.schema import validate
from core.texts import Problem, Text

M = TypeVar("M", bound=BaseModel)


class ApiError(Problem):
    """Any other `Problem` is a 400."""

    def __init__(self, status: int, code: str, text: Text) -> None:
        super().__init__(text)
        self.status, self.code = status, code


def error_response(status: int, code: str, message: str) -> web.Response:
    body = json.dumps({"error": {"code": code, "message": message}})
    return web.Response(text=body, status=status, content_type="application/json")


async def body_of(request: web.Request, model: type[M], bounds: Bounds) -> M:
    try:
        source = plain_text(await request.read())
    except UnicodeError:
        raise Problem(Text("service.body_not_text")) from None
    return validate(parse_json("request", source, bounds), model)[0]
