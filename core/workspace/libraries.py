"""How a chat's libraries appear in its workspace, at /agent_vm/library."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from core.base.rights import Space
from core.base.texts import Text
from core.config.home import Home

FOLDER = "library"

# For each library's name, the folder that holds its copy. A copy has only ordinary files, and
# none that `file.json` blocks, so it can be shown whole.
Copies = Mapping[str, Path]


class ChatLibraries:
    """Says which libraries each chat has. This class gives none; `Libraries` extends it."""

    async def current(self, space: Space) -> Copies:
        """Give a chat's copies, by the settings and the rules as they are now."""
        return {}

    async def why_absent(self, space: Space, path: str) -> Text | None:
        """Say why a source's file, given by its path in a workspace, is not in the copy."""
        return None

    def still_has(self, space: Space, copies: Copies) -> bool:
        """Tell, from memory, whether none of these has been taken from the chat."""
        return True


NO_LIBRARIES = ChatLibraries()


def frame(home: Home, copies: Copies) -> Path:
    """Give a folder with an empty one for each library, on which its copy is shown. Blocks."""
    digest = hashlib.sha256("/".join(sorted(copies)).encode()).hexdigest()[:16]
    folder = home.state.resolve() / "sandbox" / "libraries" / digest
    for name in copies:
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder
