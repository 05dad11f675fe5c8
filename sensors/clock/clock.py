# /// script
# requires-python = ">=3.11"
# dependencies = ["apscheduler>=3.11,<4"]
# ///
"""Says when an entry is due. The gateway knows what the entry is, and gives its next time."""

import asyncio
import contextlib
import itertools
import logging
from datetime import UTC, datetime

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from sensorkit import Gateway, GatewayError, Json, run

# Timers stand still while the machine sleeps, and do not follow a clock that is set.
LOOK_AGAIN_SECONDS = 10
LONGEST_PAUSE = 30

log = logging.getLogger(__name__)


class Clock:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._times: set[tuple[str, float]] = set()
        self.scheduler = AsyncIOScheduler(timezone=UTC)

    def configure(self, params: Json) -> None:
        if "alarms" not in params:
            return
        times = {(each["id"], each["at"]) for each in params["alarms"]}
        for entry in self._times - times:
            with contextlib.suppress(JobLookupError):  # It has been announced.
                self.scheduler.remove_job(repr(entry))
        for entry in times - self._times:
            self.scheduler.add_job(
                self._announce,
                "date",
                run_date=datetime.fromtimestamp(entry[1], UTC),
                args=entry,
                id=repr(entry),
                misfire_grace_time=None,
            )
        self._times = times

    async def _announce(self, name: str, at: float) -> None:
        for failures in itertools.count():
            try:
                await self._gateway.request("_purrcat/due", {"id": name, "at": at})
                return
            except GatewayError as error:
                log.warning("The gateway could not take %s: %s", name, error)
                await asyncio.sleep(min(0.25 * 2 ** min(failures, 10), LONGEST_PAUSE))


async def main(gateway: Gateway) -> None:
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    clock = Clock(gateway)
    clock.scheduler.start()
    gateway.on("_purrcat/configure", clock.configure)
    while True:
        await asyncio.sleep(LOOK_AGAIN_SECONDS)
        clock.scheduler.wakeup()


if __name__ == "__main__":
    run("clock", main)
