"""Each vendor's own rules and habits, on top of the stand-in provider.

They come from the vendors' docs and SDKs, from pydantic-ai's profiles, and from error answers that
other projects have quoted. `Internet` serves them all under their real names.
"""

import contextlib
import dataclasses
import hashlib
import json
import re
import ssl

from aiohttp import web

from tests.fakes.models import rules, streams
from tests.fakes.models.provider import Fail, Provider
from tests.fakes.models.rules import need
from tests.fakes.web.certificates import certificate
from tests.fakes.web.sites import Proxy

AZURE_HOST = "example.openai.azure.com"


def error(status, message, code=None, kind="invalid_request_error", **more):
    return Fail(status, {"error": {"message": message, "type": kind, "code": code, **more}})


def replies(request):
    return [each for each in request.messages if each["role"] == "assistant"]


def digest(*parts):
    return hashlib.sha256(rules.without_marks(parts).encode()).hexdigest()[:16]


class Vendor(Provider):
    wires = ("openai",)
    models = ()
    blind = ()  # Those of them that take only text.

    def __init__(self, host=""):
        super().__init__()
        self.host = host
        self.key = f"sk-{digest(host, type(self).__name__)}"
        self.keys = {self.key}
        self.listed = [self.row(name) for name in self.models]

    def row(self, name):
        return {"id": name, "object": "model", "created": 1, "owned_by": "system"}

    def entry(self, model=None, wire="openai", **more):
        """An entry of model.json, for one that listens by itself."""
        name = f"{wire}:{model or self.models[0]}"
        return {name: {"api_keys": [self.key], "base_url": self.url, **more}}

    def check(self, request):
        if (model := request.body["model"]) not in self.models:
            return self.no_such(model)
        if model in self.blind and request.pictures:
            return self.no_pictures()
        rules.CHECKS[request.wire](request.body, {})
        return self.check_own(request)

    def check_own(self, request):
        return None

    def no_such(self, model):
        return error(404, f"The model `{model}` does not exist.", "model_not_found")

    def no_pictures(self):
        return error(400, "unknown variant `image_url`, expected `text`")


class OpenAI(Vendor):
    wires = ("openai", "responses")
    models = ("gpt-6.1-terra", "gpt-6-luna", "gpt-6.2-sol", "gpt-5.2", "gpt-image-2.6-flare")
    CHAT_FIELDS = frozenset(("role", "content", "tool_calls", "tool_call_id", "name", "refusal"))

    def row(self, name):
        return super().row(name) | {"shutdown_date": None}

    def behind(self, name):
        return name

    def check_own(self, request):
        body, model = request.body, self.behind(request.body["model"])
        if request.wire == "responses":
            need(body.get("store") is False, "This organization does not store responses.")
            rules.check_responses(body, self._issued)
            for item in body["input"]:
                sealed = item.get("encrypted_content", self.key)
                need(sealed.startswith(self.key), "The encrypted content could not be verified.")
            return None
        if "max_tokens" in body:
            words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens'"
            return error(400, f"Unsupported parameter: {words} instead.", param="max_tokens")
        reasons = body.get("reasoning_effort") != "none"
        need(reasons or "sol" not in model, "'reasoning_effort' does not support 'none'.")
        if "tools" in body and reasons and model.startswith("gpt-6"):
            words = f"Function tools with reasoning_effort are not supported for {model} in"
            words += " /v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'."
            return error(400, words, param="reasoning_effort")
        for message in body["messages"]:
            need(set(message) <= self.CHAT_FIELDS, "Unknown parameter in messages.")
        return None

    def stream(self, say, calls, request, counts):
        if request.wire == "responses":
            return streams.responses_events(say, calls, request.body, *counts, seal=self.key)
        return super().stream(dataclasses.replace(say, reasoning=""), calls, request, counts)


class Azure(OpenAI):
    """A request names a deployment, which its owner may call anything."""

    root = "/openai/v1"
    models = ("gpt-6.1-terra", "gpt-6-luna", "team-chat", "team-old")

    def behind(self, name):
        return {"team-chat": "gpt-6-luna", "team-old": "gpt-5.2"}.get(name, name)

    def no_such(self, model):
        words = "The API deployment for this resource does not exist."
        return error(404, words, "DeploymentNotFound")


class Anthropic(Vendor):
    """Its models think unasked, and a thought is valid only in its place, after its prefix."""

    wires = ("anthropic",)
    models = ("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5")
    thinks_for = 10_000  # Tokens, which count towards `max_tokens`.

    def row(self, name):
        row = {"id": name, "type": "model", "display_name": name, "lifecycle": "active"}
        row |= {"max_input_tokens": 1_000_000, "max_tokens": 128_000, "retires_at": None}
        sight = {"image_input": {"supported": True}}
        return row | {"created_at": "2026-01-01T00:00:00Z", "capabilities": sight}

    def rows(self, query):
        stages = query.getall("lifecycle[]", ("active", "deprecated"))
        return [row for row in self.listed if row["lifecycle"] in stages]

    def no_such(self, model):
        return error(404, f"model: {model}", kind="not_found_error")

    def check_own(self, request):
        body = request.body
        [most] = (row["max_tokens"] for row in self.listed if row["id"] == body["model"])
        need(body["max_tokens"] <= most, f"max_tokens: {body['max_tokens']} > {most}")
        for count, message in enumerate(body["messages"]):
            for place, block in enumerate(rules.blocks(message)):
                if block["type"] == "thinking":
                    _, binding, was_at = block["signature"].split(".")
                    stale = "Invalid signature. The block is bound to a different conversation."
                    need(binding == self._binding(body, count), stale)
                    need(int(was_at) == place, "`thinking` blocks cannot be modified or moved.")

    def stream(self, say, calls, request, counts):
        body = request.body
        if body["max_tokens"] < self.thinks_for:
            say, calls = dataclasses.replace(say, text="", cut_off=True), []
        binding = self._binding(body, len(body["messages"]))
        return streams.anthropic_events(say, calls, body, *counts, binding=binding)

    @staticmethod
    def _binding(body, count):
        return digest(body.get("system"), body.get("tools"), body["messages"][:count])


class DeepSeek(Vendor):
    models = ("deepseek-flash", "deepseek-v4-pro")
    blind = ("deepseek-v4-pro",)

    def no_such(self, model):
        names = ", ".join(self.models)
        words = f"The supported API model names are {names}, but you passed {model}."
        return error(400, words, "invalid_request_error")

    def check_own(self, request):
        for reply in replies(request) if "tools" in request.body else ():
            words = "The `reasoning_content` in the thinking mode must be passed back to the API."
            need("reasoning_content" in reply, words)


class Kimi(Vendor):
    models = ("kimi-k2.6", "kimi-k3", "kimi-k3.1-pro")

    def row(self, name):
        return super().row(name) | {"context_length": 262_144, "supports_image_in": True}

    def check_own(self, request):
        for reply in replies(request):
            words = "thinking is enabled but reasoning_content is missing in assistant tool call"
            need(reply.get("reasoning_content") or "tool_calls" not in reply, words)

    def stream(self, say, calls, request, counts):
        """Its ids repeat from one reply to the next, and hold characters that others refuse."""
        calls = [(f"functions.{name}:{n}", name, text) for n, (_, name, text) in enumerate(calls)]
        return super().stream(say, calls, request, counts)


class Qwen(Vendor):
    root = "/compatible-mode/v1"
    models = ("qwen3.7-plus", "qwen3.8-flash", "qwen4-max")
    MINUTE_SPENT = error(
        429,
        "You exceeded your current quota, please check your plan and billing details. For details,"
        " see: https://help.aliyun.com/zh/model-studio/error-code#token-limit",
        "insufficient_quota",
        "insufficient_quota",
    )


class GLM(Vendor):
    root = "/api/paas/v4"
    models = ("glm-5.4", "glm-5.3-flash", "glm-5.3")
    blind = ("glm-5.3",)

    def no_such(self, model):
        return Fail(400, {"error": {"code": "1211", "message": "模型不存在，请检查模型代码。"}})

    def no_pictures(self):
        words = "messages.content.type 参数非法，取值范围 ['text']"
        return Fail(400, {"error": {"code": "1210", "message": words}})


class MiniMax(Vendor):
    """It thinks in the text, and has no list of models."""

    models = ("MiniMax-M3", "MiniMax-M3.1-Flash")

    def __init__(self, host=""):
        super().__init__(host)
        self.listed = None

    def stream(self, say, calls, request, counts):
        text = f"<think>\n{say.reasoning}\n</think>\n\n{say.text}" if say.reasoning else say.text
        deltas = [{"content": text[start : start + 5]} for start in range(0, len(text), 5)]
        return streams.chunks([*deltas, *streams.call_deltas(calls)], say, request.body, *counts)


class Gemini(Vendor):
    """Its calls come whole, with no index, the first one signed; its errors come in a list."""

    root = "/v1beta/openai"
    models = ("gemini-3.8-flash", "gemini-flash-latest")

    def row(self, name):
        return super().row(f"models/{name}")

    @staticmethod
    def quota_spent(delay):
        retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}
        words = "You exceeded your current quota, please check your plan and billing details."
        fields = {"code": 429, "message": words, "status": "RESOURCE_EXHAUSTED", "details": [retry]}
        return Fail(429, [{"error": fields}])

    def check_own(self, request):
        for reply in replies(request):
            for call in reply.get("tool_calls", ())[:1]:
                signed = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                if signed not in (self.key, "skip_thought_signature_validator"):
                    words = "Function call is missing a thought_signature in functionCall parts."
                    return Fail(400, [{"error": {"code": 400, "message": words}}])
        return None

    def stream(self, say, calls, request, counts):
        whole = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
            for call_id, name, text in calls
        ]
        for first in whole[:1]:
            first["extra_content"] = {"google": {"thought_signature": self.key}}
        deltas = [*streams.text_deltas(say.text), *({"tool_calls": [each]} for each in whole)]
        say = dataclasses.replace(say, finish=say.finish or "stop")
        return streams.chunks(deltas, say, request.body, *counts)


class OpenRouter(Vendor):
    """Claude behind it keeps Anthropic's rules, and its thoughts stream in pieces."""

    root = "/api/v1"
    models = ("anthropic/claude-sonnet-5.5", "openai/gpt-6.1-terra")

    def row(self, name):
        row = {"id": name, "context_length": 1_000_000, "expiration_date": None}
        row["pricing"] = {"prompt": "0.000002", "completion": "0.00001"}
        return row | {"architecture": {"input_modalities": ["text", "image"]}}

    def marks_by_hand(self, request):
        return request.body["model"].startswith("anthropic/")

    def check_own(self, request):
        need(request.raw.count(b'"cache_control"') <= 4, "A maximum of 4 blocks with cache_control")
        for count, message in enumerate(request.messages):
            for detail in message.get("reasoning_details", ()):
                if detail.get("signature") != self._signature(detail["text"], request, count):
                    raw = json.dumps({"error": {"message": "Invalid `signature` in `thinking`"}})
                    return error(400, "Provider returned error", 400, metadata={"raw": raw})
        return None

    def stream(self, say, calls, request, counts):
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        deltas = [
            {"reasoning": piece, "reasoning_details": [detail | {"text": piece}]}
            for piece in streams.halves(say.reasoning)
        ]
        if say.reasoning:
            signature = self._signature(say.reasoning, request, len(request.messages))
            deltas.append({"reasoning_details": [detail | {"signature": signature}]})
        deltas += [*streams.text_deltas(say.text), *streams.call_deltas(calls)]
        return [b": OPENROUTER PROCESSING\n\n", *streams.chunks(deltas, say, request.body, *counts)]

    @staticmethod
    def _signature(thought, request, count):
        return digest(thought, request.body.get("tools"), request.messages[:count])


class Groq(Vendor):
    root = "/openai/v1"
    models = ("qwen/qwen3.8-27b",)
    allowance = 1_000_000  # Tokens a minute.

    def check_own(self, request):
        need(
            len(request.pictures) <= 3,
            "Too many images provided. This model supports up to 3 images",
        )
        for reply in replies(request):
            need("reasoning_content" not in reply, "property 'reasoning_content' is unsupported")
        if (tokens := len(request.raw) // 4) > self.allowance:
            words = f"Request too large for model `{self.models[0]}` on tokens per minute (TPM):"
            words += f" Limit {self.allowance}, Requested {tokens}, please reduce your message size"
            return error(413, f"{words} and try again.", "rate_limit_exceeded", "tokens")
        return None


class Mistral(Vendor):
    models = ("mistral-large-latest",)

    def check_own(self, request):
        roles = " ".join(message["role"] for message in request.messages)
        need("tool user" not in roles, "Unexpected role 'user' after role 'tool'")
        need("user user" not in roles, "Conversation roles must alternate")
        for call in (call for reply in replies(request) for call in reply.get("tool_calls", ())):
            words = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            need(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), words)


class Ollama(Vendor):
    """It takes any key, drops what does not fit with no error, and decodes by the schema."""

    models = ("qwen3",)
    context_length = 32_768
    is_behind_a_bad_gateway = False

    def __init__(self, host=""):
        super().__init__(host)
        self.key, self.keys = "", {""}
        self.is_loaded, self.truncated = False, []

    def row(self, name):
        return super().row(f"{name}:latest") | {"owned_by": "library"}

    async def serve(self, http):
        if self.is_behind_a_bad_gateway:
            return web.Response(status=502)
        if http.path == "/api/generate":
            self.is_loaded = True
            return web.json_response({"response": "", "done": True, "done_reason": "load"})
        if http.path == "/api/ps":
            running = {"name": "qwen3:latest", "context_length": self.context_length}
            return web.json_response({"models": [running] if self.is_loaded else []})
        return await super().serve(http)

    def stream(self, say, calls, request, counts):
        self.is_loaded = True
        if request.prompt_tokens > self.context_length:
            self.truncated.append(request)
            counts = (self.context_length, 0, counts[2])
        functions = (tool["function"] for tool in request.body.get("tools", ()))
        schemas = {each["name"]: each["parameters"] for each in functions}
        calls = [
            (call_id, name, json.dumps(_as_declared(json.loads(text), schemas[name])))
            for call_id, name, text in calls
        ]
        deltas = [{"reasoning": piece} for piece in streams.halves(say.reasoning)]
        deltas += [*streams.text_deltas(say.text), *streams.call_deltas(calls)]
        return streams.chunks(deltas, say, request.body, *counts)


def _as_declared(value, schema):
    """What a model that means `value` can write under a grammar made from the schema."""
    if schema["type"] == "string" and not isinstance(value, str):
        return json.dumps(value)
    if schema["type"] == "object":
        known = schema.get("properties", {})
        return {key: _as_declared(each, known[key]) for key, each in value.items() if key in known}
    return value


HOSTS = {
    "deepseek": (DeepSeek, "api.deepseek.com"),
    "qwen": (Qwen, "dashscope.aliyuncs.com"),
    "qwen-intl": (Qwen, "dashscope-intl.aliyuncs.com"),
    "kimi": (Kimi, "api.moonshot.cn"),
    "kimi-intl": (Kimi, "api.moonshot.ai"),
    "glm": (GLM, "open.bigmodel.cn"),
    "glm-intl": (GLM, "api.z.ai"),
    "minimax": (MiniMax, "api.minimaxi.com"),
    "minimax-intl": (MiniMax, "api.minimax.io"),
    "openai": (OpenAI, "api.openai.com"),
    "azure": (Azure, AZURE_HOST),
    "anthropic": (Anthropic, "api.anthropic.com"),
    "gemini": (Gemini, "generativelanguage.googleapis.com"),
    "openrouter": (OpenRouter, "openrouter.ai"),
    "groq": (Groq, "api.groq.com"),
    "mistral": (Mistral, "api.mistral.ai"),
}


class Internet(dict):
    """Every vendor, by its name. A process with `environment` reaches the hosted ones, and no
    other host, through a proxy on loopback. Each vendor also listens at its own `url`."""

    def __init__(self, folder):
        super().__init__({name: kind(host) for name, (kind, host) in HOSTS.items()})
        self["ollama"] = Ollama()
        self._pem = certificate(folder / "vendors.pem", *(host for _, host in HOSTS.values()))
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        for vendor in self.values():
            await self._stack.enter_async_context(vendor)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._pem)
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._dispatch)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = runner.addresses[0][1]
        self._proxy = await self._stack.enter_async_context(Proxy(self))
        self.environment = {"HTTPS_PROXY": self._proxy.url, "https_proxy": self._proxy.url}
        self.environment |= {"SSL_CERT_FILE": str(self._pem), "NO_PROXY": "", "no_proxy": ""}
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    @property
    def reached(self):
        """The hosts that anything was sent to."""
        return {head.split()[1].rpartition(":")[0] for head in self._proxy.heads}

    def entry(self, name, model=None, **more):
        """An entry of model.json with the vendor's real address."""
        vendor = self[name]
        if vendor.host:
            more = {"base_url": f"https://{vendor.host}{vendor.root}"} | more
        return vendor.entry(model, vendor.wires[0], **more)

    async def _dispatch(self, http):
        return await next(each for each in self.values() if each.host == http.host).serve(http)
