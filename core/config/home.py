"""The folder that holds one bot's settings, workspaces and state."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from core.base import disk
from core.base.rights import OWNER_SPACE, Space


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls, given: str | None = None) -> "Home":
        chosen = given or os.environ.get("PURRCAT_HOME") or "~/.purrcat"
        return cls(Path(chosen).expanduser().resolve())

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def database(self) -> Path:
        return self.state / "purrcat.db"

    @property
    def run_secrets(self) -> Path:
        return self.state / "run-secrets.json"

    @property
    def embedding_models(self) -> Path:
        return self.state / "models"

    def mcp_login(self, server: str) -> Path:
        """Give the folder of one server's login. Names that are spelled alike do not share one."""
        digest = hashlib.sha256(server.encode()).hexdigest()
        return self.state / "mcp-logins" / digest[:32]

    def workspace(self, space: Space) -> Path:
        return self.root / ("agent_vm" if space == OWNER_SPACE else f"workspaces/{space.slug}")

    def fill_from(self, template: Path) -> None:
        """Create whatever the template has and the home lacks; change nothing that is there."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state.mkdir(mode=0o700, exist_ok=True)
        for folder in ("agent_vm", "paradigms", "sensor", "skills"):
            (self.root / folder).mkdir(exist_ok=True)
        for source in template.rglob("*"):
            target = self.root / source.relative_to(template)
            if source.is_file() and not os.path.lexists(target):
                write_atomically(target, source.read_bytes())


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a crash leaves the old or the new one whole, with mode 0600."""
    disk.write(path.resolve(), [content], mode=0o600)  # A link into someone's dotfiles stays one.
