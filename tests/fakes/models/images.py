"""The OpenAI Images routes, added to a loopback `Site`."""

import base64
import io

from aiohttp import web
from PIL import Image

_FIELDS = {"model", "prompt", "n", "size", "quality", "output_format", "background"}
_SIZES = ("auto", "1024x1024", "1536x1024", "1024x1536")


def picture(shade=0, kind="png"):
    file = io.BytesIO()
    Image.new("L", (4, 4), shade).save(file, kind)
    return file.getvalue()


def _refusal(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


class ImageService:
    def __init__(self, site, key):
        self.key, self.calls = key, []  # Each call's fields and source pictures.
        site.pages["/v1/images/generations"] = site.pages["/v1/images/edits"] = self._draw

    async def _draw(self, request):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key != self.key:
            return _refusal(401, f"Incorrect API key provided: {key}")
        edits = request.path.endswith("edits")
        if request.content_type != ("multipart/form-data" if edits else "application/json"):
            return _refusal(400, "Unsupported content type")
        fields, sources = await (request.post() if edits else request.json()), []
        if edits:
            files = fields.getall("image[]", []) or [fields["image"]]
            if any(not file.content_type.startswith("image/") for file in files):
                return _refusal(400, "Unsupported mimetype")
            sources = [file.file.read() for file in files]
            fields = {name: value for name, value in fields.items() if isinstance(value, str)}
        if unknown := set(fields) - _FIELDS:
            return _refusal(400, f"Unknown parameter: {unknown}")
        if fields.get("size", "auto") not in _SIZES:
            return _refusal(400, f"Invalid size. Supported values are: {_SIZES}")
        self.calls.append((fields, sources))
        kind = fields.get("output_format", "png")
        drawn = (base64.b64encode(picture(n * 20, kind)) for n in range(int(fields.get("n", 1))))
        data = [{"b64_json": each.decode()} for each in drawn]
        details = {"text_tokens": 32, "image_tokens": 0}
        usage = {"input_tokens": 32, "input_tokens_details": details, "output_tokens": 240}
        return web.json_response({"data": data, "usage": usage | {"total_tokens": 272}})
