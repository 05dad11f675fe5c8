"""Every failure of the admin API, as `{"error": {"code", "message"}}` with a fitting status."""

import asyncio
import json
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel

from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.config.files import plain_text
from core.config.schema import validate
from core.harness.definition.library import Conflict, UnknownGraph
from core.harness.runs.operations import UnknownNode, UnknownRun
from core.paradigm.library import UnknownParadigm
from core.store.database import StoreError

M = TypeVar("M", bound=BaseModel)


class ApiError(Problem):
    def __init__(self, status: int, code: str, text: Text) -> None:
        super().__init__(text)
        self.status, self.code = status, code


def status_of(problem: Problem) -> tuple[int, str]:
    match problem:
        case ApiError():
            return problem.status, problem.code
        case UnknownParadigm() | UnknownGraph() | UnknownRun() | UnknownNode():
            return 404, "not_found"
        case Conflict():
            return 409, "conflict"
        case StoreError():
            return 507, "store_failed"
    return 400, "invalid"


def error_response(status: int, code: str, message: str) -> web.Response:
    body = json.dumps({"error": {"code": code, "message": message}})
    return web.Response(text=body, status=status, content_type="application/json")


async def text_of(request: web.Request) -> str:
    try:
        return plain_text(await request.read())
    except (UnicodeError, web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Problem(Text("service.body_not_text")) from None


async def body_of(request: web.Request, model: type[M], bounds: Bounds) -> M:
    source = await text_of(request)
    return await asyncio.to_thread(
        lambda: validate(parse_json("request", source, bounds), model)[0]
    )
