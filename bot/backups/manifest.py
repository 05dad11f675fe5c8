"""A backup is a gzipped tar: this manifest first, then the home under `home/`."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, Field

FORMAT = 1
MANIFEST = "purrcat-backup.json"
GZIP_NAME = "purrcat-backup.tar"  # In the gzip header, so that a backup is known under any name.
ROOT = "home"
DATABASE = "state/purrcat.db"
ASIDE = "before-restore-"
DRAFT = ".purrcat-draft-"
MOST_ENTRIES = 2_000_000
LONGEST_PATH = 3000

Progress = Callable[[int, int], None]  # The bytes that are done, and all of them.


class Manifest(BaseModel):
    format: int
    version: str
    created: Annotated[float, Field(ge=0, le=2**33)]
    running: bool  # Then the service went on past what the backup holds.
