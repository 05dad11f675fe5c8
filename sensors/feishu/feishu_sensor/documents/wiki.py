"""Reads the addresses of documents, and finds a wiki's pages."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from feishu_sensor.documents.calls import Calls
from sensorkit import Json
from sensorkit.documents import Listed, More, NotReadable, Page

# By an address's first word, what Feishu's APIs call that kind.
KINDS = {"docx": "docx", "sheets": "sheet", "base": "bitable", "file": "file", "wiki": "wiki"}
DOCUMENT = re.compile(rf"/({'|'.join(KINDS)})/([A-Za-z0-9]{{8,64}})/?")
SPACE = re.compile(r"/wiki/(?:space|settings)/([0-9]{1,32})/?")


@dataclass(frozen=True)
class Link:
    kind: str
    token: str
    query: dict[str, str]


class Wiki:
    def __init__(self, calls: Calls, calls_a_day: int) -> None:
        self._calls = calls
        self._pause = 86_400 / calls_a_day

    def link(self, url: str) -> Link:
        address = urlsplit(url)
        if not (found := DOCUMENT.fullmatch(address.path)):
            raise NotReadable(self._calls.words("document_bad_link"))
        return Link(KINDS[found[1]], found[2], dict(parse_qsl(address.query)))

    async def node(self, token: str) -> Json:
        """Give a page. A shortcut gives the page that it leads to, whose rights hold."""
        for _ in range(2):
            found = await self._calls.get("wiki:node:read", "wiki/v2/spaces/get_node", token=token)
            node: Json = found["node"]
            if node.get("node_type") != "shortcut":
                return node
            token = node["origin_node_token"]
        raise NotReadable(self._calls.words("document_bad_link"))

    async def list(self, url: str, cursor: str) -> Page:
        """List a page of a whole wiki, or of one page and those below it."""
        page, address = Page(pause=self._pause), urlsplit(url)
        if not cursor and (space := SPACE.fullmatch(address.path)):
            cursor = f"{space[1]}  "
        if cursor:
            space_id, parent, position = cursor.split(" ", 2)
            path, where = f"wiki/v2/spaces/{space_id}/nodes", {"parent_node_token": parent}
            found = await self._calls.get(
                "wiki:node:retrieve", path, None, page_size=50, page_token=position, **where
            )
            nodes = found.get("items") or ()
            if found.get("has_more") and found.get("page_token"):
                page.more.append(More(f"{space_id} {parent} {found['page_token']}"))
        elif (link := self.link(url)).kind == "wiki":
            nodes = [await self.node(link.token)]
        else:
            raise NotReadable(self._calls.words("document_no_wiki"))
        for node in nodes:
            if node.get("node_type") != "shortcut":  # It may lead out of the library.
                page.documents.append(self._listed(node, f"{address.scheme}://{address.netloc}"))
                if node.get("has_child"):
                    below = f"{node['space_id']} {node['node_token']} "
                    page.more.append(More(below, self.title(node)))
        return page

    def title(self, described: Json) -> str:
        return described.get("title") or self._calls.words("document_untitled")

    def _listed(self, node: Json, site: str) -> Listed:
        kind, title = node["obj_type"], self.title(node)
        fault = "" if kind in KINDS.values() else self._calls.words("document_kind", kind=kind)
        version = f"{node['obj_token']} {node.get('obj_edit_time')}"
        name = title if kind == "file" else f"{title}.md"
        parent = f"{node['space_id']} {node.get('parent_node_token') or ''}"
        return Listed(name, f"{site}/wiki/{node['node_token']}", version, fault, parent)
