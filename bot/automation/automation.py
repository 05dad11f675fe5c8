"""Where the clock, the heartbeat and the feeds meet the sensor protocol."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from bot.automation.alarms.firing import AlarmFiring
from bot.automation.alarms.timetable import Timetable
from bot.automation.feeds.news import News
from bot.automation.feeds.subscriptions import SUBSCRIPTION, Subscriptions
from bot.automation.heartbeat.heartbeat import Heartbeat
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from core.alarms.alarms import Alarms
from core.alarms.finder import Finder
from core.base.messages import Json

Method = Callable[[Link, object], Awaitable[Json]]


@dataclass(frozen=True)
class Automation:
    sensors: Mapping[str, Sensor]
    alarms: Alarms
    finder: Finder
    timetable: Timetable
    firing: AlarmFiring
    heartbeat: Heartbeat
    subscriptions: Subscriptions
    news: News

    @property
    def jobs(self) -> list[Callable[[], Awaitable[object]]]:
        """For every second. The start need not wait for them."""
        return [
            self.timetable.refresh,
            lambda: self.firing.retire(self.timetable.rung()),
            self.subscriptions.refresh,
            self.news.hand_out,
        ]

    def is_on(self, capability: str) -> bool:
        return any(each.enabled and capability in each.can for each in self.sensors.values())

    async def greet(self, link: Link) -> None:
        await self.timetable.greet(link)
        await self.subscriptions.greet(link)

    def methods(self, usual: Method) -> dict[str, Method]:
        """`usual` is `session/prompt` as it is without them."""

        async def prompt(link: Link, params: object) -> Json:
            meta = params.get("_meta") if isinstance(params, dict) else None
            if isinstance(meta, dict) and SUBSCRIPTION in meta:
                return await self.subscriptions.take(link, params, meta[SUBSCRIPTION])
            return await usual(link, params)

        return {
            "session/prompt": prompt,
            "_purrcat/due": self.timetable.due,
            "_purrcat/fetch_feed": self.subscriptions.fetch,
        }
