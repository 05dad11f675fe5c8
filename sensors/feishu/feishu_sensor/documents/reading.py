"""Reads the document behind a link, once its asker is known to be allowed."""

from dataclasses import dataclass

from feishu_sensor.documents.calls import Calls, NotShared
from feishu_sensor.documents.rights import Check
from feishu_sensor.documents.tables import Tables
from feishu_sensor.documents.wiki import Link, Wiki
from feishu_sensor.people import People
from sensorkit import Json
from sensorkit.documents import Asker, Documents, NotReadable, Page

TABLE_BYTES = 2 << 20
NO_PERMISSION = 970003  # Why a document's metadata is left out.


@dataclass
class FeishuDocuments(Documents):
    calls: Calls
    wiki: Wiki
    people: People
    timezone: str

    async def list(self, url: str, cursor: str) -> Page:
        return await self.wiki.list(url, cursor)

    async def read(self, url: str, asker: Asker | None, most: int) -> tuple[str, bytes]:
        link = self.wiki.link(url)
        if link.kind == "wiki":
            described = await self.wiki.node(link.token)
            shared, kind, token = (described[k] for k in ("node_token", "obj_type", "obj_token"))
        else:
            described, shared, kind, token = (
                await self._meta(link),
                link.token,
                link.kind,
                link.token,
            )
        base: Json = {}
        if kind == "bitable":
            base = (await self.calls.get("base:app:read", f"bitable/v1/apps/{token}"))["app"]
        if asker:
            is_colleague = any(map(self.people.is_known_colleague, asker.ids))
            check = Check(self.calls, self.wiki, asker, is_colleague, bool(base.get("is_advanced")))
            await check.require(shared, link.kind, described)

        title, tables = (
            self.wiki.title(described),
            Tables(self.calls, token, link.query, min(most // 2, TABLE_BYTES)),
        )
        match kind:
            case "file":
                return title, await self.calls.download(token, most)
            case "docx":
                text = await self._text(token)
            case "sheet":
                text = await tables.of_sheets()
            case "bitable":
                text = await tables.of_bitable(base.get("time_zone") or self.timezone)
            case _:
                raise NotReadable(self.calls.words("document_kind", kind=kind))
        text = text if text.startswith(f"# {title}\n") else f"# {title}\n\n{text.strip()}"
        content = text.encode(errors="replace")
        if len(content) > most:
            raise NotReadable(self.calls.words("document_too_large"))
        return f"{title}.md", content

    async def _meta(self, link: Link) -> Json:
        asked = {"request_docs": [{"doc_token": link.token, "doc_type": link.kind}]}
        scope, path = "drive:drive.metadata:readonly", "drive/v1/metas/batch_query"
        found = await self.calls.get(scope, path, asked)
        for meta in found.get("metas") or ():
            return dict(meta)
        if any(each.get("code") == NO_PERMISSION for each in found.get("failed_list") or ()):
            raise NotShared(self.calls.words("document_not_shared"))
        raise NotReadable(self.calls.words("document_gone"))

    async def _text(self, token: str) -> str:
        found = await self.calls.get(
            "docs:document.content:read",
            "docs/v1/content",
            doc_token=token,
            doc_type="docx",
            content_type="markdown",
        )
        return str(found.get("content") or "")
