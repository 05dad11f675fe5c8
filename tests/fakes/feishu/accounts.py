"""Feishu's accounts host, where a device flow makes an app.

async with ScannableFeishu() as feishu:  # One address serves both hosts.
    ...  # run `purrcat setup` with FEISHU_DOMAIN=feishu.env["FEISHU_DOMAIN"]
    await feishu.accounts.scan(link)  # The link that it printed.
"""

import base64
import gzip
import json
import time
import uuid
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.fakes.feishu.rest import APP_ID
from tests.fakes.feishu.server import Feishu

PATH = "/oauth/v1/app/registration"
BEGIN = {"archetype": "PersonalAgent", "auth_method": "client_secret"}
# Some of the 35 that an app gets unless the link says `preset: false`.
TEMPLATE_SCOPES = {
    "docx:document:readonly",
    "im:message:readonly",
    "im:message.reactions:write_only",
    "wiki:node:read",
}


@dataclass
class Flow:
    user_code: str
    expires: float
    names_user: bool
    answer: dict | None = None  # What the person did on the page.
    moved: bool = False
    polls: list = field(default_factory=list)  # When, and at which brand's server.


class Accounts:
    def __init__(self, feishu):
        self._feishu = feishu
        self.app_id = APP_ID  # Of the app that a scan is confirmed for.
        self.offered_other_apps = False  # Whether the last page let the person pick one of theirs.
        self.interval, self.expires_in = 1, 600
        self.flows = {}
        self.troubles = []  # For the next polls: "slow_down", another error, or an HTTP status.
        self.addons = None  # What the last page was asked to grant.

    def routes(self):
        """At the root one address serves both brands; /feishu and /lark are each one's own."""
        return [
            web.post(PATH, self._serve),
            web.post("/{brand:feishu|lark}" + PATH, self._serve),
            web.get("/page/launcher", self._page),
        ]

    @staticmethod
    async def scan(link, open_id="ou_owner", brand="feishu", agree=True):
        """A person opens the link on their phone, and confirms or declines."""
        answer = {"open_id": open_id, "tenant_brand": brand} if agree else {}
        async with aiohttp.request("GET", link, headers={"Answer": json.dumps(answer)}) as page:
            assert page.status == 200, await page.text()

    async def _page(self, request):
        [flow] = [f for f in self.flows.values() if f.user_code == request.query["user_code"]]
        if packed := request.query.get("addons"):
            padded = packed + "=" * (-len(packed) % 4)
            self.addons = json.loads(gzip.decompress(base64.urlsafe_b64decode(padded)))
        flow.answer = json.loads(request.headers["Answer"])
        is_new = request.query.get("createOnly") == "true" or "clientID" not in request.query
        self.offered_other_apps = is_new and "createOnly" not in request.query
        if flow.answer:
            self._grant(self.addons or {}, is_new)
        return web.Response()

    def _grant(self, addons, is_new):
        """A scan for an app that exists only ever adds to its scopes."""
        scopes = set(addons.get("scopes", {}).get("tenant", ()))
        scopes |= TEMPLATE_SCOPES if addons.get("preset", True) else set()
        self._feishu.scopes = scopes if is_new else scopes | self._feishu.scopes

    async def _serve(self, request):
        if request.content_type != "application/x-www-form-urlencoded":
            return _error("invalid_request")
        form = await request.post()
        match form.get("action"):
            case "init":
                return web.json_response({"supported_auth_methods": ["client_secret"]})
            case "begin" if all(form.get(key) == value for key, value in BEGIN.items()):
                return self._begin(request, form.get("request_user_info") == "open_id")
            case "poll" if form.get("device_code") in self.flows:
                return self._poll(self.flows[form["device_code"]], request.match_info.get("brand"))
        return _error("invalid_request")

    def _begin(self, request, names_user):
        device_code, user_code = uuid.uuid4().hex, uuid.uuid4().hex[:8].upper()
        self.flows[device_code] = Flow(user_code, time.monotonic() + self.expires_in, names_user)
        link = f"{request.url.origin()}/page/launcher?user_code={user_code}"
        times = {"interval": self.interval, "expires_in": self.expires_in}
        return web.json_response(
            {"device_code": device_code, "verification_uri_complete": link, **times}
        )

    def _poll(self, flow, host):
        flow.polls.append((time.monotonic(), host))
        if self.troubles:
            trouble = self.troubles.pop(0)
            return web.Response(status=trouble) if isinstance(trouble, int) else _error(trouble)
        if time.monotonic() > flow.expires:
            return _error("expired_token")
        if not flow.answer:
            return _error("authorization_pending" if flow.answer is None else "access_denied")
        user = {"tenant_brand": flow.answer["tenant_brand"]}
        if user["tenant_brand"] == "lark" and (host == "feishu" or not flow.moved):
            flow.moved = True
            return _error("authorization_pending", user_info=user)
        if flow.names_user and flow.answer["open_id"]:
            user["open_id"] = flow.answer["open_id"]
        flow.expires = 0  # The secret is given once.
        return web.json_response(
            {"client_id": self.app_id, "client_secret": self._feishu.secret, "user_info": user}
        )


def _error(code, **more):
    return web.json_response({"error": code, "error_description": "", **more}, status=400)


class ScannableFeishu(Feishu):
    def __init__(self, **options):
        super().__init__(**options)
        self.accounts = Accounts(self)

    def _rest_routes(self):
        return [*super()._rest_routes(), *self.accounts.routes()]
