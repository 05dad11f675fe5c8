"""What the routes share: reading a request, answering in JSON, and the status of a failure."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from bot.market.kinds import NotFound, Unreachable
from core.base.messages import Json
from core.base.texts import Language, Problem, Text, render
from core.config.document import check_size, parse_json
from core.config.files import JsonFile, plain_text
from core.config.schema import M, validate
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.definition.graph import Fault
from core.harness.definition.library import Conflict, UnknownGraph
from core.harness.runs.operations import UnknownNode, UnknownRun
from core.paradigm.library import UnknownParadigm
from core.store.database import StoreError

Work = Callable[[web.Request], Awaitable[object]]  # It gives a response, or what to send as JSON.

SETTINGS: web.AppKey[JsonFile[Settings]] = web.AppKey("settings")
SECRETS = web.AppKey("secrets", Secrets)
_LANGUAGES: dict[str, Language] = {"en": "en", "zh": "zh"}
_MOST_FAULTS = 1000


class ApiError(Problem):
    def __init__(self, status: int, code: str, text: Text) -> None:
        super().__init__(text)
        self.status, self.code = status, code


def status_of(problem: Problem) -> tuple[int, str]:
    match problem:
        case ApiError():
            return problem.status, problem.code
        case UnknownParadigm() | UnknownGraph() | UnknownRun() | UnknownNode() | NotFound():
            return 404, "not_found"
        case Conflict():
            return 409, "conflict"
        case Unreachable():
            return 424, "source_failed"
        case StoreError():
            return 507, "store_failed"
    return 400, "invalid"


def get(path: str, work: Work) -> web.RouteDef:
    return web.get(path, _as_json(work))


def post(path: str, work: Work) -> web.RouteDef:
    return web.post(path, _as_json(work))


def delete(path: str, work: Work) -> web.RouteDef:
    return web.delete(path, _as_json(work))


def _as_json(work: Work) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        answer = await work(request)
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    return handle


def language_of(request: web.Request) -> Language:
    usual = request.app[SETTINGS].value.language
    return _LANGUAGES.get(request.headers.get("PurrCat-Language", ""), usual)


def said(request: web.Request, text: Text | str) -> str:
    """Put a text in the caller's language, without secrets."""
    return request.app[SECRETS].mask(render(text, language_of(request)))


def faults_of(request: web.Request, faults: Sequence[Fault]) -> list[Json]:
    return [{"node": one.node, "message": said(request, one.what)} for one in faults[:_MOST_FAULTS]]


async def text_of(request: web.Request) -> str:
    try:
        raw = await request.read()
        check_size("request", len(raw), request.app[SETTINGS].value.limits.bounds)
        return plain_text(raw)
    except (UnicodeError, web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Problem(Text("service.body_not_text")) from None


async def body_of(request: web.Request, model: type[M]) -> M:
    source, bounds = await text_of(request), request.app[SETTINGS].value.limits.bounds
    document = await asyncio.to_thread(parse_json, "request", source, bounds)
    return (await asyncio.to_thread(validate, document, model))[0]
