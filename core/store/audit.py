"""The record of decisions: who approved, denied, installed or removed what."""

import time

from core.store.database import Change


def record(change: Change, who: str, action: str, subject: str, detail: str = "") -> None:
    """Committed with the decision itself. The caller masks any secret."""
    change.sql(
        "INSERT INTO audit (at, who, action, subject, detail) VALUES (?, ?, ?, ?, ?)",
        *(time.time(), who, action, subject, detail),
    )
