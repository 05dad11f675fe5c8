"""Decides whether a person could open a document themselves.

With the app's token, Feishu's own check (`permissions/:token/members/auth`) answers only for the
app. So this follows the document's sharing, and refuses whatever it cannot confirm.
"""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from feishu_sensor.documents.calls import Calls, LacksScope, NotShared
from feishu_sensor.documents.wiki import Wiki
from sensorkit import Json
from sensorkit.documents import Asker, NotReadable

BY_LINK = ("tenant_", "partner_tenant_", "anyone_")  # Each opens it to the whole organisation.
SPACE_VIEWERS, SPACE_EDITORS = "wiki_space_viewer", "wiki_space_editor"
MOST_LEVELS = 20
MOST_CHATS = 20


@dataclass
class Check:
    """One asker's rights to one document."""

    calls: Calls
    wiki: Wiki
    asker: Asker
    is_colleague: bool
    needs_full_access: bool  # Advanced permissions may hide any of its rows from anybody else.
    _obstacles: list[NotReadable] = field(default_factory=list)
    _chats: set[str] = field(default_factory=set)  # Those that the asker was looked for in.

    async def require(self, token: str, kind: str, described: Json) -> None:
        """Raise `NotReadable` unless they may. `described` is its wiki node, or its metadata."""
        if (described.get("owner") or described.get("owner_id")) in self.asker.ids:
            return
        node = described if kind == "wiki" else {}
        for level in range(MOST_LEVELS):
            settings = await self._settings(token, kind)
            by_link = not level and settings.get("link_share_entity", "").startswith(BY_LINK)
            if by_link and self.is_colleague and not self.needs_full_access:
                return
            if await self._tried(self._is_collaborator(token, kind, inherited=level > 0)):
                return
            if not node or settings.get("lock_switch", True):  # A locked page inherits nothing.
                break
            if not (token := node.get("parent_node_token") or ""):
                if await self._tried(self._is_in_space(node["space_id"])):
                    return
                break
            try:
                node = await self.wiki.node(token)
            except NotShared:
                break
        raise self._refusal()

    def _refusal(self) -> NotReadable:
        for obstacle in self._obstacles:
            if isinstance(obstacle, LacksScope):
                return obstacle
        name = "document_not_theirs" if self.asker.ids else "document_not_the_groups"
        lines = [self.calls.words("document_advanced" if self.needs_full_access else name)]
        if any(isinstance(each, NotShared) for each in self._obstacles):
            lines.append(self.calls.words("document_sharing_hidden"))
        return NotReadable(" ".join(lines))

    async def _tried(self, way: Awaitable[bool]) -> bool:
        """Take a way that Feishu will not show as closed: another may be open."""
        try:
            return await way
        except NotReadable as obstacle:
            self._obstacles.append(obstacle)
            return False

    async def _settings(self, token: str, kind: str) -> Json:
        path = f"drive/v2/permissions/{token}/public"
        try:
            found = await self.calls.get("docs:permission.setting:read", path, type=kind)
        except NotReadable as obstacle:
            self._obstacles.append(obstacle)
            return {}
        return found.get("permission_public") or {}

    async def _is_collaborator(self, token: str, kind: str, *, inherited: bool) -> bool:
        scope, path = "docs:permission.member:retrieve", f"drive/v1/permissions/{token}/members"
        found = await self.calls.get(scope, path, type=kind, fields="type")
        members = [
            each
            for each in found.get("items") or ()
            if not (inherited and each.get("perm_type") == "single_page")
            and (each.get("perm") == "full_access" or not self.needs_full_access)
        ]
        if await self._is_among(members):
            return True
        for space in {
            each["member_id"] for each in members if each["member_type"] == "wikispaceid"
        }:
            parts = {each.get("type") for each in members if each["member_id"] == space}
            # Feishu does not say which of a wiki's members are its viewers and which its editors.
            is_whole = "wiki_space_member" in parts or parts >= {SPACE_VIEWERS, SPACE_EDITORS}
            if await self._is_in_space(space, admins_only=not is_whole):
                return True
        return False

    async def _is_in_space(self, space: str, *, admins_only: bool = False) -> bool:
        admins_only, path = admins_only or self.needs_full_access, f"wiki/v2/spaces/{space}"
        if self.is_colleague and not admins_only and await self._tried(self._is_public(path)):
            return True
        listed = self.calls.each("wiki:member:retrieve", f"{path}/members", "members", page_size=50)
        return await self._is_among(
            [each async for each in listed if each["member_role"] == "admin" or not admins_only]
        )

    async def _is_public(self, path: str) -> bool:
        space = (await self.calls.get("wiki:space:read", path))["space"]
        return bool(space.get("visibility") == "public")

    async def _is_among(self, members: list[Json]) -> bool:
        def of_type(kind: str) -> set[str]:
            return {each["member_id"] for each in members if each["member_type"] == kind}

        if of_type("openid") & {*self.asker.ids} or self.asker.group in of_type("openchat"):
            return True
        departments, groups = of_type("opendepartmentid"), of_type("groupid")
        for chat in sorted(of_type("openchat") - self._chats) if self.asker.ids else ():
            self._chats.add(chat)
            if len(self._chats) <= MOST_CHATS and await self._tried(self._is_in_chat(chat)):
                return True
        for person in self.asker.ids if self.is_colleague else ():
            if departments and await self._tried(self._is_in_department(person, departments)):
                return True
            if groups and await self._tried(self._is_in_user_group(person, groups)):
                return True
        return False

    async def _is_in_chat(self, chat: str) -> bool:
        path = f"im/v1/chats/{chat}/members"
        async for member in self.calls.each("im:chat.members:read", path, page_size=100):
            if member["member_id"] in self.asker.ids:
                return True
        return False

    async def _is_in_department(self, person: str, wanted: set[str]) -> bool:
        found = await self.calls.get("contact:contact.base:readonly", f"contact/v3/users/{person}")
        if (own := found["user"].get("department_ids")) is None:  # Left out, with no error.
            raise await self.calls.lacks("contact:user.department:readonly")
        if wanted & {*own, "0"}:  # The last is the whole organisation.
            return True
        scope, path = "contact:department.base:readonly", "contact/v3/departments/parent"
        for department in own:
            async for above in self.calls.each(scope, path, department_id=department, page_size=50):
                if above.get("open_department_id") in wanted:
                    return True
        return False

    async def _is_in_user_group(self, person: str, wanted: set[str]) -> bool:
        path, who = "contact/v3/group/member_belong", {"member_id_type": "open_id"}
        found = await self.calls.get(
            "contact:group:readonly", path, None, member_id=person, page_size=1000, **who
        )
        return not wanted.isdisjoint(found.get("group_list") or ())
