"""Records who adds, changes and deletes a group's alarms and feeds."""

from collections.abc import Sequence

from core.alarms.entry import Alarm
from core.base.rights import Author
from core.config.secrets import Secrets
from core.store.audit import record
from core.store.database import Change, Database


async def audit_alarms(
    db: Database, secrets: Secrets, by: Author, done: str, alarms: Sequence[Alarm]
) -> None:
    change = Change()
    for alarm in alarms:
        action = f"{'feed' if alarm.feed_url else 'alarm'} {done}"
        who, subject = by.signature or alarm.space.key, f"{alarm.id} in {alarm.space.key}"
        record(change, who, action, subject, secrets.mask(alarm.title), for_admins=True)
    await db.commit(change)
