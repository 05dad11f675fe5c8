"""An MCP server over streamable HTTP (`/mcp`) and SSE (`/events`) that forgets its sessions."""

import asyncio
import json
import uuid

from aiohttp import web

from tests.fakes.mcp_servers.unruly import answer, flood


class ForgetfulServer:
    def __init__(self, site, token=None):
        self.sessions, self.calls, self.token = {}, [], token
        self.unknown_session = 404  # As the protocol says; many servers answer 400.
        site.pages |= {"/mcp": self._streamable, "/events": self._events, "/post": self._post}

    def hang_up(self):
        for queue in self.sessions.values():
            queue.put_nowait(None)

    def _admit(self, request, method):
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPUnauthorized
        if request.method != method:
            raise web.HTTPMethodNotAllowed(request.method, [method])

    def _reply(self, message):
        if message["method"] == "tools/call":
            self.calls.append(message["params"]["name"])
            reply = flood(message["params"]["arguments"])
        else:
            reply = answer(message)
        return {"jsonrpc": "2.0", "id": message["id"], **reply}

    async def _streamable(self, request):
        self._admit(request, "POST")
        message, session = await request.json(), request.headers.get("Mcp-Session-Id")
        if message["method"] == "initialize":
            self.sessions[session := uuid.uuid4().hex] = None
        if session not in self.sessions:
            return web.Response(status=self.unknown_session if session else 400)
        if "id" not in message:
            return web.Response(status=202)
        reply = self._reply(message)
        if message.get("params", {}).get("name") == "die":
            request.transport.abort()
        return web.json_response(reply, headers={"Mcp-Session-Id": session})

    async def _events(self, request):
        self._admit(request, "GET")
        queue = self.sessions[session := uuid.uuid4().hex] = asyncio.Queue()
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(f"event: endpoint\ndata: /post?session={session}\n\n".encode())
        while reply := await queue.get():
            await stream.write(f"event: message\ndata: {json.dumps(reply)}\n\n".encode())
        return stream

    async def _post(self, request):
        self._admit(request, "POST")
        if not (queue := self.sessions.get(request.query["session"])):
            return web.Response(status=self.unknown_session)
        if "id" in (message := await request.json()):
            reply = self._reply(message)
            queue.put_nowait(None if message.get("params", {}).get("name") == "die" else reply)
        return web.Response(status=202)
