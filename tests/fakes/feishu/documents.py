"""Feishu's documents, wikis, sheets and Bitables, and who they are shared with."""

import re
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.feishu.cards import Refusal

SITE = "https://example.feishu.cn"
PATHS = {"docx": "docx", "sheet": "sheets", "bitable": "base", "file": "file"}
DOCUMENT_SCOPES = {
    "docs:document.content:read",
    "docs:permission.member:retrieve",
    "docs:permission.setting:read",
    "drive:drive.metadata:readonly",
    "drive:file:download",
    "wiki:node:read",
    "wiki:node:retrieve",
    "wiki:member:retrieve",
    "wiki:space:read",
    "sheets:spreadsheet:readonly",
    "base:app:read",
    "base:table:read",
    "base:field:read",
    "base:record:retrieve",
    "im:chat.members:read",
}
ID_TYPES = {"ou": "openid", "oc": "openchat", "od": "opendepartmentid", "g": "groupid"}


def new_token():
    return uuid.uuid4().hex[:27]


def collaborator(member_id, perm="view", **more):
    kind = ID_TYPES.get(re.match("[a-z]*", member_id)[0], "wikispaceid")
    return {
        "member_type": kind,
        "member_id": member_id,
        "perm": perm,
        "perm_type": "container",
    } | more


@dataclass
class Document:
    """`content` is Markdown, a file's bytes, `Sheet`s or `Table`s. With a `space`, a wiki page."""

    title: str
    content: object = ""
    kind: str = "docx"
    owner: str = "ou_author"
    members: list = field(default_factory=list)
    link_share: str = "closed"
    app_reads: bool = True
    app_sees_members: bool = True
    is_advanced: bool = False
    space: str = ""
    parent: "Document | None" = None
    locked: bool = False
    shortcut_to: "Document | None" = None
    edited: int = 1_767_225_600
    token: str = field(default_factory=new_token)
    node: str = field(default_factory=new_token)

    @property
    def url(self):
        return (
            f"{SITE}/wiki/{self.node}" if self.space else f"{SITE}/{PATHS[self.kind]}/{self.token}"
        )


@dataclass
class Sheet:
    title: str
    rows: list
    hidden: bool = False
    columns: int = 20


@dataclass
class Table:
    name: str
    fields: dict  # By name, each one's type.
    records: list


@dataclass
class Space:
    members: dict  # By id, "admin" or "member".
    visibility: str = "private"


class Documents:
    """A part of `Rest`."""

    def __init__(self):
        self.documents, self.spaces = [], {}
        self.chat_members = {}  # Of the groups that the bot is in.
        self.departments, self.parent_departments, self.user_groups = {}, {}, {}

    def add(self, *args, **kwargs):
        self.documents.append(Document(*args, **kwargs))
        return self.documents[-1]

    def _document_routes(self):
        sheets, base = "sheets:spreadsheet:readonly", "bitable/v1/apps/{token}"
        rights = "permissions/{token}"
        gets = [
            ("docs/v1/content", self._markdown, "docs:document.content:read"),
            ("drive/v1/files/{token}/download", self._file, "drive:file:download"),
            (f"drive/v1/{rights}/members", self._members, "docs:permission.member:retrieve"),
            (f"drive/v2/{rights}/public", self._public, "docs:permission.setting:read"),
            ("wiki/v2/spaces/get_node", self._get_node, "wiki:node:read"),
            ("wiki/v2/spaces/{id}", self._space, "wiki:space:read"),
            ("wiki/v2/spaces/{id}/nodes", self._nodes, "wiki:node:retrieve"),
            ("wiki/v2/spaces/{id}/members", self._space_members, "wiki:member:retrieve"),
            ("sheets/v3/spreadsheets/{token}/sheets/query", self._sheets, sheets),
            ("sheets/v2/spreadsheets/{token}/values/{range}", self._values, sheets),
            (base, self._base, "base:app:read"),
            (f"{base}/tables", self._tables, "base:table:read"),
            (f"{base}/tables/tbl{{id}}/fields", self._fields, "base:field:read"),
            ("im/v1/chats/{id}/members", self._in_chat, "im:chat.members:read"),
            ("contact/v3/departments/parent", self._above, "contact:department.base:readonly"),
            ("contact/v3/group/member_belong", self._belongs, "contact:group:readonly"),
        ]
        posts = [
            ("drive/v1/metas/batch_query", self._metas, "drive:drive.metadata:readonly"),
            (f"{base}/tables/tbl{{id}}/records/search", self._records, "base:record:retrieve"),
        ]
        return [
            route(f"/open-apis/{path}", self._guarded(handler, scope))
            for route, listed in ((web.get, gets), (web.post, posts))
            for path, handler, scope in listed
        ]

    def _open(self, token, kind, denied, missing):
        for each in self.documents:
            if each.node == token if kind == "wiki" else (each.token, each.kind) == (token, kind):
                if not each.app_reads:
                    raise Refusal(denied, "permission denied", 403)
                return each
        raise Refusal(missing, "not found")

    async def _metas(self, request):
        [asked] = (await request.json())["request_docs"]
        found = [d for d in self.documents if (d.token, d.kind) == tuple(asked.values())]
        if not (found and found[0].app_reads):
            failed = {"token": asked["doc_token"], "code": 970003 if found else 970005}
            return {"data": {"metas": [], "failed_list": [failed]}}
        return {"data": {"metas": [asked | {"title": found[0].title, "owner_id": found[0].owner}]}}

    async def _markdown(self, request):
        query = request.query
        assert query["content_type"] == "markdown"
        document = self._open(query["doc_token"], query["doc_type"], 2889902, 2889914)
        return {"data": {"content": document.content}}

    async def _file(self, request):
        return self._open(request.match_info["token"], "file", 91403, 91402).content

    def _shared(self, request):
        return self._open(request.match_info["token"], request.query["type"], 1063002, 1063001)

    async def _members(self, request):
        if not (document := self._shared(request)).app_sees_members:
            raise Refusal(1063004, "User has no share permission", 403)
        return {"data": {"items": document.members}}

    async def _public(self, request):
        document = self._shared(request)
        settings = {"link_share_entity": document.link_share, "lock_switch": document.locked}
        return {"data": {"permission_public": settings}}

    def _node(self, page):
        origin = page.shortcut_to or page
        return {
            "space_id": page.space,
            "node_token": page.node,
            "obj_token": origin.token,
            "obj_type": origin.kind,
            "parent_node_token": page.parent.node if page.parent else "",
            "node_type": "shortcut" if page.shortcut_to else "origin",
            "origin_node_token": origin.node,
            "has_child": any(each.parent is page for each in self.documents),
            "title": page.title,
            "obj_edit_time": str(origin.edited),
            "owner": page.owner,
        }

    async def _get_node(self, request):
        page = self._open(request.query["token"], "wiki", 131006, 131005)
        return {"data": {"node": self._node(page)}}

    def _known_space(self, request):
        if request.match_info["id"] not in self.spaces:
            raise Refusal(131006, "permission denied: wiki space permission denied")
        return self.spaces[request.match_info["id"]]

    async def _space(self, request):
        return {"data": {"space": {"visibility": self._known_space(request).visibility}}}

    async def _nodes(self, request):
        self._known_space(request)
        parent = request.query.get("parent_node_token", "")
        nodes = [
            self._node(each)
            for each in self.documents
            if each.app_reads and each.space == request.match_info["id"]
        ]
        return paged(request, [each for each in nodes if each["parent_node_token"] == parent], 50)

    async def _space_members(self, request):
        members = [
            {"member_type": collaborator(who)["member_type"], "member_id": who, "member_role": role}
            for who, role in self._known_space(request).members.items()
        ]
        return paged(request, members, 50, "members")

    def _spreadsheet(self, request):
        return self._open(request.match_info["token"], "sheet", 1310213, 1310214).content

    async def _sheets(self, request):
        sheets = [
            {"sheet_id": f"s{n}", "title": each.title, "hidden": each.hidden}
            | {"resource_type": "sheet"}
            | {"grid_properties": {"row_count": len(each.rows) + 9, "column_count": each.columns}}
            for n, each in enumerate(self._spreadsheet(request))
        ]
        return {"data": {"sheets": sheets}}

    async def _values(self, request):
        """Each row is as wide as the range, and the empty ones come too."""
        asked = re.fullmatch(r"s(\d+)!A(\d+):([A-Z]{1,2})(\d+)", request.match_info["range"])
        rows = self._spreadsheet(request)[int(asked[1])].rows + [[]] * 9
        width = sum(26**n * (ord(c) - 64) for n, c in enumerate(reversed(asked[3])))
        values = [(r + [None] * width)[:width] for r in rows[int(asked[2]) - 1 : int(asked[4])]]
        return {"data": {"valueRange": {"majorDimension": "ROWS", "values": values}}}

    def _bitable(self, request):
        return self._open(request.match_info["token"], "bitable", 91403, 91402)

    async def _base(self, request):
        base = self._bitable(request)
        return {"data": {"app": {"is_advanced": base.is_advanced, "time_zone": "Asia/Tokyo"}}}

    async def _tables(self, request):
        tables = enumerate(self._bitable(request).content)
        return paged(request, [{"table_id": f"tbl{n}", "name": t.name} for n, t in tables], 100)

    async def _fields(self, request):
        fields = self._bitable(request).content[int(request.match_info["id"])].fields
        return paged(request, [{"field_name": k, "type": v} for k, v in fields.items()], 100)

    async def _records(self, request):
        assert isinstance(await request.json(), dict)
        records = self._bitable(request).content[int(request.match_info["id"])].records
        return paged(request, [{"fields": each} for each in records], 500)

    async def _in_chat(self, request):
        if (members := self.chat_members.get(request.match_info["id"])) is None:
            raise Refusal(232011, "Operator can NOT be out of the chat.")
        return paged(request, [{"member_id": each} for each in members], 100)

    async def _above(self, request):
        parents = self.parent_departments.get(request.query["department_id"], [])
        return paged(request, [{"open_department_id": each} for each in parents], 50)

    async def _belongs(self, request):
        return paged(
            request, self.user_groups.get(request.query["member_id"], []), 1000, "group_list"
        )


def paged(request, items, most, name="items"):
    size, start = int(request.query.get("page_size", 20)), request.query.get("page_token", "p+0")
    if size > most:
        raise Refusal(99992402, "field validation failed")
    end = int(start.removeprefix("p+")) + size
    more = {"page_token": f"p+{end}"} if end < len(items) else {}
    return {"data": {name: items[end - size : end], "has_more": bool(more), **more}}
