"""The FileSystem tool."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import replace

from core.base import disk
from core.base.chat import inline
from core.base.errors import ToolError
from core.base.locks import Locks
from core.base.messages import Json
from core.base.rights import Role
from core.base.shares import Shares, Size
from core.base.tasks import uninterrupted
from core.base.texts import Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.settings import Settings
from core.documents.scans import Scans
from core.requests.approvals import Approval
from core.requests.confirmations import Consequence
from core.tools.files.access import Access
from core.tools.files.call import READING, Call, Request
from core.tools.files.changes import Changes
from core.tools.files.reading import LastDocument, Reading
from core.tools.tool import Action, Caller, Output
from core.workspace.history import History
from core.workspace.libraries import FOLDER, NO_LIBRARIES, ChatLibraries, Copies
from core.workspace.mount_points import make_mount_point
from core.workspace.paths import MOUNT, Zone
from core.workspace.provenance import Provenance, is_foreign
from core.workspace.rules import FileRules, Permission
from core.workspace.workspace import Workspace

_DESCRIPTION = (
    "Work with files. A relative path or /agent_vm/... is this chat's workspace; other paths "
    "are the host's, where the owner allows. read also takes PDF, Office, mail, zip, pictures. "
    "edit replaces old_string, which must be unique unless replace_all. move and copy take "
    "destination. undo reverts the last change (to path, if given)."
)
# A hook's operation: the action that an owner is told of, and the one that is carried out.
_HOOKS = {
    "read": ("read", "read_whole"),
    "exist_check": ("read", "exist_check"),
    "write_in": ("write", "write"),
    "add_in": ("write", "append"),
    "delete": ("delete", "delete"),
}
_READS = Size(total=12, reserve=3, per_chat=3, per_speaker=2)  # Each may hold a whole file.


class FileSystem:
    spec = Request.spec("FileSystem", _DESCRIPTION)

    def __init__(
        self,
        home: Home,
        settings: Callable[[], Settings],
        rules: JsonFile[FileRules],
        scans: Scans,
        libraries: ChatLibraries = NO_LIBRARIES,
    ) -> None:
        self._home, self._settings, self._rules, self._libraries = home, settings, rules, libraries
        self._changing, self._reading = Locks(), Shares(_READS)
        self._documents, self._scans = LastDocument(), scans

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        request = Request.parse(arguments).completed()
        return await self._action(request.action, request, caller, undoable=True)

    async def hook_action(self, operation: str, path: str, content: str, caller: Caller) -> Action:
        """Prepare a paradigm's `file_operation`, under the same rights. Its changes stay out of the
        undo history, where the model expects to find its own."""
        if operation not in _HOOKS:
            raise ToolError(f"There is no operation {operation}. Use {', '.join(_HOOKS)}.")
        named, action = _HOOKS[operation]
        request = Request.parse({"action": named, "path": path, "content": content}).completed()
        return await self._action(action, request, caller, undoable=False)

    async def _action(
        self, action: str, request: Request, caller: Caller, *, undoable: bool
    ) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("Files cannot be used in this turn. Answer from what you were given.")
        history, reads = History(self._home, caller.space), action in READING

        async def rights() -> tuple[FileRules, Copies]:
            return await self._rules.current(), await self._libraries.current(caller.space)

        def locate(rules: FileRules, copies: Copies, stopped: threading.Event) -> Call:
            access = Access(self._home, rules, copies, caller, stopped)
            return Call.locate(action, request, access, history)

        asked = await asyncio.to_thread(locate, *await rights(), threading.Event())

        def admit(rules: FileRules, copies: Copies, stopped: threading.Event) -> Call:
            """Judge the call again: rules and links may have changed while an owner decided."""
            call = locate(rules, copies, stopped)
            if call.to_approve and call.to_approve != asked.to_approve:
                raise ToolError("This now concerns other files than before.", "Call again.")
            for place, need in call.places:
                call.access.require(place, need)
            with disk.explained(MOUNT):
                call.access.view.workspace.real.mkdir(parents=True, exist_ok=True)
                if copies:
                    make_mount_point(call.access.view.workspace.real / FOLDER, empty=True)
            return call

        async def run() -> Output:
            stopped = threading.Event()
            async with self._reading.claim() if reads else self._changing.hold(caller.space):
                try:
                    call = await asyncio.to_thread(admit, *await rights(), stopped)
                    limits = self._settings().limits
                    outside, trusted = await asyncio.to_thread(self._trace, call, caller)
                    for place in (each for each, _ in call.places if each.zone is Zone.LIBRARY):
                        if why := await self._libraries.why_absent(caller.space, place.shown):
                            return Output(f"[Not in the library. {why}]", failed=True, outside=True)
                    if reads:
                        output = await call.look(
                            limits, Reading(self._documents, self._scans, caller)
                        )
                        outside |= output.outside
                        return replace(output, outside=outside, supplies_links=trusted)
                    workspace = Workspace(self._home, caller.space, self._settings)
                    changes = Changes(call.access, workspace, history, limits, keep=undoable)
                    # Once `stopped` is set, the thread takes its change back.
                    changing = asyncio.to_thread(call.change, changes, await call.codec(limits))
                    return Output(await uninterrupted(changing, on_cancel=stopped.set))
                finally:
                    stopped.set()

        approval = Approval(asked.question, grant="") if asked.to_approve else None
        written = [p for p, need in asked.places if need is Permission.WRITABLE]
        if not (on_host := [inline(p.shown, 1000) for p in written if p.zone is Zone.HOST]):
            return Action(run, reads, approval)
        what = Text("confirmations.host_file", action=request.action, paths=", ".join(on_host))
        return Action(run, reads, approval, (Consequence("lasting", what),))

    def _trace(self, call: Call, caller: Caller) -> tuple[bool, bool]:
        """Say whether a call reads outside text, and whether the links in it count as given.

        A change that may spread outside text is recorded first. This blocks.
        """
        provenance, source = Provenance(self._home, caller.space), call.places[:1]
        outside = any(
            is_foreign(place.real)
            if place.zone is Zone.HOST
            else place.zone is Zone.WORKSPACE and provenance.may_hold_outside_text(place.real)
            for place, _ in source
        ) or any(place.zone is Zone.LIBRARY for place, _ in source)
        if call.action not in READING:
            # A folder of the host's may hold others' files.
            outside |= any(place.zone is Zone.HOST and place.real.is_dir() for place, _ in source)
            if caller.exposed or (outside and call.action in ("move", "copy")):
                provenance.note_influence()
            return False, False
        if call.action not in ("read", "read_whole", "search"):
            return False, False
        place = source[0][0]
        is_unchanged = place.zone is Zone.LIBRARY or not provenance.is_influenced(place.real)
        return outside, call.action != "search" and is_unchanged
